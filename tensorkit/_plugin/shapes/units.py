"""What is checked: a module's top level, and each function for every call that it may get."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from tensorkit._plugin.shapes import calls, construction, objects
from tensorkit._plugin.shapes.activations import Activation
from tensorkit._plugin.shapes.hints import malformed_in
from tensorkit._plugin.shapes.interpreter import Exhausted, Interpreter
from tensorkit._plugin.shapes.program import Class, Program, decorators_of
from tensorkit._plugin.shapes.sources import Definition, parameters_of
from tensorkit._plugin.shapes.values import (
    Frame,
    Function,
    Instance,
    Size,
    Tensor,
    Value,
    dim_of,
    map_sizes,
    present,
)
from tensorkit._shapes.shape import ANY, Item, Shape, Variadic
from tensorkit._shapes.sizes import UNKNOWN, Symbolic, is_firm, names_in


class Place(NamedTuple):
    line: int
    column: int
    end_line: int
    end_column: int


class Report(NamedTuple):
    errors: list[tuple[Place, str]]
    # What to add to the note of each `reveal_type`.
    shapes: list[tuple[Place, str]]


def place_of(node: ast.AST) -> Place:
    assert isinstance(node, ast.expr | ast.stmt)
    end = node.end_lineno or node.lineno, node.end_col_offset or node.col_offset
    return Place(node.lineno, node.col_offset, *end)


def functions_in(
    program: Program, scope_node: ast.AST, frame: Frame, owner: Class | None = None
) -> Iterator[Function]:
    """Those that a module or class defines, and those of the classes in it."""
    for statements in frame.source.scopes[scope_node].bindings.values():
        for node in statements:
            if isinstance(node, Definition):
                yield Function(node, frame, owner)
            elif isinstance(node, ast.ClassDef):
                yield from functions_in(program, node, frame, program.class_of(node, frame))


class Checker:
    """`value_by_type` gives what mypy's type says of an expression in the module."""

    def __init__(self, program: Program, value_by_type: Callable[[ast.expr], Value]) -> None:
        self._program, self.value_by_type = program, value_by_type
        self._top = program.frame_of(program.source)

    def functions(self) -> Iterator[Function]:
        return functions_in(self._program, self._program.source.tree, self._top)

    def check_top_level(self) -> Report:
        run = Interpreter(self._program, self, self._top)
        with suppress(Exhausted):
            run.execute(self._program.source.tree.body)
        return _report(run)

    def check_function(self, function: Function) -> Report:
        return _report(self._interpret(function, None))

    def check_strings(self) -> Report:
        errors = []
        for annotation in self._program.source.annotations:
            if isinstance(annotation, ast.Name):
                continue
            for node, error in malformed_in(self._program, annotation, self._top):
                place = place_of(node)
                text = getattr(node, "value", None)
                if isinstance(text, str) and place.end_column - place.column == len(text) + 2:
                    column = place.column + 1 + error.column
                    place = Place(place.line, column, place.line, column + 1)
                errors.append((place, str(error)))
        return Report(errors, [])

    def check_inner(self, run: Interpreter, definition: Function | Class) -> None:
        functions = (
            [definition]
            if isinstance(definition, Function)
            else functions_in(self._program, definition.node, definition.closure, definition)
        )
        for function in functions:
            inner = self._interpret(function, run)
            self._program.faults[function.node] = {x.origin for x in inner.findings}
            run.steps += inner.steps
            run.revealed |= inner.revealed
            if not run.silence:
                run.findings += [x._replace(doubt=run.activation.doubt) for x in inner.findings]

    def faults_of(self, function: Function) -> set[ast.AST]:
        faults = self._program.faults
        if function.node not in faults and function.closure.parent is None:
            faults[function.node] = set()
            # Without mypy's types, which are at hand only for some functions on some runs.
            run = Checker(self._program, lambda node: UNKNOWN)._interpret(function, None)
            faults[function.node] = {finding.origin for finding in run.findings}
        return faults.get(function.node, set())

    def _interpret(self, function: Function, outer: Interpreter | None) -> Interpreter:
        node, source = function.node, function.closure.source
        frame = calls.frame_for(function, dict(function.closure.sizes))
        run = Interpreter(self._program, self, frame)
        if not isinstance(node, ast.Lambda) and not self._program.host.is_checked(source, node):
            return run
        if outer:
            _inherit(run, outer, function)
        run.stack = [Activation(frame, function, None, calls.result_of(run, function))]
        with suppress(Exhausted):
            calls.run_body(run, _enter(run, function))
        return run


