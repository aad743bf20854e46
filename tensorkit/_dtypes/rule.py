"""A dtype rule: which operands an op accepts, what it computes in and what it returns."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, TypeAlias

from tensorkit._dtypes import classes as d
from tensorkit._dtypes.classes import DType
from tensorkit._dtypes.terms import (
    PROMOTED,
    SCALAR_KINDS,
    Kind,
    ScalarKind,
    Term,
    Variable,
    common_dtype,
    evaluate,
    promote,
)
from tensorkit._errors import DTypeError

# In a rule's terms: the dtype that the operands promote to.
COMMON = Variable(0)

Accepted: TypeAlias = type[DType] | tuple[type[DType], ...]

# What becomes of a Python scalar that the compute dtype cannot hold. PyTorch differs by op.
#   wrap: integers wrap around and floats round.
#   wide: as wrap, but half precision keeps the scalar in 32 bits.
#   fit: an error.
#   fit integers: an error for integers; floats round, to infinity if need be.
ScalarPolicy: TypeAlias = Literal["wrap", "wide", "fit", "fit integers"]

_DESCRIPTIONS: dict[Accepted, str] = {
    d.Number: "an integer, floating or complex",
    d.Real: "a real",
    d.RealNumber: "an integer or floating",
    d.Exact: "a bool or integer",
    d.Inexact: "a floating or complex",
    d.Integer: "an integer",
    d.Floating: "a floating",
    d.Complex: "a complex",
}


class Resolution(NamedTuple):
    compute: DType
    results: tuple[DType, ...]


class Rule(NamedTuple):
    result: Term
    # The dtype that operands are cast to. None means the result's.
    compute: Term | None = None
    # The dtypes of any results after the first.
    extra: tuple[Term, ...] = ()
    # What every operand must be.
    each: Accepted = DType
    # What the operands at `among` must promote to.
    common: Accepted = DType
    among: tuple[int, ...] | None = None
    # The tensor operands must share a dtype, which no scalar may lift.
    same: bool = False
    # What `dtype=` must be. None means the same as `common`.
    requested: Accepted | None = None
    # The operands are values to store, so a complex one needs `dtype=` to be complex.
    stores_scalars: bool = False
    # `dtype=` may only widen the input, and the result term applies to it.
    widens_only: bool = False
    scalars: ScalarPolicy = "wrap"
    # Advice for a refusal, where the usual advice would mislead.
    cure: str = ""

    def with_extra(self, *extra: Term) -> Rule:
        return self._replace(extra=extra)

    def resolve(
        self,
        kinds: Sequence[Kind],
        requested: DType | None = None,
        common: DType | None = None,
        storage: type[d.StorageDType] | None = None,
    ) -> Resolution:
        """Apply the rule, or raise.

        `common` overrides the standard promotion of `kinds`. Storage dtypes are refused, but for
        those of the family `storage`.
        """
        if any(isinstance(kind, d.StorageDType) for kind in (*kinds, requested)):
            check_storage((*kinds, requested), storage)
            return self._resolve_stored(kinds, requested)
        common = common or common_dtype(kinds)
        for kind in kinds:
            if not isinstance(common_dtype([kind]), self.each):
                raise self._refusal(self.each, [kind], self.cure if self.common is DType else "")
        if self.same and any(isinstance(kind, DType) and kind is not common for kind in kinds):
            raise _mixture(kinds)
        if requested is not None:
            return self._resolve_requested(common, requested)
        judged = kinds if self.among is None else [kinds[position] for position in self.among]
        if not isinstance(common if self.among is None else common_dtype(judged), self.common):
            raise self._refusal(self.common, judged, self.cure)
        results = tuple(evaluate(term, [common]) for term in (self.result, *self.extra))
        return Resolution(evaluate(self.compute or self.result, [common]), results)

    def _resolve_stored(self, kinds: Sequence[Kind], requested: DType | None) -> Resolution:
        if self.result == PROMOTED(COMMON, d.int64):  # A sum takes them as any integer.
            check_storage([requested], None)
            return self.resolve([d.int64], requested)
        common = d.complex64 if complex in kinds else common_dtype(kinds)
        if requested is not None:
            return self._resolve_requested(common, requested)
        if self.result == COMMON and not isinstance(common, d.StorageDType):
            check_storage(kinds, None)  # A scalar would lift it.
        result = evaluate(self.result, [common])
        return Resolution(evaluate(self.compute or result, [common]), (result,))

    def _resolve_requested(self, common: DType, requested: DType) -> Resolution:
        accepted = self.requested or self.common
        if not isinstance(requested, accepted):
            raise DTypeError(f"needs {_adjective(accepted)} dtype, got dtype={requested._name}")
        if self.stores_scalars and common.is_complex and not requested.is_complex:
            raise DTypeError(f"cannot store a complex number as {requested._name}")
        if not self.widens_only:
            return Resolution(requested, (requested,))
        if requested._category != common._category or promote(common, requested) is not requested:
            raise DTypeError(
                f"needs a dtype of the input's kind and at least its width, got "
                f"dtype={requested._name} for {common._name}; convert the input with .to()"
            )
        return Resolution(requested, (evaluate(self.result, [requested]),))

    def _refusal(self, accepted: Accepted, kinds: Sequence[Kind], cure: str) -> DTypeError:
        got = common_dtype(kinds)
        if not cure and got.is_complex and isinstance(d.float32, accepted):
            cure = "take .real or .abs() first"
        elif not cure and isinstance(d.int64, accepted):
            cure = "call .long()"
        elif not cure:
            cure = "call .float()" if isinstance(d.float32, accepted) else "convert with .to()"
        return DTypeError(f"needs {_adjective(accepted)} tensor, got {describe(kinds)}; {cure}")


def check_storage(values: Iterable[object], family: type[d.StorageDType] | None) -> None:
    """Refuse any storage dtype among the values that is not of this family."""
    for value in values:
        if isinstance(value, d.StorageDType) and not (family and isinstance(value, family)):
            raise DTypeError(
                f"cannot compute with {value._name}, which only stores values; {value._cure}"
            )


def _mixture(kinds: Sequence[Kind]) -> DTypeError:
    message = f"needs operands of one dtype, got {describe(kinds)}; convert with .to()"
    if len({kind._category for kind in kinds if isinstance(kind, DType)}) == 1:
        # In ported code, this is where the one difference from PyTorch's promotion shows.
        message += (
            ". A 0-dim operand promotes here, so one may have widened a tensor earlier; "
            'tk.promotion("torch") follows PyTorch'
        )
    return DTypeError(message)


def _adjective(accepted: Accepted) -> str:
    if isinstance(accepted, tuple):
        *first, last = (dtype._name for dtype in accepted)
        return f"a {', '.join(first)} or {last}"
    return _DESCRIPTIONS[accepted]


def describe(kinds: Sequence[Kind]) -> str:
    return " and ".join(
        kind._name if isinstance(kind, DType) else f"a Python {kind.__name__}" for kind in kinds
    )


def widest_factor(result: DType) -> ScalarKind:
    """The widest scalar that may scale an operand, as `alpha` does, without changing the dtype."""
    return SCALAR_KINDS[max(result._category, 1)]


def widest_fill(result: DType) -> ScalarKind:
    """The widest scalar that may be stored in this dtype. Floats truncate to integers."""
    return complex if result.is_complex else float
