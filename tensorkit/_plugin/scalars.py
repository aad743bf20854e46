"""Types the numbers that typeshed and NumPy leave as `Any`.

mypy gives up on an operator as soon as one operand is `Any`, before any hook. So `x * n**-0.5`
can only be kept by typing the power.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from mypy import nodes as n
from mypy.plugin import FunctionContext, MethodContext
from mypy.subtypes import is_subtype
from mypy.typeops import make_simplified_union, try_getting_int_literals_from_type
from mypy.types import (
    AnyType,
    Instance,
    LiteralType,
    NoneType,
    ProperType,
    Type,
    UnionType,
    get_proper_type,
    has_recursive_types,
    is_named_instance,
)

from tensorkit._dtypes.classes import Bool
from tensorkit._plugin.choices import (
    dtype_of,
    instance_of,
    item_of,
    members_of,
    scalar_kind,
)
from tensorkit._plugin.markers import dtype_class
from tensorkit._plugin.scope import Scope

POWERS = (
    "builtins.pow",
    *[f"builtins.{cls}.__{r}pow__" for cls in ("bool", "int", "float") for r in ("", "r")],
)

# These give a scalar for any array, if they are given nothing else.
_REDUCTIONS = {
    *("sum", "prod", "mean", "std", "var", "max", "min", "amax", "amin", "median", "ptp", "norm"),
    *("nansum", "nanmean", "nanstd", "nanvar", "nanmax", "nanmin", "average"),
}
# With the ufuncs, these give a scalar for scalars.
_ELEMENTWISE = {"clip", "round", "around", "sinc"}
_NUMPY_SCALARS = (
    *("bool", "uint8", "int8", "int16", "int32", "int64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
)


def _is_arithmetic(e: n.Expression, number: n.Context) -> bool:
    """Whether this is that number, alone or in arithmetic with other numbers."""
    if isinstance(e, n.OpExpr) and e is not number:
        return _is_arithmetic(e.left, number) and _is_arithmetic(e.right, number)
    declared = getattr(getattr(e, "node", None), "type", None)
    is_literal = isinstance(e, n.IntExpr | n.FloatExpr)
    return e is number or is_literal or bool(declared and scalar_kind(declared))


def _would_fault_other_code(scope: Scope, number: n.Context, type_: Type) -> bool:
    """Whether code that has nothing to do with tensors needs this number to stay `Any`.

    It does in `delay = 2**n; delay += 0.5`, and in `mean: float = float32_array.mean()`.
    """
    expected = members_of(scope.checker.expr_checker.type_context[-1] or NoneType())
    wanted = [x for x in expected if not isinstance(x, NoneType)]
    if wanted and all(is_named_instance(x, ("builtins.int", "builtins.float")) for x in wanted):
        return not is_subtype(type_, UnionType(wanted))
    for first in scope.flow.assigned_from(number):
        variable = first.variable
        if first.value and isinstance(variable, n.Var) and _is_arithmetic(first.value, number):
            others = [b.value for b in scope.flow.of_variable(variable) if b is not first]
            if variable.is_inferred and not all(_keeps_class(x, variable, type_) for x in others):
                return True
    return False


def _keeps_class(value: n.Expression | None, variable: n.Var, type_: Type) -> bool:
    """Whether an assignment is one such as `x *= 2`, which cannot change the type of `x`."""
    if not isinstance(value, n.OpExpr) or getattr(value.left, "node", None) is not variable:
        return False
    return scalar_kind(type_) is float or (value.op != "/" and isinstance(value.right, n.IntExpr))


def power(name: str, scope: Scope, context: FunctionContext | MethodContext) -> Type:
    operands = [type_ for types in context.arg_types for type_ in types]
    if isinstance(context, MethodContext):
        operands.insert(name.endswith("__rpow__"), context.type)
    kinds = [scalar_kind(operand) for operand in operands]
    is_unknown = isinstance(get_proper_type(context.default_return_type), AnyType)
    if not is_unknown or len(kinds) != 2 or not set(kinds) <= {bool, int, float}:
        return context.default_return_type
    base, exponent = (min(try_getting_int_literals_from_type(x) or [0]) for x in operands)
    node = context.context
    right = node.right if isinstance(node, n.OpExpr) else None
    if float in kinds:
        result = "complex" if base < 0 and kinds[1] is float else "float"
    elif exponent < 0 or (isinstance(right, n.UnaryExpr) and right.op == "-"):
        result = "float"
    elif _would_fault_other_code(scope, node, scope.checker.named_type("builtins.int")):
        return context.default_return_type
    else:
        result = "int"
    return scope.checker.named_type(f"builtins.{result}")


def equality(scope: Scope, context: FunctionContext | MethodContext) -> Type:
    """`2 == x`. A number's `__eq__` claims any object, but leaves a tensor to the tensor's."""
    others = [member for types in context.arg_types for x in types for member in members_of(x)]
    if not any(map(dtype_of, others)):
        return context.default_return_type
    mask = scope.tensor(dtype_class(scope.lookup, Bool))
    results = [mask if dtype_of(other) else context.default_return_type for other in others]
    return make_simplified_union(results)


def numpy_scalars(scope: Scope, names: Sequence[str] = _NUMPY_SCALARS) -> dict[str, ProperType]:
    found = {}
    for name in names:
        node = getattr(scope.lookup(f"numpy.{name}"), "node", None)
        if isinstance(node, n.TypeAlias):
            found[name] = get_proper_type(node.target)
        elif isinstance(node, n.TypeInfo):
            found[name] = Instance(node, [variable.default for variable in node.defn.type_vars])
    return found


def _samples(scope: Scope, type_: ProperType, is_reduced: bool) -> list[Any]:
    """A value for each class that the type allows, or none if we cannot tell."""
    instance = instance_of(type_)
    if instance is None:
        return []
    if instance.type.fullname == "numpy.ndarray":
        dtype = instance_of(instance.args[1])
        items = _samples(scope, get_proper_type(dtype.args[0]), False) if dtype else []
        return [np.array([item]) for item in items] * is_reduced
    if instance.type.module_name == "numpy":
        scalars = numpy_scalars(scope).items()
        return [np.dtype(name).type(1) for name, scalar in scalars if scalar == instance]
    if kind := scalar_kind(instance):
        return [kind(1)]
    if is_reduced and instance.type.has_base("typing.Sequence") and instance.type.name != "str":
        item = item_of(type_)
        is_plain = item is not None and not has_recursive_types(item)
        items = [_samples(scope, x, True) for x in members_of(item)] if item and is_plain else [[]]
        return [[value] for values in items for value in values] * all(items)
    return []


def is_ufunc_call(fullname: str) -> bool:
    owner, _, name = fullname.rpartition(".")
    return name == "__call__" and owner.startswith("numpy.") and "ufunc_" in owner.lower()


def is_numpy_function(fullname: str) -> bool:
    """Whether `numpy_scalar` can type calls of this function or method, as it can a ufunc's."""
    name = fullname.rpartition(".")[2]
    return fullname.startswith("numpy.") and (name in _REDUCTIONS or name in _ELEMENTWISE)