def _inherit(run: Interpreter, outer: Interpreter, function: Function) -> None:
    """Take over the variables that will still be as they are when a closure is called."""
    run.heap, run.own_self = outer.heap.copy(), outer.own_self
    run.equated = outer.equated | outer.ordered
    run.heap.forget_volatile()
    frame: Frame | None = function.closure
    while frame:
        scope, kept = frame.scope, {}
        for name, value in run.heap.fields(frame).items():
            bindings = scope.bindings.get(name, []) if scope else []
            is_later = any(x.lineno >= function.node.lineno for x in bindings)
            if len(bindings) < 2 or not (is_later or outer.activation.loops):
                kept[name] = value
            if scope and name in scope.mutated:
                run.heap.escape(value)
            if scope and name in scope.reshaped:
                kept.pop(name, None)
        run.heap.records[frame], frame = kept, frame.parent


def _enter(run: Interpreter, function: Function) -> dict[str, Value]:
    """The parameters in any call. It also gives the frame the names of their sizes."""
    owner, parameters, decorators = (
        function.owner,
        parameters_of(function.node),
        decorators_of(function.node),
    )
    has_receiver = owner is not None and bool(parameters) and "staticmethod" not in decorators
    name, known = getattr(function.node, "name", ""), run.frame.sizes
    receiver: Value = UNKNOWN
    if owner and has_receiver and "classmethod" not in decorators and name != "__new__":
        if name == "__init__" and owner.is_plain:
            run.own_self = Instance(owner, owner.layer, owner.overridden)
        else:
            construction.make_own_self(run, owner)
        receiver = run.own_self if owner.is_plain else UNKNOWN
        known = known | objects.sizes_of(run, receiver, owner)
    run.activation.optional_names = calls.optional_names(run, function).difference(known)
    values, run.frame.sizes = calls.any_arguments(run, function, known, True)
    if has_receiver:
        values[parameters[0].arg] = receiver
    if owner and name == "__init__" and isinstance(receiver, Instance):
        objects.remember_sizes(run, receiver, owner, run.frame.sizes)
    return values


def _report(run: Interpreter) -> Report:
    errors = {finding.node: finding.text for finding in reversed(run.findings)}
    shown = {node: _shown(run.heap.common(values)) for node, values in run.revealed.items()}
    return Report(
        sorted([(place_of(node), text) for node, text in errors.items()]),
        [(place_of(node), text) for node, text in shown.items() if text],
    )


def _legible(size: Item) -> Item:
    is_nameless = not isinstance(size, Variadic) and any(x.text == "_" for x in names_in(size))
    return UNKNOWN if is_nameless else size


def _shown(value: Value) -> str:
    is_size = isinstance(value, Size | Shape)
    value = map_sizes(present(value), _legible)
    if is_size and isinstance(value, tuple | Shape):
        sizes = value if isinstance(value, Shape) else Shape(*map(dim_of, value))
        return "" if sizes == ANY else f"with value {sizes}"
    if isinstance(value, Tensor):
        return "" if value.shape == ANY else f"with shape {value.shape}"
    if isinstance(value, tuple) and value and all(isinstance(item, Tensor) for item in value):
        shapes = [item.shape for item in value]
        return "" if set(shapes) == {ANY} else f"with shapes {', '.join(map(str, shapes))}"
    return f"with value {value}" if isinstance(value, Symbolic) and is_firm(value) else ""
