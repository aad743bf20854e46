"""Runs PyTorch's functions with our ops, when one of their arguments is our tensor."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from tensorkit._api.build import FUNCTIONS
from tensorkit._core.foreign import from_torch, is_from_torch
from tensorkit._core.tensor import Tensor
from tensorkit._errors import UnsupportedError

# PyTorch's functions that are one object under two names, or that we keep under another.
_ELSEWHERE = {"conv1d", "conv2d", "conv_transpose2d", "prelu", "cosine_similarity"}
_REFLECTED = {"__rdiv__": "__rtruediv__", "__idiv__": "__itruediv__", "__div__": "__truediv__"}
# Options that say what we do anyway.
_DEFAULTS = {
    "layout": "torch.strided",
    "memory_format": "torch.preserve_format",
    "pin_memory": "False",
    "requires_grad": "False",
}


@cache
def _counterpart(function: Callable[..., object]) -> Callable[..., object]:
    # PyTorch is calling us, so it is already imported.
    path = sys.modules["torch.overrides"].resolve_name(function)
    path = path or f"{function.__module__}.{function.__name__}"
    module, _, name = path.removeprefix("torch.").rpartition(".")
    if module == "Tensor":
        found = getattr(Tensor, _REFLECTED.get(name, name), None)
    else:
        module = "nn.functional" if name in _ELSEWHERE else module.removeprefix("functional")
        found = FUNCTIONS.get(module, {}).get(name.removesuffix("_with_indices"))
    if not callable(found):
        raise UnsupportedError(
            "has no counterpart in tensorkit; pass it torch.from_dlpack(x) instead", path
        )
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


def torch_function(
    cls: type,
    function: Callable[..., object],
    types: Sequence[type],
    args: Sequence[object] = (),
    kwargs: Mapping[str, Any] | None = None,
) -> object:
    options = {
        name: _ours(value)
        for name, value in (kwargs or {}).items()
        if name not in _DEFAULTS or str(value) != _DEFAULTS[name]
        if name != "out" or value is not None
    }
    return _counterpart(function)(*map(_ours, args), **options)


setattr(Tensor, "__torch_function__", classmethod(torch_function))  # noqa: B010  # Only for PyTorch.
