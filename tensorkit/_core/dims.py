"""Checks dimensions and shapes."""

from __future__ import annotations

from collections.abc import Sequence

from tensorkit._errors import OpError, OutOfRangeError


def axis_of(dim: int, ndim: int) -> int:
    """`dim` counted from the front. A 0-dim tensor accepts 0 and -1."""
    count = max(ndim, 1)
    if not -count <= dim < count:
        raise OutOfRangeError(f"needs a dimension from {-count} to {count - 1}, got {dim}")
    return dim % count


def real_axis_of(dim: int, ndim: int) -> int:
    """The same, for an op that needs the dimension to exist."""
    if ndim == 0:
        raise OutOfRangeError("needs at least one dimension, got a 0-dim tensor")
    return axis_of(dim, ndim)


def axes_of(dims: Sequence[int], ndim: int) -> tuple[int, ...]:
    axes = tuple([axis_of(dim, ndim) for dim in dims])
    if len(set(axes)) != len(axes):
        raise OpError(f"needs each dimension at most once, got {tuple(dims)}")
    return axes


def broadcast_shape(shapes: Sequence[tuple[int, ...]]) -> tuple[int, ...]:
    if len(set(shapes)) < 2:
        return shapes[0] if shapes else ()
    result = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = size
            elif size not in (1, result[axis]):
                raise OpError(
                    f"cannot broadcast shapes {' and '.join(map(str, shapes))}: dimension "
                    f"{axis - len(result)} has sizes {result[axis]} and {size}, and neither is 1"
                )
    return tuple(result)
