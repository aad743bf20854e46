"""The named tuples that ops return."""

from __future__ import annotations

from typing import Any, Generic, NamedTuple

from typing_extensions import TypeVar

from tensorkit._core.tensor import D, Tensor
from tensorkit._dtypes.classes import DType, Int32, Int64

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
