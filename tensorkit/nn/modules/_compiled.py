"""A compiled module: the same module to every use but a call."""

from __future__ import annotations

import functools
from typing import Any, TypeVar

import tensorkit as tk

_M = TypeVar("_M")


class _Twin:
    """Shares the `__dict__` of `_orig_mod`, which is PyTorch's name for the original."""

    __slots__ = ()
    _orig_mod: Any

    def __init_subclass__(cls) -> None:
        """A class of the user's may register its subclasses, or ask arguments of them."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return tk.compile(self._orig_mod.__call__)(*args, **kwargs)

    def explain(self, /, *args: Any, **kwargs: Any) -> None:
        """Run the module once, and print its typed ops in their fused groups."""
        tk.compile(self._orig_mod.__call__).explain(*args, **kwargs)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._orig_mod, name, value)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return tk.compile, (self._orig_mod,)


@functools.lru_cache(maxsize=256)
def _twin_class(cls: type) -> type:
    members = {"__slots__": ("_orig_mod",), "__module__": cls.__module__}
    own = {"explain": cls.explain} if hasattr(cls, "explain") else {}
    return type(cls.__name__, (_Twin, cls), members | own)


def compiled_twin(module: _M) -> _M:
    if isinstance(module, _Twin):
        return module
    cls: Any = type(module)
    twin: _M = object.__new__(_twin_class(cls))
    object.__setattr__(twin, "_orig_mod", module)
    object.__setattr__(twin, "__dict__", vars(module))
    return twin
