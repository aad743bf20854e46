"""The thread pool: its size never shows in results, and it survives many callers and `fork`."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

import tensorkit as tk
from tensorkit._backends.cpu.blas_threads import on_one_blas_thread
from tensorkit._backends.cpu.threads import parallel_map
from tests.programs import output_of

SIZE = 1 << 20


def test_results_do_not_depend_on_the_number_of_threads(set_threads):
    x = tk.from_numpy(np.random.default_rng(0).standard_normal((SIZE // 4, 5), np.float32))

    def results(count):
        set_threads(count)
        assert tk.get_num_threads() == count
        tensors = (x.sum(), x.sum(0), x.T.var(1), x.logsumexp(0), x.tanh(), x.softmax(1))
        return [tensor.numpy().tobytes() for tensor in tensors]

    assert results(1) == results(2) == results(7)


def test_factors_and_transforms_depend_on_neither_our_threads_nor_those_of_blas(set_threads):
    rng, linalg = np.random.default_rng(0), tk.linalg
    large, many = (tk.from_numpy(rng.standard_normal(s)) for s in [(150, 150), (3, 500, 6, 6)])

    def results(count):
        set_threads(count)
        found = [tk.fft.rfft2(many), tk.fft.ifft(many, dim=1), linalg.eigvals(many)]
        with threadpoolctl.threadpool_limits(count):
            for a in (large, many):
                found += [*linalg.svd(a), *linalg.lu_factor(a), *linalg.slogdet(a), a.det()]
                found += [a.inverse(), linalg.solve_triangular(a, a, upper=True), a.matrix_exp()]
                found += [linalg.lstsq(a, a.mT).solution, linalg.pinv(a)]
        return [tensor.numpy().tobytes() for tensor in found]

    assert results(1) == results(3)
    assert np.allclose(tk.fft.rfft2(many).numpy(), np.fft.rfft2(many.numpy()))
    assert np.allclose(many.inverse().numpy(), np.linalg.inv(many.numpy()))
    many[2, 7] = 0
    with pytest.raises(linalg.LinAlgError, match=r"element 1007, at index \(2, 7\)"):
        many.inverse()


def test_many_callers_while_the_pool_is_resized(set_threads):
    def work(number):
        set_threads(1 + number % 4)
        large, small = tk.full((SIZE,), number), tk.tensor([0.0, number])
        return (large * 2).sum().item(), (1 / small)[0].item()

    with ThreadPoolExecutor(4) as callers:
        answers = list(callers.map(work, range(24)))
    assert answers == [(2 * number * SIZE, np.inf) for number in range(24)]


def test_helpers_work_beside_the_caller(set_threads):
    set_threads(3)
    barrier = threading.Barrier(3, timeout=60)
    assert sorted(parallel_map(lambda _: barrier.wait(), range(3))) == [0, 1, 2]


def test_an_error_in_any_thread_reaches_the_caller(set_threads):
    set_threads(3)
    for culprit in range(8):
        with pytest.raises(ZeroDivisionError):
            parallel_map(lambda item, culprit=culprit: 1 / (item - culprit), range(8))


def test_numpys_error_state_neither_leaks_in_nor_out(set_threads):
    set_threads(3)
    with np.errstate(all="raise"):
        for size in (1, 1, SIZE):
            assert tk.zeros(size).log().max().item() == -np.inf
        assert np.geterr()["divide"] == "raise"


@pytest.mark.parametrize(
    ("count", "error"), [(0, RuntimeError), (2.0, TypeError), (True, TypeError)]
)
def test_a_bad_count_is_refused(count, error):
    before = tk.get_num_threads()
    with pytest.raises(error, match=r"^set_num_threads needs"):
        tk.set_num_threads(count)
    assert tk.get_num_threads() == before


def test_the_environment_sets_the_first_count():
    assert (
        output_of("import tensorkit as tk; print(tk.get_num_threads())", OMP_NUM_THREADS="5") == "5"
    )


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this platform cannot fork")
def test_a_forked_child_gets_threads_of_its_own():
    program = f"""
import os, signal, threading, tensorkit as tk
tk.set_num_threads(2)
x = tk.ones({4 * SIZE})
x.sum()
if os.fork() == 0:
    signal.alarm(60)
    print((x + 1).sum().item(), threading.active_count(), flush=True)
    os._exit(0)
os.wait()
"""
    assert output_of(program) == f"{8.0 * SIZE} 2"


def test_ops_work_while_the_interpreter_exits():
    program = f"""
import atexit, tensorkit as tk
tk.set_num_threads(2)
atexit.register(lambda: print(tk.ones({SIZE}).sum().item()))
"""
    assert output_of(program) == str(float(SIZE))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this platform cannot fork")
def test_a_child_forked_while_another_thread_compiles_can_compile():
    program = f"""
import os, signal, threading, time, warnings, tensorkit as tk
warnings.simplefilter("ignore", DeprecationWarning)
tk.set_num_threads(2)
x = tk.ones({4 * SIZE})
x.sum(), x.half().sum()
names = "exp log sin cos tanh erf sigmoid expm1 log1p exp2 log2 log10".split()
threading.Thread(target=lambda: [getattr(tk, name)(x[:50_000]) for name in names]).start()
children = []
for _ in range(6):
    time.sleep(0.013)
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os._exit(int(x.amin()) + 6)
    children.append(child)
print([os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children])
"""
    assert output_of(program) == str([7] * 6)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="this platform has no timer signal")
def test_the_pool_outlives_many_interrupts():
    program = """
import faulthandler, random, signal, threading, tensorkit as tk
from tensorkit._backends.cpu.threads import parallel_map
faulthandler.dump_traceback_later(60, exit=True)
tk.set_num_threads(3)
everyone = threading.Barrier(3)
parallel_map(lambda _: everyone.wait(), range(3))
signal.signal(signal.SIGALRM, signal.default_int_handler)
random.seed(0)
for _ in range(2000):
    try:
        signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 2e-4))
        while True:
            parallel_map(abs, range(3))
    except KeyboardInterrupt:
        pass
print(sorted(parallel_map(lambda _: everyone.wait(), range(3))))
"""
    assert output_of(program) == "[0, 1, 2]"


def test_threads_end_when_the_count_changes(set_threads):
    set_threads(3)
    everyone = threading.Barrier(3, timeout=60)
    used = parallel_map(lambda _: (everyone.wait(), threading.current_thread())[1], range(3))
    set_threads(1)
    for helper in used[1:]:
        helper.join(60)
    assert [thread.is_alive() for thread in used] == [True, False, False]


def test_blas_is_restored_by_whichever_thread_leaves_last():
    blas = threadpoolctl.ThreadpoolController().select(user_api="blas")
    entered, first_left, seen = threading.Event(), threading.Event(), []

    def stay():
        entered.set()
        first_left.wait(60)
        seen.extend(library["num_threads"] for library in blas.info())

    last = threading.Thread(target=on_one_blas_thread, args=(stay,))
    with blas.limit(limits=3):
        before = blas.info()
        on_one_blas_thread(lambda: (last.start(), entered.wait(60)))
        first_left.set()
        last.join()
        assert blas.info() == before
    assert 1 in seen or not before  # threadpoolctl does not find Accelerate.
