"""Which of the program's classes and functions a checkpoint may name. Nothing here imports them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import is_dataclass
from inspect import getattr_static
from types import FunctionType
from typing import Any, TypeAlias

from tensorkit._errors import ArgumentTypeError

Listed: TypeAlias = Callable[..., object] | tuple[Callable[..., object], str]

_listed: list[Listed] = []
_NAMESPACES = ("argparse.Namespace", "types.SimpleNamespace")


def _checked(entries: Iterable[Listed], caller: str) -> list[Listed]:
    checked = list(entries) if isinstance(entries, Iterable) else None
    for entry in [entries] if checked is None else checked:
        is_pair = isinstance(entry, tuple) and len(entry) == 2 and isinstance(entry[1], str)
        if checked is None or not (is_pair or hasattr(entry, "__qualname__")):
            raise ArgumentTypeError(f"needs a list of classes or functions, got {entry!r}", caller)
    return checked or []


def add_safe_globals(safe_globals: Iterable[Listed]) -> None:
    """Let checkpoints hold these classes and functions, and instances of the classes.

    A file may call them with any arguments, so list only what is harmless. A module's class is
    never called: its instances get their attributes and no more.

    :param safe_globals: Each is a class or a function, or a pair of one and its name in the file.

    >>> import argparse
    >>> tk.serialization.add_safe_globals([argparse.Namespace])
    >>> tk.serialization.clear_safe_globals()
    """
    entries = _checked(safe_globals, "add_safe_globals")
    _listed.extend(entry for entry in entries if entry not in _listed)


def get_safe_globals() -> list[Listed]:
    """The classes and functions that are listed now.

    >>> tk.serialization.get_safe_globals()
    []
    """
    return _listed.copy()


def clear_safe_globals() -> None:
    """Forget all that was listed.

    >>> tk.serialization.clear_safe_globals()
    """
    _listed.clear()


@contextmanager
def safe_globals(safe_globals: Iterable[Listed]) -> Iterator[None]:
    """As :func:`serialization.add_safe_globals`, for the length of a ``with`` block.

    :param safe_globals: Each is a class or a function, or a pair of one and its name in the file.

    >>> import argparse, io
    >>> with tk.serialization.safe_globals([argparse.Namespace]):
    ...     tk.save({"options": argparse.Namespace(rate=0.1)}, io.BytesIO())
    """
    entries = _checked(safe_globals, "safe_globals")
    _listed.extend(entries)
    try:
        yield
    finally:
        for entry in entries:
            if entry in _listed:
                _listed.remove(entry)


def name_of(value: Any) -> str:
    return f"{value.__module__}.{value.__qualname__}"


def listed() -> dict[str, Any]:
    pairs = [entry if isinstance(entry, tuple) else (entry, name_of(entry)) for entry in _listed]
    return {name: value for value, name in pairs}


def imported(module: str, name: str) -> object:
    """What an imported module defines by this name, or None. No hook of the module's runs."""
    found = sys.modules.get(module)
    for part in name.split("."):
        found = getattr_static(found, part, None)
    is_named = isinstance(found, type | FunctionType) and name_of(found) == f"{module}.{name}"
    return found if is_named else None


def nn_class(name: str) -> Any:
    """`nn.Module` or `nn.Parameter`, from a layer above. If that is not loaded, there are none."""
    return getattr(sys.modules.get("tensorkit.nn"), name, ())


def is_op(value: object) -> bool:
    """Whether it only computes on tensors, as a layer's activation does."""
    return isinstance(value, FunctionType) and (
        value.__code__.co_filename == "<tensorkit>" or value.__module__ == "tensorkit.nn.functional"
    )


def is_module(cls: object) -> bool:
    return isinstance(cls, type) and issubclass(cls, nn_class("Module"))


def is_record(cls: object) -> bool:
    """Whether it is a class that holds settings."""
    return isinstance(cls, type) and (is_dataclass(cls) or name_of(cls) in _NAMESPACES)


def is_inert(cls: object) -> bool:
    """Whether it is a module or a record, and none of the program's code runs to rebuild one."""
    if not (isinstance(cls, type) and (is_module(cls) or is_record(cls))):
        return False
    hooks = [getattr(cls, name, None) for name in ("__setstate__", "__del__")]
    homes = [getattr(hook, "__module__", None) or "" for hook in hooks if hook is not None]
    return all(home.partition(".")[0] in ("tensorkit", "dataclasses") for home in homes)
