"""Helpers with the names of `torch.nn.modules.utils`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

_Item = TypeVar("_Item")


def _ntuple(n: int, name: str = "parse") -> Callable[[int | Iterable[int]], tuple[int, ...]]:
    """A function that repeats a number `n` times, and makes a tuple of anything iterable."""

    def parse(value: int | Iterable[int]) -> tuple[int, ...]:
        return tuple(value) if isinstance(value, Iterable) else (value,) * n

    parse.__name__ = parse.__qualname__ = name
    return parse


_single = _ntuple(1, "_single")
_pair = _ntuple(2, "_pair")
_triple = _ntuple(3, "_triple")
_quadruple = _ntuple(4, "_quadruple")


def _reverse_repeat_tuple(t: Iterable[_Item], n: int) -> tuple[_Item, ...]:
    return tuple([item for item in reversed(list(t)) for _ in range(n)])


def consume_prefix_in_state_dict_if_present(state_dict: dict[str, Any], prefix: str) -> None:
    """Take a prefix such as ``"module."`` off the keys that have it, in place."""
    renamed = {key.removeprefix(prefix): value for key, value in state_dict.items()}
    state_dict.clear()
    state_dict.update(renamed)
