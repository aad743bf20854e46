"""The modules of a program, their global names, and their classes."""

from __future__ import annotations

import ast
from functools import cached_property
from typing import NamedTuple, Protocol

from tensorkit._plugin.shapes.sources import Definition, Source, last_name
from tensorkit._plugin.shapes.values import External, Frame, Function, Module, Value
from tensorkit._shapes.sizes import UNKNOWN

# A function under one of these takes and gives the shapes that it would without.
_TRANSPARENT = frozenset(
    {"staticmethod", "classmethod", "property", "cached_property", "abstractmethod"}
    | {"override", "final", "cache", "lru_cache", "wraps", "no_type_check"}
    | {"checked", "compile", "no_grad", "enable_grad", "inference_mode", "set_grad_enabled"}
)
_EMPTY_BASES = frozenset({"object", "Generic", "Protocol", "ABC", "NamedTuple", "TypedDict"})
_MAGIC = ("__new__", "__getattribute__", "__setattr__")


class Host(Protocol):
    """What the interpreter asks of mypy."""

    def source(self, module: str) -> Source | None:
        """The module's text, if importers are checked again when it changes."""

    def lookup(self, module: str, name: str) -> Module | External | None:
        """Where a global name is defined."""

    def is_checked(self, source: Source, function: Definition) -> bool:
        """Whether mypy reports errors in the function."""


class Global(NamedTuple):
    """A name that a module assigns once."""

    frame: Frame
    name: str
    statement: ast.stmt


class Program:
    """What is the same for every function of the module being checked."""

    def __init__(self, host: Host, source: Source) -> None:
        self.host, self.source = host, source
        self._frames: dict[Source, Frame] = {}
        self._globals: dict[tuple[str, str], Value] = {}
        self._classes: dict[tuple[ast.ClassDef, Frame], Class] = {}
        # Other files fill these, to do their work once.
        self.hints: dict[ast.AST, object] = {}
        self.signatures: dict[ast.AST, object] = {}
        self.selves: dict[Class, object] = {}
        self.faults: dict[ast.AST, set[ast.AST]] = {}

    def frame_of(self, source: Source) -> Frame:
        if source not in self._frames:
            self._frames[source] = Frame(source, source.top, None)
        return self._frames[source]

    def class_of(self, node: ast.ClassDef, closure: Frame) -> Class:
        if (node, closure) not in self._classes:
            self._classes[node, closure] = Class(self, node, closure)
        return self._classes[node, closure]

    def find(self, module: str, name: str) -> Value:
        """A module, class, function, `External` or `Global`."""
        if (module, name) not in self._globals:
            self._globals[module, name] = UNKNOWN
            self._globals[module, name] = self._find(module, name)
        return self._globals[module, name]

    def _find(self, module: str, name: str) -> Value:
        source = self.source if module == self.source.module else self.host.source(module)
        bindings = source.top.bindings.get(name, []) if source else []
        own = [x for x in bindings if not isinstance(x, ast.Import | ast.ImportFrom)]
        if source is None or not own:
            found = self.host.lookup(module, name) or UNKNOWN
            if isinstance(found, External) and found.fullname != f"{module}.{name}":
                return self.definition(found)
            return found
        *earlier, statement = bindings
        overloads = [x for x in earlier if "overload" in decorators_of(x)]
        if earlier != overloads or name in source.top.unstable | source.top.reshaped:
            return UNKNOWN
        frame = self.frame_of(source)
        if isinstance(statement, ast.ClassDef):
            return self.class_of(statement, frame)
        if isinstance(statement, Definition):
            return function_value(Function(statement, frame))
        return Global(frame, name, statement) if isinstance(statement, ast.stmt) else UNKNOWN

    def definition(self, external: External) -> Value:
        module = external.fullname.rpartition(".")[0]
        is_read = module == self.source.module or self.host.source(module)
        return self.find(module, external.name) if is_read else external

    def imported(self, node: ast.Import | ast.ImportFrom, source: Source) -> dict[str, Value]:
        """What an import within a function binds."""
        if isinstance(node, ast.Import):
            tops = [(x.asname, x.name.partition(".")[0], x.name) for x in node.names]
            return {name or top: Module(path if name else top) for name, top, path in tops}
        package = source.module.split(".")
        package = package[: len(package) + source.is_package - node.level] if node.level else []
        module = ".".join(filter(None, [*package, node.module]))
        return {x.asname or x.name: self.find(module, x.name) for x in node.names}

    def resolve(self, node: ast.expr, frame: Frame) -> Value:
        """What a dotted name refers to, without running anything."""
        if isinstance(node, ast.Attribute):
            owner = self.resolve(node.value, frame)
            return self.find(owner.name, node.attr) if isinstance(owner, Module) else UNKNOWN
        if not isinstance(node, ast.Name):
            return UNKNOWN
        while frame.parent:
            if frame.scope and (bindings := frame.scope.bindings.get(node.id)):
                first = bindings[0]
                if isinstance(first, ast.ClassDef) and len(bindings) == 1:
                    return self.class_of(first, frame)
                if len(bindings) > 1 or isinstance(first, ast.arg):
                    return UNKNOWN
                if isinstance(first, ast.Import | ast.ImportFrom):
                    return self.imported(first, frame.source).get(node.id, UNKNOWN)
                return Global(frame, node.id, first)
            frame = frame.parent
        return self.find(frame.source.module, node.id)


def decorators_of(node: ast.AST) -> list[str]:
    return list(map(last_name, getattr(node, "decorator_list", [])))


