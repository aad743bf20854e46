"""Every use of mypy for shapes: when we run, what we read of its tables, and how we report.

A module is checked once mypy is done with it. The daemon also checks single functions again, and
tells no plugin: there any look-up of a hook queues a function of ours, whose call has a hook.

A module that may bear on shapes gets a symbol that holds a digest of its text. So mypy takes any
edit for a change of its interface, and checks again the modules that we read it for.
"""

from __future__ import annotations

import ast
import gc
import os
import zlib
from collections.abc import Callable, Iterator
from functools import partial

from mypy import nodes as n
from mypy.build import BuildManager
from mypy.checker import DeferredNode, TypeChecker
from mypy.checker_state import checker_state
from mypy.errorcodes import ErrorCode
from mypy.modulefinder import BuildSource
from mypy.options import Options
from mypy.plugin import FunctionContext, MethodContext
from mypy.types import (
    CallableType,
    Instance,
    LiteralType,
    NoneType,
    TupleType,
    Type,
    UnionType,
    get_proper_type,
)
from mypy.util import decode_python_encoding
from mypy.version import __version__ as mypy_version

from tensorkit._plugin.shapes.program import Program
from tensorkit._plugin.shapes.sources import Definition, Source, parameters_of
from tensorkit._plugin.shapes.units import Checker, Report
from tensorkit._plugin.shapes.values import (
    INT,
    NUMBER,
    External,
    Function,
    Kind,
    Module,
    Tensor,
    Value,
)
from tensorkit._shapes.sizes import UNKNOWN

SHAPE = ErrorCode("shape", "Check the shapes of tensors", "tensorkit")
# The releases whose internals this file knows: from the first, and before the second.
SUPPORTED = ((2, 5), (3, 0))
MARKER = "tensorkit.<shapes>"
_DIGEST = "__tensorkit_digest__"
_TENSOR = "tensorkit._core.methods.TensorOf"
_KINDS = {"Bool": Kind.MASK, "Int64": Kind.INDEX, "Int32": Kind.INDEX}
# Several nodes may have one place, so its key has their sort too.
_SORTS: dict[type, type] = {
    n.NameExpr: ast.Name,
    n.MemberExpr: ast.Attribute,
    n.CallExpr: ast.Call,
    n.IndexExpr: ast.Subscript,
    n.OpExpr: ast.BinOp,
    n.UnaryExpr: ast.UnaryOp,
    n.ComparisonExpr: ast.Compare,
    n.ConditionalExpr: ast.IfExp,
    n.AwaitExpr: ast.Await,
}


def is_supported(version: str) -> bool:
    release = tuple([int(part) for part in version.partition("+")[0].split(".")[:2]])
    return SUPPORTED[0] <= release < SUPPORTED[1]


