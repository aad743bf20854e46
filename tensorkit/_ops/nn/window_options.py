"""Checks the options that pooling and convolution share."""

from __future__ import annotations

from tensorkit._dispatch.annotations import Operand
from tensorkit._dispatch.parameters import as_ints
from tensorkit._errors import ArgumentValueError

_SIDES = {1: "length", 2: "height, width", 3: "depth, height, width"}
# Beyond this, strides in bytes could overflow.
_LARGEST = 2**31 - 1


def per_side(name: str, value: object, sides: int, least: int) -> tuple[int, ...]:
    """An option with one int for each side of a window. A single int stands for them all."""
    values = as_ints(name, value)
    if len(values) not in (1, sides):
        raise ArgumentValueError(f"needs one int for {name}, or ({_SIDES[sides]}), got {values}")
    if min(values) < least or max(values) > _LARGEST:
        raise ArgumentValueError(f"needs a {name} from {least} to {_LARGEST}, got {values}")
    return values * (sides // len(values))


def check_rank(input: Operand, sides: int) -> None:
    if input.ndim - sides not in (1, 2):
        raise ArgumentValueError(
            f"needs an input of shape ([batch,] channels, {_SIDES[sides]}), got "
            f"{tuple(input.shape)}"
        )


def corner_of(input: Operand, sides: int) -> Operand:
    """A view of the first element on each of the last sides."""
    return input[(slice(None),) * (input.ndim - sides) + (slice(1),) * sides]
