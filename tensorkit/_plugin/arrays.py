"""Corrects NumPy's stubs where an operand is a tensor.

A ufunc takes it and gives a tensor, and an array's operator refuses it. The stubs say that a ufunc
gives an array. From NumPy 2.6 they have most ufuncs refuse it, and most operators take it.
"""

from __future__ import annotations

from mypy import errorcodes as codes
from mypy.plugin import FunctionContext, FunctionSigContext, MethodContext, MethodSigContext
from mypy.subtypes import find_member
from mypy.typeops import try_getting_int_literals_from_type
from mypy.types import CallableType, NoneType, TupleType, Type, get_proper_type

from tensorkit._dtypes.classes import DType
from tensorkit._plugin.calls import object_beside
from tensorkit._plugin.choices import dtype_of, instance_of, members_of
from tensorkit._plugin.markers import dtype_class
from tensorkit._plugin.scalars import numpy_scalar
from tensorkit._plugin.scope import Scope

REFUSAL = "an array's operator cannot take a tensor; convert the array with tk.tensor"
# The stubs still refuse a tensor for the other operators, and in place.
OPERATORS = {
    f"numpy.ndarray.__{side}{name}__"
    for side in ("", "r")
    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "divmod", "pow")
}


def _is_tensor(type_: Type) -> bool:
    return all(map(dtype_of, members_of(type_)))


def _has_tensor(context: FunctionContext | MethodContext) -> bool:
    return any(_is_tensor(x) for types in context.arg_types for x in types)


def operator_result(context: FunctionContext | MethodContext) -> Type:
    if _has_tensor(context):
        context.api.fail(REFUSAL, context.context, code=codes.OPERATOR)
    return context.default_return_type


def ufunc_signature(scope: Scope, context: FunctionSigContext | MethodSigContext) -> CallableType:
    signature, formals = context.default_signature, []
    for formal, given, kind, name in zip(
        signature.arg_types, context.args, signature.arg_kinds, signature.arg_names, strict=True
    ):
        is_operand = kind.is_positional() and name != "out" and len(given) == 1
        is_tensor = is_operand and _is_tensor(scope.infer(given[0]))
        formals.append(object_beside(signature) if is_tensor else formal)
    return signature.copy_modified(arg_types=formals)


def ufunc_result(fullname: str, scope: Scope, context: FunctionContext | MethodContext) -> Type:
    given = dict(zip(context.callee_arg_names, context.arg_types, strict=True))
    has_out = any(not isinstance(get_proper_type(x), NoneType) for x in given.get("out", ()))
    if has_out or not _has_tensor(context):
        return numpy_scalar(fullname, scope, context)
    tensor = scope.tensor(dtype_class(scope.lookup, DType))  # NumPy chooses which.
    ufunc = instance_of(context.type) if isinstance(context, MethodContext) else None
    outputs = find_member("nout", ufunc, ufunc) if ufunc else None
    if outputs and try_getting_int_literals_from_type(outputs) == [2]:
        return TupleType([tensor] * 2, scope.checker.named_type("builtins.tuple"))
    return tensor