class Bridge:
    def __init__(self, options: Options, managers: list[BuildManager]) -> None:
        self._options, self._managers = options, managers
        self._sources: dict[str, tuple[str, Source | None]] = {}
        # By module: the latest checker, what is queued on it, and the one on which that has run.
        self._checkers: dict[str, TypeChecker] = {}
        self._triggers: dict[str, DeferredNode] = {}
        self._done: dict[str, TypeChecker] = {}
        self._bystanders: set[n.MypyFile] = set()
        self._has_warned = False

    @property
    def manager(self) -> BuildManager:
        return self._managers[-1]  # The list is filled once mypy has made it.

    def notice(self) -> None:
        """Call this on every look-up of a hook, but that for `MARKER`."""
        checker = checker_state.type_checker
        if not isinstance(checker, TypeChecker):
            return
        module, is_daemon = checker.tree.fullname, self._options.fine_grained_incremental
        if self._checkers.get(module) is not checker:
            self._checkers[module] = checker
            self._triggers.pop(module, None)
            if is_daemon and not checker.can_skip_diagnostics:
                self._guarded(checker.tree, partial(self._prepare, checker))
        trigger, queue = self._triggers.get(module), checker.deferred_nodes
        if trigger and checker.recurse_into_functions and queue[-1:] != [trigger]:
            queue[:] = [*[x for x in queue if x is not trigger], trigger]

    def _prepare(self, checker: TypeChecker) -> None:
        if self.takes_part(checker.tree):
            self._triggers[checker.tree.fullname] = DeferredNode(_trigger(checker), None)

    def on_trigger(self, context: FunctionContext | MethodContext) -> Type:
        checker = context.api
        assert isinstance(checker, TypeChecker)
        self._guarded(checker.tree, partial(self._check, checker.tree, checker))
        self._done[checker.tree.fullname] = checker
        return context.default_return_type

    def before_caching(self, module: str) -> None:
        if tree := self.manager.modules.get(module):
            self._guarded(tree, lambda: self.takes_part(tree))

    def finish(self, tree: n.MypyFile) -> set[str]:
        """Call this when mypy is done with a module. It gives the modules that we read."""
        checker, done = self._checkers.pop(tree.fullname, None), self._done.pop(tree.fullname, None)
        if checker and not checker._type_maps[0]:  # It is left from an earlier run of the daemon.
            checker = None
        read: set[str] = set()
        if checker is None or checker is not done:
            self._guarded(tree, lambda: read.update(self._check(tree, checker)))
        return read

    def _guarded(self, tree: n.MypyFile, action: Callable[[], object], line: int = 1) -> None:
        """A fault of ours costs the user some checks, and never the run."""
        if not is_supported(mypy_version):
            if not self._has_warned and tree.path not in self.manager.errors.ignored_files:
                self._has_warned = True
                self._note(tree, 1, f"tensorkit does not check shapes under mypy {mypy_version}")
            return
        try:
            action()
        except Exception as error:
            if self._options.raise_exceptions:
                raise
            reason = f"{type(error).__name__}; run mypy with --raise-exceptions to see more"
            self._note(tree, line, f"tensorkit failed to check the shapes here ({reason})")

    def _note(self, tree: n.MypyFile, line: int, text: str) -> None:
        errors = self.manager.errors
        if errors.file == tree.path or not tree.path:
            errors.report(line, None, text, SHAPE, severity="note")

    def takes_part(self, tree: n.MypyFile) -> bool:
        """Whether a module may bear on shapes. If so, it has its digest from now on."""
        if _DIGEST not in tree.names and self._reaches_tensors(tree, set()):
            text = self._text(tree)
            digest = f"{zlib.crc32(text.encode(errors='replace'))} {len(text)}"
            string = self.manager.modules["builtins"].names["str"].node
            assert isinstance(string, n.TypeInfo)
            variable = n.Var(_DIGEST, LiteralType(digest, Instance(string, [])))
            variable._fullname = f"{tree.fullname}.{_DIGEST}"
            tree.names[_DIGEST] = n.SymbolTableNode(n.GDEF, variable, False, module_hidden=True)
        return _DIGEST in tree.names

    def _reaches_tensors(self, tree: n.MypyFile, seen: set[str]) -> bool:
        """Whether its imports lead to tensorkit. A module from the cache has only its digest."""
        if _DIGEST in tree.names:
            return True
        is_ours = tree.fullname.partition(".")[0] == "tensorkit" and not self._is_given(tree)
        if (
            is_ours
            or tree.fullname in seen
            or tree in self._bystanders
            or tree.is_typeshed_file(self._options)
        ):
            return False
        is_first = not seen
        seen.add(tree.fullname)
        names = [name for _, name, _ in self.manager.all_imported_modules_in_file(tree)]
        # A configuration may name its sizes, and import nothing of ours.
        is_own = tree.path not in self.manager.errors.ignored_files
        if any(name.partition(".")[0] == "tensorkit" for name in names) or (
            is_own and "Annotated" in tree.names
        ):
            return True
        others = filter(None, map(self.manager.modules.get, names))
        if any(self._reaches_tensors(other, seen) for other in others):
            return True
        if is_first and not self._options.fine_grained_incremental:
            self._bystanders.update([self.manager.modules[name] for name in seen])
        return False

    def _is_given(self, tree: n.MypyFile) -> bool:
        return (
            self.manager.source_set.is_source(tree)
            and not self.manager.source_set.source_text_present
        )

    def _text(self, tree: n.MypyFile) -> str:
        if self.manager.source_set.source_text_present and not os.path.isfile(tree.path):
            # For `mypy -c`, nothing that a plugin is given leads to the text.
            given = [
                x for x in gc.get_objects() if type(x) is BuildSource and x.module == tree.fullname
            ]
            return next((x.text for x in reversed(given) if x.text is not None), "")
        path = self.manager.maybe_swap_for_shadow_path(tree.path)
        is_file = self.manager.fscache.isfile(path)
        return decode_python_encoding(self.manager.fscache.read(path)) if is_file else ""

    def source(self, tree: n.MypyFile) -> Source | None:
        text = self._text(tree)
        if self._sources.get(tree.fullname, (None,))[0] != text:
            try:
                source = Source(tree.fullname, text, tree.is_package_init_file(), tree.is_stub)
            except (SyntaxError, RecursionError):  # It is for a newer Python than this one.
                source = None
            self._sources[tree.fullname] = text, source
        return self._sources[tree.fullname][1]

    def _check(self, tree: n.MypyFile, checker: TypeChecker | None) -> set[str]:
        errors = self.manager.errors
        is_wanted = (
            self.takes_part(tree) and not tree.is_stub and tree.path not in errors.ignored_files
        )
        source = self.source(tree) if is_wanted else None
        if source is None:
            return set()
        options = checker.options if checker else self._options.clone_for_module(tree.fullname)
        errors.set_file(errors.file, tree.fullname, options, errors.scope)
        host, types = _Host(self, options), _Types(checker)
        shapes = Checker(Program(host, source), types.value_of)
        functions = list(shapes.functions())
        within = {line for function in functions for line in _span(function.node)}
        # The daemon may have checked only some parts, and mypy skips what cannot be reached.
        units: list[tuple[str, int, Callable[[], Report]]] = [
            (_target(tree, x), x.node.lineno, partial(shapes.check_function, x))
            for x in functions
            if checker is None or not types.lines.isdisjoint(_span(x.node))
        ]
        if checker is None or not types.lines <= within:
            units.append((tree.fullname, 1, shapes.check_top_level))
        targets = {target for target, _, _ in units}
        # The strings are checked on every visit, so they have a target that no part has.
        units.append((f"{tree.fullname}.{_DIGEST}", 1, shapes.check_strings))
        infos = errors.error_info_map.get(errors.file, [])
        infos[:] = [
            x for x in infos if x.code is not SHAPE or x.target not in {*targets, units[-1][0]}
        ]
        for target, line, check in units:
            self._guarded(tree, partial(self._publish, target, check), line)
        if self._options.fine_grained_incremental:
            _make_audible(tree)
        if self._options.fine_grained_incremental or self._options.cache_fine_grained:
            for module in host.read:
                self.manager.fg_deps.setdefault(f"<{module}.{_DIGEST}>", set()).update(targets)
        return host.read

    def _publish(self, target: str, check: Callable[[], Report]) -> None:
        errors, report = self.manager.errors, check()
        for (line, column, end_line, end_column), text in report.errors:
            lines = range(line, end_line + 1)
            info = errors.report(
                line,
                column,
                text,
                SHAPE,
                origin_span=lines,
                end_line=end_line,
                end_column=end_column,
            )
            info.target = target
        shown = {(place.line, place.column): text for place, text in report.shapes}
        for info in errors.error_info_map.get(errors.file, []) if shown else []:
            is_plain = info.message.startswith("Revealed type is") and info.message.endswith('"')
            if is_plain and (info.line, info.column) in shown:
                info.message += f" {shown[info.line, info.column]}"


