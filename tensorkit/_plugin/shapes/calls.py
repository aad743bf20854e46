"""Calls. A user's function is held to its annotations, and followed if they say too little."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING

from tensorkit._plugin.shapes import (
    construction,
    containers,
    library,
    modules,
    objects,
    operations,
    statements,
    variables,
)
from tensorkit._plugin.shapes.activations import Activation
from tensorkit._plugin.shapes.contracts import (
    Claim,
    assume,
    conform,
    hard_sizes,
    is_settled,
    refine,
    soft_sizes,
)
from tensorkit._plugin.shapes.hints import Form, Hint
from tensorkit._plugin.shapes.program import Class, decorators_of
from tensorkit._plugin.shapes.sources import parameters_of
from tensorkit._plugin.shapes.values import (
    Arguments,
    External,
    Frame,
    Function,
    Instance,
    Many,
    Method,
    Partial,
    Sizes,
    Tensor,
    Value,
    present,
)
from tensorkit._shapes.shape import ANY, Variadic
from tensorkit._shapes.sizes import UNKNOWN

if TYPE_CHECKING:
    from tensorkit._plugin.shapes.interpreter import Interpreter


def call(run: Interpreter, node: ast.AST, callee: Value, arguments: Arguments) -> Value:
    match present(callee):
        case Method(Tensor() as tensor, name):
            return operations.call_member(run, node, name, arguments.after(tensor))
        case Method(Instance() as instance, name):
            return modules.call_method(run, node, instance, name, arguments)
        case Method(receiver, name):
            return containers.call_method(run, receiver, name, arguments)
        case External() as external:
            return library.call(run, node, external, arguments)
        case Function() as function:
            return _call_function(run, node, function, arguments)
        case Partial(function, first):
            both = arguments.after(*first.positional)
            both.keywords = first.keywords | both.keywords
            both.has_more_keywords |= first.has_more_keywords
            return call(run, node, function, both)
        case Class() as cls:
            return construction.construct(run, node, cls, arguments)
        case Instance() as instance:
            return call(run, node, objects.attribute(run, node, instance, "__call__"), arguments)
        case library.Derivative() as derivative:
            return library.differentiate(run, node, derivative, arguments)
    return run.lose(arguments.values)


def hints_of(run: Interpreter, function: Function) -> dict[str, Hint]:
    """For each parameter. That of a starred one is for the whole tuple or dict."""
    known = run.program.signatures.get(function.node)
    if isinstance(known, dict):
        return known
    given = function.node.args
    hints = {x.arg: run.hint(x.annotation, function.closure) for x in parameters_of(function.node)}
    for starred, form in [(given.vararg, Form.SEQUENCE), (given.kwarg, Form.MAPPING)]:
        if starred:
            hints[starred.arg] = Hint(form, (hints[starred.arg],))
    run.program.signatures[function.node] = hints
    return hints


def result_of(run: Interpreter, function: Function) -> Hint:
    return run.hint(getattr(function.node, "returns", None), function.closure)


def optional_names(run: Interpreter, function: Function) -> frozenset[str]:
    """The names that stand for nothing in a call that passes None wherever it may."""
    names: dict[bool, set[str]] = {True: set(), False: set()}
    for hint in hints_of(run, function).values():
        names[hint.form is Form.OPTIONAL] |= hint.bound_names
    return frozenset(names[True] - names[False])


def linked_records(hints: Mapping[str, Hint]) -> dict[str, Class]:
    """The parameters whose fields' names a signature shares: each is its only record of a class."""
    records = {name: x.cls for name, x in hints.items() if x.cls and x.cls.is_record}
    counts = Counter(records.values())
    return {name: cls for name, cls in records.items() if counts[cls] == 1}


def any_arguments(
    run: Interpreter, function: Function, known: Sizes, is_hard: bool
) -> tuple[dict[str, Value], Sizes]:
    """What the parameters are in any call, and the names of their sizes."""
    hints = hints_of(run, function)
    names = frozenset().union(*[hint.bound_names for hint in hints.values()])
    spoken = names | result_of(run, function).names | known.keys()
    # A signature with names of its own, none of which a record has, does not speak of that.
    records = {}
    for name, cls in linked_records(hints).items():
        fields = construction.record_names(run, cls)
        if not spoken or spoken & fields:
            records[name], names = cls, names | fields
    sizes = (hard_sizes if is_hard else soft_sizes)(names) | known
    values = {
        name: construction.any_instance(run, records[name], sizes)
        if name in records
        else assume(run, hint, sizes, name)
        for name, hint in hints.items()
    }
    return values, sizes


def _bind(run: Interpreter, function: Function, arguments: Arguments) -> dict[str, Value] | None:
    spec, given = function.node.args, arguments.positional
    names = [x.arg for x in (*spec.posonlyargs, *spec.args)]
    sure = next((at for at, x in enumerate(given) if isinstance(x, Variadic)), len(given))
    values = dict(zip(names, given[:sure], strict=False))
    if spec.vararg:
        is_aligned = sure >= len(names) or sure == len(given)
        extra = containers.sequence(run, given[len(names) :]) if is_aligned else Many(UNKNOWN)
        values[spec.vararg.arg] = extra
    elif sure > len(names):
        return None
    by_name = {x.arg for x in (*spec.args, *spec.kwonlyargs)}
    others = {name: x for name, x in arguments.keywords.items() if name not in by_name}
    values |= {name: x for name, x in arguments.keywords.items() if name in by_name}
    if spec.kwarg:
        values[spec.kwarg.arg] = run.heap.new_dict(
            UNKNOWN if arguments.has_more_keywords else others
        )
    elif others:
        return None
    defaults: dict[str, ast.expr | None] = dict(zip(names[::-1], spec.defaults[::-1], strict=False))
    defaults |= {
        x.arg: default for x, default in zip(spec.kwonlyargs, spec.kw_defaults, strict=True)
    }
    for name in [*names, *[x.arg for x in spec.kwonlyargs]]:
        if name not in values:
            default = defaults.get(name) if arguments.is_exact else None
            values[name] = _default(run, function, default) if default else UNKNOWN
            run.heap.escape(values[name])
    return values


