"""The gamma distribution."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Self, overload

import tensorkit as tk
from tensorkit import Float32, Tensor
from tensorkit.distributions import constraints
from tensorkit.distributions._shared import (
    F,
    Plain,
    parameters,
)
from tensorkit.distributions.constraints import Constraint
from tensorkit.distributions.distribution import Distribution


class Gamma(Distribution[F]):
    r"""The gamma distribution, with the shape parameter ``concentration`` and a ``rate``.

    .. math:: p(x) = \frac{\beta^\alpha}{\Gamma(\alpha)} x^{\alpha - 1} e^{-\beta x}

    A draw from ``rsample`` moves with the parameters so as to keep its quantile. It has a first
    derivative in ``concentration``, and no second.

    >>> tk.distributions.Gamma(3.0, 2.0).variance
    tensor(0.75, dtype=float32)
    """

    arg_constraints: Mapping[str, Constraint] = {
        "concentration": constraints.positive,
        "rate": constraints.positive,
    }
    support = constraints.nonnegative
    has_rsample = True
    concentration: Tensor[F]
    rate: Tensor[F]

    @overload
    def __init__(
        self, concentration: Tensor[F], rate: Tensor[F] | Plain, validate_args: bool | None = None
    ) -> None: ...
    @overload
    def __init__(
        self, concentration: Plain, rate: Tensor[F], validate_args: bool | None = None
    ) -> None: ...
    @overload
    def __init__(
        self: Gamma[Float32], concentration: Plain, rate: Plain, validate_args: bool | None = None
    ) -> None: ...
    def __init__(
        self, concentration: object, rate: object, validate_args: bool | None = None
    ) -> None:
        self.concentration, self.rate = parameters(self, concentration, rate)
        super().__init__(self.concentration.shape, validate_args=validate_args)

    def expand(self, batch_shape: Sequence[int], _instance: Self | None = None) -> Self:
        return self._expanded(Gamma, batch_shape, _instance)

    @property
    def mean(self) -> Tensor[F]:
        return self.concentration / self.rate

    @property
    def mode(self) -> Tensor[F]:
        return ((self.concentration - 1) / self.rate).clamp(min=0)

    @property
    def variance(self) -> Tensor[F]:
        return self.concentration / self.rate.square()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor[F]:
        concentration = self.concentration.expand(self._extended_shape(sample_shape))
        standard: Tensor[F] = tk._standard_gamma(concentration)
        return (standard / self.rate).clamp(min=tk.finfo(self.rate.dtype).tiny)

    def log_prob(self, value: Tensor[F]) -> Tensor[F]:
        concentration, rate = self.concentration, self.rate
        value = self._checked(tk.as_tensor(value, rate.dtype, rate.device))
        constant = concentration * rate.log() - concentration.lgamma()
        return constant + (concentration - 1).xlogy(value) - rate * value

    def cdf(self, value: Tensor[F]) -> Tensor[F]:
        return self.concentration.igamma(self.rate * self._checked(value))

    def entropy(self) -> Tensor[F]:
        shape = self.concentration
        return shape - self.rate.log() + shape.lgamma() + (1 - shape) * shape.digamma()