def _ufunc_name(ufunc: Instance, callee: n.Expression) -> str:
    """Its type has the name until NumPy 2.6."""
    first = get_proper_type(ufunc.args[0]) if ufunc.args else None
    if isinstance(first, LiteralType) and isinstance(first.value, str):
        return first.value
    path = callee.fullname if isinstance(callee, n.RefExpr) else ""
    return path.rpartition(".")[2] if path.startswith("numpy.") else ""


def numpy_scalar(fullname: str, scope: Scope, context: FunctionContext | MethodContext) -> Type:
    """The scalar that NumPy gives, found by calling it on samples of the arguments."""
    call, default = context.context, get_proper_type(context.default_return_type)
    is_vague = any(isinstance(x, AnyType) for x in members_of(default)) or (
        isinstance(default, Instance)
        and scalar_kind(default) is not None
        and any(isinstance(get_proper_type(x), AnyType) for x in default.args)
    )
    if not is_vague or not isinstance(call, n.CallExpr) or set(call.arg_kinds) - {n.ARG_POS}:
        return default
    name, types = fullname.rpartition(".")[2], [scope.infer(x) for x in call.args]
    if isinstance(context, MethodContext) and isinstance(context.type, Instance):
        if name != "__call__":
            types.insert(0, context.type)
        else:
            name = _ufunc_name(context.type, call.callee)
    function = np.linalg.norm if name == "norm" else getattr(np, name, None)
    if function is None or (name in _REDUCTIONS and len(types) != 1):
        return default
    choices = [[_samples(scope, x, name in _REDUCTIONS) for x in members_of(t)] for t in types]
    if not all(all(members) for members in choices):
        return default
    try:
        with np.errstate(all="ignore"):
            samples = product(*[[x for values in members for x in values] for members in choices])
            names = {function(*values).dtype.name for values in samples}
    except (TypeError, ValueError, AttributeError):
        return default
    scalars = numpy_scalars(scope)
    result = make_simplified_union([scalars.get(name, default) for name in sorted(names)])
    return default if _would_fault_other_code(scope, call, result) else result
