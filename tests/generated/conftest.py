import contextlib

import pytest

import tensorkit as tk
from tensorkit._backends import generated
from tensorkit._backends.cpu import loops as cpu_loops
from tensorkit._backends.cuda import loops as cuda_loops
from tensorkit._backends.devices import CPU
from tensorkit._dispatch.plans import cache


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def place(request):
    """A device that runs generated kernels. The stand-in for CuPy cannot."""
    if request.param == "cuda" and not tk.cuda.is_available():
        pytest.skip("there is no GPU")
    return "cpu" if request.param == "cpu" else "cuda:0"


@pytest.fixture
def loops():
    if not generated.can_run_on(CPU):
        pytest.skip("generated loops are off")


@pytest.fixture
def kernels_compiled(loops):
    return lambda: sum(x.kernel_of.cache_info().misses for x in (cpu_loops, cuda_loops))


def noted_runs(monkeypatch):
    """A list that gains an item whenever a routine that is made from now on runs."""
    runs, function_of = [], generated.function_of

    def noting(text, scope):
        run = function_of(text, scope)
        return lambda *arguments: runs.append(1) or run(*arguments)

    monkeypatch.setattr(generated, "function_of", noting)
    cache.clear()
    return runs


@contextlib.contextmanager
def numpy_alone():
    before, generated.is_enabled = generated.is_enabled, False
    try:
        yield
    finally:
        generated.is_enabled = before
