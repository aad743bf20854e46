"""What the interpreter can know of a value.

Besides the classes here, a value may be a Python constant, a `Symbolic` int, a tuple, slice or
range of values, a `Shape` for a `Size` of unknown length, or UNKNOWN. Neither a `Symbolic` nor
UNKNOWN has a truth value, so compare with `is`.
"""

from __future__ import annotations

import ast
import enum
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from typing import TYPE_CHECKING, Final, TypeAlias, TypeGuard

from tensorkit._plugin.shapes.sources import Routine, Scope, Source
from tensorkit._shapes.shape import ANY, Item, Several, Shape, Variadic
from tensorkit._shapes.sizes import UNKNOWN, Dim, Symbolic, soft

if TYPE_CHECKING:
    from tensorkit._plugin.shapes.program import Class

Value: TypeAlias = object
# What the names in annotations stand for. That of a variadic starts with a star.
Sizes: TypeAlias = "dict[str, Dim | Shape]"


class Kind(enum.Enum):
    """As much of a dtype as indexing needs."""

    OTHER = enum.auto()
    MASK = enum.auto()
    INDEX = enum.auto()


class Scalar(enum.Enum):
    INT = enum.auto()
    NUMBER = enum.auto()


INT: Final = Scalar.INT
NUMBER: Final = Scalar.NUMBER


@dataclass(frozen=True, slots=True)
class Tensor:
    """Two variables that hold the very same instance hold the same tensor."""

    shape: Shape = ANY
    kind: Kind = Kind.OTHER


@dataclass(frozen=True, slots=True)
class Maybe:
    """This value, or None."""

    value: Value


@dataclass(frozen=True, slots=True)
class Many:
    """Any number of items, all like this one."""

    item: Value


class Spread(Variadic):
    """A starred argument of unknown length."""

    item: Value = UNKNOWN


class Size(tuple[Value, ...]):
    """A tensor's shape, of known rank."""


class Results(tuple[Value, ...]):
    """The tensors that an op gave."""

    fields: tuple[str, ...] = ()


class Ref:
    """Something that can change. The heap holds its contents."""


class List(Ref):
    """Its contents are a tuple, `Many` or UNKNOWN."""


class Dict(Ref):
    """Its contents are a dict with constant keys, `Many` of its values, or UNKNOWN."""


class Frame(Ref):
    """The variables of a module, a call or a comprehension."""

    def __init__(self, source: Source, scope: Scope | None, parent: Frame | None) -> None:
        self.source, self.scope, self.parent = source, scope, parent
        self.sizes: Sizes = dict(parent.sizes) if parent else {}
        self.is_captured = False


class Instance(Ref):
    """An object of a user's class, or a built-in layer, which has only a `layer`."""

    def __init__(self, cls: Class | None, layer: str, overridden: frozenset[str]) -> None:
        self.cls, self.layer = cls, layer
        # If it may be of a subclass, the members that one replaces.
        self.overridden = overridden


@dataclass(frozen=True, slots=True)
class Function:
    node: Routine
    closure: Frame
    owner: Class | None = None

    @property
    def name(self) -> str:
        own = "<lambda>" if isinstance(self.node, ast.Lambda) else self.node.name
        return f"{self.owner.name}.{own}" if self.owner else own

    @property
    def scope(self) -> Scope:
        return self.closure.source.scopes[self.node]


@dataclass(slots=True)
class Arguments:
    # A `Variadic` among them stands for any number of arguments.
    positional: list[Value] = field(default_factory=list)
    keywords: dict[str, Value] = field(default_factory=dict)
    has_more_keywords: bool = False

    def after(self, *first: Value) -> Arguments:
        return Arguments([*first, *self.positional], self.keywords, self.has_more_keywords)

    @property
    def values(self) -> list[Value]:
        return [*self.positional, *self.keywords.values()]

    @property
    def is_exact(self) -> bool:
        return not self.has_more_keywords and not has_run(self.positional)


@dataclass(frozen=True, slots=True)
class Partial:
    """A bound method, or what `functools.partial` gives."""

    function: Value
    arguments: Arguments


@dataclass(frozen=True, slots=True)
class Method:
    """One of a tensor, a container or a built-in layer."""

    receiver: Value
    name: str


@dataclass(frozen=True, slots=True)
class Super:
    instance: Instance
    after: Class


@dataclass(frozen=True, slots=True)
class Module:
    name: str


@dataclass(frozen=True, slots=True)
class External:
    """A definition whose source is not read."""

    fullname: str

    @property
    def name(self) -> str:
        return self.fullname.rpartition(".")[2]


new_tag = count().__next__


def fresh(text: str = "_") -> Dim:
    """A size that equals no other, and clashes with none."""
    return soft(text, new_tag())


def is_size(value: Value) -> TypeGuard[int | Symbolic]:
    return type(value) is int or isinstance(value, Symbolic)


def is_int(value: Value) -> bool:
    return is_size(value) or value is INT


def is_number(value: Value) -> bool:
    return isinstance(value, (int, float, complex, Symbolic, Scalar))


def has_run(items: list[Value]) -> bool:
    return any(isinstance(item, Variadic) for item in items)


def dim_of(value: Value) -> Dim:
    return value if is_size(value) else UNKNOWN


def int_value(size: Dim) -> Value:
    is_huge = isinstance(size, int) and abs(size) > 1 << 64
    return INT if size is UNKNOWN or is_huge else size


def size_value(shape: Shape) -> Value:
    """What `x.shape` gives."""
    return shape if shape.variadic else Size(map(int_value, shape.sizes))


def tuple_value(items: list[Value]) -> Value:
    if not has_run(items):
        return tuple(items)
    if not any(is_int(item) or (isinstance(item, Variadic) and item.name) for item in items):
        return Many(UNKNOWN)
    sizes: list[Item] = [x if isinstance(x, Variadic) else dim_of(x) for x in items]
    is_ints = all(is_int(item) or isinstance(item, Variadic) for item in items)
    return Shape(*sizes) if is_ints else Many(UNKNOWN)


def present(value: Value) -> Value:
    """The value, where None would have raised."""
    return value.value if isinstance(value, Maybe) else value


def map_sizes(value: Value, function: Callable[[Item], Item]) -> Value:
    """The value with another size in the place of each, in tensors and tuples too."""
    if isinstance(value, (Symbolic, Variadic)):
        return function(value)
    if isinstance(value, Shape):
        return type(value)(*map(function, value))
    if isinstance(value, Tensor):
        return Tensor(Shape(*map(function, value.shape)), value.kind)
    if isinstance(value, Maybe):
        return Maybe(map_sizes(value.value, function))
    if isinstance(value, Many):
        return Many(map_sizes(value.item, function))
    if isinstance(value, Several):
        return Several(Shape(*map(function, value.each)))
    if isinstance(value, slice):
        return slice(*[map_sizes(x, function) for x in (value.start, value.stop, value.step)])
    if isinstance(value, tuple):
        return tuple([map_sizes(item, function) for item in value])
    return value
