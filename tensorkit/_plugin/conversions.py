"""`module.half()` and its kin, which convert in place and so can make a type false."""

from __future__ import annotations

from collections.abc import Iterator

from mypy import nodes as n
from mypy.expandtype import expand_type_by_instance
from mypy.maptype import map_instance_to_supertype
from mypy.messages import format_type_bare
from mypy.plugin import FunctionContext, MethodContext
from mypy.type_visitor import TypeTranslator
from mypy.types import (
    AnyType,
    CallableType,
    FunctionLike,
    Instance,
    ProperType,
    TupleType,
    Type,
    TypeAliasType,
    TypeVarType,
    UnionType,
    get_proper_type,
)

from tensorkit._dtypes import classes as d
from tensorkit._plugin.choices import dtype_of, instance_of, is_dtype, is_set, members_of
from tensorkit._plugin.markers import domain, dtype_class
from tensorkit._plugin.reporting import CONVERSION, Complaint, report
from tensorkit._plugin.scope import ANYTHING, Scope

MODULE = "tensorkit.nn.modules.module.Module"
_TARGETS = {"half": d.float16, "bfloat16": d.bfloat16, "float": d.float32, "double": d.float64}
# The dtypes that each method converts.
_FAMILIES: dict[str, type[d.DType]] = dict.fromkeys(_TARGETS, d.Floating)
_FAMILIES |= {"to": d.Inexact, "type": d.DType}
METHODS = tuple(f".{name}" for name in _FAMILIES)


def is_conversion(node: n.SymbolNode | None) -> bool:
    return node is not None and node.fullname.rpartition(".")[0] == MODULE


def _is_module(type_: Type) -> bool:
    instance = instance_of(type_)
    return instance is not None and instance.type.has_base(MODULE)


def _members(module: Instance) -> Iterator[Type]:
    """The types of the attributes and of `forward`, in the user's own classes."""
    for cls in module.type.mro:
        if cls.fullname.startswith("tensorkit.") or not cls.has_base(MODULE):
            continue
        owner = map_instance_to_supertype(module, cls)
        for name, symbol in cls.names.items():
            if symbol.type is not None and (isinstance(symbol.node, n.Var) or name == "forward"):
                yield expand_type_by_instance(symbol.type, owner)


def _stated(type_: Type, seen: set[Type]) -> set[ProperType]:
    """The dtypes that a type gives to a module's tensors, at any depth."""
    proper = get_proper_type(type_)
    if proper in seen or len(seen) > 2000:  # A generic class may nest itself without end.
        return set()
    seen.add(proper)
    if dtype := dtype_of(proper):
        return {dtype} if is_dtype(dtype) else set()
    if isinstance(proper, FunctionLike):
        return {dtype for item in proper.items for dtype in _in_signature(item, seen)}
    if isinstance(proper, TupleType | UnionType):
        return {dtype for item in proper.items for dtype in _stated(item, seen)}
    if (instance := instance_of(proper)) is None:
        return set()
    parts, own = list(instance.args), set[ProperType]()
    if _is_module(instance):
        parts += _members(instance)
        bases = [map_instance_to_supertype(instance, cls) for cls in instance.type.mro]
        own = {x for base in bases for x in map(get_proper_type, base.args) if is_dtype(x)}
    return own.union(*[_stated(part, seen) for part in parts])


def _in_signature(item: CallableType, seen: set[Type]) -> set[ProperType]:
    parts = [*item.arg_types[1:], item.ret_type]
    return {dtype for part in parts for dtype in _stated(part, seen)} - set(item.variables)


def _outdated(type_: Type, method: str, target: ProperType) -> set[ProperType]:
    """The stated dtypes that a conversion changes. Two of one family need not be the same."""
    return {
        dtype
        for member in filter(_is_module, members_of(type_))
        for dtype in _stated(member, set())
        if any(isinstance(x, _FAMILIES[method]) for x in domain(dtype))
        and not (dtype == target or (is_set(dtype) and {*domain(target)} <= {*domain(dtype)}))
    }


