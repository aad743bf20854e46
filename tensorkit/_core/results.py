"""The named tuples that ops return."""

from __future__ import annotations

from typing import Any, Generic, NamedTuple

from typing_extensions import TypeVar

from tensorkit._core.tensor import AnyD, Tensor
from tensorkit._dtypes.classes import AnyDType, Int32, Int64

_Vector = TypeVar("_Vector", bound=AnyDType, default=Any)
_Part = TypeVar("_Part", bound=AnyDType, default=Any)


class ValuesAndIndices(NamedTuple, Generic[AnyD]):
    values: Tensor[AnyD]
    indices: Tensor[Int64]


class MinAndMax(NamedTuple, Generic[AnyD]):
    min: Tensor[AnyD]
    max: Tensor[AnyD]


class MantissaAndExponent(NamedTuple, Generic[AnyD]):
    mantissa: Tensor[AnyD]
    exponent: Tensor[Int32]


class SignAndLog(NamedTuple, Generic[AnyD, _Part]):
    sign: Tensor[AnyD]
    logabsdet: Tensor[_Part]


class FactorAndInfo(NamedTuple, Generic[AnyD]):
    L: Tensor[AnyD]
    info: Tensor[Int32]


class InverseAndInfo(NamedTuple, Generic[AnyD]):
    inverse: Tensor[AnyD]
    info: Tensor[Int32]


class QR(NamedTuple, Generic[AnyD]):
    Q: Tensor[AnyD]
    R: Tensor[AnyD]


class PLU(NamedTuple, Generic[AnyD]):
    P: Tensor[AnyD]
    L: Tensor[AnyD]
    U: Tensor[AnyD]


class LUAndPivots(NamedTuple, Generic[AnyD]):
    LU: Tensor[AnyD]
    pivots: Tensor[Int32]


class Eigenpairs(NamedTuple, Generic[AnyD, _Vector]):
    eigenvalues: Tensor[AnyD]
    eigenvectors: Tensor[_Vector]


class SVD(NamedTuple, Generic[AnyD, _Part]):
    U: Tensor[AnyD]
    S: Tensor[_Part]
    Vh: Tensor[AnyD]


class USV(NamedTuple, Generic[AnyD, _Part]):
    U: Tensor[AnyD]
    S: Tensor[_Part]
    V: Tensor[AnyD]


class LeastSquares(NamedTuple, Generic[AnyD, _Part]):
    solution: Tensor[AnyD]
    residuals: Tensor[_Part]
    rank: Tensor[Int64]
    singular_values: Tensor[_Part]


class Histogram(NamedTuple, Generic[AnyD]):
    hist: Tensor[AnyD]
    bin_edges: Tensor[AnyD]
