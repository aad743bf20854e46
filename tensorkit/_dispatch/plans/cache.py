"""The plan cache: it counts calls, tapes the ones that come back, and bounds what it keeps."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from tensorkit._backends import caches
from tensorkit._core.flags import DEFERRED, DETECTING, LOWERING, RECORDING, TAPING, state
from tensorkit._dispatch.plans.tape import Kernel, Tape

_Built = TypeVar("_Built")

# A call is taped when it comes for this time. Taping costs as much as several calls without a plan.
PATIENCE = 4
_MOST_PATIENCE = 12
_MOST_PLANS, _MOST_COUNTED = 16384, 8192
# In these modes someone must see every op.
WATCHED = DEFERRED | TAPING | DETECTING | RECORDING | LOWERING

_counts: dict[Hashable, int] = {}
_built: dict[Hashable, Any] = {}
_tables: set[weakref.ref[Plans]] = set()
_kept = [0]


def clear() -> None:
    _kept[0] = 0
    _counts.clear()
    _built.clear()
    for reference in _tables.copy():
        _tables.discard(reference)
        if (plans := reference()) is not None:
            plans.clear()


caches.register(clear)


def _make_room() -> None:
    _kept[0] += 1
    if _kept[0] > _MOST_PLANS:
        clear()


def memoize(key: Hashable, build: Callable[[], _Built]) -> _Built:
    """Something that a kind works out for a kernel, kept for as long as the plans are."""
    try:
        found: _Built = _built[key]
    except KeyError:
        _make_room()
        found = _built[key] = build()
    return found


def run_on_tape(tape: Tape, function: Kernel, *args: Any) -> Any:
    before = state.tape, state.mode
    try:
        state.tape, state.mode = tape, before[1] | TAPING
        return function(*args)
    finally:
        state.tape, state.mode = before


class Plans:
    """The plans of one function."""

    def __init__(self, full: Kernel) -> None:
        # Runs a call without a plan.
        self.full = full
        self.table: dict[Hashable, Kernel] = {}
        self.allows_branches = True

    def clear(self) -> None:
        self.table.clear()

    def is_due(self, key: Hashable, factor: float = 1) -> bool:
        """Count a call that has no plan. `factor` scales the patience."""
        count = _counts.pop(counted := (id(self), key), 0) + 1
        # The more plans it has, the less likely it is that the next will repay its making.
        patience = factor * PATIENCE + min(len(self.table) // 8, _MOST_PATIENCE)
        if count < patience:
            if len(_counts) >= _MOST_COUNTED:
                _counts.clear()
            _counts[counted] = count
        return count >= patience

    def keep(self, key: Hashable, plan: Kernel) -> None:
        _make_room()
        _tables.add(weakref.ref(self))
        self.table[key] = plan

    def exit_for(self, key: Hashable) -> Kernel:
        """What a plan calls when one of its steps fails."""
        reference = weakref.ref(self)
        full = self.full

        def diverged(*args: Any) -> Any:
            result = full(*args)  # It explains any real error.
            if (plans := reference()) is not None:
                plans.clear()
                if not plans.allows_branches:
                    plans.keep(key, full)
                plans.allows_branches = False
            return result

        return diverged
