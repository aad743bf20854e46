import os
import sys
import tempfile
from typing import NamedTuple

import pytest

import tensorkit as tk
from tensorkit._backends import generated
from tensorkit._backends.cpu import blocks, native
from tensorkit._backends.cuda import runtime as cuda
from tensorkit._compile import deferring
from tensorkit._dispatch.plans import cache, launch
from tensorkit._kernels import elementwise, lanes
from tests import stand_in
from tests.inputs import DTYPES
from tests.static import checkers

# So that `tk.compile` fuses the small tensors of the tests too.
REAL_LEAST_BYTES, deferring.LEAST_BYTES = deferring.LEAST_BYTES, 0


def pytest_configure(config):
    """Each run compiles its own kernels, and its workers share them."""
    if not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        config.add_cleanup(folder.cleanup)
        os.environ["TENSORKIT_CACHE_DIR"] = folder.name


class Place(NamedTuple):
    """A device to test on, and the dtypes to test there."""

    name: str
    dtypes: tuple[str, ...]


_GPUS = ["stand-in", pytest.param("cuda", marks=pytest.mark.gpu)]


def _place(kind, monkeypatch):
    if kind == "cpu":
        return Place("cpu", DTYPES)
    if kind == "stand-in":
        for name, module in stand_in.modules().items():
            monkeypatch.setitem(sys.modules, name, module)
        monkeypatch.setattr(generated, "is_enabled", False)  # It cannot run a CUDA kernel.
        monkeypatch.setattr(cuda, "_used", set())
        # Not the current device, so that an op which forgets to select it fails.
        return Place("cuda:1", ("bool", "int64", "bfloat16", "float32", "complex64"))
    try:
        cuda.require_gpus()
    except tk.TensorkitError as error:
        pytest.skip(f"tensorkit {error}")
    return Place("cuda:0", tuple(dtype for dtype in DTYPES if dtype != "complex32"))


@pytest.fixture(params=["cpu", *_GPUS])
def device(request, monkeypatch):
    return _place(request.param, monkeypatch)


@pytest.fixture(params=_GPUS)
def gpu(request, monkeypatch):
    return _place(request.param, monkeypatch).name


@pytest.fixture(params=_GPUS[1:])
def real_gpu(request, monkeypatch):
    return _place(request.param, monkeypatch).name


@pytest.fixture
def two_stand_in_gpus(monkeypatch):
    _place("stand-in", monkeypatch)


@pytest.fixture
def set_threads():
    before = tk.get_num_threads()
    yield tk.set_num_threads
    tk.set_num_threads(before)


@pytest.fixture(params=[32, pytest.param(64, marks=pytest.mark.thorough)])
def vector_bytes(request, monkeypatch):
    """Has native kernels written for registers of this size. LLVM splits what is too wide."""
    if not native.can_run():
        pytest.skip("native kernels are off")
    monkeypatch.setattr(native, "register_bytes", lambda: request.param)
    return request.param


@pytest.fixture(autouse=True, scope="session")
def _mypy_shares_its_reading(tmp_path_factory, request):
    home = tmp_path_factory.getbasetemp()
    checkers.seeds = home.parent if hasattr(request.config, "workerinput") else home


@pytest.fixture(autouse=True)
def _plans_follow_patches(request):
    """A plan would miss what a test has patched, or outlive it."""
    patches = "monkeypatch" in request.fixturenames
    if patches:
        cache.clear()
    yield
    if patches:
        cache.clear()


@pytest.fixture
def tiny_blocks(monkeypatch, set_threads):
    """Sends even the samples down the path for large tensors, on several threads."""
    for module in (elementwise, lanes):
        monkeypatch.setattr(module, "BLOCK", 3)
    monkeypatch.setattr(lanes, "_MAX_LANES", 2)
    monkeypatch.setattr(blocks, "_THREADED", 13)
    set_threads(2)
    monkeypatch.setattr(launch, "MOST_FOLLOWED", -1)
