"""The state of the check of one function, and the decision on what to report."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import NamedTuple, NoReturn, Protocol, TypeAlias, TypeVar

from tensorkit._plugin.shapes import calls, construction, expressions, statements
from tensorkit._plugin.shapes.activations import Activation
from tensorkit._plugin.shapes.heap import Heap
from tensorkit._plugin.shapes.hints import Hint, hint_of
from tensorkit._plugin.shapes.program import Class, Program
from tensorkit._plugin.shapes.values import Arguments, Frame, Function, Value, map_sizes
from tensorkit._shapes.shape import REST, Item, ShapeError, Variadic
from tensorkit._shapes.sizes import UNKNOWN, Dim, Name, soft, substitute

_T = TypeVar("_T")
Adjust: TypeAlias = Callable[[Value], Value]

# Past the first, calls are not followed and loops not unrolled. Past the second, the check ends.
_PATIENCE = 30_000
_MAX_STEPS = 150_000
_MAX_CALLS = 12


class Exhausted(Exception):
    """The function takes too long to interpret. What was found so far stands."""


class Finding(NamedTuple):
    node: ast.AST
    text: str
    # Where the failure is, which is in another function if `node` is a call that was followed.
    origin: ast.AST
    doubt: int


class Observer(Protocol):
    """What only the function being checked has, and not those that it calls."""

    def value_by_type(self, node: ast.expr) -> Value:
        """A tensor of any shape, a number, the `External` of an object's class, or UNKNOWN."""

    def check_inner(self, run: Interpreter, definition: Function | Class) -> None:
        """Check a function or class that has just been defined within another."""

    def faults_of(self, function: Function) -> set[ast.AST]:
        """The origins of the errors that a function has whatever it is called with."""


class Interpreter:
    def __init__(self, program: Program, observer: Observer, frame: Frame) -> None:
        self.program, self.observer = program, observer
        self.heap = Heap()
        self.stack = [Activation(frame)]
        self.findings: list[Finding] = []
        self.revealed: dict[ast.expr, list[Value]] = {}
        self.steps = 0
        self.silence = 0
        self.failures = 0  # Reported or not.
        # Hard names that a condition has compared, which may therefore equal others.
        self.equated: set[str] = set()
        self.ordered: set[str] = set()
        self.building: list[Class] = []
        self.own_self: Value = None  # The `self` of the method being checked.

    @property
    def activation(self) -> Activation:
        return self.stack[-1]

    @property
    def frame(self) -> Frame:
        return self.stack[-1].frame

    @property
    def is_outermost(self) -> bool:
        return len(self.stack) == 1

    @property
    def can_follow(self) -> bool:
        return self.steps < _PATIENCE and len(self.stack) < _MAX_CALLS

    def evaluate(self, node: ast.expr) -> Value:
        self.steps += 1
        if self.steps > _MAX_STEPS:
            self.give_up()
        return expressions.evaluate(self, node)

    def give_up(self) -> NoReturn:
        raise Exhausted

    def execute(self, block: Sequence[ast.stmt]) -> bool:
        """Whether the end of the block can be reached."""
        return all(statements.execute(self, statement) for statement in block)

    def assign(self, target: ast.expr, value: Value) -> None:
        statements.assign(self, target, value)

    def call(self, node: ast.AST, callee: Value, arguments: Arguments) -> Value:
        return calls.call(self, node, callee, arguments)

    def any_instance(self, cls: Class) -> Value:
        return construction.any_instance(self, cls, {})

    def hint(self, node: ast.expr | None, frame: Frame | None = None) -> Hint:
        return hint_of(self.program, node, frame or self.frame)

    @contextmanager
    def entering(self, activation: Activation) -> Iterator[None]:
        self.stack.append(activation)
        try:
            yield
        finally:
            self.stack.pop()

    def aside(self, node: ast.expr, frame: Frame) -> Value:
        """The value of an expression somewhere else, such as a default or a global's."""
        with self.entering(Activation(frame, is_quiet=True)):
            return self.evaluate(node)

    @contextmanager
    def doubting(self) -> Iterator[None]:
        """For code that may not run. The doubt stays if that code may jump or return."""
        activation = self.activation
        exits = activation.exits
        activation.doubt += 1
        yield
        activation.doubt -= activation.exits == exits

    def either(self, first: Callable[[], Value], second: Callable[[], Value]) -> Value:
        """The value of one computation or the other."""
        before = self.heap.copy()
        with self.doubting():
            value = first()
            after, self.heap = self.heap, before
            other = second()
        self.heap, value = after.join_with(self.heap, value, other)
        return value

    def merge(self, heaps: Sequence[Heap]) -> bool:
        """Go on from any of these paths, if there is one."""
        if heaps:
            self.heap = reduce(Heap.join, heaps).copy()
        return bool(heaps)

    def lose(self, values: Sequence[Value]) -> Value:
        """Give these to code that is not followed."""
        self.heap.escape(tuple(values))
        self.heap.forget_volatile()
        return UNKNOWN

    @contextmanager
    def silenced(self, is_silent: bool = True) -> Iterator[None]:
        self.silence += is_silent
        try:
            yield
        finally:
            self.silence -= is_silent

    def attempt(self, node: ast.AST, action: Callable[[Adjust], _T]) -> _T | None:
        """Run a check on values that it passes through its argument, and report its failure."""
        try:
            return action(lambda value: value)
        except ShapeError as error:
            text = str(error)
        if self.equated or self.ordered:
            try:
                return action(lambda value: map_sizes(value, self._softened))
            except ShapeError:
                pass
        self.complain(node, text)
        return None

    def _softened(self, item: Item) -> Item:
        compared = self.equated | self.ordered

        def value_of(name: Name) -> Dim | None:
            return soft(name.text) if name.text in compared and not name.is_soft else None

        if isinstance(item, Variadic):
            return REST if f"prod({item.name})" in compared else item
        return substitute(item, value_of)

    def complain(self, node: ast.AST, text: str) -> None:
        """Report a failure. One in a function that was followed goes to the call, if it is sure."""
        own, *followed = self.stack
        self.failures += not any(x.doubt for x in followed)
        if self.silence or any(x.doubt or x.is_quiet for x in followed):
            return
        place = node
        if followed:
            inner, line = followed[-1], getattr(node, "lineno", 1)
            functions = [x.function for x in followed if x.function]
            if inner.frame.source.ignores(line):
                return
            if any(node in self.observer.faults_of(function) for function in functions):
                return
            assert inner.function and followed[0].call
            place, module = followed[0].call, inner.frame.source.module
            where = "" if inner.frame.source is self.program.source else f" of {module}"
            text += f" (in {inner.function.name}, line {line}{where})"
        self.findings.append(Finding(place, text, node, own.doubt))
