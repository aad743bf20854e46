"""Lazy tensors have the types of ordinary ones."""

from typing import Any, assert_type

import numpy as np

import tensorkit as tk
from tensorkit import DType, Float32, Int64, Tensor, UInt8


# An array of Dask's is Any here, as reading Dask would take each checker longer than all the cases.
def lazy(array: Any) -> None:
    x = tk.from_dask(array, dtype=tk.uint8)
    assert_type(x, Tensor[UInt8])
    assert_type((x / 2).persist(), Tensor[Float32])
    assert_type(x.sum().compute(scheduler="threads"), Tensor[Int64])
    assert_type(tk.from_dask(x.to_dask()), Tensor[DType])
    tk.from_dask(np.ones(2))  # error
