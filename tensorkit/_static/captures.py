"""Finds what a function can reach, so that a replay can tell when some of it has been replaced."""

from __future__ import annotations

import os
import sys
import sysconfig
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from enum import Enum
from functools import lru_cache, partial
from operator import getitem
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from tensorkit._core.graph import Node, is_leaf
from tensorkit._core.tensor import Tensor
from tensorkit._dtypes.classes import DType
from tensorkit._static.guards import SCALARS, Link, length_of
from tensorkit._transforms.modules import is_module

_STATELESS: tuple[type, ...] = (
    tuple,
    complex,
    slice,
    range,
    np.generic,
    np.ndarray,
    Enum,
    DType,
    partial,
)
_STATELESS += (FunctionType, MethodType)
# A data set is not worth searching. What is missed is still compared whenever the Python runs.
_LONGEST, _MOST_LINKS, _MOST_SETTINGS = 4096, 200_000, 128
_LIBRARIES = (
    "<frozen",
    *[sysconfig.get_path(x) + os.sep for x in ("stdlib", "purelib", "platlib")],
)


@lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> tuple[str, ...]:
    inner = [name for x in code.co_consts if isinstance(x, CodeType) for name in _names_in(x)]
    return tuple(dict.fromkeys([*code.co_names, *inner]))


def _package_of(module: object) -> str:
    return str(module).partition(".")[0]


def _is_users(module: object, file: str, installed: set[str]) -> bool:
    """`installed` names the user's own among the installed packages."""
    package = _package_of(module)
    return package != "tensorkit" and (package in installed or not file.startswith(_LIBRARIES))


def _file_of(module: object) -> str:
    return (vars(module).get("__file__") or "") if isinstance(module, ModuleType) else ""


def _fixed(*values: object) -> Iterator[Link]:
    return (Link(None, None, None, value) for value in values)


def _entries(table: dict[Any, Any], keys: Iterable[Any]) -> Iterator[Link]:
    return (Link(dict.get, table, key, dict.get(table, key)) for key in keys)


def _links_of_function(function: FunctionType, installed: set[str]) -> Iterator[Link]:
    for cell in function.__closure__ or ():
        try:
            yield Link(getattr, cell, "cell_contents", cell.cell_contents)
        except ValueError:  # It is not bound yet.
            continue
    yield from _fixed(function.__defaults__, function.__kwdefaults__)
    if _is_users(function.__module__, function.__code__.co_filename, installed):
        names = _names_in(function.__code__)
        for link in _entries(
            function.__globals__, filter(function.__globals__.__contains__, names)
        ):
            yield link
            if (file := _file_of(link.value)) and _is_users(link.value.__name__, file, installed):
                yield from _entries(vars(link.value), filter(vars(link.value).__contains__, names))


def _links_of(value: Any, installed: set[str]) -> Iterator[Link]:
    kind = type(value)
    if kind is FunctionType:
        yield from _links_of_function(value, installed)
    elif kind is MethodType:
        yield from _fixed(value.__func__, value.__self__)
    elif kind is partial:
        yield from _fixed(value.func, value.args, value.keywords)
    elif issubclass(kind, dict):
        yield from _entries(value, list(dict.keys(value)) if len(value) <= _LONGEST else ())
    elif issubclass(kind, list | tuple | deque):
        get = None if issubclass(kind, tuple) else getitem
        for place, item in enumerate(list(value) if len(value) <= _LONGEST else ()):
            yield Link(get, value, place, item)
    elif issubclass(kind, type):
        file = _file_of(sys.modules.get(value.__module__))
        if value.__module__ != "builtins" and _is_users(value.__module__, file, installed):
            yield from [Link(_in_class, value, name, x) for name, x in vars(value).items()]
            yield from _fixed(*value.__bases__)
    elif issubclass(kind, property | staticmethod | classmethod):
        yield from _fixed(value.fget if issubclass(kind, property) else value.__func__)
    elif not issubclass(kind, Tensor | ModuleType):
        own = vars(value) if kind.__dictoffset__ else {}
        is_private = str(kind.__module__).startswith("tensorkit._")
        yield from _entries(own, own.keys() & {"__wrapped__"} if is_private else list(own))
        for name in () if is_private else _slots_of(kind):
            yield Link(_in_slot, value, name, _in_slot(value, name))
        yield from _fixed(kind)


def _in_class(kind: type, name: str) -> object:
    return vars(kind).get(name)


def _in_slot(value: object, name: str) -> object:
    return getattr(value, name, None)


def _slots_of(kind: type) -> list[str]:
    slots = [vars(base).get("__slots__", ()) for base in kind.__mro__]
    return [name for names in slots if type(names) is tuple for name in names if name[:2] != "__"]


