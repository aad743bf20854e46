"""PyTorch's second spellings have their true types, or are refused."""

from typing import assert_type

import numpy as np
from numpy.typing import NDArray

import tensorkit as tk
from tensorkit import DType, Float32, Float64, Int64, Tensor
from tensorkit.utils.checkpoint import checkpoint


@tk.no_grad
def bare(x: Tensor[Float32]) -> Tensor[Int64]:
    return x.long()


@tk.inference_mode
def inferred(x: Tensor[Float32]) -> Tensor[Int64]:
    return x.long()


@tk.set_grad_enabled(False)
def switched(x: Tensor[Float32]) -> Tensor[Int64]:
    return x.long()


class Column:
    def __array__(self) -> NDArray[np.float64]:
        return np.ones(2)


def spellings(x: Tensor[Float32], column: Column) -> None:
    assert_type(bare(x), Tensor[Int64])
    assert_type(inferred(x), Tensor[Int64])
    assert_type(switched(x), Tensor[Int64])
    assert_type(checkpoint(bare, x), Tensor[Int64])
    assert_type(tk.LongTensor([1]), Tensor[Int64])
    assert_type(x.new(2, 3), Tensor[Float32])
    assert_type(x.type(), str)
    assert_type(x.type(tk.float64), Tensor[Float64])
    assert_type(x.type(tk.LongTensor), Tensor[Int64])
    assert_type(x.contiguous(memory_format=tk.channels_last), Tensor[Float32])
    assert_type(tk.zeros(2, dtype=tk.get_default_dtype()), Tensor[Float32])
    assert_type(tk.tensor(column), Tensor[DType])
    assert_type(tk.tensor(column, dtype=tk.float32), Tensor[Float32])
    Tensor[Int64]([1])  # error
    tk.zeros(2, dtype=float)  # error
