"""Reads a call of an op from the syntax tree, and binds it to the declared parameters."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

from mypy import nodes as n
from mypy import operators
from mypy.types import (
    AnyType,
    CallableType,
    FunctionLike,
    Instance,
    NoneType,
    ProperType,
    TupleType,
    UnionType,
    get_proper_type,
)

from tensorkit._plugin import declarations
from tensorkit._plugin.choices import (
    TENSOR,
    dtype_of,
    is_dtype,
    literal_of,
    members_of,
    scalar_kind,
)
from tensorkit._plugin.declarations import REQUIRED, REQUIRES_GRAD, Entry, Parameter, Role, Variant

TypeOf: TypeAlias = Callable[[n.Expression], ProperType]


class Argument(NamedTuple):
    expression: n.Expression
    type: ProperType
    keyword: str | None = None
    is_starred: bool = False


class Call(NamedTuple):
    entry: Entry
    node: n.Context
    # A method's tensor comes first.
    arguments: tuple[Argument, ...]


class Bound(NamedTuple):
    """A call, read as one of its op's signatures."""

    variant: Variant
    given: dict[Parameter, list[Argument]]

    @property
    def wants_gradient(self) -> bool:
        flags = [argument.type for argument in self.given.get(REQUIRES_GRAD, ())]
        return any(literal_of(x) is not False and not isinstance(x, AnyType) for x in flags)


def _member_call(
    name: str,
    node: n.Context,
    receiver: n.Expression,
    rest: Callable[[], list[Argument]],
    type_of: TypeOf,
) -> Call | None:
    entry = declarations.member_named(name)
    if entry is None:
        return None
    # mypy takes any other members of a union to their own methods.
    tensors = [item for item in members_of(type_of(receiver)) if dtype_of(item)]
    if not tensors:
        return None
    return Call(entry, node, (Argument(receiver, UnionType.make_union(tensors)), *rest()))


def _operation(
    names: Sequence[str], node: n.Context, operands: Sequence[n.Expression], type_of: TypeOf
) -> Iterator[Call | None]:
    """The operator of the first operand, then the reflected one of the second."""

    def arguments(expressions: Sequence[n.Expression]) -> list[Argument]:
        return [Argument(x, type_of(x)) for x in expressions]

    for name, (own, *others) in zip(names, (operands, operands[::-1]), strict=False):
        yield _member_call(name, node, own, partial(arguments, others), type_of)


def _function_of(callee: n.Expression, type_of: TypeOf) -> Entry | None:
    if isinstance(callee, n.RefExpr) and (entry := declarations.function_named(callee.fullname)):
        return entry
    function = type_of(callee)
    return function_defining(function) if isinstance(function, FunctionLike) else None


def function_defining(function: FunctionLike) -> Entry | None:
    """The op that has this signature under another name, or after a transform that keeps it."""
    return declarations.function_named(getattr(function.items[0].definition, "fullname", ""))


def _is_tensor_class(expression: n.Expression) -> bool:
    cls = expression.node if isinstance(expression, n.RefExpr) else None
    return isinstance(cls, n.TypeInfo) and cls.has_base(TENSOR)


def is_unbound(call: Call) -> bool:
    callee = getattr(call.node, "callee", None)
    return isinstance(callee, n.MemberExpr) and _is_tensor_class(callee.expr)


def _calls(node: n.Context, type_of: TypeOf) -> Iterator[Call | None]:
    if isinstance(node, n.CallExpr) and n.ARG_STAR2 not in node.arg_kinds:

        def arguments() -> list[Argument]:
            given = zip(node.args, node.arg_names, node.arg_kinds, strict=True)
            return [Argument(x, type_of(x), name, kind is n.ARG_STAR) for x, name, kind in given]

        if isinstance(node.callee, n.MemberExpr) and _is_tensor_class(node.callee.expr):
            # As in `Tensor.add(x, y)`, where the stub's `D` is not bound to the dtype of `x`.
            if node.arg_kinds[:1] == [n.ARG_POS]:
                name, own = node.callee.name, node.args[0]
                yield _member_call(name, node, own, lambda: arguments()[1:], type_of)
        elif isinstance(node.callee, n.MemberExpr) and not node.callee.fullname:
            yield _member_call(node.callee.name, node, node.callee.expr, arguments, type_of)
        elif entry := _function_of(node.callee, type_of):
            yield Call(entry, node, tuple(arguments()))
    elif isinstance(node, n.MemberExpr):
        entry = declarations.member_named(node.name)
        if entry and entry.place == "property":
            yield _member_call(node.name, node, node.expr, list, type_of)
    elif isinstance(node, n.UnaryExpr) and node.op in operators.unary_op_methods:
        yield from _operation([operators.unary_op_methods[node.op]], node, [node.expr], type_of)
    elif isinstance(node, n.OpExpr) and node.op in operators.op_methods:
        name = operators.op_methods[node.op]
        names = [name, operators.reverse_op_methods[name]]
        yield from _operation(names, node, [node.left, node.right], type_of)
    elif isinstance(node, n.ComparisonExpr) and len(node.operators) == 1:
        name = operators.op_methods.get(node.operators[0], "")
        if name in operators.reverse_op_methods:
            names = [name, operators.reverse_op_methods[name]]
            yield from _operation(names, node, node.operands, type_of)
    elif isinstance(node, n.OperatorAssignmentStmt):
        name = f"__i{operators.op_methods[node.op][2:]}"
        yield from _operation([name], node, [node.lvalue, node.rvalue], type_of)


