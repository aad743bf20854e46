"""Calls of ops: their arguments go to the op's shape rule, and its answer becomes a value."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, ParamSpec

from tensorkit._plugin import declarations
from tensorkit._plugin.declarations import Entry, Parameter, Role
from tensorkit._plugin.shapes.containers import frozen
from tensorkit._plugin.shapes.sources import RESHAPING
from tensorkit._plugin.shapes.values import (
    INT,
    NUMBER,
    Arguments,
    Kind,
    List,
    Many,
    Maybe,
    Method,
    Results,
    Tensor,
    Value,
    dim_of,
    fresh,
    has_run,
    int_value,
    is_int,
    is_number,
    present,
    size_value,
)
from tensorkit._shapes.shape import ANY, REST, MaskShape, Several, Shape, ShapeError, Variadic
from tensorkit._shapes.sizes import UNKNOWN, Symbolic

if TYPE_CHECKING:
    from tensorkit._plugin.shapes.interpreter import Adjust, Interpreter

_P = ParamSpec("_P")
# The types of a function that is followed are not at hand, so we keep what indexing needs of them.
_MASKS = {"eq", "ne", "lt", "le", "gt", "ge", "bool", "isnan", "isinf", "isfinite", "any", "all"}
_INDICES = {"long", "int", "argmax", "argmin", "argsort", "randperm", "randint", "multinomial"}
_KEEPING = (
    {"__getitem__", "reshape", "view", "flatten", "squeeze", "unsqueeze", "transpose", "permute"}
    | {"expand", "repeat", "contiguous", "clone", "detach", "split", "chunk", "unbind", "tril"}
    | {"triu", "bitwise_not", "bitwise_and", "bitwise_or", "add", "sub", "mul", "arange"}
)
_COUNTS = {"size", "dim", "numel", "stride", "element_size"}


def attribute(run: Interpreter, node: ast.AST, tensor: Tensor, name: str) -> Value:
    if name == "shape":
        return size_value(tensor.shape)
    if name == "ndim":
        return _rank(run, tensor.shape)
    if name in ("data", "grad"):
        return Tensor(tensor.shape, tensor.kind) if name == "data" else Maybe(Tensor(tensor.shape))
    entry = declarations.member_named(name)
    if entry and entry.place == "property":
        return apply(run, node, entry, Arguments([tensor]))
    return Method(tensor, name) if entry or name in RESHAPING else UNKNOWN


def _rank(run: Interpreter, shape: Shape) -> Value:
    if shape.variadic:  # The code may go on to tell its cases apart.
        run.equated.add(f"prod({shape.variadic.name})")
    return INT if shape.rank is None else shape.rank


def call_member(run: Interpreter, node: ast.AST, name: str, arguments: Arguments) -> Value:
    """A method or an operator, whose tensor is the first argument."""
    if entry := declarations.member_named(name):
        return apply(run, node, entry, arguments)
    tensor = arguments.positional[0]
    return (
        run.heap.reshape(tensor, ANY)
        if name in RESHAPING and isinstance(tensor, Tensor)
        else UNKNOWN
    )


def apply(run: Interpreter, node: ast.AST, entry: Entry, arguments: Arguments) -> Value:
    name, values = entry.op.name, arguments.values
    first = present(values[0]) if values else UNKNOWN
    if isinstance(first, Tensor) and len(values) == 1 and name in ("size", "dim"):
        return size_value(first.shape) if name == "size" else _rank(run, first.shape)
    given = _bind(run, entry, arguments)

    def infer(adjust: Adjust) -> object:
        assert given is not None
        adjusted = {key: adjust(value) for key, value in given.items()}
        return by_rule(entry.op.infer_shape, adjusted, entry.in_place)

    inferred = None if given is None else run.attempt(node, infer)
    if isinstance(out := arguments.keywords.get("out"), Tensor | tuple):
        for target in out if isinstance(out, tuple) else [out]:
            if isinstance(target, Tensor) and target.shape != inferred:
                run.heap.reshape(target, ANY)
    if isinstance(first, Tensor) and name in RESHAPING:
        return run.heap.reshape(first, inferred if isinstance(inferred, Shape) else ANY)
    if isinstance(first, Tensor) and entry.in_place:
        return first
    if inferred is not None and inferred is not UNKNOWN:
        return value_of(inferred, _kind(name, arguments), declarations.result_fields(entry))
    if name in _COUNTS and (len(values) > 1 or name not in ("size", "stride")):
        return INT
    if name == "item":
        return INT if isinstance(first, Tensor) and first.kind is Kind.INDEX else NUMBER
    return Tensor() if declarations.gives_tensor(entry) else UNKNOWN


def by_rule(rule: Callable[_P, object], *args: _P.args, **kwargs: _P.kwargs) -> object:
    """A rule's answer, or UNKNOWN if it trips over an argument of the wrong sort.

    That is mypy's to report, or is on a path that never runs, as a default of None may be.
    """
    try:
        return rule(*args, **kwargs)
    except ShapeError:
        raise
    except (ArithmeticError, AssertionError, AttributeError, IndexError, TypeError):
        return UNKNOWN


def value_of(inferred: object, kind: Kind = Kind.OTHER, fields: tuple[str, ...] = ()) -> Value:
    """A rule's answer as a value."""
    if isinstance(inferred, Shape):
        return Tensor(Shape(*inferred) if isinstance(inferred, MaskShape) else inferred, kind)
    if isinstance(inferred, Several):
        return Many(Tensor(inferred.each, kind))
    if isinstance(inferred, tuple):
        kinds = [Kind.INDEX if field == "indices" else kind for field in fields]
        kinds = kinds if len(kinds) == len(inferred) else [kind] * len(inferred)
        results = Results(map(value_of, inferred, kinds))
        results.fields = fields
        return results
    return int_value(inferred) if isinstance(inferred, (int, Symbolic)) else inferred


