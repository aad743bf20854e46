"""Functions from dtypes to dtypes, and expressions built from them.

The run time evaluates these terms, the stub generator and the docs print them, and the mypy plugin
compares them. None of those holds a rule of its own.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import NamedTuple, TypeAlias

from tensorkit._dtypes import classes as d
from tensorkit._dtypes.classes import DType
from tensorkit._errors import DTypeError

# The promotion lattice: each dtype, and those directly above it.
LATTICE: dict[DType, tuple[DType, ...]] = {
    d.bool_: (d.uint8, d.int8),
    d.uint8: (d.int16,),
    d.int8: (d.int16,),
    d.int16: (d.int32,),
    d.int32: (d.int64,),
    d.int64: (d.float16, d.bfloat16),
    d.float16: (d.float32, d.complex32),
    d.bfloat16: (d.float32,),
    d.float32: (d.float64, d.complex64),
    d.float64: (d.complex128,),
    d.complex32: (d.complex64,),
    d.complex64: (d.complex128,),
    d.complex128: (),
}


@cache
def _at_or_above(dtype: DType) -> frozenset[DType]:
    return frozenset({dtype}.union(*map(_at_or_above, LATTICE[dtype])))


@cache
def promote(a: DType, b: DType) -> DType:
    """The lowest dtype of the lattice that is at or above both."""
    if a is b:
        return a
    for own, other in ((a, b), (b, a)):
        if isinstance(own, d.StorageDType):
            raise DTypeError(
                f"cannot mix {own._name}, which has no promotion, with {other._name}; "
                "convert one with .to()"
            )
    return max(_at_or_above(a) & _at_or_above(b), key=lambda dtype: len(_at_or_above(dtype)))


def can_cast(source: DType, target: DType) -> bool:
    return source._category <= target._category


class Variable(NamedTuple):
    position: int


class Apply(NamedTuple):
    function: TypeFunction
    arguments: tuple[Term, ...]


Term: TypeAlias = DType | Variable | Apply


class TypeFunction:
    """A named function on dtypes. Calling it builds a term; `compute` gives a dtype."""

    def __init__(self, name: str, arity: int, compute: Callable[..., DType]) -> None:
        self.name = name
        self.arity = arity
        self.compute = compute

    def __call__(self, *arguments: Term) -> Apply:
        return Apply(self, arguments)


def _replacing(name: str, changes: dict[DType, DType]) -> TypeFunction:
    return TypeFunction(
        name, 1, ({dtype: dtype for dtype in d.BY_INDEX.values()} | changes).__getitem__
    )


PROMOTED = TypeFunction("Promoted", 2, promote)
FLOAT_PROMOTED = _replacing(
    "FloatPromoted", {x: d.float32 for x in d.BY_INDEX.values() if x._category < 2}
)
COMPLEX_TO_REAL = _replacing(
    "ComplexToReal", {d.complex32: d.float16, d.complex64: d.float32, d.complex128: d.float64}
)
BOOL_TO_INT64 = _replacing("BoolToInt64", {d.bool_: d.int64})
# `any` and `all` keep uint8, from the days when it was PyTorch's mask dtype.
TRUTH = _replacing("Truth", {dtype: d.bool_ for dtype in d.ALL if dtype is not d.uint8})
WEIGHTED = _replacing("Weighted", {dtype: d.float64 for dtype in d.ALL if dtype is not d.float32})

FUNCTIONS = (PROMOTED, FLOAT_PROMOTED, COMPLEX_TO_REAL, BOOL_TO_INT64, TRUTH, WEIGHTED)

# A Python scalar has a category and no width, so its "dtype" is its type.
ScalarKind: TypeAlias = type[bool] | type[int] | type[float] | type[complex]
Kind: TypeAlias = DType | ScalarKind
SCALAR_KINDS: tuple[ScalarKind, ...] = (bool, int, float, complex)


def promote_with_scalar(term: Term, kind: ScalarKind) -> Term:
    """What a tensor's dtype becomes when it meets a Python scalar."""
    if kind is bool:
        return term
    if kind is int:
        return BOOL_TO_INT64(term)
    floating = FLOAT_PROMOTED(term)
    return floating if kind is float else PROMOTED(floating, d.complex32)


def common_term(tensors: Sequence[Term], scalars: Sequence[ScalarKind]) -> Term:
    """The dtype that these operands promote to."""
    joined: Term = reduce(PROMOTED, tensors[1:], tensors[0]) if tensors else d.bool_
    return promote_with_scalar(joined, max(scalars, key=SCALAR_KINDS.index, default=bool))


def common_dtype(kinds: Sequence[Kind]) -> DType:
    tensors = [kind for kind in kinds if isinstance(kind, DType)]
    scalars = [kind for kind in kinds if not isinstance(kind, DType)]
    return evaluate(common_term(tensors, scalars))


def evaluate(term: Term, values: Sequence[DType] = ()) -> DType:
    if isinstance(term, Apply):
        return term.function.compute(*[evaluate(part, values) for part in term.arguments])
    return values[term.position] if isinstance(term, Variable) else term


def substitute(term: Term, values: Sequence[Term]) -> Term:
    if isinstance(term, Apply):
        return term.function(*[substitute(part, values) for part in term.arguments])
    return values[term.position] if isinstance(term, Variable) else term


def spell(term: Term, names: Sequence[str]) -> str:
    """The term as a user would write it in an annotation."""
    if isinstance(term, Apply):
        return f"{term.function.name}[{', '.join(spell(part, names) for part in term.arguments)}]"
    return names[term.position] if isinstance(term, Variable) else type(term).__name__