def _span(node: ast.AST) -> range:
    assert isinstance(node, Definition)
    return range(min(x.lineno for x in (node, *node.decorator_list)), (node.end_lineno or 0) + 1)


def _target(tree: n.MypyFile, function: Function) -> str:
    """What the daemon calls a function."""
    scopes = [function.scope, *function.scope.ancestors()][-2::-1]
    return ".".join([tree.fullname, *[getattr(scope.node, "name", "") for scope in scopes]])


def _trigger(checker: TypeChecker) -> n.FuncDef:
    """A function that only calls `MARKER`."""
    signature = CallableType([], [], [], NoneType(), checker.named_type("builtins.function"))
    marker = n.NameExpr("shapes")
    marker.node, marker.fullname, marker.kind = n.Var("shapes", signature), MARKER, n.GDEF
    body = n.Block([n.ExpressionStmt(n.CallExpr(marker, [], [], []))])
    function = n.FuncDef("<shapes>", [], body, signature)
    function._fullname, function.def_or_infer_vars = checker.tree.fullname, True
    return function


def _make_audible(tree: n.MypyFile) -> None:
    """Give each body an operator, so that checking it again looks up a hook."""
    bodies = [tree.defs]
    for _, symbol, _ in tree.local_definitions():
        node = symbol.node.impl if isinstance(symbol.node, n.OverloadedFuncDef) else symbol.node
        node = node.func if isinstance(node, n.Decorator) else node
        if isinstance(node, n.FuncDef) and not node.is_trivial_body and not symbol.plugin_generated:
            bodies.append(node.body.body)
    for body in bodies:
        if body and body[0].line > 0:
            body.insert(0, n.ExpressionStmt(n.OpExpr("+", n.IntExpr(0), n.IntExpr(0))))


