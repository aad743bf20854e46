"""A ufunc gives a tensor for a tensor, though its stubs say an array."""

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
