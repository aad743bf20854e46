"""Checks of values that a composite can make under `vmap` and in a plan too."""

from __future__ import annotations

from tensorkit._dispatch.annotations import Array, Operand
from tensorkit._dispatch.kinds.structural import structural
from tensorkit._errors import ArgumentValueError


@structural()
def _all_true(input: Array, complaint: str) -> Array:
    if not input.all():
        raise ArgumentValueError(complaint)
    return input


_all_true.derivative(input=None).batching(lambda input, complaint: _all_true(input, complaint))


def require_all(holds: Operand, complaint: str) -> None:
    _all_true(holds, complaint)
