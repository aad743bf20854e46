"""The arguments that containers take."""

from __future__ import annotations

import operator
from typing import Any, SupportsIndex

from tensorkit._errors import ArgumentTypeError, OutOfRangeError
from tensorkit.nn.modules.module import Module


def position(container: Any, index: SupportsIndex, room: int = 0) -> int:
    """The index from the start. With `room`, it may be that far past the last item."""
    place, count = operator.index(index), len(container)
    if not -count <= place < count + room:
        raise OutOfRangeError(f"has {count} items, so no index {place}", container._get_name())
    return place + count if place < 0 else place


def pairs_of(container: Module, items: Any) -> list[tuple[str, Any]]:
    """What `update` takes, as pairs of a name and a value."""
    pairs = list(items.items() if hasattr(items, "items") else items)
    for pair in pairs:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            wanted = f"needs a dict or pairs of a name and a value, got {type(pair).__name__}"
            raise ArgumentTypeError(wanted, container._get_name())
    return pairs
