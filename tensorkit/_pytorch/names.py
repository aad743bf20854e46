"""Reads `names.txt`, which `python -m tests.oracle.names` writes from PyTorch itself.

A line holds a namespace and its names, of which a module's ends in a slash. With `< PACKAGE`, the
namespace is one of that package's files, and the names are those that the package takes from it.
"""

from __future__ import annotations

import os

# By namespace, as in "torch.nn" or "torch.Tensor".
NAMES: dict[str, list[str]] = {}
MODULES: set[str] = set()
# By file, as in "torch.optim.adam": its package, and its names.
FILES: dict[str, tuple[str, list[str]]] = {}

with open(os.path.join(os.path.dirname(__file__), "names.txt"), encoding="utf-8") as _file:
    for _line in _file:
        _head, _, _names = _line.partition(": ")
        _namespace, _, _package = _head.partition(" < ")
        if _package:
            FILES[_namespace] = _package, _names.split()
        else:
            NAMES[_namespace] = _names.replace("/", "").split()
            MODULES.update([f"{_namespace}.{x[:-1]}" for x in _names.split() if x[-1] == "/"])


def is_listed(path: str) -> bool:
    namespace, _, name = path.rpartition(".")
    return name in (FILES[namespace][1] if namespace in FILES else NAMES.get(namespace, ()))
