"""Ctrl-C, wherever it lands, leaves no lock held, no mode on and no thread at work."""

import signal
import threading
import time
from contextlib import ExitStack

import numpy as np
import pytest
import threadpoolctl

import tensorkit as tk
from tensorkit._backends.cpu.threads import parallel_map
from tensorkit.nn import functional as F
from tests.interrupts import interrupted_everywhere
from tests.programs import output_of

# A generator that is dropped half way is closed by a call that can be interrupted too.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


def _elsewhere(function):
    """The result of `function` on another thread, which a lock left held would stop."""
    results = []
    thread = threading.Thread(target=lambda: results.append(function()), daemon=True)
    thread.start()
    thread.join(60)
    assert results, "it hangs"
    return results[0]


def _modes():
    mixed = tk.ones(1) + tk.tensor(1.0, dtype=tk.float64)
    # A vmap that is still on refuses to draw.
    return tk.is_grad_enabled(), mixed.dtype, tk.rand(1).shape, np.geterr(), tk.get_num_threads()


class _Doubled(tk.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, grad):
        return grad * 2


def _nested(x):
    with tk.no_grad(), tk.promotion("strict"), tk.enable_grad(), tk.promotion("torch"):
        return x + 1


@tk.no_grad()
def _items(x):
    yield x + 1


USES_OF_MODES = {
    "with": _nested,
    "no_grad()": tk.no_grad()(tk.neg),
    "promotion()": tk.promotion("torch")(tk.neg),
    "generator": lambda x: list(_items(x)),
    "backward": lambda x: (x * x).sum().backward(),
    "strict backward": tk.promotion("strict")(lambda x: x.sum().backward()),
    "Function": lambda x: _Doubled.apply(x).sum().backward(),
    "vmap": tk.vmap(tk.sin),
    "grad": tk.func.grad(tk.sum),
    "repr": repr,
    "draw": tk.randn_like,
}


@pytest.mark.parametrize("use", USES_OF_MODES.values(), ids=USES_OF_MODES)
def test_no_mode_stays_on(use):
    x, before = tk.ones(2, requires_grad=True), _modes()
    use(x)
    for place in interrupted_everywhere(lambda: use(x)):
        assert _modes() == before, place
    _elsewhere(lambda: (use(x), tk.rand(1)))


def test_an_outer_mode_outlasts_an_interrupt_in_an_inner_one():
    x, outside = tk.ones(2), _modes()
    with ExitStack() as stack:
        stack.enter_context(tk.no_grad())
        stack.enter_context(tk.promotion("torch"))
        inside = _modes()
        for place in interrupted_everywhere(lambda: _nested(x)):
            assert _modes() == inside, place
    assert _modes() == outside != inside


def test_every_thread_of_the_pool_stays_usable(set_threads):
    set_threads(3)
    everyone = threading.Barrier(3, timeout=60)

    def resize_and_map():
        set_threads(3)
        parallel_map(abs, range(3))

    for _ in interrupted_everywhere(resize_and_map):
        arrivals = _elsewhere(lambda: parallel_map(lambda _: everyone.wait(), range(3)))
        assert sorted(arrivals) == [0, 1, 2]


def test_no_helper_goes_on_writing(set_threads):
    set_threads(2)
    everyone, written = threading.Barrier(2, timeout=60), []

    def write(item):
        time.sleep(0.001)
        written.append(item)

    for place in interrupted_everywhere(lambda: parallel_map(write, range(3))):
        written.clear()
        parallel_map(lambda _: everyone.wait(), range(2))  # The helper has run its earlier jobs.
        assert not written, place


def test_blas_gets_its_threads_back(set_threads):
    set_threads(2)
    blas = threadpoolctl.ThreadpoolController().select(user_api="blas")
    images, filters = tk.ones(8, 8, 32, 32), tk.ones(8, 8, 3, 3)
    with blas.limit(limits=3):
        before = blas.info()
        F.conv2d(images, filters)
        for place in interrupted_everywhere(lambda: F.conv2d(images, filters)):
            assert blas.info() == before, place
        assert _elsewhere(lambda: F.conv2d(images, filters)).unique().tolist() == [72]
        assert blas.info() == before


def test_another_thread_can_compile_afterwards():
    program = """
import faulthandler, threading, tensorkit as tk
from tensorkit._backends.cpu.machine_code import functions_of, is_available
from tests.interrupts import interrupted_everywhere
faulthandler.dump_traceback_later(30, exit=True)
def build():
    if is_available():
        functions_of("define void @f() { ret void }", f=())[0]()
build()
for _ in interrupted_everywhere(build):
    thread = threading.Thread(target=build)
    thread.start()
    thread.join()
print(tk.ones(1 << 16).neg().sum().item())
"""
    assert output_of(program) == str(-65536.0)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="this platform has no timer signal")
def test_real_signals_leave_nothing_behind():
    program = """
import faulthandler, random, signal, threading, time, threadpoolctl, tensorkit as tk
from tensorkit._backends.cpu.blas_threads import for_each_product
from tensorkit._backends.cpu.threads import parallel_map
faulthandler.dump_traceback_later(60, exit=True)
tk.set_num_threads(3)
blas = threadpoolctl.ThreadpoolController().select(user_api="blas")
blas.limit(limits=3)
before = blas.info()
signal.signal(signal.SIGALRM, signal.default_int_handler)
random.seed(0)
for turn in range(3000):
    try:
        signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 2e-4))
        while True:
            for _ in range(50):
                with tk.no_grad(), tk.promotion("strict"):
                    turn % 2 and for_each_product(abs, range(3))
            time.sleep(0)  # Python 3.11 overlooks a signal sent to another thread until it waits.
    except KeyboardInterrupt:
        assert tk.is_grad_enabled() and blas.info() == before
        tk.ones(1) + tk.arange(1)
everyone = threading.Barrier(3)
print(sorted(parallel_map(lambda _: everyone.wait(), range(3))))
"""
    assert output_of(program) == "[0, 1, 2]"


FIRST_USES = {
    "numpy.fft": "tk.fft.fft(tk.ones(1)).real.item()",
    "scipy.linalg": "tk.linalg.lu(tk.ones(1, 1)).U.item()",  # First, as the next may import it.
    "scipy.special": "tk.ones(1).lgamma().item() + 1",
    "ml_dtypes": "tk.ones(1, dtype=tk.bfloat16).item()",
}


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="this platform cannot signal")
def test_the_import_of_an_extension_is_not_stopped_half_way():
    program = f"""
import signal, sys, threading, time, tensorkit as tk
signal.signal(signal.SIGINT, signal.default_int_handler)
class Interrupter:
    def find_spec(self, name, *_):
        if name == module:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(0.01)
sys.meta_path.insert(0, Interrupter())
for module, use in {FIRST_USES}.items():
    try:
        eval(use)
    except KeyboardInterrupt:
        print(module in sys.modules and eval(use))
"""
    assert output_of(program).split() == ["1.0"] * len(FIRST_USES)
