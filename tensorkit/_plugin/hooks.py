"""Tells mypy where to call us. The first plugin to claim a name hides it from all the others, so
we claim only what holds a marker."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import partial

from mypy.checker import TypeChecker
from mypy.nodes import SymbolNode, TypeAlias, TypeInfo
from mypy.options import Options
from mypy.plugin import (
    AnalyzeTypeContext,
    AttributeContext,
    FunctionContext,
    FunctionSigContext,
    MethodContext,
    MethodSigContext,
    Plugin,
)
from mypy.semanal_shared import has_placeholder
from mypy.subtypes import is_same_type
from mypy.typeanal import TypeAnalyser
from mypy.types import (
    AnyType,
    CallableType,
    Instance,
    Type,
    TypeAliasType,
    TypeOfAny,
    get_proper_type,
)

from tensorkit._dtypes.terms import FUNCTIONS, TypeFunction
from tensorkit._plugin.markers import holds_marker, marker_class
from tensorkit._plugin.normal_form import Normaliser, Spellings
from tensorkit._plugin.signatures import with_markers_filled

_TYPE_FUNCTIONS = {f"tensorkit._dtypes.type_functions.{f.name}": f for f in FUNCTIONS}
_COMPILED_CALL = "tensorkit._compile.function.Compiled.__call__"
_CallContext = FunctionContext | MethodContext
_SignatureContext = FunctionSigContext | MethodSigContext


class TensorkitPlugin(Plugin):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._spellings: defaultdict[str, Spellings] = defaultdict(dict)
        # An op has up to a hundred overloads, too many to search on every call.
        self._searched: dict[str, tuple[Type, bool]] = {}

    def get_type_analyze_hook(self, fullname: str) -> Callable[[AnalyzeTypeContext], Type] | None:
        if fullname in _TYPE_FUNCTIONS:
            return partial(self._apply_function, _TYPE_FUNCTIONS[fullname])
        node = self._node(fullname)
        if not isinstance(node, TypeAlias) or not node.alias_tvars or has_placeholder(node.target):
            return None
        return partial(self._apply_alias, node) if holds_marker(node.target) else None

    def get_function_signature_hook(
        self, fullname: str
    ) -> Callable[[_SignatureContext], CallableType] | None:
        return self._signature if self._claims(fullname) else None

    def get_function_hook(self, fullname: str) -> Callable[[_CallContext], Type] | None:
        return self._result if self._claims(fullname) else None

    get_method_signature_hook = get_function_signature_hook
    get_method_hook = get_function_hook

    def get_attribute_hook(self, fullname: str) -> Callable[[AttributeContext], Type] | None:
        # Our own attributes are aliases of methods, and descriptors. Their calls are claimed.
        is_ours = fullname.startswith("tensorkit.")
        return self._attribute if not is_ours and self._claims(fullname) else None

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
        node = self._node(fullname)
        if isinstance(node, TypeInfo):
            return self._claims(f"{fullname}.__init__") or self._claims(f"{fullname}.__new__")
        declared = getattr(node, "type", None)
        if not isinstance(declared, Type):
            return False
        instance = get_proper_type(declared)
        if isinstance(instance, Instance) and self._claims(f"{instance.type.fullname}.__call__"):
            return True
        if fullname not in self._searched or self._searched[fullname][0] is not declared:
            self._searched[fullname] = declared, holds_marker(declared)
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

    def _signature(self, context: _SignatureContext) -> CallableType:
        checker, signature = context.api, context.default_signature
        assert isinstance(checker, TypeChecker)
        expected = checker.expr_checker.type_context[-1]
        may_mislead = expected and holds_marker(expected) and holds_marker(signature.ret_type)
        if not may_mislead and not any(map(holds_marker, signature.arg_types)):
            return signature
        filled = with_markers_filled(signature, context.args, checker)
        return filled.copy_modified(
            arg_types=[self._normal(formal, checker.tree.fullname) for formal in filled.arg_types]
        )

    def _result(self, context: _CallContext) -> Type:
        checker = context.api
        assert isinstance(checker, TypeChecker)
        module = checker.tree.fullname
        result = self._normal(context.default_return_type, module)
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
