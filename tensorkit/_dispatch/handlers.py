"""The dispatcher: one ordered table of handlers, each of which takes the calls that have its flag.

A call's flags are those in the keys of its tensors, and the modes of its thread. The first handler
whose flag is among them gets the call. It does its part, and then either makes other calls, which
start from the top, or passes this one down with `dispatch`. Below the last lies the op's kernel.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias, TypeVar

from tensorkit._core.flags import (
    BATCHED,
    DEFERRED,
    DUAL,
    JAGGED,
    LOWERING,
    ON_DASK,
    TRACKED,
    grad_mode,
    state,
)
from tensorkit._core.tensor import Tensor

# Declarations have every sort of signature, so the code that runs them sees their values as Any.
Arguments: TypeAlias = dict[str, Any]
# An `Op`, a `Destination` or None, and the `Source` of a plan. They all stand on this module.
_Op: TypeAlias = Any
_Destination: TypeAlias = Any
_Source: TypeAlias = Any
Draw: TypeAlias = Callable[[tuple[int, ...]], Tensor[Any]]

ORDER = (JAGGED, BATCHED, DUAL, DEFERRED, TRACKED, ON_DASK, LOWERING)
HANDLED = sum(ORDER)
# A write under one of these is more than a change of elements.
TRANSFORMS = BATCHED | DUAL | TRACKED


class Handler:
    """`below` is always the call's flags without those that have been handled."""

    flag: ClassVar[int]

    def call(self, op: _Op, arguments: Arguments, below: int) -> Any:
        """Run an op that has a kernel."""
        raise NotImplementedError

    def call_into(
        self, op: _Op, arguments: Arguments, destination: _Destination, below: int
    ) -> Any:
        """The same, in place or with `out=`."""
        return op.run_then_write(arguments, destination)

    def enter(self, op: _Op, arguments: Arguments) -> None:
        """See a composite's arguments, and perhaps change or refuse them, before it runs."""

    def write(self, target: Tensor[Any], source: Tensor[Any], is_update: bool, below: int) -> None:
        """Assign `source` to `target`. Pass it down with `dispatch_write`."""
        raise NotImplementedError

    def draw(self, shape: tuple[int, ...], draw: Draw) -> Tensor[Any]:
        """Make a random tensor."""
        return draw(shape)

    def lift(self, tensor: Tensor[Any]) -> Tensor[Any]:
        """A tensor of the same values that has this handler's flag."""
        raise NotImplementedError

    def plan(self, source: _Source) -> list[str]:
        """Add lines to a plan that redo what `call` did, and give an edge for each output."""
        raise NotImplementedError


_handlers: dict[int, Handler] = {}
_Class = TypeVar("_Class", bound=type[Handler])
handler_of = _handlers.__getitem__


def register(kind: _Class) -> _Class:
    assert kind.flag in ORDER and kind.flag not in _handlers
    _handlers[kind.flag] = kind()
    return kind


def active(keys: int) -> int:
    """The flags of a call whose tensors have these keys between them."""
    flags = (keys | state.mode) & HANDLED
    return flags & ~TRACKED if flags & TRACKED and not grad_mode.enabled else flags


def is_transformed(keys: int) -> bool:
    return bool(keys & TRANSFORMS and active(keys) & TRANSFORMS)


def first_of(flags: int) -> tuple[Handler, int]:
    """The handler that comes first, and the flags that remain."""
    for flag in ORDER:
        if flags & flag:
            return _handlers[flag], flags & ~flag
    raise AssertionError(flags)


def dispatch(op: _Op, arguments: Arguments, destination: _Destination, flags: int) -> Any:
    if not flags:
        return op.execute(arguments, destination)
    handler, below = first_of(flags)
    if destination is None:
        return handler.call(op, arguments, below)
    return handler.call_into(op, arguments, destination, below)


def keys_in(arguments: Arguments) -> int:
    """Of every tensor among the arguments, and within their lists."""
    keys = 0
    for name, value in arguments.items():
        if isinstance(value, Tensor):
            keys |= value._key
        # The lists that tensors are made from can be long, and their reader checks its items.
        elif isinstance(value, tuple | list) and name != "data":
            for item in value:
                if isinstance(item, Tensor):
                    keys |= item._key
    return keys