class _Substitution(TypeTranslator):
    def __init__(self, old: set[ProperType], new: Type) -> None:
        super().__init__()
        self.old, self.new = old, new

    def visit_instance(self, t: Instance) -> Type:
        return self.new if t in self.old else super().visit_instance(t)

    def visit_type_var(self, t: TypeVarType) -> Type:
        return self.new if t in self.old else t

    def visit_type_alias_type(self, t: TypeAliasType) -> Type:
        return t if t.is_recursive else get_proper_type(t).accept(self)


def _target(scope: Scope, method: str, call: n.CallExpr) -> ProperType | None:
    """The dtype that the call converts to, if it is known to convert."""
    if method in _TARGETS:
        return dtype_class(scope.lookup, type(_TARGETS[method]))
    for given in map(scope.infer, call.args):
        dtypes = [dtype_of(x) or x for x in members_of(given) if dtype_of(x) or is_dtype(x)]
        if dtypes and not any(isinstance(dtype, AnyType) for dtype in dtypes):
            return get_proper_type(UnionType.make_union(dtypes))
    return None


def _spelled(expression: n.Expression) -> str:
    """The name by which the module can be reached afterwards, or nothing if it has none."""
    if isinstance(expression, n.NameExpr):
        return expression.name
    if isinstance(expression, n.AssignmentExpr):
        return expression.target.name
    if isinstance(expression, n.MemberExpr) and (owner := _spelled(expression.expr)):
        return f"{owner}.{expression.name}"
    if isinstance(expression, n.IndexExpr) and (owner := _spelled(expression.base)):
        return f"{owner}[...]"
    return ""


def _origin(scope: Scope, expression: n.Expression) -> n.Expression:
    """What a chain such as `model.eval().to(device)` starts from."""
    while isinstance(expression, n.CallExpr) and isinstance(expression.callee, n.MemberExpr):
        if not _is_module(scope.infer(expression.callee.expr)):
            break
        method = expression.callee.name
        if method not in (*_FAMILIES, "train", "eval", "cpu", "cuda", "apply", "requires_grad_"):
            break
        expression = expression.callee.expr
    return expression


def _complain(scope: Scope, call: n.CallExpr, what: str, old: set[ProperType], cure: str) -> None:
    assert isinstance(call.callee, n.MemberExpr)
    names = " and ".join(sorted(format_type_bare(x, scope.checker.options) for x in old))
    text = f"{call.callee.name} converts in place, but {what} says {names}; {cure}"
    report(scope.checker, Complaint(text, CONVERSION), call)


def converted(scope: Scope, context: FunctionContext | MethodContext) -> Type:
    """The module with its new dtype where its type can say that, and a report if a name cannot."""
    call, unknown = context.context, context.default_return_type
    if not isinstance(context, MethodContext) or not isinstance(call, n.CallExpr):
        return unknown
    if not isinstance(call.callee, n.MemberExpr):
        return unknown
    method = call.callee.name
    if (target := _target(scope, method, call)) is None:
        return unknown
    old = _outdated(context.type, method, target)
    result = context.type.accept(_Substitution(old, target)) if old else context.type
    is_exact = not old or not (is_set(target) or _outdated(result, method, target))
    origin = _origin(scope, call.callee.expr)
    name, expected = _spelled(origin), scope.checker.expr_checker.type_context[-1]
    if name and (held := _outdated(scope.infer(origin), method, target)):
        cure = f"convert it where it is made, or convert copy.deepcopy({name})"
        _complain(scope, call, f"the type of {name}", held, cure)
        return ANYTHING
    if not is_exact and expected and (held := _outdated(expected, method, target)):
        _complain(scope, call, "the expected type", held, "make the class generic over its dtype")
    return result if is_exact else ANYTHING
