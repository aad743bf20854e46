"""How the stubs spell sets of dtypes, scalars, type variables and results."""

from __future__ import annotations

from collections.abc import Sequence

from tensorkit._dtypes import algebra
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.classes import ALL, FAMILIES, DType, members
from tensorkit._dtypes.rule import Accepted, Rule
from tensorkit._dtypes.terms import (
    BOOL_TO_INT64,
    COMPLEX_TO_REAL,
    FLOAT_PROMOTED,
    SCALAR_KINDS,
    Apply,
    Term,
    promote,
    spell,
)

EVERYTHING = frozenset(range(len(ALL)))
FAMILY_SETS = {frozenset(x._index for x in members(f)): f.__name__ for f in FAMILIES}
FAMILY_SETS[frozenset([d.bool_._index])] = "Bool"
INEXACT = frozenset(x._index for x in members(d.Inexact))
PUBLIC_FAMILIES = (
    d.Complex,
    d.Floating,
    d.Integer,
    d.Exact,
    d.Inexact,
    d.DType,
)  # Narrowest first.

STORAGE_FAMILIES = (d.StorageDType, d.WideUnsigned, d.Float8)  # Widest first.

# By rank. To a checker each also means the ranks below it.
SCALARS = ("_Truth", "_Whole", "_Fraction", "_AnyNumber")
# The same, or a 0-dim tensor.
VALUES = tuple(f"{name}Value" for name in SCALARS)

# By rank, without the ranks below. No type can leave bool out of int.
ONLY = {2: "_OnlyFloat", 3: "_OnlyComplex"}

# Each gives a family that it leaves alone, so their markers cannot nest without bound.
_MARKED = (FLOAT_PROMOTED, COMPLEX_TO_REAL, BOOL_TO_INT64)

# Classes that no tensor has, named for the error messages that they appear in.
NEEDS: dict[Accepted, str] = {
    d.DType: "_AnyDType",
    d.Number: "_NotBool",
    d.Real: "_NotComplex",
    d.RealNumber: "_IntegerOrFloating",
    d.Inexact: "_FloatingOrComplex",
    d.Exact: "_BoolOrInteger",
    d.Integer: "_AnIntegerDType",
    d.Floating: "_AFloatingDType",
    d.Complex: "_AComplexDType",
}
SAME_NEED = "_OneAcceptedDTypeForAllOperands"

NUMPY_SCALARS = {dtype: f"np.{name}" for name, dtype in d.BY_NAME.items()} | {
    d.bool_: "np.bool_",
    d.bfloat16: "_NumPyBFloat16",
    d.complex32: "_NumPyComplex32",
}
NUMPY_SCALARS |= {x: f"_NumPy{type(x).__name__}" for x in d.STORAGE if x.is_floating_point}


def _union(side: frozenset[int]) -> str:
    names, left = [], set(side)
    for family, name in FAMILY_SETS.items():
        if family <= side and family & left:
            names.append(name)
            left -= family
    return " | ".join(names + [type(ALL[index]).__name__ for index in sorted(left)])


def _lattice_aliases() -> dict[frozenset[int], str]:
    """Short names for everything at or below a dtype, where the union would be long."""
    below = {
        frozenset(x._index for x in ALL if promote(x, top) is top): f"_UpTo{type(top).__name__}"
        for top in ALL
    }
    return {side: name for side, name in below.items() if _union(side).count("|") > 1}


ALIASES = _lattice_aliases()


def alias_definitions() -> list[str]:
    return [f"{name}: TypeAlias = {_union(side)}" for side, name in ALIASES.items()]


def indices_of(dtypes: Sequence[DType]) -> frozenset[int]:
    return frozenset(dtype._index for dtype in dtypes)


def dtype_set(side: frozenset[int]) -> str:
    return ALIASES.get(side) or _union(side)


def need_of(rule: Rule) -> str:
    accepted = rule.common if rule.each is DType else rule.each
    return SAME_NEED if rule.same or isinstance(accepted, tuple) else NEEDS[accepted]


def type_variable(letter: str, side: frozenset[int]) -> str:
    return f"_{letter}{'' if side == EVERYTHING else FAMILY_SETS[side]}"


def _is_marked(term: Term) -> bool:
    if not isinstance(term, Apply):
        return True
    return term.function in _MARKED and all(map(_is_marked, term.arguments))


def marker(term: Term, names: Sequence[str], sides: Sequence[frozenset[int]]) -> str:
    """A term over type variables, as the narrowest family that holds it or a marker under that."""
    domains = tuple(tuple(ALL[index] for index in sorted(side)) for side in sides)
    term = algebra.simplify(term, domains)
    family = algebra.family(term, domains).__name__

    def text(term: Term) -> str:
        if not isinstance(term, Apply):
            return spell(term, names)
        return f"_m.{family.lower()}.{term.function.name}[{', '.join(map(text, term.arguments))}]"

    return text(term) if _is_marked(term) else family


def filled(returns: str, dtypes: Sequence[str]) -> str:
    return returns.replace("Result", dtypes[0]).replace("Second", dtypes[-1])


def concrete(returns: str, dtypes: Sequence[DType]) -> str:
    """The return annotation for known dtypes."""
    if returns == "Element[Result]":
        return SCALAR_KINDS[dtypes[0]._category].__name__
    if returns == "NumPyArray[Result]":
        return f"NDArray[{NUMPY_SCALARS[dtypes[0]]}]"
    return filled(returns, [type(dtype).__name__ for dtype in dtypes])