def function_value(function: Function) -> Value:
    """What a definition binds to its name. A decorator such as `vmap` may change any shape."""
    return function if _TRANSPARENT.issuperset(decorators_of(function.node)) else UNKNOWN


class Field(NamedTuple):
    owner: Class
    node: ast.AnnAssign


class Class:
    def __init__(self, program: Program, node: ast.ClassDef, closure: Frame) -> None:
        self._program, self.node, self.closure = program, node, closure
        self.name, self.source = node.name, closure.source
        self.scope = self.source.scopes[node]
        self._base_names = list(map(last_name, node.bases))
        self._is_resolving = False

    @cached_property
    def _lineage(self) -> list[Value]:
        """Itself and its ancestors, in the order in which attributes are looked up."""
        if self._is_resolving:
            return [UNKNOWN]
        self._is_resolving = True
        order: list[Value] = [self]
        for node, name in zip(self.node.bases, self._base_names, strict=True):
            if name not in _EMPTY_BASES:
                plain = node.value if isinstance(node, ast.Subscript) else node
                base = self._program.resolve(plain, self.closure)
                order += base._lineage if isinstance(base, Class) else [base]
        return [x for at, x in enumerate(order) if x not in order[at + 1 :]]

    @cached_property
    def classes(self) -> list[Class]:
        """Those of its lineage that come before any that we cannot read."""
        lineage = [x for x in self._lineage if layer_name(x) != "Module"]
        end = next((at for at, x in enumerate(lineage) if not isinstance(x, Class)), None)
        return [x for x in lineage[:end] if isinstance(x, Class)]

    @cached_property
    def layer(self) -> str:
        """The built-in layer that it derives from, if nothing else that we cannot read does."""
        names = [layer_name(x) for x in self._lineage if not isinstance(x, Class)]
        return names[0] if names and all(names) else ""

    @cached_property
    def is_whole(self) -> bool:
        """Whether all that it inherits is known."""
        return bool(self.layer) or all(isinstance(x, Class) for x in self._lineage)

    @cached_property
    def is_plain(self) -> bool:
        """Whether calling it gives an instance with ordinary attributes."""
        return not any(map(is_tensor_class, self._lineage)) and all(
            {"dataclass", "final"}.issuperset(decorators_of(cls.node))
            and not any(name in cls.scope.bindings for name in _MAGIC)
            and all(last_name(x.value) == "ABCMeta" for x in cls.node.keywords if x.arg != "total")
            for cls in self.classes
        )

    @property
    def is_tensor(self) -> bool:
        return any(map(is_tensor_class, self._lineage))

    @property
    def is_tuple(self) -> bool:
        return any("NamedTuple" in cls._base_names for cls in self.classes)

    @property
    def is_dict(self) -> bool:
        return any("TypedDict" in cls._base_names for cls in self.classes)

    @cached_property
    def is_record(self) -> bool:
        """Whether its constructor is made from its fields."""
        is_dataclass = "dataclass" in decorators_of(self.node)
        return is_dataclass or self.is_dict or "NamedTuple" in self._base_names

    @cached_property
    def fields(self) -> dict[str, Field]:
        """The attributes that its body, or that of an ancestor, annotates."""
        return {
            node.target.id: Field(cls, node)
            for cls in self.classes[::-1]
            for node in cls.node.body
            if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name)
        }

    @cached_property
    def declarations(self) -> dict[str, Field]:
        """Its fields, and the attributes that a constructor annotates."""
        found = {}
        for cls in self.classes[::-1]:
            for routine in cls.scope.bindings.get("__init__", []):
                for node in getattr(routine, "body", []):
                    match node:
                        case ast.AnnAssign(ast.Attribute(ast.Name("self"), name)):
                            found[name] = Field(cls, node)
        return found | self.fields

    def is_volatile(self, name: str) -> bool:
        """Whether anything but a constructor assigns an attribute of this name."""
        return name in self._volatile

    @cached_property
    def _volatile(self) -> set[str]:
        return self._program.source.volatile.union(*[cls.source.volatile for cls in self.classes])

    def member(self, name: str, after: Class | None = None) -> tuple[Class, ast.AST] | None:
        """The class that defines a name, and the statement. That is the class itself if unclear."""
        start = self.classes.index(after) + 1 if after in self.classes else 0
        for cls in self.classes[start:]:
            if not (found := cls.scope.bindings.get(name)):
                continue
            found = [x for x in found if not isinstance(x, ast.AnnAssign) or x.value]
            found = [x for x in found if {"overload", "setter"}.isdisjoint(decorators_of(x))]
            if found:
                return cls, found[0] if len(found) == 1 else cls.node
        return None

    def defines(self, name: str) -> bool:
        return self.member(name) is not None

    @cached_property
    def overridden(self) -> frozenset[str]:
        """The members that a subclass here or in the module being checked replaces."""
        family, names = {self.name}, set[str]()
        for source in dict.fromkeys([self.source, self._program.source]):
            for node in source.classes:
                if node is not self.node and family.intersection(map(last_name, node.bases)):
                    family.add(node.name)
                    names |= source.scopes[node].bindings.keys() | source.scopes[node].attributes
        return frozenset(names - {"__init__"})


def is_tensor_class(value: Value) -> bool:
    is_ours = isinstance(value, External) and value.fullname.startswith("tensorkit.")
    return is_ours and getattr(value, "name", "") in ("Tensor", "TensorOf", "Parameter", "Buffer")


def layer_name(value: Value) -> str:
    is_layer = isinstance(value, External) and value.fullname.startswith("tensorkit.nn.modules.")
    return value.name if is_layer and isinstance(value, External) else ""
