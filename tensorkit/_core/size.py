"""The shape of a tensor."""

from __future__ import annotations

import math
from typing import SupportsIndex, final, overload


@final
class Size(tuple[int, ...]):
    """A tensor's shape: a tuple of ints that can count its elements.

    >>> tk.zeros(2, 3).shape.numel()
    6
    """

    __slots__ = ()

    def numel(self) -> int:
        return math.prod(self)

    @overload
    def __getitem__(self, key: SupportsIndex, /) -> int: ...
    @overload
    def __getitem__(self, key: slice, /) -> Size: ...
    def __getitem__(self, key: SupportsIndex | slice, /) -> int | Size:
        if isinstance(key, slice):
            return Size(super().__getitem__(key))
        return super().__getitem__(key)

    def __repr__(self) -> str:
        return f"tensorkit.Size({list(self)})"


Size.__module__ = "tensorkit"
