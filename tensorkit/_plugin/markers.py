"""Translates between mypy's types and dtype terms.

A marker is an opaque generic class, such as `Promoted[A, B]`, that stands for a term over type
variables. The stubs declare one for each type function and family.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import zip_longest
from typing import TypeAlias

from mypy.nodes import SymbolNode, SymbolTableNode, TypeInfo
from mypy.type_visitor import TypeTranslator
from mypy.types import (
    AnyType,
    Instance,
    ProperType,
    Type,
    TypeAliasType,
    TypeVarType,
    UnionType,
    get_proper_type,
)

from tensorkit._dtypes import algebra, classes
from tensorkit._dtypes.classes import ALL, FAMILIES, STORAGE, DType, members
from tensorkit._dtypes.terms import FUNCTIONS, Apply, Term, Variable

Lookup: TypeAlias = Callable[[str], SymbolTableNode | None]

_CLASSES = "tensorkit._dtypes.classes"
_MARKERS = "tensorkit._dtypes.markers"
_FUNCTIONS = {function.name: function for function in FUNCTIONS}
_MEMBERS = {f"{_CLASSES}.{cls.__name__}": members(cls) for cls in (*FAMILIES, *map(type, ALL))}


def is_marker(type_: ProperType) -> bool:
    return isinstance(type_, Instance) and type_.type.module_name == _MARKERS


class _MarkerSearch(TypeTranslator):  # mypy is compiled, and its query classes cannot be extended.
    def __init__(self) -> None:
        super().__init__()
        self.found = False
        self.is_generic = False
        self._aliases: set[SymbolNode] = set()

    def visit_instance(self, t: Instance, /) -> Type:
        self.found |= is_marker(t)
        self.translate_type_list(list(t.args))
        return t

    def visit_type_var(self, t: TypeVarType, /) -> Type:
        self.is_generic |= bool(domain(t))
        return t

    def visit_type_alias_type(self, t: TypeAliasType, /) -> Type:
        if t.alias and t.alias not in self._aliases:
            self._aliases.add(t.alias)
            t.alias.target.accept(self)
        self.translate_type_list(t.args)
        return t


def holds_marker(type_: Type) -> bool:
    search = _MarkerSearch()
    type_.accept(search)
    return search.found


def depends_on_dtypes(type_: Type) -> bool:
    """Whether it holds a marker, or a type variable for a dtype."""
    search = _MarkerSearch()
    type_.accept(search)
    return search.found or search.is_generic


def leaves(type_: Type) -> Iterator[ProperType]:
    """What a nest of markers is applied to."""
    proper = get_proper_type(type_)
    if isinstance(proper, Instance) and is_marker(proper):
        for argument in proper.args:
            yield from leaves(argument)
    else:
        yield proper


def domain(type_: Type) -> tuple[DType, ...]:
    """The dtypes that a type allows. None at all if it is not a dtype."""
    proper = get_proper_type(type_)
    if isinstance(proper, Instance):
        return _MEMBERS.get(proper.type.fullname, ())
    if isinstance(proper, TypeVarType | UnionType):
        parts = (
            proper.items if isinstance(proper, UnionType) else proper.values or [proper.upper_bound]
        )
        if any(map(storage_domain, parts)):
            return ()
        allowed = {dtype for part in parts for dtype in domain(part)}
        return tuple(dtype for dtype in ALL if dtype in allowed)
    return ALL if isinstance(proper, AnyType) else ()


def storage_domain(type_: Type) -> list[DType]:
    """The storage dtypes that a type allows."""
    proper = get_proper_type(type_)
    if isinstance(proper, TypeVarType | UnionType):
        parts = (
            proper.items if isinstance(proper, UnionType) else proper.values or [proper.upper_bound]
        )
        return [dtype for part in parts for dtype in storage_domain(part)]
    is_ours = isinstance(proper, Instance) and proper.type.module_name == _CLASSES
    name = proper.type.name if isinstance(proper, Instance) and is_ours else "DType"
    return [x for x in STORAGE if name != "DType" and isinstance(x, getattr(classes, name))]


def class_named(lookup: Lookup, fullname: str) -> TypeInfo:
    symbol = lookup(fullname)
    assert symbol is not None and isinstance(symbol.node, TypeInfo), fullname
    return symbol.node


def marker_class(lookup: Lookup, function: str, family: type[DType] = DType) -> TypeInfo:
    return class_named(lookup, f"{_MARKERS}.{family.__name__.lower()}.{function}")


def dtype_class(lookup: Lookup, cls: type[DType]) -> Instance:
    return Instance(class_named(lookup, f"{_CLASSES}.{cls.__name__}"), [])


class Reading:
    """Dtypes and nests of markers, read as terms over one list of variables."""

    def __init__(self, dtypes: Sequence[Type], keys: Sequence[Hashable] = ()) -> None:
        """Families and unions with equal `keys` are known to be one dtype."""
        named = {x.id: x for dtype in dtypes for x in leaves(dtype) if isinstance(x, TypeVarType)}
        ordered = sorted(named.values(), key=lambda v: (v.name, v.id.namespace, v.id.raw_id))
        self._positions: dict[Hashable, int] = {v.id: place for place, v in enumerate(ordered)}
        # Type variables first. Then each `Any`, family or union: some dtype that has no name.
        self.variables: list[ProperType] = [*ordered]
        self.terms = [self._read(dtype, key) for dtype, key in zip_longest(dtypes, keys)]
        self.domains = tuple(map(domain, self.variables))

    def _read(self, type_: Type, key: Hashable = None) -> Term:
        proper = get_proper_type(type_)
        if isinstance(proper, Instance) and is_marker(proper):
            return _FUNCTIONS[proper.type.name](*map(self._read, proper.args))
        if isinstance(proper, TypeVarType):
            return Variable(self._positions[proper.id])
        if len(allowed := domain(proper)) == 1:
            return allowed[0]
        key = object() if key is None else (key, proper)
        if key not in self._positions:
            self._positions[key] = len(self.variables)
            self.variables.append(proper)
        return Variable(self._positions[key])

    def write(self, term: Term, lookup: Lookup) -> Type:
        """A term over the same variables, as a type."""
        # Only the outermost marker's family counts. Inner ones repeat it, because mypy prints
        # whole paths when a message has two classes of one name.
        family = algebra.family(term, self.domains)

        def written(term: Term) -> Type:
            if isinstance(term, Apply):
                info = marker_class(lookup, term.function.name, family)
                return Instance(info, list(map(written, term.arguments)))
            if isinstance(term, Variable):
                return self.variables[term.position]
            return dtype_class(lookup, type(term))

        return written(term)
