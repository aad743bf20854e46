"""A loader's worker processes: what they give, how they fail, and that they end."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import tensorkit as tk
from tensorkit.utils import data
from tensorkit.utils.data import _channel, _pool
from tests.static.checkers import ROOT
from tests.training.datasets import Calls, Draws, Shares, hang, kill, set_length

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
METHODS = ["fork", "spawn", pytest.param("forkserver", marks=pytest.mark.thorough)]


def loader(dataset, batch_size=None, method="fork", **options):
    return data.DataLoader(
        dataset, batch_size, num_workers=2, multiprocessing_context=method, **options
    )


@pytest.fixture(autouse=True)
def workers(monkeypatch):
    """Lists the live ones, of which there must be none in the end."""
    before = set(multiprocessing.active_children())
    monkeypatch.setattr(_pool, "GRACE", 0.2)
    yield lambda: set(multiprocessing.active_children()) - before
    assert set(multiprocessing.active_children()) <= before


@pytest.mark.parametrize("method", METHODS)
def test_each_worker_has_streams_of_its_own_that_follow_the_seed(method):
    def draws(method, counter=None):
        return np.array(list(loader(Draws(counter), method=method)))

    counter = multiprocessing.get_context(method).Value("i", 0)
    tk.manual_seed(0)
    first, second = draws(method, counter), draws("fork")
    assert len({*first.flat, *second.flat}) == 24 and counter.value == 4
    tk.manual_seed(0)
    assert (draws("fork") == first).all()


@pytest.mark.thorough
def test_spawned_workers_keep_the_promotion_mode():
    with tk.promotion("strict"):
        assert list(loader(Calls(tk.get_promotion), method="spawn"))[2] == "strict"


def test_the_order_does_not_depend_on_the_workers():
    def passes(each):
        tk.manual_seed(0)
        return [[(x.tolist(), tk.rand(()).item()) for x in each] for _ in range(2)]

    expected = passes(data.DataLoader(range(11), 2, shuffle=True))
    assert passes(loader(range(11), 2, shuffle=True, prefetch_factor=1)) == expected
    assert passes(loader(range(11), 2, shuffle=True, persistent_workers=True)) == expected


def test_workers_take_turns_until_each_stream_ends():
    batches = loader(Shares(), 2, worker_init_fn=set_length, persistent_workers=True)
    for _ in range(2):
        assert [x.tolist() for x in batches] == [[0], [10, 11], [12, 13], [14]]


def test_out_of_order_a_slow_batch_holds_up_no_other():
    release = multiprocessing.get_context("fork").Event()
    first_waits = data.Subset(Calls(lambda: release.wait(60) and 2), [2, 0, 1, 3])
    batches = iter(loader(first_waits, in_order=False, prefetch_factor=1))
    assert [next(batches) for _ in range(3)] == [0, 1, 3]
    release.set()
    assert list(batches) == [2]


def test_persistent_workers_serve_abandoned_and_nested_passes(workers):
    batches = loader(range(5), persistent_workers=True)
    assert next(iter(batches)) == 0
    started = workers()
    assert [(x, list(batches)) for x in batches] == [(x, [0, 1, 2, 3, 4]) for x in range(5)]
    assert workers() == started and len(started) == 2
    started.pop().kill()
    with pytest.raises(RuntimeError, match="SIGKILL"):
        list(batches)
    assert list(batches) == [0, 1, 2, 3, 4]
    del batches


@pytest.mark.parametrize("sends_files", [True, False])
def test_large_batches_arrive_whole_and_can_be_written(monkeypatch, sends_files):
    monkeypatch.setattr(_channel, "_SENDS_FILES", sends_files)
    monkeypatch.setattr(_channel, "_MOST_MAPPINGS", 3)
    big = tk.arange(70_001.0)
    item = {
        "plain": big,
        "bfloat16": big.bfloat16(),
        "by columns": big[1:].view(100, -1).T,
        "with gaps": big[::2],
        "leaf": big.clone().requires_grad_(),
        "array": big.numpy(),
    }
    batches = list(loader([item] * 3, collate_fn=lambda x: x))
    batches[0]["plain"].zero_()
    for batch in batches[1:]:
        assert repr(batch) == repr(item)
        assert all(tk.equal(tk.as_tensor(batch[k]), tk.as_tensor(item[k])) for k in item)
    indices = [list(range(200_000))] * 5  # More than a socket holds, in both directions.
    assert list(loader(range(200_000), 1, batch_sampler=indices, collate_fn=list)) == indices


class Particular(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")
        self.lock = threading.Lock()


def _raise(error):
    raise error


def _local_error():
    class Local(Exception):
        pass

    raise Local("no name")


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda: {}["key"], KeyError, r"(?s)'key'.*worker 0.*datasets.py"),
        (lambda: open("/no/such/file"), FileNotFoundError, "/no/such/file"),  # noqa: SIM115
        (lambda: tk.ones(2) + tk.ones(3), tk.TensorkitError, "add"),
        (lambda: _raise(Particular(1, 2)), Particular, "1 and 2"),
        (_local_error, RuntimeError, "raised Local: no name"),
        (lambda: next(iter([])), RuntimeError, "StopIteration"),
        (threading.Lock, RuntimeError, "cannot pickle its batch"),
    ],
)
def test_an_error_takes_the_place_of_its_batch(function, error, message, workers):
    batches = iter(loader(Calls(function)))
    assert [next(batches), next(batches)] == [0, 1]
    with pytest.raises(error, match=message):
        next(batches)
    assert list(batches) == [3, 4, 5, 6, 7] and not workers()


def test_an_error_that_leaves_the_loop_ends_the_workers(workers):
    for failing in loader(Calls(lambda: 1 / 0)), loader(Calls(), worker_init_fn=lambda _: 1 / 0):
        with pytest.raises(ZeroDivisionError) as kept:
            for _ in failing:
                pass
        assert kept.tb and not workers()


def _die_in_mid_write():
    def send(self, message):
        self.socket.send(_channel._HEADER.pack(1000, False) + b"the first part")
        kill()

    _channel.Channel.send = send


def _die_and_leave_a_child():
    if os.fork():
        kill()
    time.sleep(2)  # It holds the worker's socket open.
    os._exit(0)


class _CannotLoad:
    def __reduce__(self):
        return _raise, (RuntimeError("on arrival"),)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (kill, r"worker 0 \(pid \d+\) was killed by SIGKILL"),
        (sys.exit, "exited with status 0"),
        (lambda: os._exit(3), "exited with status 3"),
        (_die_in_mid_write, "SIGKILL"),
        (_die_and_leave_a_child, "SIGKILL"),
        (_CannotLoad, "on arrival"),
    ],
)
@pytest.mark.parametrize("in_order", [True, False])
def test_a_worker_that_dies_is_an_error(function, message, in_order, workers):
    batches = iter(loader(Calls(function), in_order=in_order))
    with pytest.raises(RuntimeError, match=message):
        list(batches)
    assert not workers()
    with pytest.raises(RuntimeError, match="lost its workers"):
        next(batches)


@pytest.mark.parametrize("function", [hang, lambda: os.kill(os.getpid(), signal.SIGSTOP)])
def test_a_worker_that_hangs_times_out(function):
    with pytest.raises(RuntimeError, match=r"timed out after 0\.2 seconds"):
        list(loader(Calls(function), timeout=0.2))


def test_leaving_a_pass_ends_even_a_busy_worker(workers):
    for _ in loader(Calls(hang)):
        assert len(workers()) == 2
        break
    assert not workers()


def test_a_job_that_cannot_be_pickled_is_explained():
    with pytest.raises(Exception, match="top level of a module"):
        iter(loader(Calls(lambda: 0), method="spawn"))


def run_script(tmp_path, body):
    (tmp_path / "script.py").write_text(
        "import sys, tensorkit as tk\nfrom tests.training.datasets import *\n" + body
    )
    return subprocess.Popen(
        [sys.executable, tmp_path / "script.py"],
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


@pytest.mark.parametrize(
    ("method", "ending"),
    [
        pytest.param(
            method, ending, marks=[pytest.mark.thorough] * ((method, ending) != ("fork", "kill()"))
        )
        for method in ("fork", "spawn", "forkserver")
        for ending in ("kill()", "os.killpg(0, signal.SIGINT); next(batches)", "pass")
    ],
)
def test_no_worker_outlives_the_program(tmp_path, method, ending):
    body = f"""
if __name__ == "__main__":
    options = dict(num_workers=2, multiprocessing_context={method!r}, persistent_workers=True)
    batches = iter(data.DataLoader(Calls(hang), **options))
    print(next(batches).item(), next(batches).item(), flush=True)
    {ending}
"""
    # Every descendant holds the pipes, so they close only once all have ended.
    output, errors = run_script(tmp_path, body).communicate(timeout=120)
    assert output == "0 1\n"
    assert errors.count("Traceback") == errors.count("KeyboardInterrupt") == ("SIGINT" in ending)


@pytest.mark.thorough
def test_a_script_with_no_main_guard_fails_and_says_why(tmp_path):
    body = """
big = data.TensorDataset(tk.ones(10**6))
list(data.DataLoader(big, 1000, num_workers=1, multiprocessing_context="spawn"))
"""
    _, errors = run_script(tmp_path, body).communicate(timeout=120)
    assert errors.endswith('must be under `if __name__ == "__main__":`\n')
