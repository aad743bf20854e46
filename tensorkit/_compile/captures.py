"""Describes everything that a function's Python code can read, if that can be known.

A recording may stand in for the code only while this stays the same. Whatever is not understood
here makes the code run on every call, which is slower and never wrong.
"""

from __future__ import annotations

import builtins
import dis
import enum
import functools
from collections import Counter
from collections.abc import Hashable
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from tensorkit._autograd.modes import enable_grad, is_grad_enabled, no_grad
from tensorkit._backends.devices import Device
from tensorkit._compile.function import Compiled
from tensorkit._core.size import Size
from tensorkit._core.tensor import Tensor
from tensorkit._dtypes.classes import DType
from tensorkit._dtypes.limits import finfo, iinfo

_MOST_VALUES = 2000
_BY_VALUE = {type(None), type(...), bool, int, str, bytes, Device, Size}
_PURE_BUILTINS = (
    abs, all, any, bool, complex, dict, divmod, enumerate, filter, float, int, isinstance, len,
    list, map, max, min, pow, range, reversed, round, slice, sorted, str, sum, tuple, zip,
)  # fmt: skip
_OUR_OWN = (Tensor, Size, Device, no_grad, enable_grad, is_grad_enabled, finfo, iinfo)
_TRUSTED = {id(value) for value in (*_PURE_BUILTINS, *_OUR_OWN)}
_KNOWN_MODULES = ("builtins", "enum", "tensorkit")
# Through these, code can reach what it does not name.
_INTROSPECTION = frozenset(("__dict__", "__globals__", "__builtins__", "__class__", "_data"))


class Snapshot(NamedTuple):
    key: Hashable
    tensors: list[Tensor[Any]]
    # All that has an identity, by its id. A recording cannot replace one with its equal.
    objects: dict[int, object]


class _Unknown(Exception):
    pass


def _is_special(name: str, member: object) -> bool:
    """Whether Python may run it without any code naming it. `repr` changes no tensor."""
    if name[:2] != "__" or name in ("__repr__", "__dict__", "__weakref__"):
        return False
    is_code = callable(member) or hasattr(type(member), "__get__")
    return is_code and getattr(member, "__module__", None) != "enum"


@functools.lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> tuple[tuple[str, ...], frozenset[str]] | None:
    """The globals that code uses, and all its names. None if it can reach other things."""
    instructions = list(dis.get_instructions(code))
    counts = Counter([x.opname for x in instructions])
    if counts["IMPORT_NAME"] or counts["MATCH_CLASS"] or _INTROSPECTION & set(code.co_names):
        return None
    # Whether an op raises may depend on values. A `with` block has a handler too.
    if counts["PUSH_EXC_INFO"] > counts["WITH_EXCEPT_START"]:
        return None
    used = [x.argval for x in instructions if x.opname.endswith(("_GLOBAL", "_NAME"))]
    names = frozenset(code.co_names)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            if (found := _names_in(inner)) is None:
                return None
            used, names = used + list(found[0]), names | found[1]
    return tuple(dict.fromkeys(used)), names


class _Walk:
    def __init__(self) -> None:
        self.facts: list[object] = []
        self.tensors: list[Tensor[Any]] = []
        self.seen: dict[int, tuple[int, object]] = {}
        self._names: set[str] = set()
        # Of modules and classes, only the attributes that some code names are read.
        self._spaces: list[tuple[Any, set[str]]] = []

    def visit(self, value: Any) -> None:
        kind, facts = type(value), self.facts
        if len(facts) > _MOST_VALUES:
            raise _Unknown
        if kind in _BY_VALUE or id(value) in _TRUSTED or isinstance(value, DType):
            facts.append((kind, value))
        elif kind in (float, complex, range) or isinstance(value, np.number | np.bool_):
            facts.append((kind, repr(value)))  # 0.0 equals -0.0, and NaN equals nothing.
        elif kind is FunctionType and "_op" in value.__globals__ and "_plans" in value.__globals__:
            facts.append(value)  # An op, which reports its own effects.
        elif id(value) in self.seen:
            facts.append(self.seen[id(value)][0])
        else:
            self.seen[id(value)] = len(self.seen), value
            self._look_into(value, kind)

    def _each(self, tag: object, *values: object) -> None:
        self.facts.append((tag, len(values)))
        for value in values:
            self.visit(value)

    def _look_into(self, value: Any, kind: type) -> None:
        if kind is Tensor:
            self.tensors.append(value)
            self._each(kind)
        elif kind in (tuple, list):
            self._each(kind, *value)
        elif kind is dict:
            self._each(kind, *value.keys(), *value.values())
        elif kind is FunctionType:
            self._function(value)
        elif kind is MethodType:
            self._each(kind, value.__func__, value.__self__)
        elif kind is functools.partial:
            self._each(kind, value.func, value.args, value.keywords)
        elif kind is property:
            self._each(kind, value.fget, value.fset)
        elif kind in (staticmethod, classmethod) or kind is Compiled:
            self._each(kind, value.__wrapped__)
        elif kind is BuiltinFunctionType and value.__module__ == "math":
            self._each(value)
        elif kind is ModuleType and "__getattr__" not in vars(value):
            self._each(value)
            self._spaces.append((vars(value), set()))
        elif isinstance(value, enum.Enum):
            self._class(kind)
            self._each(value, *[x for name, x in vars(value).items() if name != "__objclass__"])
        elif kind is type:
            self._class(value)
        elif hasattr(value, "__dict__") and kind.__module__ != "builtins":
            self._each(None, kind, vars(value))
        else:
            raise _Unknown

    def _function(self, function: FunctionType) -> None:
        found = _names_in(function.__code__)
        if found is None or function.__globals__.get("__name__", "").startswith("tensorkit."):
            raise _Unknown
        self._names |= found[1]
        space = function.__globals__
        try:
            cells = [cell.cell_contents for cell in function.__closure__ or ()]
            used = [space[name] if name in space else vars(builtins)[name] for name in found[0]]
        except (KeyError, ValueError):
            raise _Unknown from None
        own = function.__defaults__, function.__kwdefaults__, vars(function)
        self._each(function.__code__, *cells, *used, *own)

    def _class(self, kind: type) -> None:
        self._each(kind)
        is_familiar = issubclass(kind, Exception | DType | enum.Enum)
        for base in kind.__mro__[:-1]:
            if not is_familiar or base.__module__.partition(".")[0] not in _KNOWN_MODULES:
                self._base(base)

    def _base(self, base: type) -> None:
        members = vars(base)
        is_python = "__module__" in members and base.__flags__ & 1 << 9  # A heap type.
        if not is_python or "__slots__" in members or base.__module__.startswith("tensorkit"):
            raise _Unknown
        self._spaces.append((members, set()))
        self._each(base, *[x for name, x in members.items() if _is_special(name, x)])

    def finish(self) -> None:
        while any(len(read) < len(self._names) for _, read in self._spaces):
            for space, read in list(self._spaces):
                unread = self._names - read
                read |= unread
                for name in sorted(filter(space.__contains__, unread)):
                    self._each(name, space[name])


def snapshot(*values: object) -> Snapshot | None:
    walk = _Walk()
    try:
        for value in values:
            walk.visit(value)
        walk.finish()
    except (_Unknown, RecursionError):
        return None
    objects = {key: x for key, (_, x) in walk.seen.items() if type(x) is not tuple}
    return Snapshot(tuple(walk.facts), walk.tensors, objects)
