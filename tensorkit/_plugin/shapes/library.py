"""Calls of what has no source that we read: ops, layers, and a few functions of Python's."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, TypeAlias

from tensorkit._plugin import declarations
from tensorkit._plugin.shapes import (
    comparisons,
    containers,
    expressions,
    modules,
    objects,
    operations,
)
from tensorkit._plugin.shapes.containers import items_of, new_list, one_of
from tensorkit._plugin.shapes.program import Class, is_tensor_class, layer_name
from tensorkit._plugin.shapes.values import (
    INT,
    NUMBER,
    Arguments,
    Dict,
    External,
    Instance,
    List,
    Many,
    Partial,
    Size,
    Super,
    Tensor,
    Value,
    dim_of,
    int_value,
    is_int,
    is_number,
    is_size,
    present,
)
from tensorkit._shapes.shape import Shape, ShapeError
from tensorkit._shapes.sizes import UNKNOWN, differ, product

if TYPE_CHECKING:
    from tensorkit._plugin.shapes.interpreter import Adjust, Interpreter

_Rule: TypeAlias = "Callable[[Interpreter, ast.AST, list[Value]], Value]"
_RULES: dict[str, _Rule] = {}
# These neither keep nor change their arguments.
_HARMLESS = {
    f"builtins.{name}" for name in ("print", "repr", "str", "id", "type", "hasattr", "format")
}
# What these give takes and gives the shapes that their first argument does.
_KEEPING = {"compile", "checked", "weight_norm", "spectral_norm"}
_CHECKPOINT_OPTIONS = {"use_reentrant", "preserve_rng_state"}
_STANDARD = ("typing", "typing_extensions", "builtins")


@dataclass(frozen=True)
class Derivative:
    """`grad` or `grad_and_value` of a function, by its first argument."""

    function: Value
    has_value: bool


@dataclass(frozen=True)
class Dataset:
    """A `TensorDataset`."""

    rows: tuple[Tensor, ...]


def call(run: Interpreter, node: ast.AST, callee: External, arguments: Arguments) -> Value:
    fullname, name = callee.fullname, callee.name
    if entry := declarations.function_named(fullname):
        return operations.apply(run, node, entry, arguments)
    if fullname.startswith("tensorkit."):
        return _call_ours(run, node, callee, arguments)
    if fullname == "functools.partial" and arguments.positional:
        function, *rest = arguments.positional
        return Partial(function, Arguments(rest, arguments.keywords, arguments.has_more_keywords))
    if fullname in ("builtins.dict", "collections.OrderedDict") and arguments.is_exact:
        return _dict(run, arguments)
    rule = _RULES.get(name if fullname.partition(".")[0] in _STANDARD else fullname)
    keywords = {key: x for key, x in arguments.keywords.items() if key != "strict"}
    if rule and arguments.is_exact and keywords.keys() <= {"start"}:
        return rule(run, node, [*arguments.positional, *keywords.values()])
    if fullname.startswith("math."):
        return (
            INT
            if name in ("floor", "ceil", "isqrt", "gcd")
            else UNKNOWN
            if "is" in name
            else NUMBER
        )
    return UNKNOWN if fullname in _HARMLESS else run.lose(arguments.values)


def _call_ours(run: Interpreter, node: ast.AST, callee: External, arguments: Arguments) -> Value:
    name, owner = callee.name, External(callee.fullname.rpartition(".")[0])
    first = present(arguments.values[0]) if arguments.values else UNKNOWN
    if layer_name(callee) and name[0].isupper():
        instance = Instance(None, name, frozenset())
        modules.initialise(run, node, instance, arguments)
        return instance
    if layer_name(owner) and isinstance(first, Instance) and arguments.positional:
        rest = Arguments(arguments.positional[1:], arguments.keywords, arguments.has_more_keywords)
        return modules.call_method(run, node, first, name, rest)  # As `Module.__init__(self)`.
    if is_tensor_class(owner) and isinstance(first, Tensor) and arguments.positional:
        return operations.call_member(run, node, name, arguments)
    is_initialiser = callee.fullname.startswith("tensorkit.nn.init.")
    if (is_tensor_class(callee) or is_initialiser) and isinstance(first, Tensor):
        return Tensor(first.shape, first.kind)
    if name in ("TensorDataset", "DataLoader") and arguments.is_exact:
        return _dataset(run, node, arguments) if name == "TensorDataset" else _batches(arguments)
    if name == "Size":
        items = items_of(run, first)
        return (
            first
            if isinstance(first, Shape)
            else Size(items)
            if isinstance(items, tuple)
            else items
        )
    if name in _KEEPING and arguments.positional:
        return first
    if name == "checkpoint" and arguments.positional:
        passed = {k: x for k, x in arguments.keywords.items() if k not in _CHECKPOINT_OPTIONS}
        rest = Arguments(arguments.positional[1:], passed, arguments.has_more_keywords)
        return run.call(node, first, rest)
    is_alone = len(arguments.positional) == len(arguments.values) == 1
    if name in ("grad", "grad_and_value") and is_alone and "autograd" not in callee.fullname:
        return Derivative(first, name == "grad_and_value")
    return run.lose(arguments.values)


def _dataset(run: Interpreter, node: ast.AST, arguments: Arguments) -> Value:
    tensors = [x for x in arguments.values if isinstance(x, Tensor) and x.shape.rank != 0]
    if not tensors or len(tensors) < len(arguments.values):
        return UNKNOWN

    def check(adjust: Adjust) -> None:
        first, *others = [x.shape for x in map(adjust, tensors) if isinstance(x, Tensor)]
        for other in others:
            if differ(first[0], other[0]):
                complaint = f"needs tensors of one length; shapes {first} and {other}"
                raise ShapeError(complaint, "TensorDataset")

    run.attempt(node, check)
    return Dataset(tuple([Tensor(x.shape[1:], x.kind) for x in tensors]))


def _batches(arguments: Arguments) -> Value:
    """What iterating over a `DataLoader` gives."""
    given = dict(zip(("dataset", "batch_size"), arguments.positional, strict=False))
    given |= arguments.keywords
    dataset, is_plain = given.get("dataset"), len(arguments.positional) < 4
    is_plain &= is_int(given.get("batch_size", 1)) and given.get("collate_fn") is None
    if not isinstance(dataset, Dataset) or not is_plain:
        return UNKNOWN
    return Many(tuple([Tensor(Shape(UNKNOWN, *x.shape), x.kind) for x in dataset.rows]))


def differentiate(
    run: Interpreter, node: ast.AST, derivative: Derivative, arguments: Arguments
) -> Value:
    result = run.call(node, derivative.function, arguments)
    if isinstance(result, Tensor) and result.shape.least_rank:
        run.complain(node, f"grad needs a function that gives a 0-dim tensor, got {result.shape}")
    first = arguments.positional[0] if arguments.positional else UNKNOWN
    gradient = Tensor(first.shape) if isinstance(first, Tensor) else UNKNOWN
    return (gradient, Tensor(Shape())) if derivative.has_value else gradient


def _dict(run: Interpreter, arguments: Arguments) -> Value:
    entries: dict[Value, Value] = {}
    for given in arguments.positional:
        contents = run.heap.contents(given) if isinstance(given, Dict) else items_of(run, given)
        pairs = tuple(contents.items()) if isinstance(contents, dict) else contents
        if not isinstance(pairs, tuple):
            return run.lose(arguments.values)
        for pair in pairs:
            if not isinstance(pair, tuple) or len(pair) != 2 or not containers.is_key(pair[0]):
                return run.lose(arguments.values)
            entries[pair[0]] = pair[1]
    entries.update(arguments.keywords.items())
    return run.heap.new_dict(entries)


def _rule(*names: str) -> Callable[[_Rule], _Rule]:
    def register(rule: _Rule) -> _Rule:
        _RULES.update(dict.fromkeys(names, rule))
        return rule

    return register


def _unary(*names: str) -> Callable[[Callable[[Interpreter, ast.AST, Value], Value]], _Rule]:
    def register(rule: Callable[[Interpreter, ast.AST, Value], Value]) -> _Rule:
        return _rule(*names)(
            lambda run, node, given: (
                rule(run, node, given[0]) if len(given) == 1 else run.lose(given)
            )
        )

    return register


@_unary("reveal_type")
def _reveal(run: Interpreter, node: ast.AST, value: Value) -> Value:
    if run.is_outermost and isinstance(node, ast.Call) and node.args:
        run.revealed.setdefault(node.args[0], []).append(value)
    return value


@_rule("assert_type")
def _first(run: Interpreter, node: ast.AST, given: list[Value]) -> Value:
    return given[0] if given else UNKNOWN


@_unary("len")
def _len(run: Interpreter, node: ast.AST, value: Value) -> Value:
    return containers.length_of(run, value)


@_unary("int")
def _int(run: Interpreter, node: ast.AST, value: Value) -> Value:
    if isinstance(value, Tensor):
        operations.call_member(run, node, "item", Arguments([value]))
    if isinstance(value, int | float) and abs(value) < math.inf:
        return int_value(int(value))
    return value if is_size(value) else INT


@_unary("float")
def _float(run: Interpreter, node: ast.AST, value: Value) -> Value:
    if isinstance(value, Tensor):
        operations.call_member(run, node, "item", Arguments([value]))
    return NUMBER


@_unary("abs")
def _abs(run: Interpreter, node: ast.AST, value: Value) -> Value:
    if isinstance(value, Tensor):
        return Tensor(value.shape)
    return abs(value) if isinstance(value, int) else INT if is_int(value) else UNKNOWN


@_unary("bool")
def _bool(run: Interpreter, node: ast.AST, value: Value) -> Value:
    outcome = comparisons.truth(run, value)
    return UNKNOWN if outcome is None else outcome


@_unary("tuple")
def _tuple(run: Interpreter, node: ast.AST, value: Value) -> Value:
    return value if isinstance(value, Shape) else items_of(run, value)


@_rule("list")
def _list(run: Interpreter, node: ast.AST, given: list[Value]) -> Value:
    return new_list(run, items_of(run, given[0]) if given else ())


@_unary("reversed")
def _reversed(run: Interpreter, node: ast.AST, value: Value) -> Value:
    items = items_of(run, value)
    return items[::-1] if isinstance(items, tuple) else items


@_unary("itertools.pairwise")
def _pairwise(run: Interpreter, node: ast.AST, value: Value) -> Value:
    items = items_of(run, value)
    if isinstance(items, Many):
        return Many((items.item, one_of(run, items)))
    return tuple(pairwise(items))


@_unary("math.prod")
def _product(run: Interpreter, node: ast.AST, value: Value) -> Value:
    items = items_of(run, value)
    if isinstance(value, Shape):
        return int_value(value.numel)
    is_ints = isinstance(items, tuple) and all(map(is_int, items))
    return (
        int_value(product(map(dim_of, items))) if is_ints and isinstance(items, tuple) else UNKNOWN
    )


@_unary("copy.copy", "copy.deepcopy")
def _copy(run: Interpreter, node: ast.AST, value: Value) -> Value:
    if isinstance(value, Instance) and containers.CHILDREN not in run.heap.fields(value):
        twin = Instance(value.cls, value.layer, value.overridden)
        run.heap.records[twin] = run.heap.fields(value)
        return twin
    return Tensor(value.shape, value.kind) if isinstance(value, Tensor) else run.lose([value])


@_rule("range")
def _range(run: Interpreter, node: ast.AST, given: list[Value]) -> Value:
    bounds = [x for x in given if isinstance(x, int)]
    is_known = 0 < len(bounds) == len(given) <= 3 and bounds[2:] != [0]
    return range(*bounds) if is_known else Many(INT)


@_rule("zip")
def _zip(run: Interpreter, node: ast.AST, given: list[Value]) -> Value:
    columns = [items_of(run, value) for value in given]
    known = [column for column in columns if isinstance(column, tuple)]
    if len(known) == len(columns):
        return tuple(zip(*known, strict=False))
    return Many(tuple([one_of(run, column) for column in columns]))


@_rule("enumerate")
def _enumerate(run: Interpreter, node: ast.AST, given: list[Value]) -> Value:
    items, start = items_of(run, given[0] if given else UNKNOWN), given[1] if given[1:] else 0
    if isinstance(items, tuple) and isinstance(start, int):
        return tuple(enumerate(items, start))
    return Many((INT, one_of(run, items)))


@_rule("sum")
def _sum(run: Interpreter, node: ast.AST, given: list[Value]) -> Value:
    items, total = items_of(run, given[0] if given else UNKNOWN), given[1] if given[1:] else 0
    if isinstance(items, Many):  # It may be empty.
        return (
            run.heap.common([total, expressions.binary(run, node, "add", total, items.item)])
            if not is_int(items.item)
            else INT
            if is_int(total)
            else UNKNOWN
        )
    for item in items:
        total = expressions.binary(run, node, "add", total, item)
    return total


def _extreme(choose: Callable[[list[int]], int]) -> _Rule:
    def rule(run: Interpreter, node: ast.AST, given: list[Value]) -> Value:
        items = items_of(run, given[0]) if len(given) == 1 else tuple(given)
        each = [items.item] if isinstance(items, Many) else list(items)
        ints = [x for x in each if type(x) is int]
        if ints and len(ints) == len(each):
            return choose(ints)
        return (
            INT
            if all(map(is_int, each))
            else NUMBER
            if all(map(is_number, each))
            else run.lose(given)
        )

    return rule


_RULES.update(min=_extreme(min), max=_extreme(max))


@_rule("super")
def _super(run: Interpreter, node: ast.AST, given: list[Value]) -> Value:
    function = run.activation.function
    if not given and function and function.owner and function.node.args.args:
        given = [function.owner, run.evaluate(ast.Name(function.node.args.args[0].arg))]
    match given:
        case [Class() as cls, Instance() as instance]:
            return Super(instance, cls)
    return UNKNOWN


@_rule("getattr")
def _getattr(run: Interpreter, node: ast.AST, given: list[Value]) -> Value:
    match given:
        case [owner, str(name)]:
            return objects.attribute(run, node, owner, name)
    return UNKNOWN


@_rule("setattr")
def _setattr(run: Interpreter, node: ast.AST, given: list[Value]) -> Value:
    match given:
        case [owner, str(name), value]:
            objects.set_attribute(run, node, owner, name, value)
        case [Instance() as instance, *_]:
            run.heap.records[instance] = dict.fromkeys(run.heap.fields(instance), UNKNOWN)
    run.heap.escape(tuple(given[2:]) if not isinstance(given[1:2] and given[1], str) else ())
    return None


@_rule("isinstance")
def _isinstance(run: Interpreter, node: ast.AST, given: list[Value]) -> Value:
    if len(given) != 2:
        return UNKNOWN
    value, classes = given[0], given[1] if isinstance(given[1], tuple) else (given[1],)
    outcome = comparisons.any_of([_is_instance(value, cls) for cls in classes])
    return UNKNOWN if outcome is None else outcome


def _is_instance(value: Value, cls: Value) -> bool | None:
    if isinstance(value, Instance) and isinstance(cls, Class):
        return True if value.cls and cls in value.cls.classes else None if value.cls else False
    if isinstance(value, Instance) and not value.cls and layer_name(cls):
        return True if layer_name(cls) in ("Module", value.layer) else None
    # An annotated list or tuple may be any sequence, and a float an int.
    own = {Tensor: "Tensor", Size: "tuple", tuple: "tuple", str: "str", type(None): "None"}.get(
        type(value)
    )
    own = "int" if is_int(value) else "list" if isinstance(value, List) else own
    name = cls.name if isinstance(cls, External) else ""
    if own is None or name not in ("int", "float", "str", "tuple", "list", "Tensor"):
        return None
    return None if own == "list" and name in ("list", "tuple") else own == name
