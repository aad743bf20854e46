"""The dtypes inside a composite that must round only once."""

from __future__ import annotations

from tensorkit._backends.arrays import WIDENED
from tensorkit._core.promotion import common_of, kinds_of, promoted_by_mode
from tensorkit._dispatch.annotations import Operand, Scalar
from tensorkit._dtypes.classes import DType
from tensorkit._dtypes.rule import Resolution, Rule
from tensorkit._ops.creation.conversion import to


def common_in_mode(*tensors: Operand) -> DType:
    """The dtype that tensors promote to in the current promotion mode."""
    return promoted_by_mode(tensors) or common_of(tensors)


def resolve_dtype(rule: Rule, *operands: Operand | Scalar | None) -> Resolution:
    """What a rule makes of these operands in the current promotion mode."""
    given = [operand for operand in operands if operand is not None]
    return rule.resolve(kinds_of(given), None, promoted_by_mode(given))


def to_dtype(tensor: Operand, dtype: DType) -> Operand:
    return tensor if tensor.dtype is dtype else to(tensor, dtype)


def to_opmath(tensor: Operand, dtype: DType | None = None) -> Operand:
    """`tensor` in the dtype that work on `dtype`, or on its own, is done in."""
    dtype = dtype or tensor.dtype
    return to_dtype(tensor, WIDENED.get(dtype, dtype))
