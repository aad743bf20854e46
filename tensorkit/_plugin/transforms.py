"""Types `vmap`, `grad` and the rest on functions that are generic or overloaded.

mypy would match a transform's stub against the first overload alone, and can lose a function's type
variables. So we apply the stub to each overload in turn, with its variables held fixed.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from mypy import nodes as n
from mypy.expandtype import expand_type
from mypy.subtypes import find_member
from mypy.typeops import (
    get_all_type_vars,
    try_getting_int_literals_from_type,
)
from mypy.types import (
    AnyType,
    CallableType,
    FunctionLike,
    Instance,
    Overloaded,
    ProperType,
    TupleType,
    Type,
    TypedDictType,
    TypeOfAny,
    TypeVarId,
    TypeVarType,
    get_proper_type,
)

from tensorkit._dtypes.classes import Exact, Floating, Inexact
from tensorkit._plugin.calls import accepting_all
from tensorkit._plugin.choices import TENSOR, dtype_of, is_set, members_of
from tensorkit._plugin.markers import domain, dtype_class
from tensorkit._plugin.reporting import DTYPE, Complaint, report
from tensorkit._plugin.scope import ANYTHING, Scope
from tensorkit._plugin.signatures import called

# By whether they differentiate.
_OF_FUNCTIONS = {
    **dict.fromkeys(["vmap", "compile"], False),
    **dict.fromkeys(["grad", "grad_and_value", "jacrev", "jacfwd", "hessian"], True),
}
_OF_PRIMALS = ("vjp", "jvp")
# Its functions take one tensor or a tuple, and some share their names with those above.
_FUNCTIONAL = "tensorkit._transforms.functional"
# The name of a derivative's signature, followed by the positions that it differentiates by.
DERIVATIVE = "derivative by argument "


def is_transform(fullname: str) -> bool:
    module, _, name = fullname.rpartition(".")
    is_known = name in _OF_FUNCTIONS or name in _OF_PRIMALS or module == _FUNCTIONAL
    return module.startswith("tensorkit._") and is_known


def _dtypes_in(tree: Type) -> Iterator[ProperType]:
    """The dtypes of the tensors in nested tuples, lists and dicts."""
    for member in members_of(tree):
        if dtype := dtype_of(member):
            yield dtype
        elif isinstance(member, TupleType | Instance | TypedDictType):
            parts = member.args if isinstance(member, Instance) else member.items
            for part in parts.values() if isinstance(parts, dict) else parts:
                if not getattr(part, "is_recursive", False):
                    yield from _dtypes_in(part)


def _check_primals(scope: Scope, primals: Sequence[Type], call: n.Context) -> bool:
    for dtype in [dtype for primal in primals for dtype in _dtypes_in(primal)]:
        exact = [x for x in domain(dtype) if isinstance(x, Exact)]
        if exact and not isinstance(dtype, AnyType):
            text = f"a derivative needs floating or complex tensors, got {exact[0]._name}"
            if isinstance(dtype, TypeVarType):
                text += f" (for {dtype.name} = {type(exact[0]).__name__})"
            report(scope.checker, Complaint(f"{text}; call .float()", DTYPE), call)
            return False
    return True


def derivative_label(function: FunctionLike) -> str | None:
    """A variable's type loses the name of its signature, so the label is also an attribute."""
    attributes = function.fallback.extra_attrs
    labels = attributes.attrs if attributes else {}
    return next((label for label in labels if label.startswith(DERIVATIVE)), None)


def takes_its_primals(scope: Scope, label: str, call: n.Context) -> bool:
    """Checks a call such as `grad(f)(x)`, whatever `f` says of its parameters."""
    if not isinstance(call, n.CallExpr):
        return True
    given = [x for x, kind in zip(call.args, call.arg_kinds, strict=True) if kind is n.ARG_POS]
    places = map(int, label.removeprefix(DERIVATIVE).split(", "))
    chosen = [given[place] for place in places if -len(given) <= place < len(given)]
    return _check_primals(scope, list(map(scope.infer, chosen)), call)


def _argnums(scope: Scope, call: n.CallExpr) -> list[int]:
    given = zip(call.args, call.arg_names, strict=True)
    found = [x for at, (x, name) in enumerate(given) if name == "argnums" or (at == 1 and not name)]
    type_ = scope.infer(found[0]) if found else None
    if type_ is None:
        return [0]
    parts = type_.items if isinstance(type_, TupleType) else [type_]
    return [place for part in parts for place in try_getting_int_literals_from_type(part) or ()]


def _at(item: CallableType, places: Sequence[int]) -> list[Type]:
    count = sum(kind.is_positional() for kind in item.arg_kinds)
    return [item.arg_types[place % count] for place in places if -count <= place < count]


def _with_tensor_at(scope: Scope, item: CallableType, place: int) -> CallableType:
    """A gradient has its argument's very dtype, so a parameter that takes several must name it."""
    formal = get_proper_type(item.arg_types[place])
    dtype, variables = dtype_of(formal), list(item.variables)
    if dtype is None or not isinstance(formal, Instance):
        return item
    if isinstance(dtype, AnyType) or (is_set(dtype) and formal.type.fullname != TENSOR):
        bound = dtype_class(scope.lookup, Inexact) if isinstance(dtype, AnyType) else dtype
        identity = TypeVarId(place + 1, namespace=DERIVATIVE)
        dtype = TypeVarType("X", "X", identity, [], bound, AnyType(TypeOfAny.from_omitted_generics))
        variables.append(dtype)
    formals = [scope.tensor(dtype) if at == place else x for at, x in enumerate(item.arg_types)]
    return item.copy_modified(arg_types=formals, variables=variables)


