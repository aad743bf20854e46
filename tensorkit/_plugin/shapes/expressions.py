"""The value of an expression."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tensorkit._plugin.shapes import comparisons, containers, loops, objects, operations, variables
from tensorkit._plugin.shapes.contracts import Claim, conform
from tensorkit._plugin.shapes.hints import Form
from tensorkit._plugin.shapes.program import Class
from tensorkit._plugin.shapes.sources import RESHAPING
from tensorkit._plugin.shapes.values import (
    INT,
    NUMBER,
    Arguments,
    Dict,
    External,
    Function,
    Instance,
    Kind,
    List,
    Many,
    Tensor,
    Value,
    dim_of,
    int_value,
    is_int,
    is_number,
    present,
)
from tensorkit._shapes.shape import ANY, Shape
from tensorkit._shapes.sizes import UNKNOWN

if TYPE_CHECKING:
    from tensorkit._plugin.shapes.interpreter import Interpreter

OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.MatMult: "matmul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
}
_COMPARISONS = {
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
}
_UNARY = {ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"}
_SEQUENCES = (tuple, List, Many, Shape)


def evaluate(run: Interpreter, node: ast.expr) -> Value:
    value = _RULES.get(type(node), _anything)(run, node)
    if not run.is_outermost:  # Only the function being checked has types.
        return value
    is_plain_tensor = isinstance(value, Tensor) and value.kind is Kind.OTHER
    is_vague = value is UNKNOWN or value is NUMBER or isinstance(value, External)
    if not (is_plain_tensor or is_vague):
        return value
    typed = run.observer.value_by_type(node)
    if isinstance(value, Tensor):
        says_more = isinstance(typed, Tensor) and typed.kind is not Kind.OTHER
        return Tensor(value.shape, typed.kind) if says_more and isinstance(typed, Tensor) else value
    if isinstance(typed, External):
        cls = run.program.definition(typed)
        return run.any_instance(cls) if isinstance(cls, Class) else value
    return value if typed is UNKNOWN else typed


def _anything(run: Interpreter, node: ast.expr) -> Value:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.expr):
            run.heap.escape(run.evaluate(child))
    return UNKNOWN


def _formatted(run: Interpreter, node: ast.JoinedStr) -> Value:
    parts = [run.evaluate(x.value if isinstance(x, ast.FormattedValue) else x) for x in node.values]
    formats = [x for x in node.values if isinstance(x, ast.FormattedValue)]
    is_plain = all(x.conversion == -1 and x.format_spec is None for x in formats)
    return "".join(map(str, parts)) if is_plain and all(map(containers.is_key, parts)) else UNKNOWN


def _items(run: Interpreter, nodes: list[ast.expr]) -> list[Value]:
    items: list[Value] = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            items += containers.spread(run, run.evaluate(node.value))
        else:
            items.append(run.evaluate(node))
    return items


def _display(run: Interpreter, node: ast.Tuple | ast.List) -> Value:
    contents = containers.sequence(run, _items(run, node.elts))
    return containers.new_list(run, contents) if isinstance(node, ast.List) else contents


def _dict(run: Interpreter, node: ast.Dict) -> Value:
    keys = [run.evaluate(key) if key else UNKNOWN for key in node.keys]
    values = list(map(run.evaluate, node.values))
    if all(map(containers.is_key, keys)):
        return run.heap.new_dict(dict(zip(keys, values, strict=True)))
    run.heap.escape(tuple(values))
    return UNKNOWN


def _slice(run: Interpreter, node: ast.Slice) -> Value:
    return slice(*[x and run.evaluate(x) for x in (node.lower, node.upper, node.step)])


def _subscript(run: Interpreter, node: ast.Subscript) -> Value:
    owner, index = present(run.evaluate(node.value)), run.evaluate(node.slice)
    if isinstance(owner, Tensor):
        return operations.call_member(run, node, "__getitem__", Arguments([owner, index]))
    if isinstance(owner, Class):  # As in `Layer[Float32](...)`.
        return owner if owner.is_plain else UNKNOWN
    if isinstance(owner, External):
        return owner if owner.fullname.startswith("tensorkit.") else UNKNOWN
    container = containers.container_of(run, owner)
    if isinstance(container, Instance):
        method = objects.attribute(run, node, container, "__getitem__")
        return run.call(node, method, Arguments([index]))
    item = containers.get_item(run, node, container, index)
    if isinstance(owner, Instance) and owner.layer and isinstance(item, List):
        return objects.layer_holding(run, owner, item)
    return item


def _arithmetic(name: str, a: Value, b: Value) -> Value:
    if isinstance(a, int | float) and isinstance(b, int | float) and name != "matmul":
        if name in ("pow", "lshift") and abs(b) > 64:
            return NUMBER
        try:
            number = getattr(operator, f"__{name}__")(a, b)
        except (ArithmeticError, TypeError, ValueError):
            return UNKNOWN
        return int_value(number) if type(number) is int else number
    if not (is_int(a) and is_int(b)) or name in ("truediv", "matmul"):
        return NUMBER
    if name in ("add", "sub", "mul", "floordiv"):
        return int_value(getattr(operator, name)(dim_of(a), dim_of(b)))
    if name == "pow":
        return int_value(dim_of(a) * dim_of(a)) if b == 2 else NUMBER
    return INT


def binary(run: Interpreter, node: ast.AST, name: str, a: Value, b: Value) -> Value:
    a, b = present(a), present(b)
    if isinstance(a, Tensor):
        if isinstance(b, Instance):
            return UNKNOWN
        return operations.call_member(run, node, f"__{name}__", Arguments([a, b]))
    if isinstance(b, Tensor) and is_number(a):
        return operations.call_member(run, node, f"__r{name}__", Arguments([b, a]))
    if is_number(a) and is_number(b):
        return _arithmetic(name, a, b)
    if name == "add" and isinstance(a, _SEQUENCES) and isinstance(b, _SEQUENCES):
        return containers.concatenate(run, a, b)
    if name == "mul":
        sequence, count = (b, a) if is_int(a) else (a, b)
        if isinstance(sequence, _SEQUENCES) and is_int(count):
            return containers.repeat(run, sequence, count)
    if name == "add" and isinstance(a, str) and isinstance(b, str) and len(a + b) < 256:
        return a + b
    run.heap.escape((a, b))
    return UNKNOWN


def _binary(run: Interpreter, node: ast.BinOp) -> Value:
    left, right = run.evaluate(node.left), run.evaluate(node.right)
    return binary(run, node, OPERATORS[type(node.op)], left, right)


def _outcome(outcome: bool | None) -> Value:
    return UNKNOWN if outcome is None else outcome


def _unary(run: Interpreter, node: ast.UnaryOp) -> Value:
    if isinstance(node.op, ast.Not):
        return _outcome(comparisons.decide(run, node))
    name, value = _UNARY[type(node.op)], present(run.evaluate(node.operand))
    if isinstance(value, Tensor):
        return operations.call_member(run, node, f"__{name}__", Arguments([value]))
    if not is_number(value):
        return UNKNOWN
    return _arithmetic("add" if name == "pos" else "sub", -1 if name == "invert" else 0, value)


def _compare(run: Interpreter, node: ast.Compare) -> Value:
    values = list(map(run.evaluate, [node.left, *node.comparators]))
    name, pair = _COMPARISONS.get(type(node.ops[0])), values[:2]
    if name and len(values) == 2 and any(isinstance(x, Tensor) for x in pair):
        if not all(isinstance(x, Tensor) or is_number(x) for x in pair):
            return UNKNOWN
        pair = pair if isinstance(pair[0], Tensor) else pair[::-1]
        return operations.call_member(run, node, f"__{name}__", Arguments(pair))
    links = zip(node.ops, values, values[1:], strict=False)
    return _outcome(comparisons.all_of([comparisons.compare(run, *link) for link in links]))


def _boolean(run: Interpreter, node: ast.BoolOp, start: int = 0) -> Value:
    value, final = run.evaluate(node.values[start]), isinstance(node.op, ast.Or)
    if start + 1 == len(node.values):
        return value
    outcome = comparisons.truth(run, value)
    if outcome is not None:
        return value if outcome is final else _boolean(run, node, start + 1)
    return run.either(
        lambda: present(value) if final else value, lambda: _boolean(run, node, start + 1)
    )


def _conditional(run: Interpreter, node: ast.IfExp) -> Value:
    with comparisons.local_orders(run):
        outcome = comparisons.decide(run, node.test)
        if outcome is not None:
            return run.evaluate(node.body if outcome else node.orelse)
        return run.either(lambda: run.evaluate(node.body), lambda: run.evaluate(node.orelse))


def _attribute(run: Interpreter, node: ast.Attribute) -> Value:
    owner = run.evaluate(node.value)
    if owner is UNKNOWN and node.attr in RESHAPING:
        run.heap.reshape(Tensor(), ANY)  # It may be any tensor.
    return objects.attribute(run, node, owner, node.attr)


def _call(run: Interpreter, node: ast.Call) -> Value:
    callee = run.evaluate(node.func)
    arguments = Arguments(_items(run, node.args))
    for keyword in node.keywords:
        value = run.evaluate(keyword.value)
        if keyword.arg:
            arguments.keywords[keyword.arg] = value
        elif isinstance(value, Dict) and isinstance(more := run.heap.contents(value), dict):
            arguments.keywords |= {str(name): item for name, item in more.items()}
        else:
            arguments.has_more_keywords = True
    return run.call(node, callee, arguments)


def _lambda(run: Interpreter, node: ast.Lambda) -> Value:
    function = Function(node, variables.capture(run))
    if run.is_outermost:
        run.observer.check_inner(run, function)
    return function


def _named(run: Interpreter, node: ast.NamedExpr) -> Value:
    value = run.evaluate(node.value)
    frame = run.frame
    while frame.scope is None and frame.parent:
        frame = frame.parent
    variables.store(run, frame, node.target.id, value)
    return value


def _yield(run: Interpreter, node: ast.Yield) -> Value:
    value, activation = run.evaluate(node.value) if node.value else None, run.activation
    if activation.function and activation.result.form is Form.SEQUENCE:
        claim = Claim(activation.result.parts[0], value, f"what {activation.function.name} yields")
        conform(run, node, [claim], run.frame.sizes)
    return run.lose([value])


_RULES: dict[type, Callable[[Interpreter, Any], Value]] = {
    ast.Constant: lambda run, node: UNKNOWN if isinstance(node.value, bytes) else node.value,
    ast.Name: lambda run, node: variables.load(run, node.id),
    ast.JoinedStr: _formatted,
    ast.Tuple: _display,
    ast.List: _display,
    ast.Dict: _dict,
    ast.Slice: _slice,
    ast.Subscript: _subscript,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.Compare: _compare,
    ast.BoolOp: _boolean,
    ast.IfExp: _conditional,
    ast.Attribute: _attribute,
    ast.Call: _call,
    ast.Lambda: _lambda,
    ast.NamedExpr: _named,
    ast.Yield: _yield,
    ast.ListComp: loops.comprehension,
    ast.GeneratorExp: loops.comprehension,
    ast.SetComp: loops.comprehension,
    ast.DictComp: loops.comprehension,
}