def calls_at(node: n.Context, type_of: TypeOf) -> Iterator[Call]:
    """The op that a node calls. An operator may call either operand's."""
    return filter(None, _calls(node, type_of))


def items_of(argument: Argument, type_of: TypeOf) -> list[Argument] | None:
    """The items of a list or tuple whose length is known. A starred item stays starred."""
    expression = argument.expression
    if isinstance(expression, n.ListExpr | n.TupleExpr):
        return [
            Argument(x.expr, type_of(x.expr), is_starred=True)
            if isinstance(x, n.StarExpr)
            else Argument(x, type_of(x))
            for x in expression.items
        ]
    if isinstance(argument.type, TupleType):
        return [Argument(expression, get_proper_type(item)) for item in argument.type.items]
    return None


def _bind(
    parameters: Sequence[Parameter], arguments: Sequence[Argument]
) -> dict[Parameter, list[Argument]] | None:
    given: dict[Parameter, list[Argument]] = {}
    positional = [parameter for parameter in parameters if not parameter.keyword_only]
    for argument in arguments:
        if argument.keyword:
            named = [p for p in parameters if p.name == argument.keyword and p not in given]
        else:
            named = positional[:1]
            if named and not named[0].is_starred:
                del positional[0]
        if not named or (argument.is_starred and not named[0].is_starred):
            return None
        given.setdefault(named[0], []).append(argument)
    is_whole = all(p in given or p.default is not REQUIRED or p.variadic for p in parameters)
    return given if is_whole else None


def _fits(parameter: Parameter, type_: ProperType) -> bool:
    """False if the parameter cannot take such an argument, whatever its dtype."""
    shown = parameter.shown
    if isinstance(type_, AnyType) or parameter.declared in ("Index", "Data", "NumPyData", "Out"):
        return True
    if isinstance(type_, NoneType):
        return parameter.optional or shown == "None"
    if parameter.declared.startswith("Literal["):
        choices = ast.literal_eval(parameter.declared.removeprefix("Literal"))
        return literal_of(type_) in choices
    if dtype_of(type_):
        if parameter.declared in ("Operands", "Constant"):
            return False
        return "Tensor" in shown or "Scalar" in shown or parameter.role is Role.SIZES
    if parameter.is_list:
        return isinstance(type_, Instance | TupleType) and not scalar_kind(type_)
    if parameter.role is Role.OPERAND or shown.startswith(("Tensor", "Scalar")):
        takes_numbers = "Scalar" in shown and scalar_kind(type_) is not None
        return takes_numbers or "Sequence" in shown or (shown == "DType" and is_dtype(type_))
    if parameter.name == "dtype":
        return is_dtype(type_) and shown != "None"
    return shown != "None" and not (is_dtype(type_) and "DType" not in shown)


def misfit(bound: Bound) -> tuple[Parameter, ProperType] | None:
    """An argument that is not even the right sort of thing."""
    for parameter, arguments in bound.given.items():
        for argument in arguments:
            for type_ in members_of(argument.type):
                if not argument.is_starred and not _fits(parameter, type_):
                    return parameter, type_
    return None


def bindings_of(call: Call) -> list[Bound]:
    """The op's signatures that take this many arguments under these names."""
    return [
        Bound(variant, given)
        for variant, parameters in declarations.forms_of(call.entry)
        if (given := _bind(parameters, call.arguments)) is not None
    ]


def object_beside(signature: CallableType) -> Instance:
    """`object`. As a parameter's type, `Any` would spread to a list that is passed for it."""
    return Instance(signature.fallback.type.mro[-1], [])


def accepting_all(signature: CallableType) -> CallableType:
    return signature.copy_modified(
        arg_types=[object_beside(signature)] * 2,
        arg_kinds=[n.ARG_STAR, n.ARG_STAR2],
        arg_names=[None, None],
        unpack_kwargs=False,
        variables=[],
    )
