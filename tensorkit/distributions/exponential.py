"""The exponential distribution."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Self, overload

import tensorkit as tk
from tensorkit import Float32, Tensor
from tensorkit.distributions import constraints
from tensorkit.distributions._shared import (
    F,
    Plain,
    exponentials,
    parameters,
)
from tensorkit.distributions.constraints import Constraint
from tensorkit.distributions.distribution import Distribution


class Exponential(Distribution[F]):
    r"""The distribution of the wait for an event that happens at a steady ``rate``.

    .. math:: p(x) = \lambda e^{-\lambda x}

    >>> tk.distributions.Exponential(2.0).mean
    tensor(0.5, dtype=float32)
    """

    arg_constraints: Mapping[str, Constraint] = {"rate": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True
    rate: Tensor[F]

    @overload
    def __init__(self, rate: Tensor[F], validate_args: bool | None = None) -> None: ...
    @overload
    def __init__(
        self: Exponential[Float32], rate: Plain, validate_args: bool | None = None
    ) -> None: ...
    def __init__(self, rate: object, validate_args: bool | None = None) -> None:
        (self.rate,) = parameters(self, rate)
        super().__init__(self.rate.shape, validate_args=validate_args)

    def expand(self, batch_shape: Sequence[int], _instance: Self | None = None) -> Self:
        return self._expanded(Exponential, batch_shape, _instance)

    @property
    def mean(self) -> Tensor[F]:
        return self.rate.reciprocal()

    @property
    def mode(self) -> Tensor[F]:
        return tk.zeros_like(self.rate)

    @property
    def stddev(self) -> Tensor[F]:
        return self.rate.reciprocal()

    @property
    def variance(self) -> Tensor[F]:
        return self.rate.reciprocal().square()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor[F]:
        waits = exponentials(self._extended_shape(sample_shape), self.rate)
        return waits.to(self.rate.dtype) / self.rate

    def log_prob(self, value: Tensor[F]) -> Tensor[F]:
        return self.rate.log() - self.rate * self._checked(value)

    def cdf(self, value: Tensor[F]) -> Tensor[F]:
        return -(-self.rate * self._checked(value)).expm1()

    def icdf(self, value: Tensor[F]) -> Tensor[F]:
        return -(-value).log1p() / self.rate

    def entropy(self) -> Tensor[F]:
        return 1 - self.rate.log()
