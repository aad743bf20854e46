"""A compiled module: the same module to every use but a call."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import tensorkit as tk

_M = TypeVar("_M")


class _Twin:
    """Shares the `__dict__` of `_orig_mod`, which is PyTorch's name for the original."""

    __slots__ = ()
    _orig_mod: Any
    _compiled: Any
    _is_static: bool

    def __init_subclass__(cls) -> None:
        """A class of the user's may register its subclasses, or ask arguments of them."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._compiled(*args, **kwargs)

    def explain(self, /, *args: Any, **kwargs: Any) -> None:
        """Run the module once, and print its typed ops in their fused groups."""
        self._compiled.explain(*args, **kwargs)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._orig_mod, name, value)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return compiled_twin, (self._orig_mod, self._is_static)


@functools.lru_cache(maxsize=256)
def _twin_class(cls: type) -> type:
    members = {"__slots__": ("_orig_mod", "_compiled", "_is_static"), "__module__": cls.__module__}
    own = {"explain": cls.explain} if hasattr(cls, "explain") else {}
    return type(cls.__name__, (_Twin, cls), members | own)


def compiled_twin(module: _M, static: bool) -> _M:
    if isinstance(module, _Twin):
        return module if module._is_static or not static else compiled_twin(module._orig_mod, True)
    cls: Any = type(module)
    twin: _M = object.__new__(_twin_class(cls))
    object.__setattr__(twin, "_orig_mod", module)
    object.__setattr__(twin, "_compiled", tk.compile(cls.__call__.__get__(module), static=static))
    object.__setattr__(twin, "_is_static", static)
    object.__setattr__(twin, "__dict__", vars(module))
    return twin


def _forward(module: Any, /, *args: Any, **kwargs: Any) -> Any:
    return module.forward(*args, **kwargs)


def compiled_forward(**options: Any) -> Callable[..., Any]:
    """It takes the module first, so that a copy of the module can share it."""
    return tk.compile(_forward, **options)
