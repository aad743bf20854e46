"""Tells mypy where to call us. The first plugin to claim a name hides it from all the others, so
we claim only our own functions, those that are generic over dtypes, and a few of Python's and
NumPy's."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import partial

from mypy.checker import TypeChecker
from mypy.nodes import (
    CallExpr,
    ComparisonExpr,
    Expression,
    MemberExpr,
    MypyFile,
    RefExpr,
    SymbolNode,
    TempNode,
    TypeAlias,
    TypeInfo,
)
from mypy.options import Options
from mypy.plugin import (
    AnalyzeTypeContext,
    AttributeContext,
    CheckerPluginInterface,
    ClassDefContext,
    FunctionContext,
    FunctionSigContext,
    MethodContext,
    MethodSigContext,
    Plugin,
    ReportConfigContext,
)
from mypy.semanal_shared import has_placeholder
from mypy.subtypes import is_same_type
from mypy.typeanal import TypeAnalyser
from mypy.typeops import get_all_type_vars
from mypy.types import (
    AnyType,
    CallableType,
    FunctionLike,
    Instance,
    Type,
    TypeAliasType,
    TypeOfAny,
    get_proper_type,
)

from tensorkit._dtypes.terms import FUNCTIONS, TypeFunction
from tensorkit._plugin import (
    arrays,
    conversions,
    generics,
    members,
    rewording,
    scalars,
    subclasses,
    transforms,
)
from tensorkit._plugin.calls import (
    Argument,
    Call,
    accepting_all,
    calls_at,
    function_defining,
    object_beside,
)
from tensorkit._plugin.choices import TENSOR, dtype_of, members_of, scalar_kind
from tensorkit._plugin.declarations import member_named
from tensorkit._plugin.markers import depends_on_dtypes, holds_marker, marker_class
from tensorkit._plugin.normal_form import Normaliser, Spellings
from tensorkit._plugin.reporting import Interceptor, report
from tensorkit._plugin.scope import ANYTHING, Scope
from tensorkit._plugin.settings import read_settings
from tensorkit._plugin.shapes.bridge import MARKER, Bridge
from tensorkit._plugin.signatures import with_markers_filled
from tensorkit._plugin.tables import refined
from tensorkit._plugin.verdicts import Verdict, judge

_TYPE_FUNCTIONS = {f"tensorkit._dtypes.type_functions.{f.name}": f for f in FUNCTIONS}
_COMPILED_CALL = "tensorkit._compile.function.Compiled.__call__"
_CallContext = FunctionContext | MethodContext
_SignatureContext = FunctionSigContext | MethodSigContext
_Plan = Callable[[_SignatureContext], CallableType]


class TensorkitPlugin(Plugin):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.settings = read_settings(options.config_file)
        self._spellings: defaultdict[str, Spellings] = defaultdict(dict)
        # An op has up to a hundred overloads, too many to search on every call.
        self._searched: dict[str, tuple[Type, bool]] = {}
        self._latest: Scope | None = None
        self._interceptor = Interceptor(
            options, lambda checker, info: rewording.replaces(self._scope(checker), info)
        )
        managers = self._interceptor.managers
        self._shapes = Bridge(options, managers) if self.settings.shapes else None

    def report_config_data(self, ctx: ReportConfigContext) -> object:
        self._interceptor.install()
        if self._shapes and not ctx.is_check:
            self._shapes.before_caching(ctx.id)
        return self.settings._asdict()

    def get_additional_deps(self, file: MypyFile) -> list[tuple[int, str, int]]:
        self._interceptor.install()
        return []

    def get_additional_indirect_deps(self, file: MypyFile) -> set[str]:
        return self._shapes.finish(file) if self._shapes else set()

    def set_modules(self, modules: dict[str, MypyFile]) -> None:
        super().set_modules(modules)
        self._interceptor.install()

    def get_type_analyze_hook(self, fullname: str) -> Callable[[AnalyzeTypeContext], Type] | None:
        self._interceptor.install()
        if fullname in _TYPE_FUNCTIONS:
            return partial(self._apply_function, _TYPE_FUNCTIONS[fullname])
        node = self._node(fullname)
        if not isinstance(node, TypeAlias) or not node.alias_tvars or has_placeholder(node.target):
            return None
        return partial(self._apply_alias, node) if holds_marker(node.target) else None

    def get_function_signature_hook(
        self, fullname: str
    ) -> Callable[[_SignatureContext], CallableType] | None:
        self._interceptor.install()
        if self._shapes and fullname != MARKER:
            self._shapes.notice()
        if scalars.is_ufunc_call(fullname):
            return lambda context: arrays.ufunc_signature(self._scope(context.api), context)
        if not (self._is_ours(fullname) or self._claims(fullname)):
            return None
        # mypy asks once for each call, and then runs the hook on every overload.
        plans: list[_Plan] = []

        def hook(context: _SignatureContext) -> CallableType:
            if not plans:
                plans.append(self._plan(fullname, context))
            return plans[0](context)

        return hook

    def get_function_hook(self, fullname: str) -> Callable[[_CallContext], Type] | None:
        if self._shapes and fullname == MARKER:
            return self._shapes.on_trigger
        if fullname.endswith(subclasses.CONVERSIONS) and self._is_ours(fullname):
            return self._scoped(subclasses.converted)
        if fullname.endswith(conversions.METHODS) and conversions.is_conversion(
            self._node(fullname)
        ):
            return self._scoped(conversions.converted)
        if fullname in scalars.POWERS:
            return self._scoped(partial(scalars.power, fullname))
        if fullname in arrays.OPERATORS:
            return arrays.operator_result
        if scalars.is_ufunc_call(fullname):
            return self._scoped(partial(arrays.ufunc_result, fullname))
        if scalars.is_numpy_function(fullname):
            return self._scoped(partial(scalars.numpy_scalar, fullname))
        if fullname.endswith((".__eq__", ".__ne__")) and self._is_number(fullname[:-7]):
            return self._scoped(scalars.equality)
        return self._result if self._claims(fullname) else None

    get_method_signature_hook = get_function_signature_hook
    get_method_hook = get_function_hook

    def get_base_class_hook(self, fullname: str) -> Callable[[ClassDefContext], None] | None:
        return members.declare if self._is_module(fullname) else None

    def _is_module(self, cls: str) -> bool:
        node = self._node(cls) if "." in cls else None
        return isinstance(node, TypeInfo) and node.has_base(conversions.MODULE)

    def get_attribute_hook(self, fullname: str) -> Callable[[AttributeContext], Type] | None:
        # Our own attributes are aliases of methods, and descriptors. Their calls are claimed.
        if fullname.startswith("tensorkit.") or not self._claims(fullname):
            return None
        declared = getattr(self._node(fullname), "type", None)
        return self._attribute if not isinstance(declared, Type) or holds_marker(declared) else None

    def _scope(self, checker: CheckerPluginInterface) -> Scope:
        assert isinstance(checker, TypeChecker)
        if self._latest is None or self._latest.checker is not checker:
            spellings = self._spellings[checker.tree.fullname]
            self._latest = Scope(checker, self.lookup_fully_qualified, self.settings, spellings)
        return self._latest

    def _scoped(
        self, hook: Callable[[Scope, _CallContext], Type]
    ) -> Callable[[_CallContext], Type]:
        return lambda context: hook(self._scope(context.api), context)

    def _is_ours(self, fullname: str) -> bool:
        """Whether it is our function, or a method of a tensor."""
        owner = (
            getattr(self.lookup_fully_qualified(fullname.rpartition(".")[0]), "node", None)
            if fullname.count(".") > 1
            else None
        )
        return fullname.startswith("tensorkit.") or (
            isinstance(owner, TypeInfo) and owner.has_base(TENSOR)
        )

    def _is_number(self, cls: str) -> bool:
        node = self._node(cls)
        return isinstance(node, TypeInfo) and scalar_kind(Instance(node, [])) is not None

    def _node(self, fullname: str) -> SymbolNode | None:
        owner, _, name = fullname.rpartition(".")
        symbol = self.lookup_fully_qualified(fullname)
        if symbol is None and "." in owner:
            cls = getattr(self.lookup_fully_qualified(owner), "node", None)
            symbol = cls.get(name) if isinstance(cls, TypeInfo) else None  # Perhaps inherited.
        return symbol.node if symbol else None

    def _claims(self, fullname: str) -> bool:
        if "." not in fullname:
            # A local function or `super().method`, whose signature cannot be looked up. Plugins
            # name what they want by its dotted path, so this takes nothing from them.
            return True
        if fullname == _COMPILED_CALL:
            return True  # Its signature is that of a user's function.
        owner, _, name = fullname.rpartition(".")
        if name == "__call__" and self._is_module(owner):
            return self._claims(f"{owner}.forward")
        node = self._node(fullname)
        if isinstance(node, TypeInfo):
            return self._claims(f"{fullname}.__init__") or self._claims(f"{fullname}.__new__")
        declared = getattr(node, "type", None)
        if not isinstance(declared, Type):
            return False
        instance = get_proper_type(declared)
        if isinstance(instance, Instance) and self._claims(f"{instance.type.fullname}.__call__"):
            return True
        if isinstance(instance, FunctionLike) and (
            function_defining(instance) or transforms.derivative_label(instance)
        ):
            return True
        if fullname not in self._searched or self._searched[fullname][0] is not declared:
            self._searched[fullname] = declared, depends_on_dtypes(declared)
        return self._searched[fullname][1]

    def _normal(self, type_: Type, module: str) -> Type:
        return Normaliser(self.lookup_fully_qualified, self._spellings[module]).normal(type_)

    def _type_arguments(self, context: AnalyzeTypeContext, name: str, count: int) -> list[Type]:
        given = context.type.args
        if len(given) == count:
            return [context.api.analyze_type(argument) for argument in given]
        context.api.fail(f'"{name}" takes {count} type argument(s), got {len(given)}', context.type)
        return [AnyType(TypeOfAny.from_error)] * count

    def _apply_function(self, function: TypeFunction, context: AnalyzeTypeContext) -> Type:
        assert isinstance(context.api, TypeAnalyser)
        arguments = self._type_arguments(context, function.name, function.arity)
        info = marker_class(self.lookup_fully_qualified, function.name)
        marker = Instance(info, arguments, context.type.line, context.type.column)
        return self._annotation(marker, context.api)

    def _apply_alias(self, alias: TypeAlias, context: AnalyzeTypeContext) -> Type:
        assert isinstance(context.api, TypeAnalyser)
        context.api.aliases_used.add(alias.fullname)  # So that the daemon sees edits to it.
        arguments = self._type_arguments(context, alias.name, len(alias.alias_tvars))
        applied = TypeAliasType(alias, arguments, context.type.line, context.type.column)
        return self._annotation(applied, context.api)

    def _annotation(self, type_: Type, analyser: TypeAnalyser) -> Type:
        # With a name that is not defined yet, mypy will come back to this annotation.
        if has_placeholder(type_):
            return type_
        return self._normal(type_, analyser.cur_mod_node.fullname)

    def _plan(self, fullname: str, context: _SignatureContext) -> _Plan:
        """What to do to each overload of this call."""
        scope, node = self._scope(context.api), context.context
        checker = scope.checker
        if not checker.in_checked_function() or checker.tree.fullname.startswith("tensorkit."):
            return self._fill_markers
        if transforms.is_transform(fullname):
            result = transforms.transformed(scope, fullname, node)
            return self._fill_markers if result is None else partial(_giving, result)
        label = transforms.derivative_label(context.default_signature)
        if label and not transforms.takes_its_primals(scope, label, node):
            return partial(_giving, scope.tensor(ANYTHING))
        call = _call_of(scope, fullname, context)
        if call is None:
            return lambda each: generics.over_choices(scope, each) or self._fill_markers(each)
        verdict = _reported(scope, call)
        if verdict.result is None:
            # An op's parameters hold no markers, so only what is expected of it can mislead.
            expected = checker.expr_checker.type_context[-1]
            may_mislead = expected is not None and holds_marker(expected)
            return self._fill_markers if may_mislead else lambda each: each.default_signature
        return partial(_giving, verdict.result) if verdict.is_refusal else partial(_judged, verdict)

    def _fill_markers(self, context: _SignatureContext) -> CallableType:
        scope, signature = self._scope(context.api), context.default_signature
        expected = scope.checker.expr_checker.type_context[-1]
        may_mislead = expected and holds_marker(expected) and holds_marker(signature.ret_type)
        if not may_mislead and not any(map(holds_marker, signature.arg_types)):
            return signature
        filled = with_markers_filled(signature, context.args, scope.checker)
        return filled.copy_modified(arg_types=list(map(scope.normal, filled.arg_types)))

    def _result(self, context: _CallContext) -> Type:
        scope, node = self._scope(context.api), context.context
        checker, module = scope.checker, scope.checker.tree.fullname
        result = scope.normal(context.default_return_type)
        if isinstance(node, CallExpr) and isinstance(node.callee, CallExpr):
            # As in `vmap(tk.add)(x, y)`, which reaches no signature hook.
            callee = scope.infer(node.callee)
            if isinstance(callee, FunctionLike) and (label := transforms.derivative_label(callee)):
                transforms.takes_its_primals(scope, label, node)
            for call in calls_at(node, partial(refined, scope)):
                result = _reported(scope, call).result or result
        # mypy checks a body once for each value of a constrained type variable, which leaves
        # markers such as `FloatPromoted[Int32]` in what it expects. Meet them halfway.
        if checker.return_types:
            checker.return_types[-1] = self._normal(checker.return_types[-1], module)
        expected = checker.expr_checker.type_context[-1]
        if expected and holds_marker(expected):
            return expected if is_same_type(self._normal(expected, module), result) else result
        return result

    def _attribute(self, context: AttributeContext) -> Type:
        assert isinstance(context.api, TypeChecker)
        return self._normal(context.default_attr_type, context.api.tree.fullname)


def _call_of(scope: Scope, fullname: str, context: _SignatureContext) -> Call | None:
    """The op that a hook is for. mypy also gives a node to calls that it only implies."""
    name, node = fullname.rpartition(".")[2], context.context
    type_of = partial(refined, scope)
    if name == "__setitem__" and isinstance(context, MethodSigContext):
        entry, given = member_named(name), [x for found in context.args for x in found]
        arguments = [Argument(x, scope.infer(x)) for x in (TempNode(context.type), *given)]
        return Call(entry, node, tuple(arguments)) if entry and dtype_of(context.type) else None
    if isinstance(node, CallExpr):
        is_called = name in (getattr(node.callee, "name", ""), *_definition_name(node.callee))
        return next(calls_at(node, type_of), None) if is_called else None
    if isinstance(node, MemberExpr):
        return next(calls_at(node, type_of), None) if name == "__get__" else None
    calls = list(calls_at(node, type_of))
    if isinstance(node, ComparisonExpr) and all(
        map(dtype_of, members_of(type_of(node.operands[0])))
    ):
        # Where `a < b` is refused mypy tries `b > a`, which the run time never does.
        return calls[0] if calls and name in [call.entry.name for call in calls] else None
    return next((call for call in calls if call.entry.name == name), None)


def _definition_name(callee: Expression) -> list[str]:
    return [callee.fullname.rpartition(".")[2]] if isinstance(callee, RefExpr) else []


def _reported(scope: Scope, call: Call) -> Verdict:
    verdict = judge(scope, call, partial(refined, scope))
    for complaint in verdict.complaints:
        report(scope.checker, complaint, call.node)
    if verdict.result and subclasses.keeps_class(call):
        return verdict._replace(result=call.arguments[0].type)
    return verdict


def _giving(result: Type, context: _SignatureContext) -> CallableType:
    return accepting_all(context.default_signature).copy_modified(ret_type=result)


def _judged(verdict: Verdict, context: _SignatureContext) -> CallableType:
    """An overload that leaves mypy only the arguments that the verdict does not cover."""
    assert verdict.result is not None
    signature, judged = context.default_signature, [x.expression for x in verdict.judged]

    def is_judged(given: list[Expression]) -> bool:
        # An operator's argument may be a stand-in for the operand.
        return bool(judged and given) and all(x in judged or isinstance(x, TempNode) for x in given)

    formals = [
        object_beside(signature) if is_judged(given) else formal
        for formal, given in zip(signature.arg_types, context.args, strict=True)
    ]
    is_generic = any(
        get_all_type_vars(x) for x, given in zip(formals, context.args, strict=True) if given
    )
    return signature.copy_modified(
        arg_types=formals,
        ret_type=verdict.result,
        variables=signature.variables if is_generic else [],
    )
