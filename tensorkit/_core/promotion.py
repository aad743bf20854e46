"""The promotion modes: how tensors of different dtypes combine at run time."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, ContextDecorator
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

from tensorkit._backends.interrupts import Steps, exit_that_runs
from tensorkit._core.tensor import Tensor
from tensorkit._dtypes.classes import DType, Floating, complex32
from tensorkit._dtypes.rule import describe
from tensorkit._dtypes.terms import Kind, common_dtype, promote
from tensorkit._errors import ArgumentValueError, DTypeError

Mode: TypeAlias = Literal["standard", "torch", "strict"]

# The environment reaches every thread and child process, which a `with` block does not.
_first: Any = os.environ.get("TENSORKIT_PROMOTION") or "standard"
if _first not in get_args(Mode):
    raise ArgumentValueError(
        f"must be one of {get_args(Mode)}, got {_first!r}", "TENSORKIT_PROMOTION"
    )
_mode: ContextVar[Mode] = ContextVar("tensorkit.promotion", default=_first)
_way_back: ContextVar[Steps] = ContextVar("tensorkit.way_back", default=())
current_mode = _mode.get


def promotion(mode: Mode) -> AbstractContextManager[None]:
    """Choose how tensors of different dtypes combine, within a ``with`` block.

    The choice holds for the current thread or asyncio task. The environment variable
    ``TENSORKIT_PROMOTION`` sets the mode that every thread starts in.

    :param mode: ``"standard"``, the default, promotes by dtype alone. ``"torch"`` lets a 0-dim
        tensor yield to a dimensioned one of its category, as PyTorch does; static types do not
        hold for those pairs. ``"strict"`` refuses to mix the dtypes of two tensors.

    >>> with tk.promotion("torch"):
    ...     tk.ones(2) + tk.tensor(1.0, dtype=tk.float64)
    tensor([2., 2.], dtype=float32)
    """
    if mode not in get_args(Mode):
        raise ArgumentValueError(f"needs one of {get_args(Mode)}, got {mode!r}", "promotion")
    return _Using(mode)


def get_promotion() -> Mode:
    """The mode that :func:`promotion` has chosen here, to pass on to a thread or a process.

    >>> tk.get_promotion()
    'standard'
    """
    return current_mode()


class _Using(ContextDecorator):
    """Holds no state, so it can be entered again, and from several threads."""

    def __init__(self, mode: Mode) -> None:
        self._mode = mode

    def __enter__(self) -> None:
        steps = partial(_mode.set, current_mode()), partial(_way_back.set, _way_back.get())
        try:
            _way_back.set(steps)
            _mode.set(self._mode)
        except BaseException:  # Ctrl-C, after which `__exit__` is not called.
            for step in steps:
                step()
            raise

    if TYPE_CHECKING:

        def __exit__(self, *error: object) -> None: ...
    else:
        __exit__ = exit_that_runs(_way_back.get)


def kinds_of(operands: Sequence[Any]) -> tuple[Kind, ...]:
    """The dtype of each tensor and the type of each Python scalar."""
    return tuple(
        [
            item.dtype
            if isinstance(item, Tensor)
            else item
            if isinstance(item, DType)
            else type(item)
            for item in operands
        ]
    )


def promoted_by_mode(operands: Sequence[Any]) -> DType | None:
    """The common dtype where the mode departs from the standard rule, and otherwise None."""
    mode = current_mode()
    if mode == "standard":
        return None
    tensors = [operand for operand in operands if isinstance(operand, Tensor)]
    dtypes = list(dict.fromkeys(tensor.dtype for tensor in tensors))
    if len(dtypes) < 2:
        return None
    if mode == "strict":
        raise DTypeError(
            f"cannot mix {describe(dtypes)} under strict promotion; convert one with .to()"
        )
    dimensioned = [tensor.dtype for tensor in tensors if tensor.ndim]
    if len(dimensioned) in (0, len(tensors)):
        return None
    leader = common_dtype(dimensioned)
    rest = common_dtype(kinds_of([item for item in operands if not getattr(item, "ndim", 0)]))
    if rest._category <= leader._category:
        return leader
    return promote(leader, complex32 if isinstance(leader, Floating) else rest)


def common_of(tensors: Sequence[Tensor[Any]]) -> DType:
    """The dtype that tensors promote to, whatever their ranks."""
    return common_dtype(list({tensor.dtype for tensor in tensors}))
