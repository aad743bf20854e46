"""Finds the names of PyTorch's that a file uses, without running it."""

from __future__ import annotations

import ast
import builtins
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from tensorkit._api.forms import entries_of
from tensorkit._api.variants import variants_of
from tensorkit._dispatch.op import REGISTRY
from tensorkit._pytorch.names import NAMES, is_listed

_TENSOR = "torch.Tensor"
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
# Besides the in-place ones, the methods that no other library's objects are likely to have.
_TELLING = ("to_sparse", "untyped_storage", "record_stream", "register_post_accumulate_grad_hook")
_DEEPEST = 40


class Use(NamedTuple):
    line: int
    column: int
    path: str
    # False if the name at its start may have come to mean something else.
    is_certain: bool = True


class _Annotation(NamedTuple):
    node: ast.expr


class _Scope:
    def __init__(self, parent: _Scope | None, is_class: bool = False) -> None:
        self.parent, self.is_class = parent, is_class
        # For each binding of a name: the path imported, the value or type given, or else None.
        self.bindings: defaultdict[str, list[str | ast.expr | _Annotation | None]]
        self.bindings = defaultdict(list)

    def owner_of(self, name: str) -> _Scope | None:
        scope: _Scope | None = self
        while scope and (name not in scope.bindings or (scope.is_class and scope is not self)):
            scope = scope.parent
        return scope


@cache
def _makers_of_tensors() -> frozenset[str]:
    """The paths that give one tensor whenever they are called, or read if they are properties."""
    paths = {_TENSOR, f"{_TENSOR}.data", f"{_TENSOR}.grad", f"{_TENSOR}.new", "torch.nn.Parameter"}
    paths |= {f"torch.{name}" for name in NAMES["torch"] if name.endswith("Tensor")}
    for op in REGISTRY.values():
        if all(variant.returns.startswith("Tensor[") for variant in variants_of(op)):
            for entry in entries_of(op):
                module = f"torch.{op.public.module}".rstrip(".")
                owner = module if entry.place == "function" else _TENSOR
                paths |= {f"{owner}.{name}" for name in (entry.name, *entry.aliases)}
    return frozenset(paths)


def _as_torch(path: str) -> str | None:
    """A file whose import has already been changed is read as if it had not."""
    root, dot, rest = path.partition(".")
    return f"torch{dot}{rest}" if root in ("torch", "tensorkit") else None