def _default(run: Interpreter, function: Function, node: ast.expr) -> Value:
    # It was computed at the definition, and the variables around may have changed since.
    frame = function.closure
    return run.aside(node, Frame(frame.source, frame.scope, frame) if frame.parent else frame)


def _has_body(function: Function) -> bool:
    node = function.node
    if isinstance(node, ast.Lambda):
        return not function.scope.is_generator
    if isinstance(node, ast.AsyncFunctionDef) or function.scope.is_generator:
        return False
    is_empty = all(
        isinstance(x, ast.Pass) or (isinstance(x, ast.Expr) and isinstance(x.value, ast.Constant))
        for x in node.body
    )
    return not is_empty and "abstractmethod" not in decorators_of(node)


def _hides_sizes(run: Interpreter, value: Value, is_receiver: bool) -> bool:
    """Whether it is an object with sizes that the annotations cannot have named."""
    if not isinstance(value, Instance) or value is run.own_self:
        return False
    return not (is_receiver and value.cls and objects.sizes_of(run, value, value.cls))


def _call_function(
    run: Interpreter, node: ast.AST, function: Function, arguments: Arguments
) -> Value:
    values, result = _bind(run, function, arguments), result_of(run, function)
    if values is None:
        return run.lose(arguments.values)
    hints, owner = hints_of(run, function), function.owner
    is_method = owner is not None and "staticmethod" not in decorators_of(function.node)
    receiver = arguments.positional[0] if is_method and arguments.positional else None
    is_constructor = is_method and getattr(function.node, "name", "") == "__init__"
    subject = owner.name if owner and is_constructor else function.name
    own = objects.sizes_of(run, receiver, owner) if owner and not is_constructor else {}
    claims = [Claim(hint, values[x], f"argument {x} of {subject}") for x, hint in hints.items()]
    found = conform(run, node, claims, own)
    sizes = dict(own) if found is None else found
    for name, cls in linked_records(hints).items():
        sizes = objects.sizes_of(run, values[name], cls) | sizes
    if owner and is_constructor and isinstance(receiver, Instance):
        objects.remember_sizes(run, receiver, owner, sizes)
    has_shapes = result.has_shapes or any(hint.has_shapes for hint in hints.values())
    is_wanted = not is_settled(result, sizes) or any(
        _hides_sizes(run, value, value is receiver) for value in values.values()
    )
    is_helper = not has_shapes and owner is None and function.closure.parent is None
    if is_helper and result.form is Form.NONE and not values:  # Such as `main`.
        is_wanted = False
    is_running = any(x.function and x.function.node is function.node for x in run.stack)
    if (
        found is not None
        and is_wanted
        and not is_running
        and run.can_follow
        and _has_body(function)
    ):
        activation = Activation(frame_for(function, sizes), function, node, result, is_helper)
        for name, hint in hints.items():
            values[name] = _as_declared(run, values[name], hint, sizes, name)
        return _as_declared(run, _follow(run, activation, values), result, sizes)
    if function.scope.reshapes:
        run.heap.reshape(Tensor(), ANY)
    run.lose(arguments.values)
    return (
        UNKNOWN if isinstance(function.node, ast.AsyncFunctionDef) else assume(run, result, sizes)
    )


def _as_declared(
    run: Interpreter, value: Value, hint: Hint, sizes: Sizes, label: str = "_"
) -> Value:
    if value is UNKNOWN or (isinstance(value, External) and hint.form is not Form.UNKNOWN):
        return assume(run, hint, sizes, label)
    return refine(value, assume(run, hint, sizes)) if hint.has_shapes else value


def frame_for(function: Function, sizes: Sizes) -> Frame:
    frame = Frame(function.closure.source, function.scope, function.closure)
    frame.sizes = sizes
    return frame


def run_body(run: Interpreter, values: Mapping[str, Value]) -> None:
    """Interpret the function of the current activation, from its parameters to its returns."""
    function = run.activation.function
    assert function is not None
    for name, value in values.items():
        variables.store(run, run.frame, name, value)
    if isinstance(function.node, ast.Lambda):
        statements.give(run, function.node.body)
    elif run.execute(function.node.body):
        statements.give(run, None)


def _follow(run: Interpreter, activation: Activation, values: Mapping[str, Value]) -> Value:
    before, ordered = run.heap.copy(), set(run.ordered)
    with run.entering(activation):
        run_body(run, values)
    if not activation.returns:
        run.heap = before
        return run.lose(list(values.values()))
    heap, value = activation.returns[0]
    for other, others in activation.returns[1:]:
        heap, value = heap.join_with(other, value, others)
    if not activation.frame.is_captured:
        heap.records.pop(activation.frame, None)
    if isinstance(value, Tensor):  # Only a flag carries a comparison out of the call.
        run.ordered = ordered
    run.heap = heap
    return value
