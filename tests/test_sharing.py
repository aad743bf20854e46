"""Sharing memory with NumPy and CuPy. `oracle/test_interop.py` has the other libraries."""

import numpy as np
import pytest

import tensorkit as tk


class OnlyDLPack:
    def __init__(self, source):
        self.__dlpack__, self.__dlpack_device__ = source.__dlpack__, source.__dlpack_device__


@pytest.mark.parametrize("take", [tk.from_dlpack, tk.as_tensor])
def test_dlpack_shares_every_dtype(take, device):
    for dtype in device.dtypes:
        x = tk.zeros(2, 3, dtype=getattr(tk, dtype), device=device.name)
        shared = take(OnlyDLPack(x.T[1:]))
        assert (shared.dtype, shared.device) == (x.dtype, x.device)
        shared.fill_(1)
        assert x.tolist() == [[0, 1, 1]] * 2


def test_tensor_copies_and_converts(device):
    x = tk.ones(2, device=device.name)
    tk.tensor(OnlyDLPack(x)).zero_()
    assert x.tolist() == [1, 1]
    unsigned = OnlyDLPack(np.array([1, 65535], np.uint16))
    assert tk.tensor(unsigned, dtype=tk.int32).tolist() == [1, 65535]
    with pytest.raises(TypeError, match=r"uint16; convert it with tk.tensor\(data, dtype"):
        tk.from_dlpack(unsigned)


def test_numpy_shares_memory():
    x = tk.zeros(2)
    np.asarray(x)[0] = 1
    np.from_dlpack(x)[1] = 2
    assert x.tolist() == [1, 2]


def test_read_only_memory_stays_so():
    array = np.ones(2)
    array.flags.writeable = False
    with pytest.raises(RuntimeError, match="read-only"):
        tk.from_dlpack(OnlyDLPack(array)).add_(1)


def test_the_cuda_array_interface(gpu):
    x = tk.ones(2, 3, device=gpu)
    assert x.__cuda_array_interface__["shape"] == (2, 3)
    assert not hasattr(x.cpu(), "__cuda_array_interface__")


@pytest.mark.parametrize(
    "source", ["a + x", "x * a", "a < x", "a @ x", "np.add(a, x)", "x - other"]
)
def test_no_other_librarys_promotion_applies(source):
    array = np.ones(2)
    with pytest.raises(TypeError):
        eval(source, {"a": array, "x": tk.ones(2), "np": np, "other": OnlyDLPack(array)})
