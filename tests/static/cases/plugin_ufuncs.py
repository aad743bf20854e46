"""A ufunc gives a tensor for a tensor, and an array's operator refuses one."""

from typing import assert_type

import numpy as np
from numpy.typing import NDArray

from tensorkit import DType, Float32, Tensor


def use(x: Tensor[Float32], array: NDArray[np.float64]) -> None:
    assert_type(np.exp(x), Tensor[DType])
    assert_type(np.add(array, x), Tensor[DType])
    assert_type(np.matmul(x, x), Tensor[DType])
    assert_type(np.modf(x), tuple[Tensor[DType], Tensor[DType]])
    print(np.exp(x, out=array).strides, np.exp(array).strides, np.exp(x.numpy()).strides)
    assert_type(np.maximum(x, 0), Tensor[DType])
    assert_type(np.isnan(x), Tensor[DType])
    assert_type(np.divmod(x, x), tuple[Tensor[DType], Tensor[DType]])


def operators(x: Tensor[Float32], array: NDArray[np.float64]) -> None:
    x + array  # error: convert it with tk.tensor
    x**array  # error: convert it with tk.tensor
    array * x  # error
    array // x  # error
    array @ x  # error
    print(array < x)  # error
    array -= x  # error: convert the array with tk.tensor
    print((array * x.numpy()).strides, (2 - array).strides, array < 1)
