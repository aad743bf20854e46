"""Shares a generated kernel's run among the pool's threads.

Waking a thread and passing it the GIL takes as long as summing a million elements. So a helper
that has finished stays in machine code for a moment, where the next kernel can find it.
"""

from __future__ import annotations

import os
import time
from ctypes import Array, addressof, byref, c_int32, c_int64, c_void_p
from functools import cache, partial
from typing import NamedTuple

from tensorkit._backends.cpu.machine_code import Function, address_of_function, functions_of, is_arm
from tensorkit._backends.cpu.pool import Job
from tensorkit._backends.cpu.threads import get_num_threads, recruit
from tensorkit._codegen.expressions import Inexpressible
from tensorkit._codegen.llvm.entry import team_of
from tensorkit._codegen.llvm.relay import BOARD_CELLS, relay_source

ALONE = team_of(1)

# How long a helper waits for more work, in nanoseconds: a few ops' worth of Python.
_PATIENCE = 500_000
# A share is the least work worth a thread that is awake, in nanoseconds. Waking one takes several.
SHARE, _SHARES_TO_WAKE = 5_000, 16
# When the last kernel found the helpers asleep, and the shares of the run of such kernels.
_missed = [0, 0]


class _Relay(NamedTuple):
    lead: Function
    serve: Function
    board: Array[c_int64]
    # For each member of a team but the caller, whether a helper is serving or has been asked to.
    on_duty: dict[int, c_int64]
    teams: dict[int, bytes]


@cache
def _relay() -> _Relay | None:
    try:
        lead, serve = functions_of(
            relay_source(is_arm()), lead=(), serve=(c_void_p, c_void_p, c_int64, c_int64, c_int32)
        )
    except Inexpressible:
        return None
    return _Relay(lead, serve, (c_int64 * BOARD_CELLS)(), {}, {})


def _forget_helpers() -> None:
    # A forked child has none of the threads that the board speaks of.
    if _relay.cache_info().currsize and (relay := _relay()):
        relay.board[:] = [0] * BOARD_CELLS
        relay.on_duty.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_helpers)


def muster(size: int) -> _Relay | None:
    """Call up the helpers for a team of `size`. None if the caller must work alone."""
    if size < 2 or (relay := _relay()) is None:
        return None
    _, serve, board, on_duty, _ = relay
    for member in range(1, size):
        if not on_duty.get(member):
            flag = c_int64(1)
            duty = partial(serve, board, byref(flag), member, _PATIENCE, time.CLOCK_MONOTONIC)
            if recruit(Job(duty)):
                on_duty[member] = flag
    return relay


def _is_worth_waking(shares: int) -> bool:
    """Yes for one long kernel, and for short ones that come close enough to keep a helper up."""
    now = time.monotonic_ns()
    _missed[:] = now, shares + (_missed[1] if now - _missed[0] < _PATIENCE else 0)
    return _missed[1] >= _SHARES_TO_WAKE


def team_for(shares: int) -> bytes:
    """At most a thread a share, for a kernel that starts now. It waits for none that is late."""
    size = get_num_threads()
    size = size if size < shares else shares
    if size < 2 or (relay := _relay()) is None:
        return ALONE
    on_duty, teams = relay.on_duty, relay.teams
    if (len(on_duty) + 1 < size or not all(on_duty.values())) and _is_worth_waking(shares):
        muster(size)
    if size not in teams:
        teams[size] = team_of(size, address_of_function(relay.lead), addressof(relay.board))
    return teams[size]