class _Reader:
    def __init__(self, tree: ast.Module) -> None:
        self.imports: list[Use] = []
        self._starred: list[str] = []
        self._defined: set[str] = set()
        self._values: dict[ast.AST, ast.expr | _Annotation] = {}
        self._tensors: dict[tuple[_Scope, str], bool] = {}
        self.nodes: list[tuple[ast.AST, _Scope]] = []
        waiting: list[tuple[ast.AST, _Scope]] = [(tree, _Scope(None))]
        while waiting:  # Long chains of operators are too deep for recursion.
            node, scope = waiting.pop()
            self.nodes.append((node, scope))
            inner = self._bind(node, scope)
            # Decorators, defaults, annotations and base classes belong to the scope outside.
            is_definition = isinstance(node, (*_FUNCTIONS, ast.ClassDef))
            body = vars(node)["body"] if is_definition else []
            inside = set(body if isinstance(body, list) else [body])
            for child in ast.iter_child_nodes(node):
                waiting.append((child, scope if is_definition and child not in inside else inner))

    def _bind(self, node: ast.AST, scope: _Scope) -> _Scope:
        """Note the names that a node binds, and give the scope of its body."""
        if isinstance(node, ast.Import | ast.ImportFrom):
            self._bind_imports(node, scope)
        elif isinstance(node, ast.Assign):
            self._values |= dict.fromkeys(node.targets, node.value)
        elif isinstance(node, ast.AnnAssign):
            self._values[node.target] = _Annotation(node.annotation)
        elif isinstance(node, ast.AugAssign):
            self._values[node.target] = node.target
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            scope.bindings[node.id].append(self._values.get(node))
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            self._defined.add(node.attr)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            scope.bindings[node.name].append(None)
            self._defined.add(node.name)
        if not isinstance(node, (*_FUNCTIONS, *_COMPREHENSIONS, ast.ClassDef)):
            return scope
        inner = _Scope(scope, isinstance(node, ast.ClassDef))
        if isinstance(node, _FUNCTIONS):
            given = node.args
            for each in (*given.posonlyargs, *given.args, *given.kwonlyargs):
                inner.bindings[each.arg].append(each.annotation and _Annotation(each.annotation))
            for starred in filter(None, (given.vararg, given.kwarg)):
                inner.bindings[starred.arg].append(None)
        return inner

    def _bind_imports(self, node: ast.Import | ast.ImportFrom, scope: _Scope) -> None:
        for alias in node.names:
            if isinstance(node, ast.Import):
                written = alias.name
                bound = written if alias.asname else written.partition(".")[0]
            else:
                written = bound = f"{'.' * node.level}{node.module}.{alias.name}"
            path = _as_torch(written.removesuffix(".*"))
            if path is not None:
                self.imports.append(Use(alias.lineno, alias.col_offset, path))
            if alias.name != "*":
                name = alias.asname or alias.name.partition(".")[0]
                scope.bindings[name].append(_as_torch(bound))
            elif path is not None:
                self._starred.append(path)

    def path_of(self, node: ast.expr, scope: _Scope, depth: int = 0) -> tuple[str, bool] | None:
        """The path that a dotted name stands for, and whether it can stand for nothing else."""
        rest = ""
        while isinstance(node, ast.Attribute):
            rest = f".{node.attr}{rest}"
            node = node.value
        if not isinstance(node, ast.Name) or depth > 3:
            return None
        owner = scope.owner_of(node.id)
        if owner is None:
            paths = [f"{module}.{node.id}" for module in self._starred]
            is_own = [x for x in paths if is_listed(x) and not hasattr(builtins, node.id)]
            return (is_own[0] + rest, True) if is_own else None
        bindings = owner.bindings[node.id]
        for binding in bindings:
            if isinstance(binding, str):
                return binding + rest, all(each == binding for each in bindings)
        if len(bindings) == 1 and isinstance(bindings[0], ast.Name | ast.Attribute):
            found = self.path_of(bindings[0], owner, depth + 1)
            if found and found[0] in NAMES:  # As in `F = torch.nn.functional`.
                return found[0] + rest, found[1]
        return None

    def is_tensor(self, node: object, scope: _Scope, depth: int = 0) -> bool:
        """Whether an expression, or every binding of a name, is plainly a tensor."""

        def holds(part: object, where: _Scope = scope) -> bool:
            return depth < _DEEPEST and self.is_tensor(part, where, depth + 1)

        if isinstance(node, _Annotation):
            named = node.node.value if isinstance(node.node, ast.Subscript) else node.node
            found = self.path_of(named, scope)
            return found is not None and found[0] in _makers_of_tensors()
        if isinstance(node, ast.Name) and (owner := scope.owner_of(node.id)):
            if (key := (owner, node.id)) not in self._tensors:
                self._tensors[key] = True  # For `x = x + 1`.
                self._tensors[key] = all(holds(each, owner) for each in owner.bindings[node.id])
            return self._tensors[key]
        if isinstance(node, ast.Call):
            found = self.path_of(node.func, scope)
            if found is not None:
                return found[0] in _makers_of_tensors()
            return isinstance(node.func, ast.Attribute) and holds(node.func)
        if isinstance(node, ast.Attribute):
            return f"{_TENSOR}.{node.attr}" in _makers_of_tensors() and holds(node.value)
        if isinstance(node, ast.BinOp):
            return holds(node.left) or holds(node.right)
        return isinstance(node, ast.Subscript) and holds(node.value)

    def is_tensor_attribute(self, node: ast.Attribute, scope: _Scope, is_called: bool) -> bool:
        if not is_listed(f"{_TENSOR}.{node.attr}") or node.attr in self._defined:
            return False
        is_telling = node.attr.endswith("_") or node.attr.startswith(_TELLING)
        return (is_called and is_telling) or self.is_tensor(node.value, scope)


def uses_in(tree: ast.Module) -> Iterator[Use]:
    reader = _Reader(tree)
    if not reader.imports:
        return
    yield from reader.imports
    nodes = [node for node, _ in reader.nodes]
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    # Only the whole of `a.b.c` counts.
    parts = {x.value for x in nodes if isinstance(x, ast.Attribute)}
    for node, scope in reader.nodes:
        if not isinstance(node, ast.Name | ast.Attribute):
            continue
        is_set = not isinstance(node.ctx, ast.Load)
        found = None if node in parts or (is_set and isinstance(node, ast.Name)) else node
        if path := found and reader.path_of(found, scope):
            yield Use(node.lineno, node.col_offset, path[0], path[1] and not is_set)
        elif (
            isinstance(node, ast.Attribute)
            and not is_set
            and reader.is_tensor_attribute(node, scope, node in called)
            and not reader.path_of(node, scope)
        ):
            line = node.end_lineno or node.lineno  # A chain may span lines.
            yield Use(line, node.end_col_offset or 0, f"{_TENSOR}.{node.attr}")
