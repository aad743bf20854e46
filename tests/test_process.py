"""A process that is sandboxed, that exits, or that wants its memory back."""

import os
import sys
import threading
import tracemalloc

import pytest

import tensorkit as tk
from tensorkit._backends import generated
from tensorkit._backends.cpu import buffers
from tests.programs import finished

_DENY = """
import ctypes, os
if ctypes.CDLL(None).prctl(65, *map(ctypes.c_ulong, (1, 0, 0, 0))):  # PR_SET_MDWE
    print("unsupported", flush=True)
    os._exit(0)
"""
_LARGE_OPS = """
tk.set_num_threads(2)
print(
    tk.zeros(1 << 16).exp().sum().item(),
    tk.ones(1 << 22).sum().item(),
    tk.nn.functional.conv2d(tk.ones(8, 8, 32, 32), tk.ones(8, 8, 3, 3)).mean().item(),
    tk.compile(lambda x: (x * 2 + 1).sum())(tk.ones(1 << 16)).item(),
)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has prctl")
@pytest.mark.parametrize("before", ["", "tk.ones(1 << 22).sum()"], ids=["at once", "later"])
def test_ops_run_where_executable_memory_is_denied(before):
    output = _quietly(f"import tensorkit as tk\n{before}{_DENY}{_LARGE_OPS}")
    if output == "unsupported":
        pytest.skip("this kernel cannot deny executable memory")
    assert output == "65536.0 4194304.0 72.0 196608.0"


def _quietly(program):
    process = finished(program)
    assert (process.returncode, process.stderr) == (0, "")
    return process.stdout.strip()


_OP = "print(tk.ones(1 << 22).sum().item())"
EXITS = {
    "a handler": f"import tensorkit as tk; atexit.register(lambda: {_OP})",
    "a handler older than the import": f"atexit.register(lambda: {_OP}); import tensorkit as tk",
    "a thread that a handler waits for": f"""
asked = threading.Event()
worker = threading.Thread(target=lambda: asked.wait() and {_OP}, daemon=True)
atexit.register(lambda: (asked.set(), worker.join()))
import tensorkit as tk
tk.ones(1 << 16).exp()
worker.start()
""",
}


@pytest.mark.parametrize("program", EXITS.values(), ids=EXITS)
def test_a_first_large_op_during_exit_is_quiet(program):
    assert _quietly(f"import atexit, threading\n{program}") == "4194304.0"


def test_exit_waits_for_a_daemon_thread_to_leave_llvm():
    program = """
import threading, time, llvmlite.binding as llvm, tensorkit as tk
inside, finalize = threading.Event(), llvm.ExecutionEngine.finalize_object
def slowly(engine):
    inside.set()
    time.sleep(0.3)
    finalize(engine)
    print("left", flush=True)
llvm.ExecutionEngine.finalize_object = slowly
threading.Thread(target=tk.ones(1 << 16).exp, daemon=True).start()
inside.wait(60)
"""
    if not generated.can_run_on(tk.ones(1).device):
        pytest.skip("no loops are generated")
    assert _quietly(program) == "left"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this platform cannot fork")
def test_the_threads_of_a_worker_process_can_compile():
    program = f"""
import multiprocessing, threading, warnings, tensorkit as tk
warnings.simplefilter("ignore", DeprecationWarning)
tk.ones(1 << 16).exp()
worker = multiprocessing.get_context("fork").Process(target=lambda: {_OP})
worker.start()
worker.join()
"""
    assert _quietly(program) == "4194304.0"


def test_clear_caches_frees_the_memory_of_freed_results():
    tk.ones(1 << 16) + 1
    tk.clear_caches()
    tracemalloc.start()
    try:
        kept = tk.ones(buffers.SMALLEST // 4)
        for _ in range(4):
            kept + 1
        before = tracemalloc.get_traced_memory()[0]
        tk.clear_caches()
        freed = before - tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert freed >= buffers.SMALLEST
    assert (kept + 1).unique().tolist() == [2]


def test_clear_caches_frees_all_machine_code():
    program = """
import gc, llvmlite.binding as llvm, tensorkit as tk
def engines():
    return sum(isinstance(each, llvm.ExecutionEngine) for each in gc.get_objects())
tk.set_num_threads(1)
x, fused = tk.ones(1 << 16), tk.compile(lambda x: (x.sin() * x).sum())
def run():
    found = x.exp(), x.sum(), x.half(), x.softmax(0), fused(x), tk.func.grad(fused)(x)
    return [y.tolist() for y in found]
results, before = run(), engines()
tk.clear_caches()
print(before > 3, engines(), run() == results)
"""
    assert _quietly(program) == f"{generated.can_run_on(tk.ones(1).device)} 0 True"


def test_clear_caches_is_safe_while_other_threads_work(monkeypatch):
    monkeypatch.setattr("gc.collect", lambda: 0)  # It takes long among the other tests' objects.
    x, sums = tk.ones(1 << 22), []
    worker = threading.Thread(target=lambda: sums.extend((x + n).sum().item() for n in range(8)))
    worker.start()
    while worker.is_alive():
        tk.clear_caches()
        worker.join(0.002)
    assert sums == [(n + 1) << 22 for n in range(8)]
