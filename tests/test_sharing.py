"""Sharing memory with NumPy and CuPy. `oracle/test_interop.py` has the other libraries."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

import tensorkit as tk
from tensorkit._backends import generated
from tensorkit._backends.cuda import loops as cuda_loops
from tests import stand_in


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
    assert tk.from_dlpack(unsigned).dtype is tk.uint16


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


@pytest.mark.parametrize("source", ["a + x", "x * a", "a < x", "a @ x", "x - other"])
def test_no_other_librarys_promotion_applies(source):
    array = np.ones(2)
    with pytest.raises(TypeError):
        eval(source, {"a": array, "x": tk.ones(2), "np": np, "other": OnlyDLPack(array)})


class Immutable:
    """Marks its memory read-only, or as JAX does, knows only the form that has no marks."""

    def __init__(self, source, is_old=False):
        self._source, self._is_old = source, is_old
        self.__dlpack_device__ = source.__dlpack_device__

    def __dlpack__(self, stream=None, **_):
        if self._is_old:
            return self._source.__dlpack__(stream=stream)
        capsule = self._source.__dlpack__(stream=stream, max_version=(1, 0))
        stand_in.words_of(capsule)[0].value |= 1
        return capsule


def _interface(tensor, is_read_only=False):
    interface = tensor.__cuda_array_interface__
    interface["data"] = interface["data"][0], is_read_only
    return SimpleNamespace(__cuda_array_interface__=interface, owner=tensor)


def _flags(capsule):
    return stand_in.words_of(capsule)[0].value


def _refuses_writes(x):
    for write in (
        "x.add_(1)", "x[1:].T.zero_()", "x[0] = 5", "x[[0]] = 5", "tk.neg(x, out=x)",
        "x.unfold(1, 1, 1).zero_()", "x.view(tk.int8).zero_()", "x[0].expand(1, 3).zero_()",
    ):  # fmt: skip
        with pytest.raises(RuntimeError, match="read-only"):
            exec(write, {"tk": tk, "x": x})
    assert x.clone().add_(1).tolist() == (x + 1).tolist() == [[2] * 3] * 2


@pytest.mark.parametrize("dtype", [tk.float32, tk.bfloat16])
@pytest.mark.parametrize("is_old", [False, True])
def test_a_read_only_import_and_its_views_refuse_writes(is_old, dtype, device):
    source = tk.ones(2, 3, dtype=dtype, device=device.name)
    x = tk.from_dlpack(Immutable(source, is_old))
    _refuses_writes(x)
    source += 1
    assert x.tolist() == [[2] * 3] * 2


def test_a_read_only_tensor_is_exported_as_a_copy(device):
    x = tk.from_dlpack(Immutable(tk.ones(2, 3, device=device.name)))
    assert tk.from_dlpack(OnlyDLPack(x)).add_(1).tolist() == [[2] * 3] * 2
    assert tk.from_dlpack(Immutable(x, is_old=True)).tolist() == x.tolist() == [[1] * 3] * 2
    assert _flags(x.__dlpack__(max_version=(1, 0))) == 2  # Copied.
    assert _flags(x.__dlpack__(max_version=(1, 0), copy=False)) == 1  # Read-only.
    with pytest.raises(BufferError):
        x.__dlpack__(copy=False)


def test_numpy_keeps_a_read_only_tensor_safe():
    array = np.ones(2)
    array.flags.writeable = False
    x = tk.from_numpy(array)
    for view in (np.asarray(x), x.numpy(), np.from_dlpack(x, copy=False)):
        assert np.shares_memory(view, array) and not view.flags.writeable
    np.array(x)[0] = np.from_dlpack(x)[1] = 5
    assert x.tolist() == [1, 1]


def test_an_export_copies_when_asked(device):
    x = tk.ones(2, device=device.name)
    copying = OnlyDLPack(x)
    copying.__dlpack__ = lambda **options: x.__dlpack__(**options | {"copy": True})
    assert tk.from_dlpack(copying).add_(1).tolist() == [2, 2]
    assert np.from_dlpack(x, device="cpu", copy=True).tolist() == x.tolist() == [1, 1]
    with pytest.raises(BufferError, match="cannot export to"):
        x.__dlpack__(dl_device=(2, 7))


def test_two_imports_of_one_array_overlap(device):
    x = tk.arange(6, device=device.name)
    a, b = (tk.from_dlpack(OnlyDLPack(part)) for part in (x[1:], x[:-1]))
    with pytest.raises(RuntimeError, match="partly overlaps"):
        a.add_(b)
    a[::2].add_(b[:3])
    assert x.tolist() == [0, 1, 2, 4, 4, 7]
    a[:2].copy_(b[3:])
    assert x.tolist() == [0, 4, 4, 4, 4, 7]


def test_the_cuda_array_interface_shares_on_the_arrays_own_gpu(gpu):
    x = tk.ones(2, 3, device=gpu)
    _refuses_writes(tk.as_tensor(_interface(x, is_read_only=True)))
    assert tk.as_tensor(_interface(x)).zero_().device == x.device
    assert not x.any()


def test_the_cuda_array_interface_refuses_what_it_cannot_carry(gpu):
    x = tk.ones(2, device=gpu)
    for tensor in (x.bfloat16(), tk.from_dlpack(Immutable(x))):
        with pytest.raises(BufferError, match=r"cupy\.from_dlpack"):
            sys.modules["cupy"].asarray(tensor)


def test_the_cuda_array_interface_names_the_stream_of_its_gpu(two_stand_in_gpus):
    with stand_in.Device(1):
        stream = stand_in.Stream()
    with stream:
        assert tk.ones(2, device="cuda:1").__cuda_array_interface__["stream"] == stream.ptr


def test_managed_memory(two_stand_in_gpus):
    array = stand_in.ndarray(np.ones(2), 1)
    array.data.mem.is_managed = True
    x = tk.from_dlpack(array).add_(1)
    assert (str(x.device), array._host.tolist()) == ("cuda:1", [2, 2])
    capsule = x.__dlpack__(dl_device=x.__dlpack_device__())
    assert stand_in.words_of(capsule)[1].value == x.__dlpack_device__()[0] == 2


def test_compiled_code_reads_one_import_before_it_writes_to_another(two_stand_in_gpus, monkeypatch):
    def double_then_clear(a, b):
        doubled = a * 2
        b.zero_()
        return doubled

    # The stand-in cannot run a kernel, so note what one would read.
    read, x = [], tk.ones(3, device="cuda:1")
    monkeypatch.setattr(generated, "is_enabled", True)
    monkeypatch.setattr(
        cuda_loops,
        "prepare_launch",
        lambda _: lambda result, source, *_: read.append(source.get().tolist()),
    )
    tk.compile(double_then_clear)(*[tk.from_dlpack(OnlyDLPack(part)) for part in (x, x[1:])])
    assert (read, x.tolist()) == ([[1, 1, 1]], [1, 0, 0])


def test_from_dlpack_keeps_the_graph_of_our_own_tensor():
    w = tk.ones(2, requires_grad=True)
    (tk.from_dlpack(w * 2) + w).sum().backward()
    assert w.grad.tolist() == [3, 3]
