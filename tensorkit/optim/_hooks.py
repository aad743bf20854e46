"""The functions that an optimiser calls at one point of its work."""

from __future__ import annotations

import itertools
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any

from tensorkit._errors import ArgumentTypeError
from tensorkit.autograd.graph import RemovableHandle

_next_number = itertools.count().__next__


class Hooks:
    def __init__(self) -> None:
        self._hooks: OrderedDict[int, Callable[..., Any]] = OrderedDict()

    def add(self, hook: Callable[..., Any], prepend: bool = False) -> RemovableHandle:
        if not callable(hook):
            raise ArgumentTypeError(f"must be a function, got {type(hook).__name__}", "a hook")
        number = _next_number()
        self._hooks[number] = hook
        self._hooks.move_to_end(number, last=not prepend)
        return RemovableHandle(self._hooks, number)

    def __iter__(self) -> Iterator[Callable[..., Any]]:
        return iter([*self._hooks.values()])  # A hook may remove itself.
