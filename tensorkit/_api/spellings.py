"""The keywords that PyTorch's functions take besides those that an op declares.

A wrapper has them as last parameters that default to None, and they reach no op or plan:
`axis` and `keepdims` become `dim` and `keepdim`, and the storage options are applied to the result.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

from tensorkit._api.forms import Entry
from tensorkit._api.memory_order import format_of, has_order, order_of, with_order
from tensorkit._core.foreign import is_from_torch
from tensorkit._core.layouts import Layout, MemoryFormat, contiguous_format, preserve_format
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.op import Op
from tensorkit._dispatch.parameters import REQUIRES_GRAD
from tensorkit._errors import (
    ArgumentTypeError,
    ArgumentValueError,
    TensorkitError,
    with_subject,
)

NUMPY_NAMES = {"dim": "axis", "keepdim": "keepdims"}
_TAKE_FORMAT = frozenset(
    [
        "bfloat16", "bool", "byte", "cdouble", "cfloat", "chalf", "char", "clone", "contiguous",
        "cpu", "cuda", "double", "empty", "float", "half", "int", "is_contiguous", "long", "short",
        "to",
    ]
)  # fmt: skip


class _Missing:
    """The default of a required parameter that may come under another name, or after one such."""


MISSING = _Missing()


def takes_memory_format(op: Op) -> bool:
    return op.path in _TAKE_FORMAT or (_is_factory(op) and op.name.endswith("_like"))


def _is_factory(op: Op) -> bool:
    return any(parameter is REQUIRES_GRAD for parameter in op.parameters)


def numpy_names_of(entry: Entry) -> dict[str, str]:
    """NumPy's name for each parameter that has one."""
    if entry.place not in ("function", "method"):
        return {}
    own = {parameter.name for parameter in entry.op.parameters}
    return {name: other for name, other in NUMPY_NAMES.items() if name in own and other not in own}


@cache
def storage_options_of(op: Op) -> tuple[str, ...]:
    return ("layout", "pin_memory") * _is_factory(op) + ("memory_format",) * takes_memory_format(op)


def default_device_condition(op: Op) -> str | None:
    """When a call's result goes to the default device, as source text. None if it never does."""
    own = {parameter.name: parameter for parameter in op.parameters}
    if not {"dtype", "device"} <= own.keys() or "input" in own:
        return None
    # `normal` makes a tensor from nothing only if it is given a size.
    has_size = " and size is not None" * ("size" in own and own["size"].optional)
    return f"device is None{has_size}"


def both_names(subject: str, name: str) -> ArgumentTypeError:
    return ArgumentTypeError(
        f"got too many arguments, or both {name} and {NUMPY_NAMES[name]}", subject
    )


def missing_argument(subject: str, name: str) -> ArgumentTypeError:
    return ArgumentTypeError(f"needs the argument {name}", subject)


def _member(kind: Any, name: str, value: object) -> Any:
    if is_from_torch(value, name):
        value = kind.__members__.get(str(value).removeprefix("torch."), value)
    if value is not None and not isinstance(value, kind):
        names = ", ".join([f"tk.{name}" for name in kind.__members__])
        raise ArgumentTypeError(f"needs one of {names} for {name}, got {value!r}")
    return value


def with_storage_options(
    op: Op,
    function: Callable[..., Any],
    args: list[Any],
    keywords: dict[str, Any],
    layout: object = None,
    pin_memory: object = None,
    memory_format: object = None,
) -> Any:
    """Call the public `function` of `op`, and lay out what it gives."""
    try:
        layout = _member(Layout, "layout", layout)
        chosen = _member(MemoryFormat, "memory_format", memory_format) or preserve_format
        if not isinstance(pin_memory, bool | None):
            raise ArgumentTypeError(f"needs a bool for pin_memory, got {type(pin_memory).__name__}")
        if op.name == "is_contiguous" and chosen not in (preserve_format, contiguous_format):
            rank = 4 + (chosen is MemoryFormat.channels_last_3d)
            function(*args)  # It refuses a tensor that has no strides.
            return args[0].ndim == rank and has_order(args[0], order_of(chosen, rank))
        if op.name == "is_contiguous":
            return function(*args)
        if op.name in ("contiguous", "clone") and isinstance(args[0], Tensor):
            return _copied(op, args[0], chosen)
        changes = pin_memory or chosen not in (preserve_format, contiguous_format)
        if changes and keywords.get("out") is not None:
            raise ArgumentValueError("cannot choose the memory of out; leave out one or the other")
        requires_grad = keywords.get("requires_grad") is True
        result = function(*args, **keywords | ({"requires_grad": False} if requires_grad else {}))
        if layout not in (None, result.layout):
            cure = "make jagged tensors with tk.nested, and dense ones with .to_padded_tensor()"
            raise ArgumentValueError(f"gives the layout {result.layout}, not {layout}; {cure}")
        # A conversion that has nothing else to do copies only for another format, as in PyTorch.
        is_kept = bool(args) and result is args[0] and format_of(result) is chosen
        if chosen is not preserve_format and not is_kept and keywords.get("out") is None:
            result = with_order(result, order_of(chosen, result.ndim))
        result = result.pin_memory() if pin_memory else result
        return result.requires_grad_() if requires_grad else result
    except TensorkitError as error:
        raise with_subject(error, op.name) from None


def _copied(op: Op, input: Tensor[Any], chosen: MemoryFormat) -> Tensor[Any]:
    if chosen is not preserve_format:
        result = with_order(input, order_of(chosen, input.ndim))
    elif op.name == "clone" or input.is_contiguous():
        result = input
    else:
        raise ArgumentValueError(f"needs another memory_format than {chosen} for this tensor")
    return input.clone() if result is input and op.name == "clone" else result
