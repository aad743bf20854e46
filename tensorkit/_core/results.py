"""The named tuples that ops return."""

from __future__ import annotations

from typing import Any, Generic, NamedTuple

from typing_extensions import TypeVar

from tensorkit._core.tensor import D, Tensor
from tensorkit._dtypes.classes import DType, Int32, Int64

_Vector = TypeVar("_Vector", bound=DType, default=Any)
_Part = TypeVar("_Part", bound=DType, default=Any)


class ValuesAndIndices(NamedTuple, Generic[D]):
    values: Tensor[D]
    indices: Tensor[Int64]


class MinAndMax(NamedTuple, Generic[D]):
    min: Tensor[D]
    max: Tensor[D]


class MantissaAndExponent(NamedTuple, Generic[D]):
    mantissa: Tensor[D]
    exponent: Tensor[Int32]


class SignAndLog(NamedTuple, Generic[D, _Part]):
    sign: Tensor[D]
    logabsdet: Tensor[_Part]


class FactorAndInfo(NamedTuple, Generic[D]):
    L: Tensor[D]
    info: Tensor[Int32]


class InverseAndInfo(NamedTuple, Generic[D]):
    inverse: Tensor[D]
    info: Tensor[Int32]


class QR(NamedTuple, Generic[D]):
    Q: Tensor[D]
    R: Tensor[D]


class PLU(NamedTuple, Generic[D]):
    P: Tensor[D]
    L: Tensor[D]
    U: Tensor[D]


class LUAndPivots(NamedTuple, Generic[D]):
    LU: Tensor[D]
    pivots: Tensor[Int32]


class Eigenpairs(NamedTuple, Generic[D, _Vector]):
    eigenvalues: Tensor[D]
    eigenvectors: Tensor[_Vector]


class SVD(NamedTuple, Generic[D, _Part]):
    U: Tensor[D]
    S: Tensor[_Part]
    Vh: Tensor[D]


class USV(NamedTuple, Generic[D, _Part]):
    U: Tensor[D]
    S: Tensor[_Part]
    V: Tensor[D]


class LeastSquares(NamedTuple, Generic[D, _Part]):
    solution: Tensor[D]
    residuals: Tensor[_Part]
    rank: Tensor[Int64]
    singular_values: Tensor[_Part]


class Histogram(NamedTuple, Generic[D]):
    hist: Tensor[D]
    bin_edges: Tensor[D]
