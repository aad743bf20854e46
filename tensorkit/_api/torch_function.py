"""Runs PyTorch's functions with our ops, when one of their arguments is our tensor."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from types import FunctionType
from typing import Any

from tensorkit._api.build import FUNCTIONS
from tensorkit._backends.devices import Device
from tensorkit._core.flags import grad_mode
from tensorkit._core.foreign import from_torch, is_from_torch
from tensorkit._core.tangents import check_no_tangent
from tensorkit._core.tensor import Tensor
from tensorkit._errors import GradientError, UnsupportedError

# PyTorch's functions that are one object under two names, or that we keep under another.
_ELSEWHERE = {"conv1d", "conv2d", "conv_transpose2d", "prelu", "cosine_similarity"}
_ALIASES = {"linalg.matmul": "matmul"}
_REFLECTED = {"__rdiv__": "__rtruediv__", "__idiv__": "__itruediv__", "__div__": "__truediv__"}
_WRITING_OPERATORS = {
    "__setitem__", "__iadd__", "__isub__", "__imul__", "__idiv__", "__itruediv__", "__ifloordiv__",
    "__imod__", "__ipow__", "__iand__", "__ior__", "__ixor__", "__ilshift__", "__irshift__",
}  # fmt: skip
# Options that say what we do anyway.
_DEFAULTS = {
    "layout": "torch.strided",
    "memory_format": "torch.preserve_format",
    "pin_memory": "False",
    "requires_grad": "False",
}


def _path(function: Callable[..., object]) -> str:
    # PyTorch is calling us, so it is already imported.
    path: str | None = sys.modules["torch.overrides"].resolve_name(function)
    return path or f"{function.__module__}.{function.__name__}"


@cache
def _counterpart(function: Callable[..., object]) -> Callable[..., object] | None:
    path = _path(function).removeprefix("torch.")
    module, _, name = _ALIASES.get(path, path).rpartition(".")
    if module == "Tensor":
        found = getattr(Tensor, _REFLECTED.get(name, name), None)
    else:
        module = "nn.functional" if name in _ELSEWHERE else module.removeprefix("functional")
        found = FUNCTIONS.get(module, {}).get(name.removesuffix("_with_indices"))
    if not callable(found):
        return None
    counterpart: Callable[..., object] = found
    if name.endswith("_with_indices"):  # These ignore their own `return_indices`.
        return lambda *args, **options: counterpart(*args, **options | {"return_indices": True})
    return counterpart


def _ours(value: object) -> object:
    if isinstance(value, list | tuple):
        return [*map(_ours, value)] if isinstance(value, list) else tuple(map(_ours, value))
    if is_from_torch(value, "Generator"):
        raise UnsupportedError(
            "cannot draw from PyTorch's Generator; pass tk.Generator", "tensorkit"
        )
    return from_torch(value)


def _by_its_own_code(
    function: Callable[..., object],
    types: Sequence[type],
    args: Sequence[object],
    kwargs: Mapping[str, Any],
) -> object:
    """Run a function that PyTorch wrote in Python. The calls that it makes come back to us."""
    redispatch = getattr(sys.modules["torch.overrides"], "redispatch_function", None)
    cause = None
    if redispatch and isinstance(function, FunctionType):
        try:
            return redispatch(function, tuple(types), tuple(args), dict(kwargs))
        except UnsupportedError as error:
            cause = error
        except AttributeError as error:
            if not isinstance(error.obj, Tensor):
                raise
            cause = UnsupportedError("does not exist", f"Tensor.{error.name}")
    raise UnsupportedError(
        "has no counterpart in tensorkit; if no gradient must go through it, pass it "
        "torch.from_dlpack(x.detach())",
        _path(function),
    ) from cause


def _writes_to_theirs(function: Callable[..., object], args: Sequence[object]) -> bool:
    name = getattr(function, "__name__", "")
    is_in_place = name in _WRITING_OPERATORS or (name.endswith("_") and not name.endswith("__"))
    return is_in_place and bool(args) and is_from_torch(args[0], "Tensor")


def _for_their_write(value: object) -> object:
    """An argument of a write that PyTorch makes itself, as only it can record that in its graph."""
    torch = sys.modules["torch"]
    if isinstance(value, list | tuple):
        items = [*map(_for_their_write, value)]
        return items if isinstance(value, list) else tuple(items)
    if not isinstance(value, Tensor):
        return value
    if value.requires_grad and grad_mode.enabled and torch.is_grad_enabled():
        raise GradientError(
            "cannot record a write of its tensor into one of PyTorch's; use the form that returns "
            "a new tensor, or detach()",
            "tensorkit",
        )
    check_no_tangent(value, "tensorkit")
    return torch.from_dlpack(value.detach())


def torch_function(
    cls: type,
    function: Callable[..., object],
    types: Sequence[type],
    args: Sequence[object] = (),
    kwargs: Mapping[str, Any] | None = None,
) -> object:
    if _writes_to_theirs(function, args):
        theirs = {name: _for_their_write(value) for name, value in (kwargs or {}).items()}
        return from_torch(function(*map(_for_their_write, args), **theirs))
    counterpart = _counterpart(function)
    if counterpart is None:
        return _by_its_own_code(function, types, args, kwargs or {})
    options = {
        name: _ours(value)
        for name, value in (kwargs or {}).items()
        if name not in _DEFAULTS or str(value) != _DEFAULTS[name]
        if name != "out" or value is not None
    }
    return counterpart(*map(_ours, args), **options)


def _with_their_device(
    cls: type,
    function: Callable[..., object],
    types: Sequence[type],
    args: Sequence[object] = (),
    kwargs: Mapping[str, Any] | None = None,
) -> object:
    """Lets PyTorch take our device, as in `torch.arange(3, device=x.device)`."""

    def theirs(value: object) -> object:
        return sys.modules["torch"].device(str(value)) if isinstance(value, Device) else value

    options = kwargs or {}
    if not any(isinstance(value, Device) for value in (*args, *options.values())):
        return NotImplemented
    return function(*map(theirs, args), **{name: theirs(value) for name, value in options.items()})


# These are only for PyTorch, so checkers need not see them. Dtypes must not get one: `torch.finfo`
# would then accept ours without calling it, and read the object's memory as one of its own.
setattr(Tensor, "__torch_function__", classmethod(torch_function))  # noqa: B010
setattr(Device, "__torch_function__", classmethod(_with_their_device))  # noqa: B010
