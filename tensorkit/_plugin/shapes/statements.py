"""What a statement does. Each gives whether the next one can be reached."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tensorkit._plugin import declarations
from tensorkit._plugin.shapes import comparisons, containers, loops, objects, operations, variables
from tensorkit._plugin.shapes.contracts import Claim, assume, conform, declare, refine
from tensorkit._plugin.shapes.expressions import OPERATORS, binary
from tensorkit._plugin.shapes.heap import Heap
from tensorkit._plugin.shapes.program import function_value
from tensorkit._plugin.shapes.sources import Definition, last_name
from tensorkit._plugin.shapes.values import (
    Arguments,
    Function,
    List,
    Tensor,
    Value,
    dim_of,
    present,
)
from tensorkit._shapes.shape import REST, Shape
from tensorkit._shapes.sizes import UNKNOWN

if TYPE_CHECKING:
    from tensorkit._plugin.shapes.interpreter import Interpreter

# Code that catches one of these may mean to make a mistake of shape.
_CATCHING = {
    "BaseException",
    "Exception",
    "RuntimeError",
    "ValueError",
    "IndexError",
    "LookupError",
} | {"TypeError", "TensorkitError", "ShapeError", "OpError"}


def execute(run: Interpreter, node: ast.stmt) -> bool:
    return _RULES.get(type(node), _nothing)(run, node)


def _nothing(run: Interpreter, node: ast.stmt) -> bool:
    return True


def assign(run: Interpreter, target: ast.expr, value: Value) -> None:
    match target:
        case ast.Name():
            variables.store(run, run.frame, target.id, value)
        case ast.Starred():
            assign(run, target.value, value)
        case ast.Tuple() | ast.List():
            for part, item in zip(target.elts, containers.unpack(run, target, value), strict=True):
                assign(run, part, item)
        case ast.Attribute():
            objects.set_attribute(run, target, run.evaluate(target.value), target.attr, value)
        case ast.Subscript():
            owner, index = present(run.evaluate(target.value)), run.evaluate(target.slice)
            if isinstance(owner, Tensor):
                operations.call_member(run, target, "__setitem__", Arguments([owner, index, value]))
            else:
                containers.set_item(run, containers.container_of(run, owner), index, value)


def _expression(run: Interpreter, node: ast.Expr) -> bool:
    run.evaluate(node.value)
    return True


def _assign(run: Interpreter, node: ast.Assign) -> bool:
    value = run.evaluate(node.value)
    for target in node.targets:
        assign(run, target, value)
    match node.value, node.targets:
        case (
            ast.Attribute(ast.Name(name), "shape")
            | ast.Call(ast.Attribute(ast.Name(name), "size"), []),
            [ast.Tuple(targets)],
        ) if isinstance(value, Shape) and value.variadic == REST:
            _learn_rank(run, name, targets)
    return True


def _learn_rank(run: Interpreter, name: str, targets: Sequence[ast.expr]) -> None:
    """After `b, t, d = x.shape`, `x` has these sizes."""
    tensor = run.heap.fields(run.frame).get(name)
    names = [target.id for target in targets if isinstance(target, ast.Name)]
    if isinstance(tensor, Tensor) and len(names) == len(targets):
        sizes = [UNKNOWN if names.count(x) > 1 else dim_of(variables.load(run, x)) for x in names]
        run.heap.store(run.frame, name, Tensor(Shape(*sizes), tensor.kind))


def _annotated(run: Interpreter, node: ast.AnnAssign) -> bool:
    if node.value is None:
        return True
    value, hint, frame = run.evaluate(node.value), run.hint(node.annotation), run.frame
    if isinstance(node.target, ast.Attribute):
        owner = run.evaluate(node.target.value)
        objects.set_attribute(run, node.value, owner, node.target.attr, value, hint)
        return True
    claim = Claim(hint, value, ast.unparse(node.target) if hint.has_shapes else "")
    is_local = frame.parent is not None
    value, sizes = declare(run, node.value, claim, frame.sizes, run.is_outermost and is_local)
    # A name that is bound on only some paths, or anew in each round, holds no further.
    if is_local and not run.activation.doubt and not run.activation.loops:
        frame.sizes = sizes
    assign(run, node.target, value)
    return True


def _augmented(run: Interpreter, node: ast.AugAssign) -> bool:
    name = OPERATORS[type(node.op)]
    target, value = present(run.evaluate(node.target)), run.evaluate(node.value)
    container = containers.container_of(run, target)
    if isinstance(target, Tensor) and (entry := declarations.member_named(f"__i{name}__")):
        operations.apply(run, node, entry, Arguments([target, value]))
    elif isinstance(container, List) and name == "add":
        containers.extend(run, container, containers.spread(run, value))
    else:
        result = binary(run, node, name, target, value)
        run.heap.escape(container)
        with run.silenced():  # Its parts have been checked.
            assign(run, node.target, result)
    return True


def _delete(run: Interpreter, node: ast.Delete) -> bool:
    for target in node.targets:
        if isinstance(target, ast.Subscript):
            run.heap.escape(containers.container_of(run, run.evaluate(target.value)))
        else:
            assign(run, target, UNKNOWN)
    return True


def give(run: Interpreter, node: ast.expr | None) -> None:
    """Return the value of an expression from the current function."""
    value, activation = run.evaluate(node) if node else None, run.activation
    hint, function = activation.result, activation.function
    if node and function and hint.has_shapes and not function.scope.is_generator:
        claim = Claim(hint, value, f"the result of {function.name}")
        # A result that owes nothing to an optional argument may be that of a call without it.
        used: set[str] = set()
        if activation.optional_names:
            comparisons.note_names(run, used, value)
        free = activation.optional_names - used
        sizes = conform(
            run, node, [claim], {k: x for k, x in run.frame.sizes.items() if k not in free}
        )
        promised = assume(run, hint, sizes or run.frame.sizes)
        value = promised if sizes is None else refine(value, promised)
    activation.returns.append((run.heap.copy(), value))
    activation.exits += 1


def _return(run: Interpreter, node: ast.Return) -> bool:
    give(run, node.value)
    return False


def _assert(run: Interpreter, node: ast.Assert) -> bool:
    with comparisons.local_orders(run):
        return comparisons.decide(run, node.test) is not False


def _branches(run: Interpreter, branches: Sequence[Callable[[], bool]]) -> list[Heap]:
    """The paths that come out of any one of these."""
    before, ends = run.heap, []
    with run.doubting():
        for branch in branches:
            run.heap = before.copy()
            if branch():
                ends.append(run.heap)
    return ends


def _is_equation(test: ast.expr) -> bool:
    """Whether it is `a == b` of two sizes, and not of flags that hold other comparisons."""
    match test:
        case ast.Compare(left, [ast.Eq()], [right]):
            sides = [*ast.walk(left), *ast.walk(right)]
            return not any(isinstance(x, ast.Compare) for x in sides) and not isinstance(
                getattr(right, "value", None), bool
            )
    return False


def _if(run: Interpreter, node: ast.If) -> bool:
    equated, ordered, exits = set(run.equated), set(run.ordered), run.activation.exits
    outcome = comparisons.decide(run, node.test)
    if outcome is not None:
        return run.execute(node.body if outcome else node.orelse)
    # After `if n == 0: return`, nothing has been found equal.
    is_exit = run.is_outermost and not node.orelse and _is_equation(node.test)
    is_exit &= isinstance(node.body[-1], ast.Return | ast.Raise)
    if not node.orelse and isinstance(node.body[-1], ast.Raise):  # A guard, like an `assert`.
        run.ordered, ends = ordered, [run.heap]
    else:
        ends = _branches(run, [lambda: run.execute(node.body), lambda: run.execute(node.orelse)])
    if is_exit:
        run.equated = equated | {name for name in run.equated if name.startswith("prod(")}
    if run.activation.exits == exits and len(ends) == 2:
        run.ordered = ordered
    return run.merge(ends)


def _match(run: Interpreter, node: ast.Match) -> bool:
    subject = run.evaluate(node.subject)
    if not isinstance(subject, Tensor):
        comparisons.note_names(run, run.equated, subject)
    run.heap.escape(subject)

    def branch(case: ast.match_case) -> Callable[[], bool]:
        def take() -> bool:
            for pattern in ast.walk(case.pattern):
                if name := getattr(pattern, "name", None) or getattr(pattern, "rest", None):
                    variables.store(run, run.frame, name, UNKNOWN)
            is_open = not case.guard or comparisons.decide(run, case.guard) is not False
            return is_open and run.execute(case.body)

        return take

    return run.merge(_branches(run, [*map(branch, node.cases), lambda: True]))


def _interruptible(
    run: Interpreter, body: Sequence[ast.stmt], is_silent: bool
) -> tuple[bool, Heap]:
    """Whether the block ends, and what holds wherever it raises."""
    raising = run.heap.copy()
    with run.silenced(is_silent):
        for statement in body:
            goes_on = run.execute([statement])
            raising = raising.join(run.heap)
            if not goes_on:
                return False, raising
    return True, raising


def _catches_shapes(handler: ast.ExceptHandler) -> bool:
    kinds = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
    return any(kind is None or last_name(kind) in _CATCHING for kind in kinds)


def _try(run: Interpreter, node: ast.Try | ast.TryStar) -> bool:
    goes_on, raising = _interruptible(run, node.body, any(map(_catches_shapes, node.handlers)))
    ends = [run.heap] if goes_on and run.execute(node.orelse) else []

    def branch(handler: ast.ExceptHandler) -> Callable[[], bool]:
        def take() -> bool:
            if handler.name:
                variables.store(run, run.frame, handler.name, UNKNOWN)
            return run.execute(handler.body)

        return take

    run.heap = raising
    ends += _branches(run, list(map(branch, node.handlers)))
    run.merge(ends or [raising])
    return run.execute(node.finalbody) and bool(ends)


def _with(run: Interpreter, node: ast.With | ast.AsyncWith) -> bool:
    for item in node.items:
        run.evaluate(item.context_expr)
        if item.optional_vars:
            assign(run, item.optional_vars, UNKNOWN)
    names = [last_name(item.context_expr).lower() for item in node.items]
    if not any("raises" in name or "suppress" in name for name in names):
        return run.execute(node.body)
    run.heap = _interruptible(run, node.body, True)[1]
    return True


def _definition(run: Interpreter, node: Definition | ast.ClassDef) -> bool:
    frame = variables.capture(run)
    made = (
        run.program.class_of(node, frame)
        if isinstance(node, ast.ClassDef)
        else Function(node, frame)
    )
    variables.store(
        run, frame, node.name, function_value(made) if isinstance(made, Function) else made
    )
    if run.is_outermost and frame.parent:
        run.observer.check_inner(run, made)
    return True


def _import(run: Interpreter, node: ast.Import | ast.ImportFrom) -> bool:
    frame = run.frame
    if frame.parent:
        for name, found in run.program.imported(node, frame.source).items():
            variables.store(run, frame, name, variables.global_value(run, found))
    else:  # mypy knows what a module's imports bind, unless they replace a variable.
        names = [alias.asname or alias.name for alias in node.names]
        for name in run.heap.fields(frame).keys() & names:
            variables.store(run, frame, name, UNKNOWN)
    return True


_RULES: dict[type, Callable[[Interpreter, Any], bool]] = {
    ast.Expr: _expression,
    ast.Assign: _assign,
    ast.AnnAssign: _annotated,
    ast.AugAssign: _augmented,
    ast.Delete: _delete,
    ast.Return: _return,
    ast.Raise: lambda run, node: False,
    ast.Assert: _assert,
    ast.If: _if,
    ast.Match: _match,
    ast.Try: _try,
    ast.TryStar: _try,
    ast.With: _with,
    ast.AsyncWith: _with,
    ast.For: loops.for_loop,
    ast.AsyncFor: loops.for_loop,
    ast.While: loops.while_loop,
    ast.Break: loops.jump,
    ast.Continue: loops.jump,
    ast.FunctionDef: _definition,
    ast.AsyncFunctionDef: _definition,
    ast.ClassDef: _definition,
    ast.Import: _import,
    ast.ImportFrom: _import,
}
