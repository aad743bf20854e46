"""A file's syntax tree, and what its scopes bind and change."""

from __future__ import annotations

import ast
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from typing import TypeAlias

Definition: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef
Routine: TypeAlias = Definition | ast.Lambda

CONSTRUCTORS = ("__init__", "__post_init__")
RESHAPING = frozenset(
    {"squeeze_", "unsqueeze_", "transpose_", "swapaxes_", "swapdims_", "t_"}
    | {"resize_", "resize_as_", "set_", "as_strided_"}
)
MUTATING = frozenset(
    {"append", "extend", "insert", "pop", "remove", "clear", "reverse", "sort"}
    | {"update", "setdefault", "popitem", "add_module", "register_module"}
)
REGISTERING = frozenset({"register_buffer", "register_parameter", "register_module", "add_module"})
HOOKING = frozenset({"register_forward_hook", "register_forward_pre_hook"})
# Assigning to one of these changes what the owner does to shapes.
_LAYER_STATE = frozenset({"data", "weight", "bias", "stride", "padding", "dilation", "kernel_size"})
_LEAVES = (ast.Constant, ast.expr_context, ast.operator)
_IGNORE = re.compile(r"#\s*type:\s*ignore(?!\[)|#\s*type:\s*ignore\[[^]]*\bshape\b")


class Scope:
    def __init__(self, node: ast.AST, parent: Scope | None) -> None:
        self.node, self.parent = node, parent
        # For each name, the statements or parameters that bind it.
        self.bindings: defaultdict[str, list[ast.stmt | ast.arg]] = defaultdict(list)
        self.outer_names: set[str] = set()  # Declared `global` or `nonlocal`.
        self.unstable: set[str] = set()  # An inner function may rebind or reshape these.
        self.mutated: set[str] = set()  # Containers that change here or in an inner function.
        self.shared: set[str] = set()  # Those that change in an inner function.
        self.reshaped: set[str] = set()
        self.attributes: set[str] = set()  # Those that a class's constructor assigns.
        self.is_generator = False
        self.reshapes = False

    def ancestors(self) -> Iterator[Scope]:
        scope = self.parent
        while scope:
            yield scope
            scope = scope.parent


