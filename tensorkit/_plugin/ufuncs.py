"""Types what NumPy's ufuncs give for a tensor. Their stubs say that it is an array."""

from __future__ import annotations

from mypy.plugin import FunctionContext, MethodContext
from mypy.types import NoneType, TupleType, Type, get_proper_type

from tensorkit._dtypes.classes import DType
from tensorkit._plugin.choices import dtype_of, members_of
from tensorkit._plugin.markers import dtype_class
from tensorkit._plugin.scalars import is_numpy_function, numpy_scalar
from tensorkit._plugin.scope import Scope


def is_call(fullname: str) -> bool:
    return fullname.startswith("numpy.") and fullname.endswith(".__call__") and "UFunc" in fullname


def result(fullname: str, scope: Scope, context: FunctionContext | MethodContext) -> Type:
    given = dict(zip(context.callee_arg_names, context.arg_types, strict=True))
    has_out = any(not isinstance(get_proper_type(x), NoneType) for x in given.get("out", ()))
    operands = [x for types in context.arg_types for x in types]
    if has_out or not any(all(map(dtype_of, members_of(x))) for x in operands):
        if is_numpy_function(fullname):
            return numpy_scalar(fullname, scope, context)
        return context.default_return_type
    tensor = scope.tensor(dtype_class(scope.lookup, DType))  # NumPy chooses which.
    arrays = get_proper_type(context.default_return_type)
    if isinstance(arrays, TupleType):
        return arrays.copy_modified(items=[tensor] * len(arrays.items))
    return tensor
