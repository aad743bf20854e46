"""The named tuples that ops return."""

from __future__ import annotations

from typing import Generic, NamedTuple

from tensorkit._core.tensor import D, Tensor
from tensorkit._dtypes.classes import Int32, Int64


class ValuesAndIndices(NamedTuple, Generic[D]):
    values: Tensor[D]
    indices: Tensor[Int64]


class MinAndMax(NamedTuple, Generic[D]):
    min: Tensor[D]
    max: Tensor[D]


class MantissaAndExponent(NamedTuple, Generic[D]):
    mantissa: Tensor[D]
    exponent: Tensor[Int32]
