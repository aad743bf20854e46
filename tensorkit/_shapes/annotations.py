"""The strings in `Annotated[Tensor[...], "batch n d"]`, and what their names are at one call."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from tensorkit._errors import MalformedShape as MalformedShape
from tensorkit._shapes.checks import broadcast, shapes_differ
from tensorkit._shapes.shape import REST, Item, Shape, ShapeError, Variadic
from tensorkit._shapes.sizes import (
    UNKNOWN,
    Dim,
    Name,
    differ,
    divide_exactly,
    firmer,
    is_firm,
    named,
    names_in,
    soft,
    substitute,
)

MAX_LENGTH = 400
_TOKEN = r"//|\w+|."


class Axis(NamedTuple):
    """One word of an annotation."""

    text: str
    item: Item
    name: str = ""  # Set if the word is one name, starred or not.
    broadcasts: bool = False
    names: frozenset[str] = frozenset()  # All those in a size.


class Pattern(NamedTuple):
    axes: tuple[Axis, ...]
    variadic_at: int | None

    def __str__(self) -> str:
        comma = "," if len(self.axes) == 1 and self.variadic_at is None else ""
        return f"({', '.join([axis.text for axis in self.axes])}{comma})"

    @property
    def shape(self) -> Shape:
        """What the annotation tells the function that it stands on."""
        return Shape(*map(_item_within, self.axes))

    @property
    def names(self) -> set[str]:
        """Those of its sizes, and with a star that of its variadic."""
        starred = {f"*{x.name}" for x in self.axes if isinstance(x.item, Variadic) and x.name}
        return starred.union(*[axis.names for axis in self.axes])


def _item_within(axis: Axis) -> Item:
    if not axis.broadcasts:
        return axis.item
    # Two arguments with `#b` need not have the same size.
    return REST if isinstance(axis.item, Variadic) else UNKNOWN


@lru_cache(maxsize=4096)
def parse(text: str) -> Pattern:
    if len(text) > MAX_LENGTH:
        raise MalformedShape(text[:20] + "...", 0, f"it is over {MAX_LENGTH} characters long")
    axes, variadic_at = [], None
    for index, word in enumerate(re.finditer(r"\S+", text)):
        axes.append(_Word(text, word.start(), word.end()).axis())
        if isinstance(axes[-1].item, Variadic):
            if variadic_at is not None:
                raise MalformedShape(text, word.start(), 'only one "*name" or "..." is allowed')
            variadic_at = index
    return Pattern(tuple(axes), variadic_at)


class _Word:
    """A parser for one word, by recursive descent."""

    def __init__(self, text: str, start: int, end: int) -> None:
        self.text, self.word = text, text[start:end]
        self.tokens = [(x[0], start + x.start()) for x in re.finditer(_TOKEN, self.word)]
        self.tokens.append(("", end))
        self.at = 0

    def _take(self, *choices: str) -> str:
        token = self.tokens[self.at][0]
        if token not in choices:
            return ""
        self.at += 1
        return token

    def _error(self, wanted: str) -> MalformedShape:
        token, column = self.tokens[self.at]
        if token == ",":
            return MalformedShape(self.text, column, "separate sizes with spaces, not commas")
        if token == "/":
            return MalformedShape(self.text, column, 'divide with "//"')
        if self.word in ("+", "-", "*", "//"):
            column = self.tokens[0][1]
            return MalformedShape(self.text, column, 'write arithmetic without spaces, as in "n+1"')
        got = f'"{token}"' if token else "nothing"
        return MalformedShape(self.text, column, f"expected {wanted}, got {got}")

    def axis(self) -> Axis:
        if self.word == "...":
            return Axis(self.word, REST)
        marks = self._take("*", "#")
        marks += self._take(*{"*", "#"} - {marks})
        if [token for token, _ in self.tokens[self.at + 1 : self.at + 2]] == ["="]:
            self.at += 2  # As in "rows=4", a label that means nothing.
        first = self.tokens[self.at][0]
        is_name = first.isidentifier() and self.at + 2 == len(self.tokens)
        name = first if is_name and not first.startswith("_") else ""
        if "*" in marks:
            if not is_name:
                raise self._error('one name after "*"')
            return Axis(self.word, Variadic(name), name, "#" in marks)
        size = self._sum()
        if self.at + 1 != len(self.tokens):
            raise self._error("an operator or a space")
        if isinstance(size, int) and size < 0:
            raise MalformedShape(self.text, self.tokens[0][1], "a size cannot be negative")
        names = frozenset([x.text for x in names_in(size)])
        return Axis(self.word, size, name, "#" in marks, names)

    def _sum(self) -> Dim:
        size = self._product()
        while operator := self._take("+", "-"):
            size = size + self._product() if operator == "+" else size - self._product()
        return size

    def _product(self) -> Dim:
        size = self._factor()
        while operator := self._take("*", "//"):
            column, factor = self.tokens[self.at][1], self._factor()
            if operator == "//" and factor == 0:
                raise MalformedShape(self.text, column, "it divides by zero")
            size = size * factor if operator == "*" else size // factor
        return size

    def _factor(self) -> Dim:
        if self.word.count("(") > 32:
            raise self._error("fewer brackets")
        if self._take("("):
            size = self._sum()
            if not self._take(")"):
                raise self._error('")"')
            return size
        token = self.tokens[self.at][0]
        if not (token.isidentifier() or token.isdecimal()):
            raise self._error('a name, a number or "_" for any size')
        self.at += 1
        return int(token) if token.isdecimal() else UNKNOWN if token[0] == "_" else named(token)


@lru_cache(maxsize=4096)
def _solved(
    wanted: Dim, actual: Dim, bound: tuple[tuple[str, Dim | None], ...]
) -> tuple[tuple[str, Dim], ...] | Literal[False] | None:
    """What makes two sizes equal: nothing more, or a value for the one free name, if linear.

    False if nothing does, and None if it cannot be told yet. `bound` has None for a free name.
    """
    sizes = dict(bound)
    free = [name for name, size in bound if size is None]

    def at(value: Dim) -> Dim:
        return substitute(wanted, lambda x: value if x.text in free else sizes[x.text])

    if not free:
        return False if differ(at(0), actual) else ()
    if len(free) > 1:
        return None
    start, probe = at(0), soft(free[0], object())
    slope = at(1) - start
    if start is UNKNOWN or slope is UNKNOWN or slope == 0 or at(probe) != start + slope * probe:
        return None
    rest = actual - start
    if isinstance(rest, int) and isinstance(slope, int) and (rest % slope or rest * slope < 0):
        return False
    return ((free[0], divide_exactly(rest, slope)),)


class _Use(NamedTuple):
    axis: Axis
    actual: Dim | Shape
    subject: str
    pattern: Pattern
    shape: Shape | Dim


class Bindings:
    """What the names in a function's annotations stand for at one call.

    Match each argument, then call `finish`. Every mismatch raises `ShapeError`, with a whole line
    that starts with the subject given, such as "argument x of dense".
    """

    __slots__ = ("_waiting", "sizes", "variadics")

    def __init__(
        self, sizes: dict[str, Dim] | None = None, variadics: dict[str, Shape] | None = None
    ) -> None:
        self.sizes, self.variadics = sizes or {}, variadics or {}
        # Arithmetic and `#name`, whose names a later argument may bind.
        self._waiting: list[_Use] = []

    def copy(self) -> Bindings:
        twin = Bindings({**self.sizes}, {**self.variadics})
        twin._waiting = [*self._waiting]
        return twin

    def match(self, pattern: Pattern, shape: Shape, subject: str) -> None:
        axes, at = pattern
        if at is None and not shape.variadic:
            if len(axes) != len(shape.head):
                raise self._mismatch(subject, pattern, shape)
            pairs = list(zip(axes, shape.head, strict=True))
        else:
            front, back = (axes, axes) if at is None else (axes[:at], axes[at + 1 :])
            too_many = at is None and shape.least_rank > len(axes)
            if too_many or (not shape.variadic and len(shape.head) < len(axes) - 1):
                raise self._mismatch(subject, pattern, shape)
            pairs = list(zip(front, shape.head, strict=False))
            pairs += zip(back[::-1], shape.tail[::-1], strict=False)
            if at is not None and axes[at].name:
                use = _Use(axes[at], shape[at : -len(back) or None], subject, pattern, shape)
                (self._waiting.append if axes[at].broadcasts else self._match_run)(use)
        for axis, size in pairs:
            if axis.name and not axis.broadcasts:
                bound = self.sizes.setdefault(axis.name, size)
                if bound != size:
                    if differ(bound, size):
                        raise self._mismatch(subject, pattern, shape, axis)
                    self.sizes[axis.name] = firmer(bound, size)
            elif axis.item is not UNKNOWN and not (isinstance(size, int) and axis.item == size):
                self._waiting.append(_Use(axis, size, subject, pattern, shape))

    def match_int(self, pattern: Pattern, size: Dim, subject: str) -> None:
        """For `Annotated[int, "d"]`, whose pattern has one size."""
        (axis,) = pattern.axes
        if axis.name and not axis.broadcasts and axis.name not in self.sizes:
            self.sizes[axis.name] = size
        else:
            self._waiting.append(_Use(axis, size, subject, pattern, size))

    def finish(self) -> None:
        waiting, self._waiting = self._waiting, []
        while waiting:
            left = [use for use in waiting if use.axis.broadcasts or not self._settle(use)]
            if len(left) == len(waiting):
                break
            waiting = left
        for use in waiting:
            if use.axis.broadcasts:
                self._match_broadcast(use)

    def _settle(self, use: _Use) -> bool:
        """Check a size or learn a name from it, unless too few of its names are bound."""
        bound = tuple([(name, self.sizes.get(name)) for name in use.axis.names])
        learnt = _solved(use.axis.item, use.actual, bound)
        if learnt is False:
            raise self._mismatch(use.subject, use.pattern, use.shape, use.axis)
        self.sizes.update(learnt or ())
        return learnt is not None

    def _match_run(self, use: _Use) -> None:
        assert isinstance(use.actual, Shape)
        bound = self.variadics.setdefault(use.axis.name, use.actual)
        if bound != use.actual:
            if shapes_differ(bound, use.actual):
                raise self._mismatch(use.subject, use.pattern, use.shape, use.axis)
            if bound.variadic == REST:
                self.variadics[use.axis.name] = use.actual

    def _match_broadcast(self, use: _Use) -> None:
        axis, actual = use.axis, use.actual
        if not isinstance(actual, Shape):
            if actual != 1 and is_firm(actual):
                self._settle(use)
            elif actual != 1 and axis.name:
                self.sizes.setdefault(axis.name, UNKNOWN)
            return
        try:
            both = broadcast(self.variadics.get(axis.name, actual), actual)
        except ShapeError:
            raise self._mismatch(use.subject, use.pattern, use.shape, axis) from None
        self.variadics[axis.name] = both

    def _value_of(self, name: Name) -> Dim:
        if name.text.startswith("prod(") and name.text[5:-1] in self.variadics:
            return self.variadics[name.text[5:-1]].numel
        return self.sizes.get(name.text, UNKNOWN)

    def size_of(self, size: Dim) -> Dim:
        """A size in the function's names, in the caller's. An unbound name gives UNKNOWN."""
        return substitute(size, self._value_of)

    def shape_of(self, shape: Shape) -> Shape:
        """The same for a shape, such as the `Pattern.shape` of the result."""
        items: list[Item] = []
        for item in shape:
            if isinstance(item, Variadic):
                items += self.variadics.get(item.name, [REST])
            else:
                items.append(self.size_of(item))
        return Shape(*items)

    def _mismatch(
        self, subject: str, pattern: Pattern, got: Shape | Dim, axis: Axis | None = None
    ) -> ShapeError:
        values: dict[str, object] = {}
        if axis is not None and isinstance(axis.item, Variadic):
            if self.variadics[axis.name] != Shape(axis.item):
                values[f"*{axis.name}"] = self.variadics[axis.name]
        elif axis is not None and not isinstance(axis.item, Variadic):
            names = sorted(axis.names & self.sizes.keys())
            values = {x: self.sizes[x] for x in names if self.sizes[x] != named(x)}
        where = " and ".join([f"{name} = {value}" for name, value in values.items()])
        wanted = f"have shape {pattern}" if isinstance(got, Shape) else f"be {pattern.axes[0].text}"
        return ShapeError(f"must {wanted}{where and ' with '}{where}, got {got}", subject)