def _kind(name: str, arguments: Arguments) -> Kind:
    if "dtype" in arguments.keywords:
        return Kind.OTHER
    if name in _MASKS or name in _INDICES:
        return Kind.MASK if name in _MASKS else Kind.INDEX
    if name not in _KEEPING or not arguments.positional:
        return Kind.OTHER
    is_arithmetic = name.startswith("bitwise") or name in ("add", "sub", "mul", "arange")
    operands = arguments.positional if is_arithmetic else arguments.positional[:1]
    kinds = {Kind.INDEX if is_int(x) else getattr(x, "kind", Kind.OTHER) for x in operands}
    return kinds.pop() if len(kinds) == 1 else Kind.OTHER


@cache
def _signature(entry: Entry) -> tuple[list[Parameter], dict[str, Parameter]]:
    parameters = entry.arrange(entry.op.parameters)
    return [p for p in parameters if not p.keyword_only], {p.name: p for p in parameters}


def _bind(run: Interpreter, entry: Entry, arguments: Arguments) -> dict[str, object] | None:
    positional, by_name = _signature(entry)
    given: dict[str, object] = {}
    for place, value in enumerate(arguments.positional):
        if place >= len(positional):
            return None
        parameter = positional[place]
        if parameter.is_starred:
            given[parameter.name] = _starred(run, parameter, arguments.positional[place:])
            break
        if isinstance(value, Variadic):
            return None
        given[parameter.name] = _argument(run, parameter, value)
    for name, value in arguments.keywords.items():
        if name in by_name:
            parameter = by_name[name]
            is_one = parameter.is_starred
            given[name] = (
                _starred(run, parameter, [value]) if is_one else _argument(run, parameter, value)
            )
        elif name not in ("out", "requires_grad"):
            return None
    if arguments.has_more_keywords:
        given = dict.fromkeys(by_name, UNKNOWN) | given
    return given


def _starred(run: Interpreter, parameter: Parameter, values: list[Value]) -> object:
    first = frozen(run, values[0])
    is_one = len(values) == 1 and not isinstance(first, Variadic)
    if parameter.role is Role.SIZES:
        if is_one and not is_int(first):
            if not isinstance(first, (tuple, Shape)):
                return UNKNOWN
            values = list(first)
        if has_run(values) and parameter.name not in ("size", "shape"):
            return UNKNOWN
        return tuple(
            [(x if x.name else REST) if isinstance(x, Variadic) else _size(x) for x in values]
        )
    if has_run(values):
        return UNKNOWN
    if parameter.variadic:
        return tuple([plain(run, value, True) for value in values])
    return _argument(
        run, parameter, values[0] if is_one and not isinstance(first, Tensor) else tuple(values)
    )


def named(value: Value) -> Value:
    """An int that nothing is known of gets a soft name."""
    return fresh() if value is INT else value


def _size(value: Value) -> object:
    return fresh() if value is INT else dim_of(value)


def _argument(run: Interpreter, parameter: Parameter, value: Value) -> object:
    declared, shown = parameter.declared, parameter.shown
    if isinstance(present(value), Tensor):
        value = present(value)
    if declared in ("Index", "IndexTensors"):
        return _index(run, value)
    contents = frozen(run, value)
    if isinstance(contents, Many):
        if parameter.is_list and isinstance(contents.item, Tensor):
            return Several(contents.item.shape) if declared == "Operands" else UNKNOWN
        return Shape(UNKNOWN) if declared == "Data" and is_number(contents.item) else UNKNOWN
    takes_one = shown.removesuffix(" | None") == "Tensor" and not parameter.is_list
    if takes_one and not isinstance(value, Tensor):
        return None if value is None and parameter.optional else UNKNOWN
    if isinstance(value, Shape):
        return tuple(value) if parameter.name in ("size", "shape") else UNKNOWN
    if declared == "Data":
        return _data(run, value)
    if value is NUMBER and "Scalar" in shown and declared != "Value":
        return 1.0
    takes_tensors = "Tensor" in shown or "Operand" in declared or "Fill" in declared
    return plain(
        run, value, takes_tensors or (declared == "object" and parameter.name == "repeats")
    )


def plain(run: Interpreter, value: Value, takes_tensors: bool) -> object:
    value = frozen(run, value)
    if isinstance(value, Tensor):
        return value.shape if takes_tensors else UNKNOWN
    if isinstance(value, tuple) or (isinstance(value, range) and len(value[:65]) < 65):
        return tuple([plain(run, item, takes_tensors) for item in value])
    if value is None or isinstance(value, (int, float, complex, str, Symbolic)):
        return value
    return fresh() if value is INT else UNKNOWN


def _data(run: Interpreter, value: Value) -> object:
    value = frozen(run, value)
    if isinstance(value, tuple):
        return tuple([_data(run, item) for item in value])
    return 1.0 if value is NUMBER else plain(run, value, True)


def _index(run: Interpreter, value: Value) -> object:
    if isinstance(value, Tensor):
        if value.kind is Kind.OTHER:
            return UNKNOWN
        return MaskShape(*value.shape) if value.kind is Kind.MASK else value.shape
    if isinstance(value, slice):
        return slice(
            *[None if x is None else _size(x) for x in (value.start, value.stop, value.step)]
        )
    contents = frozen(run, value)
    if isinstance(contents, tuple):
        steps = [_index(run, item) for item in contents]
        return steps if isinstance(value, List) else tuple(steps)
    return value if value is ... else plain(run, value, False)
