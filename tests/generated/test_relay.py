"""Threads share a kernel's run. Python functions stand in for kernels, so that they can wait."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from ctypes import CFUNCTYPE, POINTER, c_int64, c_void_p, string_at

import pytest

import tensorkit as tk
from tensorkit._backends.cpu import relay
from tensorkit._backends.cpu.entry import starter_of
from tensorkit._backends.cpu.threads import parallel_map

pytestmark = pytest.mark.usefixtures("loops")
as_kernel = CFUNCTYPE(None, c_void_p, POINTER(c_int64), c_void_p, c_int64)


@pytest.fixture
def patient(monkeypatch, set_threads):
    """Three threads, none of which is about to leave the board when a call comes."""
    set_threads(3)
    monkeypatch.setattr(relay, "_PATIENCE", 10**9 // 2)
    relay._relay.cache_clear()
    yield
    relay._relay.cache_clear()
    set_threads(3)


def test_the_caller_waits_for_each_helper_that_joined(patient):
    everyone, finished = threading.Barrier(3, timeout=60), []

    @as_kernel
    def kernel(layout, arguments, team, member):
        everyone.wait()
        time.sleep(0.02 * member)
        size = c_int64.from_address(team).value
        finished.append((member, string_at(layout, 6), arguments[0], size))

    starter_of(kernel, "q", b"layout")(relay.team_for(relay._SHARES_TO_WAKE), 7)
    assert sorted(finished) == [(member, b"layout", 7, 3) for member in range(3)]


def test_a_second_caller_works_alone(patient):
    members = []
    inner = as_kernel(lambda layout, arguments, team, member: members.append(member))

    @as_kernel
    def outer(layout, arguments, team, member):
        if member == 0:
            starter_of(inner, "")(relay.team_for(3))

    starter_of(outer, "")(relay.team_for(2))
    assert members == [0]


def test_helpers_go_back_to_the_pool(set_threads):
    set_threads(3)
    assert tk.ones(1 << 23).sum().item() == 1 << 23
    everyone = threading.Barrier(3, timeout=60)
    assert sorted(parallel_map(lambda _: everyone.wait(), range(3))) == [0, 1, 2]


def test_callers_never_get_each_others_results(set_threads):
    set_threads(4)

    def work(number):
        x = tk.full((512, 4096), number, dtype=tk.int32)
        return all((x + step).sum().item() == (number + step) << 21 for step in range(40))

    with ThreadPoolExecutor(3) as callers:
        assert all(callers.map(work, range(6)))
