"""Calls a shape rule on whatever is known of an op's arguments."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from tensorkit._shapes.checks import expands_to, same
from tensorkit._shapes.shape import Several, Shape, ShapeError
from tensorkit._shapes.sizes import UNKNOWN, Dim, Undecided

Inferred: TypeAlias = "Shape | Several | Dim | tuple[Inferred, ...]"
# Each has a signature of its own.
ShapeRule: TypeAlias = Callable[..., Any]


def names_for(rule: ShapeRule, parameters: Sequence[str]) -> dict[str, str]:
    """For each parameter of a rule that the op has a value for, the op's name for it."""
    code = rule.__code__
    own = code.co_varnames[: code.co_argcount]
    required = len(own) - len(rule.__defaults__ or ())
    return {
        name: name if name in parameters else parameters[place]
        for place, name in enumerate(own)
        if name in parameters or place < required
    }


def _shapes_in(values: Sequence[object]) -> Iterator[Shape]:
    for value in values:
        if isinstance(value, Shape):
            yield value
        elif isinstance(value, tuple | list):
            yield from _shapes_in(value)


def infer(
    name: str,
    rule: ShapeRule,
    arguments: Mapping[str, object],
    tensors: Sequence[object],
    target: Shape | None,
) -> Inferred:
    """`tensors` are for the message, and `target` is what an in-place form writes to."""
    try:
        result: Inferred = rule(**arguments)
        if target is not None and isinstance(result, Shape):
            try:
                same(expands_to(result, target), result)
            except ShapeError:
                raise ShapeError(f"cannot write a result of shape {result} in place") from None
        return result if target is None else target
    except Undecided:
        return UNKNOWN if target is None else target
    except ShapeError as error:
        *others, final = list(dict.fromkeys(map(str, _shapes_in(tensors)))) or [""]
        shapes = f"; shapes {', '.join(others)} and {final}" if others else f"; shape {final}"
        raise ShapeError(f"{error}{shapes if final else ''}", name) from None