def _links_of_tensor(tensor: Tensor[Any]) -> list[Link]:
    names = ["_data", "_key", "_version"][: 2 + (tensor._version is not None)]
    names += ["_edge"] * (not is_leaf(tensor))
    links = [Link(getattr, tensor, name, getattr(tensor, name)) for name in names]
    if tensor._edge is not None and is_leaf(tensor):
        leaf = tensor._edge[0]
        # Most have never had a hook, which is quicker to test.
        get = _hook_numbers if leaf.hooks else getattr
        links.append(Link(get, leaf, "hooks", get(leaf, "hooks")))
    return links


def _hook_numbers(node: Node, name: str) -> str:
    return str([list(hooks) for hooks in getattr(node, name).values()])


class Captures:
    """All that leads from some roots, as it is now."""

    def __init__(self, roots: Iterable[object]) -> None:
        # Each is keyed by an object's id, and holds that object.
        self.objects = {id(root): root for root in roots}
        self.tensors: dict[int, Tensor[Any]] = {}
        self._ways_to: defaultdict[int, list[tuple[int, Link]]] = defaultdict(list)
        self._facts: dict[int, list[Link]] = {}
        self._lengths: dict[int, int] = {}
        # By holder: the links to values that hold no state, such as numbers and functions.
        self._plain: dict[int, list[Link]] = defaultdict(list)
        installed = set[str]()
        waiting, count = deque(self.objects.values()), 0
        while waiting and count < _MOST_LINKS:
            holder: Any = waiting.popleft()
            if issubclass(type(holder), Tensor):  # `isinstance` could run a user's code.
                self.tensors[id(holder)] = holder
                self.note(holder)
            elif issubclass(type(holder), dict | list | deque):
                self._lengths[id(holder)] = len(holder)
            elif is_module(holder):
                installed.add(_package_of(type(holder).__module__))
            elif type(holder) is FunctionType and not installed:
                installed.add(_package_of(holder.__module__))
            for link in _links_of(holder, installed):
                count += 1
                if type(link.value) in SCALARS or issubclass(type(link.value), _STATELESS):
                    self._plain[id(holder)].append(link)
                if type(link.value) in SCALARS:
                    continue
                self._ways_to[id(link.value)].append((id(holder), link))
                if id(link.value) not in self.objects:
                    self.objects[id(link.value)] = link.value
                    waiting.append(link.value)

    def note(self, tensor: Tensor[Any]) -> None:
        """Remember the state of a tensor, which need not have been found."""
        if id(tensor) not in self._facts:
            self._facts[id(tensor)] = _links_of_tensor(tensor)

    def settings(self) -> list[Link]:
        """The nearest plain values that it can reach, apart from those of modules."""
        holders = [x for x in self._plain if not is_module(self.objects[x])]
        links = [x for own in holders for x in self._plain[own] if x.get not in (None, _in_class)]
        numbers = [x for x in links if not callable(x.value)]
        return numbers[:_MOST_SETTINGS] + [x for x in links if callable(x.value)][:_MOST_SETTINGS]

    def has_changed(self, table: dict[Any, Any], key: object) -> bool:
        links = [x for x in self._plain.get(id(table), ()) if x.key == key]
        return bool(links and np.any(links[0].value != table[key]))

    def guards(self, used: Iterable[object]) -> tuple[list[Link], list[Link]]:
        """On the modules and these objects, and the flags of modules that have since been set."""
        guards, flags = list[Link](), list[Link]()
        wanted = {id(each) for each in used}
        may_grow = wanted.copy()
        for module in [x for x in self.objects.values() if is_module(x)]:
            wanted.add(id(module))
            for link in self._plain.get(id(module), ()):
                now = link.get(link.holder, link.key) if link.get else link.value
                if type(link.value) not in SCALARS:
                    if now is link.value:
                        guards.append(link)
                elif type(now) is type(link.value) and (type(now) is bool or now == link.value):
                    guards.append(link)
                    flags += [link._replace(value=now)] * (now != link.value)
            # Its hooks, parameters and buffers.
            for table in [x for x in vars(module).values() if isinstance(x, dict)]:
                if len(table) == self._lengths.get(id(table)) and id(table) not in wanted:
                    wanted.update([id(x) for x in table.values() if id(x) in self.tensors])
                    if not table:
                        guards.append(Link(length_of, table, None, 0))
        waiting = list(wanted)
        while waiting:
            own = waiting.pop()
            guards += self._facts.get(own, ())
            if own in self._lengths and own not in may_grow:
                guards.append(Link(length_of, self.objects[own], None, self._lengths[own]))
            for holder, link in self._ways_to.get(own, ()):
                guards.append(link)
                if holder not in wanted:
                    wanted.add(holder)
                    waiting.append(holder)
        return [link for link in guards if link.get is not None], flags
