"""The modules that `torch` and its submodules are under `run`.

Each is a module of its own that takes names from ours on first use, so the switches, and whatever a
script sets on it, never show in tensorkit itself.
"""

from __future__ import annotations

import importlib
import multiprocessing
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType
from typing import Any

import tensorkit
from tensorkit._errors import explanation_of_missing, missing_attribute
from tensorkit._porting.counterparts import ABSENT, counterpart, shorter_path
from tensorkit._porting.switches import STAND_INS
from tensorkit._pytorch.names import FILES, MODULES, is_listed

_PACKAGES = {path.rsplit(".", up)[0] for path in STAND_INS for up in range(1, path.count(".") + 1)}


def _source_of(module: str) -> Any:
    return multiprocessing if module == "torch.multiprocessing" else counterpart(module)


def is_module(path: str) -> bool:
    names = FILES.get(path, ("", []))[1]
    return (
        path in _PACKAGES
        or isinstance(counterpart(path), ModuleType)
        or any(shorter_path(f"{path}.{name}") for name in names)
    )


def value_of(path: str) -> Any:
    """For a path that is not a module's."""
    if path in STAND_INS:
        return STAND_INS[path]
    if shorter := shorter_path(path):
        return STAND_INS.get(shorter, counterpart(shorter))
    module, _, name = path.rpartition(".")
    if module == "torch.multiprocessing":
        return getattr(multiprocessing, name, ABSENT)
    return counterpart(path)


def _names_in(module: str) -> list[str]:
    source = _source_of(module)
    own = [] if source is ABSENT else getattr(source, "__all__", dir(source))
    others = [path.rpartition(".") for path in (*STAND_INS, *_PACKAGES)]
    names = {*own, *FILES.get(module, ("", []))[1], *[x[2] for x in others if x[0] == module]}
    paths = {name: f"{module}.{name}" for name in sorted(names) if not name.startswith("_")}
    return [name for name, path in paths.items() if is_module(path) or value_of(path) is not ABSENT]


class _Importer:
    """A finder and its loader."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] != "torch":
            return None
        if is_module(name):
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]  # By duck typing.
        if name in MODULES or name in FILES or is_listed(name):
            # With no `name`, it also gets through `from torch.nn import ...` with its message.
            raise ModuleNotFoundError(explanation_of_missing(name))
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        def find(name: str) -> object:
            path = f"{module.__name__}.{name}"
            if name == "__all__":
                # `from torch import *` would otherwise replace the script's `int` and `float`.
                hidden = ("bool", "int", "float") if module.__name__ == "torch" else ()
                return [name for name in _names_in(module.__name__) if name not in hidden]
            if name.startswith("__") and path not in STAND_INS:
                raise missing_attribute(module.__name__, name)
            value = importlib.import_module(path) if is_module(path) else value_of(path)
            if value is ABSENT:
                raise missing_attribute(module.__name__, name)
            setattr(module, name, value)
            return value

        vars(module).update(
            __getattr__=find, __dir__=lambda: sorted({*vars(module), *_names_in(module.__name__)})
        )


def install() -> None:
    """Put our `torch` in the place of the module that is being imported under that name."""
    importer = _Importer()
    spec = importer.find_spec("torch")
    assert spec is not None
    torch = module_from_spec(spec)
    importer.exec_module(torch)
    torch.__file__ = tensorkit.__file__
    sys.meta_path.insert(0, importer)
    sys.modules["torch"] = torch
