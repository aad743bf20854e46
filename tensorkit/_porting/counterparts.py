"""What a path of PyTorch's, such as "torch.nn.Linear", is in tensorkit."""

from __future__ import annotations

import importlib
from types import ModuleType
from typing import Any

from tensorkit._pytorch.names import FILES

ABSENT: Any = object()


def counterpart(path: str) -> Any:
    """What the same path under `tensorkit` holds, or `ABSENT`."""
    found: Any = importlib.import_module("tensorkit")
    for name in path.split(".")[1:]:
        owner, found = found, getattr(found, name, ABSENT)
        if found is ABSENT and hasattr(owner, "__path__") and not name.startswith("_"):
            found = _submodule(f"{owner.__name__}.{name}")
        if isinstance(found, ModuleType) and (name[0] == "_" or "tensorkit." not in found.__name__):
            return ABSENT
        if found is ABSENT:
            break
    return found


def _submodule(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        return ABSENT


def shorter_path(path: str) -> str | None:
    """Where we have a name that `path` takes from one of a package's files, as that package's."""
    file, _, name = path.rpartition(".")
    package, names = FILES.get(file, ("", []))
    shorter = f"{package}.{name}"
    return shorter if name in names and counterpart(shorter) is not ABSENT else None
