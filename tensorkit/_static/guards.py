"""Conditions on what a function has captured, and their test before each replay."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import getitem
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

SCALARS = frozenset([bool, int, float, str, NoneType])
_TEST = """
def test():
    try:
        return {}
    except Exception:
        return False
"""


class Link(NamedTuple):
    """`get(holder, key)` was `value`. Without a getter, it cannot change."""

    get: Callable[[Any, Any], Any] | None
    holder: Any
    key: Any
    value: Any

    @property
    def goes_by_value(self) -> bool:
        kind = type(self.value)
        return bool((kind in SCALARS or issubclass(kind, np.generic)) and self.value == self.value)

    def holds(self) -> bool:
        try:
            found = self.value if self.get is None else self.get(self.holder, self.key)
            return found is self.value or (self.goes_by_value and _is_equal(found, self.value))
        except Exception:  # Something is gone.
            return False


def length_of(container: Any, unused: object) -> int:
    return len(container)


def _is_equal(found: object, value: object) -> bool:
    return type(found) is type(value) and bool(found == value)


def quick_test(links: Sequence[Link]) -> Callable[[], bool]:
    """Whether they all hold. As generated Python it takes a fraction of the time of a loop."""
    scope: dict[str, Any] = {"is_equal": _is_equal}
    clauses = ["True"]
    for n, link in enumerate(links):
        scope |= dict(zip([f"{letter}{n}" for letter in "ghkv"], link, strict=True))
        found = f"g{n}(h{n}, k{n})"
        if link.get is getattr:
            found = f"h{n}.{link.key}"
        elif link.get is getitem or (link.get is dict.get and type(link.holder) is dict):
            found = f"h{n}[k{n}]"
        elif link.get is length_of:
            found = f"len(h{n})"
        equal = f" or is_equal(x, v{n})" * link.goes_by_value
        clauses.append(f"((x := {found}) is v{n}{equal})")
    exec(_TEST.format(" and ".join(clauses)), scope)
    test: Callable[[], bool] = scope.pop("test")  # So that no cycle keeps the links alive.
    return test