class _Host:
    def __init__(self, bridge: Bridge, options: Options) -> None:
        self._bridge, self._options = bridge, options
        self._modules = bridge.manager.modules
        self._sources: dict[str, Source | None] = {}
        self.read: set[str] = set()

    def source(self, module: str) -> Source | None:
        if module not in self._sources:
            tree = self._modules.get(module)
            is_ours = module.partition(".")[0] == "tensorkit"
            is_read = tree is not None and not is_ours and self._bridge.takes_part(tree)
            self._sources[module] = self._bridge.source(tree) if tree and is_read else None
            self.read.update([module] * is_read)
        return self._sources[module]

    def lookup(self, module: str, name: str) -> Module | External | None:
        tree = self._modules.get(module)
        symbol = tree.names.get(name) if tree else None
        if symbol is None:
            if f"{module}.{name}" in self._modules:
                return Module(f"{module}.{name}")
            is_builtin = name in self._modules["builtins"].names or name == "reveal_type"
            return External(f"builtins.{name}") if is_builtin else None
        node = symbol.node
        if isinstance(node, n.MypyFile):
            return Module(node.fullname)
        return External(node.fullname) if node else None

    def is_checked(self, source: Source, function: Definition) -> bool:
        annotations = [function.returns, *[x.annotation for x in parameters_of(function)]]
        return self._options.check_untyped_defs or any(annotations)


class _Types:
    """The types that mypy has just found, by place."""

    def __init__(self, checker: TypeChecker | None) -> None:
        self._types: dict[tuple[object, ...], list[Type]] = {}
        found = checker._type_maps[0] if checker else {}
        self.lines = {node.line for node in found if node.line > 0}
        for node, type_ in found.items():
            if sort := _SORTS.get(type(node)):
                key = sort, node.line, node.column, node.end_line, node.end_column
                self._types.setdefault(key, []).append(type_)

    def value_of(self, node: ast.expr) -> Value:
        if not hasattr(node, "lineno"):
            return UNKNOWN
        key = type(node), node.lineno, node.col_offset, node.end_lineno, node.end_col_offset
        # A function with a constrained type variable is checked once for each of its values.
        values = [_value_of(x) for type_ in self._types.get(key, ()) for x in _members(type_)]
        if values and all(isinstance(value, Tensor) for value in values):
            return values[0] if len(set(values)) == 1 else Tensor()
        return values[0] if values and values.count(values[0]) == len(values) else UNKNOWN


def _members(type_: Type) -> Iterator[Type]:
    proper = get_proper_type(type_)
    if isinstance(proper, UnionType):
        for item in proper.items:
            yield from _members(item)
    else:
        yield proper


def _value_of(type_: Type) -> Value:
    proper = get_proper_type(type_)
    if isinstance(proper, TupleType | LiteralType):
        proper = proper.partial_fallback if isinstance(proper, TupleType) else proper.fallback
    if not isinstance(proper, Instance):
        return UNKNOWN
    name = proper.type.fullname
    if proper.type.has_base(_TENSOR):
        dtype = (
            get_proper_type(proper.args[0])
            if name.startswith("tensorkit.") and proper.args
            else None
        )
        return Tensor(
            kind=_KINDS.get(dtype.type.name, Kind.OTHER)
            if isinstance(dtype, Instance)
            else Kind.OTHER
        )
    if name in ("builtins.int", "builtins.float"):
        return INT if name == "builtins.int" else NUMBER
    is_other = name.startswith(("builtins.", "tensorkit.", "typing."))
    return UNKNOWN if is_other else External(name)
