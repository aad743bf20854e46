"""The shape of a tensor, as far as it is known."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from types import NoneType
from typing import Any, Final, NamedTuple, TypeAlias, overload

from tensorkit._errors import ShapeError as ShapeError
from tensorkit._shapes.sizes import UNKNOWN, Dim, Undecided, either, int_of, named, product


class Variadic(NamedTuple):
    """Any number of dimensions: `*batch`, or `...` if it has no name."""

    name: str = ""

    def __repr__(self) -> str:
        return f"*{self.name}" if self.name else "..."

    @property
    def numel(self) -> Dim:
        return named(f"prod({self.name})") if self.name else UNKNOWN


REST: Final = Variadic()
Item: TypeAlias = "Dim | Variadic"


class Shape:
    """Sizes, among which is at most one `Variadic`. Iterating gives that too, as one item.

    Indices and slices count dimensions as at run time: `shape[-1]` is UNKNOWN if it may fall
    within the variadic.
    """

    __slots__ = ("head", "items", "tail", "variadic")

    head: tuple[Dim, ...]  # The sizes before the variadic, or all if there is none.
    tail: tuple[Dim, ...]  # Those after it, or all.
    variadic: Variadic | None

    def __init__(self, *items: Item) -> None:
        sizes: Any = items  # Those that are not variadic, and usually all.
        if Variadic not in map(type, items):
            self.head = self.tail = sizes
            self.variadic = None
        else:
            sizes = tuple([x for x in items if not isinstance(x, Variadic)])
            runs = [(i, x) for i, x in enumerate(items) if isinstance(x, Variadic)]
            self.head, self.tail = sizes[: runs[0][0]], sizes[runs[-1][0] + 1 - len(runs) :]
            self.variadic = runs[0][1] if len(runs) == 1 else REST
            items = (*self.head, self.variadic, *self.tail)
        self.items: tuple[Item, ...] = items

    def __iter__(self) -> Iterator[Item]:
        return iter(self.items)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Shape) and self.items == other.items

    def __hash__(self) -> int:
        return hash(self.items)

    def __repr__(self) -> str:
        comma = "," if self.rank == 1 else ""
        return f"({', '.join(map(str, self.items))}{comma})"

    @property
    def rank(self) -> int | None:
        return None if self.variadic else len(self.items)

    @property
    def least_rank(self) -> int:
        return len(self.items) - (self.variadic is not None)

    @property
    def sizes(self) -> tuple[Dim, ...]:
        """Every size, for a rule that must know the rank."""
        if self.variadic:
            raise Undecided
        return self.head

    @property
    def ndim(self) -> int:
        return len(self.sizes)

    @property
    def numel(self) -> Dim:
        return product([x.numel if isinstance(x, Variadic) else x for x in self.items])

    def map(self, function: Callable[[Dim], Dim]) -> Shape:
        return Shape(*[x if isinstance(x, Variadic) else function(x) for x in self.items])

    @overload
    def __getitem__(self, index: Dim) -> Dim: ...
    @overload
    def __getitem__(self, index: slice) -> Shape: ...
    def __getitem__(self, index: Dim | slice) -> Dim | Shape:
        if isinstance(index, slice):
            return self._slice(index)
        if not isinstance(index, int):
            return UNKNOWN
        if -len(self.tail) <= index < len(self.head):
            return (self.head if index >= 0 else self.tail)[index]
        if self.variadic:
            return UNKNOWN
        raise _no_dimension(index)

    def _slice(self, index: slice) -> Shape:
        start, stop, step = index.start, index.stop, index.step
        if not {type(start), type(stop), type(step)} <= {int, NoneType} or step == 0:
            return ANY
        if not self.variadic:
            return Shape(*self.items[index])
        if step not in (None, 1):
            return ANY
        # Whether each end is a known distance from its own side.
        starts, stops = [x is None or -len(self.tail) <= x <= len(self.head) for x in (start, stop)]
        if starts and stops:
            return Shape(*self.items[index])
        return ANY

    def locate(self, *axes: Dim) -> tuple[list[Item], list[int]]:
        """Its items, and where each of these axes is among them.

        An axis that may fall within the variadic is drawn out of it as UNKNOWN, at the cost of the
        sizes on the far side.
        """
        wanted = list(map(int_of, axes))
        items = list(self.items)
        if self.variadic:
            front = max([axis + 1 - len(self.head) for axis in wanted], default=0)
            back = max([-axis - len(self.tail) for axis in wanted], default=0)
            if front > 0 or back > 0:
                if min(wanted) < 0 <= max(wanted) or max(front, back) > MAX_RANK:
                    raise Undecided
                drawn = [UNKNOWN] * max(front, back)
                items = [*self.head, *drawn, REST] if front > 0 else [REST, *drawn, *self.tail]
        for axis in wanted:
            if not -len(items) <= axis < len(items):
                raise _no_dimension(axis)
        return items, [axis % len(items) for axis in wanted]

    def replace(self, axis: Dim, *sizes: Item) -> Shape:
        """With these sizes, or none, in the place of one dimension."""
        if not isinstance(axis, int) and not self.variadic:
            return unknown_sizes(max(self.ndim - 1, 0) + Shape(*sizes).ndim)
        items, (at,) = self.locate(axis)
        return Shape(*items[:at], *sizes, *items[at + 1 :])

    def insert(self, axis: Dim, size: Dim) -> Shape:
        """With a new dimension, which is `axis` of the result."""
        if not isinstance(axis, int):
            return unknown_sizes(self.ndim + 1)
        if axis in (0, -1):
            return Shape(size, *self) if axis == 0 else Shape(*self, size)
        try:
            items, (at,) = self.locate(axis - 1 if axis > 0 else axis + 1)
        except ShapeError:
            raise ShapeError(f"cannot put a new dimension at {axis}") from None
        return Shape(*items[: at + (axis > 0)], size, *items[at + (axis > 0) :])


class MaskShape(Shape):
    """That of a bool tensor in an index, which selects rather than gathers."""

    __slots__ = ()


class Several(NamedTuple):
    """A tuple of tensors whose number is not known, each of this shape."""

    each: Shape


MAX_RANK = 64
ANY: Final = Shape(REST)
SCALAR: Final = Shape()


def _no_dimension(axis: int) -> ShapeError:
    return ShapeError(f"has no dimension {axis}")


def unknown_sizes(rank: int) -> Shape:
    return Shape(*[UNKNOWN] * rank) if rank <= MAX_RANK else ANY


def merge(a: Shape, b: Shape) -> Shape:
    """What holds for a tensor that has one shape or the other."""
    if a == b:
        return a

    def common(left: tuple[Dim, ...], right: tuple[Dim, ...]) -> list[Dim]:
        return list(map(either, left, right))

    if not a.variadic and a.rank == b.rank:
        return Shape(*common(a.head, b.head))
    if a.variadic and b.variadic and (len(a.head), len(a.tail)) == (len(b.head), len(b.tail)):
        rest = a.variadic if a.variadic == b.variadic else REST
        return Shape(*common(a.head, b.head), rest, *common(a.tail, b.tail))
    return Shape(REST, *common(a.tail[::-1], b.tail[::-1])[::-1])