def _differentiable(scope: Scope, item: CallableType, places: Sequence[int]) -> CallableType | None:
    """The overload for floating and complex arguments alone, if it takes any."""
    narrowed: dict[object, TypeVarType] = {}
    count = sum(kind.is_positional() for kind in item.arg_kinds)
    for place in places:
        item = _with_tensor_at(scope, item, place % count) if -count <= place < count else item
    primals = _at(item, places)
    for dtype in [dtype for primal in primals for dtype in _dtypes_in(primal)]:
        inexact = [x for x in domain(dtype) if isinstance(x, Inexact)]
        if domain(dtype) and not inexact:
            return None
        if isinstance(dtype, TypeVarType) and dtype in item.variables and not dtype.values:
            family = Floating if all(x.is_floating_point for x in inexact) else Inexact
            if len(inexact) < len(domain(dtype)):
                narrowed[dtype] = dtype.copy_modified(upper_bound=dtype_class(scope.lookup, family))
    rigid = expand_type(item.copy_modified(variables=[]), {v.id: v for v in narrowed.values()})
    return rigid.copy_modified(variables=[narrowed.get(v, v) for v in item.variables])


def _applied(scope: Scope, callee: Type, first: Type, call: n.CallExpr) -> ProperType | None:
    """The result of `call` with another type for its first argument, unless that is an error."""
    arguments = [n.TempNode(first), *call.args[1:]]
    # The first that fits. mypy would weigh them all against any `Any` in the function's type.
    overloads = (
        proper.items if isinstance(proper := get_proper_type(callee), Overloaded) else [callee]
    )
    results = (called(scope, x, arguments, call.arg_kinds, call.arg_names) for x in overloads)
    # One that gives a protocol stands in for us in other checkers, and says less.
    return next(
        (x for x in results if x and not (isinstance(x, Instance) and x.type.is_protocol)), None
    )


def _of_function(scope: Scope, name: str, call: n.CallExpr, function: FunctionLike) -> Type | None:
    transform, differentiates = scope.infer(call.callee), _OF_FUNCTIONS[name]
    if not differentiates:
        # `compile` would take `Any` for a module.
        first = accepting_all(function.items[0]) if name == "compile" else ANYTHING
        result = _applied(scope, transform, first, call)
        if result is None or not isinstance(result, Instance):
            # mypy asks for a hook by name, and its calls need one if they hold markers.
            return result and function.with_name(function.get_name() or "function")
        if not isinstance(function, Overloaded):
            return None
        # A callable's other attributes are its fallback's, so this keeps `explain`.
        return Overloaded([item.copy_modified(fallback=result) for item in function.items])
    places, items = _argnums(scope, call), []
    for item in function.items:
        usable = _differentiable(scope, item, places)
        if usable is None and len(function.items) == 1:
            _check_primals(scope, _at(item, places), call)
        result = usable and _applied(scope, transform, usable.copy_modified(variables=[]), call)
        if usable and isinstance(result, CallableType):
            used = get_all_type_vars(result)
            variables = [*result.variables, *[v for v in usable.variables if v in used]]
            label = f"{DERIVATIVE}{', '.join(map(str, places))}" if places else None
            fallback = (
                item.fallback.copy_with_extra_attr(label, ANYTHING) if label else item.fallback
            )
            items.append(
                result.copy_modified(
                    variables=variables, name=label, definition=None, fallback=fallback
                )
            )
    return Overloaded(items) if len(items) > 1 else next(iter(items), None)


def _primals(scope: Scope, fullname: str, call: n.CallExpr) -> list[Type]:
    given = list(zip(call.args[1:], call.arg_kinds[1:], call.arg_names[1:], strict=True))
    primals: list[Type] = [
        scope.infer(x) for x, kind, name in given if kind is n.ARG_POS or name == "inputs"
    ]
    is_functional = fullname.startswith(_FUNCTIONAL)
    if fullname.endswith(".vjp") and not is_functional:
        return primals
    packed = get_proper_type(primals[0]) if primals else None
    if isinstance(packed, TupleType):
        return packed.items
    return [packed] if packed and is_functional and dtype_of(packed) else []


def _of_primals(
    scope: Scope, fullname: str, call: n.CallExpr, function: FunctionLike
) -> Type | None:
    primals = _primals(scope, fullname, call)
    if not primals or n.ARG_STAR in call.arg_kinds or not _check_primals(scope, primals, call):
        return None
    if not isinstance(function, Overloaded) and not function.items[0].variables:
        return None
    kinds = [n.ARG_POS] * len(primals)
    output = called(scope, function, [n.TempNode(primal) for primal in primals], kinds)
    if output is None:
        return None
    plain = CallableType(
        primals, kinds, [None] * len(primals), scope.normal(output), function.fallback
    )
    return _applied(scope, scope.infer(call.callee), plain, call)


def transformed(scope: Scope, fullname: str, call: n.Context) -> Type | None:
    """The result of a transform, where the stub alone would not be exact."""
    if (
        not isinstance(call, n.CallExpr)
        or call.arg_names[:1] not in ([None], ["func"])
        or call.arg_kinds[0].is_star()
    ):
        return None
    name, function = fullname.rpartition(".")[2], scope.infer(call.args[0])
    if isinstance(function, Instance) and name != "compile":
        function = get_proper_type(
            find_member("__call__", function, function, is_operator=True) or function
        )
    if not isinstance(function, FunctionLike):
        return None
    is_expected = scope.checker.expr_checker.type_context[-1] is not None
    if isinstance(call.args[0], n.LambdaExpr) and name in _OF_FUNCTIONS and is_expected:
        return None  # What is expected of the result types the lambda's parameters.
    if name in _OF_PRIMALS or fullname.startswith(_FUNCTIONAL):
        return _of_primals(scope, fullname, call, function)
    return _of_function(scope, name, call, function)