class Source:
    """A module's text. It raises `SyntaxError` if this Python cannot read that."""

    def __init__(self, module: str, text: str, is_package: bool, is_stub: bool) -> None:
        self.module, self.is_package, self.is_stub = module, is_package, is_stub
        self.lines = text.split("\n")
        with warnings.catch_warnings(action="ignore"):
            self.tree = ast.parse(text)
        self.top = Scope(self.tree, None)
        self.scopes: dict[ast.AST, Scope] = {self.tree: self.top}
        self.classes: list[ast.ClassDef] = []
        self.annotations: list[ast.expr] = []
        # Attributes that are assigned, and those whose contents change, outside a constructor.
        self.volatile: set[str] = set()
        self.mutated: set[str] = set()
        for statement in self.tree.body:
            self._scan(statement, statement, self.top)
        for scope in self.scopes.values():
            self._tell_ancestors(scope)

    def ignores(self, line: int) -> bool:
        return _IGNORE.search(self.lines[line - 1]) is not None

    def _scan(self, node: ast.AST, statement: ast.stmt, scope: Scope) -> None:
        if isinstance(node, ast.Name):
            if not isinstance(node.ctx, ast.Load):
                scope.bindings[node.id].append(statement)
            return
        if isinstance(node, _LEAVES):
            return
        if isinstance(node, ast.stmt):
            statement = node
        children: list[ast.AST] | Iterator[ast.AST] = ast.iter_child_nodes(node)
        match node:
            case ast.Attribute(ctx=ast.Store() | ast.Del()):
                self._note_store(node.value, node.attr, scope)
            case ast.Subscript(ctx=ast.Store() | ast.Del()):
                self._note_mutation(node.value, scope)
            case ast.Call():
                self._note_call(node, scope)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.Lambda() | ast.ClassDef():
                self._scan_scope(node, statement, scope)
                return
            case ast.comprehension():  # Its variables are its own.
                children = [node.iter, *node.ifs]
            case ast.AnnAssign():
                self.annotations.append(node.annotation)
                if node.value is None and isinstance(node.target, ast.Attribute):
                    return
            case ast.AugAssign():
                self._note_mutation(node.target, scope)
            case ast.Global() | ast.Nonlocal():
                scope.outer_names.update(node.names)
            case ast.Yield() | ast.YieldFrom():
                scope.is_generator = True
            case ast.alias():
                scope.bindings[node.asname or node.name.partition(".")[0]].append(statement)
            case (
                ast.ExceptHandler(name=str(name))
                | ast.MatchAs(name=str(name))
                | ast.MatchStar(name=str(name))
                | ast.MatchMapping(rest=str(name))
            ):
                scope.bindings[name].append(statement)
        if scope is self.top and (value := alias_value(node)):
            self.annotations.append(value)
        for child in children:
            self._scan(child, statement, scope)

    def _scan_scope(self, node: Routine | ast.ClassDef, statement: ast.stmt, outer: Scope) -> None:
        scope = self.scopes[node] = Scope(node, outer)
        if isinstance(node, ast.ClassDef):
            self.classes.append(node)
            around = [*node.bases, *[keyword.value for keyword in node.keywords]]
        else:
            around = [x for x in (*node.args.defaults, *node.args.kw_defaults) if x]
            for parameter in parameters_of(node):
                scope.bindings[parameter.arg].append(parameter)
                self.annotations += filter(None, [parameter.annotation])
            self.annotations += filter(None, [getattr(node, "returns", None)])
        if not isinstance(node, ast.Lambda):
            outer.bindings[node.name].append(node)
            around += node.decorator_list
        for expression in around:
            self._scan(expression, statement, outer)
        for child in [node.body] if isinstance(node, ast.Lambda) else node.body:
            self._scan(child, statement, scope)

    def _note_store(self, owner: ast.expr, name: str, scope: Scope) -> None:
        is_building = _is_constructor(scope)
        if is_building and isinstance(owner, ast.Name) and owner.id == next(iter(scope.bindings)):
            assert scope.parent
            scope.parent.attributes.add(name)
            return
        self.volatile.add(name)
        if name in _LAYER_STATE and not is_building:
            self._note_change(owner, scope)

    def _note_change(self, owner: ast.expr, scope: Scope) -> None:
        """Note a tensor or a layer that is no longer as it was made."""
        while isinstance(owner, ast.Subscript):
            owner = owner.value
        if isinstance(owner, ast.Name):
            scope.reshaped.add(owner.id)
        elif isinstance(owner, ast.Attribute):
            self._note_store(owner.value, owner.attr, scope)

    def _note_mutation(self, container: ast.expr, scope: Scope) -> None:
        while isinstance(container, ast.Subscript):
            container = container.value
        if isinstance(container, ast.Name):
            scope.mutated.add(container.id)
        elif isinstance(container, ast.Attribute) and not _is_constructor(scope):
            self.mutated.add(container.attr)

    def _note_call(self, call: ast.Call, scope: Scope) -> None:
        match call:
            case ast.Call(ast.Name("setattr" | "delattr"), [owner, ast.Constant(str(name)), *_]):
                self._note_store(owner, name, scope)
            case ast.Call(ast.Attribute(owner, method), arguments):
                if method in MUTATING:
                    self._note_mutation(owner, scope)
                if method in RESHAPING or method in HOOKING:
                    scope.reshapes |= method in RESHAPING
                    self._note_change(owner, scope)
                if method in REGISTERING and arguments and isinstance(arguments[0], ast.Constant):
                    self._note_store(owner, str(arguments[0].value), scope)

    def _tell_ancestors(self, scope: Scope) -> None:
        own = scope.bindings.keys() - scope.outer_names
        for outer in scope.ancestors():
            outer.unstable |= scope.outer_names | (scope.reshaped - own)
            outer.shared |= scope.mutated - own
            outer.mutated |= scope.mutated - own


def _is_constructor(scope: Scope) -> bool:
    is_method = scope.parent is not None and isinstance(scope.parent.node, ast.ClassDef)
    return is_method and getattr(scope.node, "name", "") in CONSTRUCTORS and bool(scope.bindings)


def alias_value(node: ast.AST) -> ast.expr | None:
    """The right side of a statement that may define a type alias."""
    # `type X = ...` has no class before Python 3.12.
    if isinstance(node, ast.Assign | ast.AnnAssign) or type(node).__name__ == "TypeAlias":
        value = getattr(node, "value", None)
        if isinstance(value, ast.Subscript | ast.BinOp | ast.Name | ast.Attribute):
            return value
    return None


def parameters_of(routine: Routine) -> list[ast.arg]:
    given = routine.args
    every = (*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg)
    return [parameter for parameter in every if parameter]


def last_name(node: ast.expr) -> str:
    """The `c` of `a.b.c`, `c[T]` or `c()`."""
    while isinstance(node, ast.Subscript | ast.Call):
        node = node.value if isinstance(node, ast.Subscript) else node.func
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")
