"""The uniform distribution."""

from __future__ import annotations

import math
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


class Uniform(Distribution[F]):
    """The uniform distribution from ``low`` up to ``high``, which is left out.

    >>> tk.distributions.Uniform(0.0, 4.0).cdf(tk.tensor([1.0, 3.0]))
    tensor([0.25, 0.75], dtype=float32)
    """

    arg_constraints: Mapping[str, Constraint] = {
        "low": constraints.dependent,
        "high": constraints.dependent,
    }
    has_rsample = True
    low: Tensor[F]
    high: Tensor[F]

    @overload
    def __init__(
        self, low: Tensor[F], high: Tensor[F] | Plain, validate_args: bool | None = None
    ) -> None: ...
    @overload
    def __init__(self, low: Plain, high: Tensor[F], validate_args: bool | None = None) -> None: ...
    @overload
    def __init__(
        self: Uniform[Float32], low: Plain, high: Plain, validate_args: bool | None = None
    ) -> None: ...
    def __init__(self, low: object, high: object, validate_args: bool | None = None) -> None:
        self.low, self.high = parameters(self, low, high)
        super().__init__(self.low.shape, validate_args=validate_args)
        if self._validate_args:
            self._require("low", self.low, constraints.less_than(self.high))

    def expand(self, batch_shape: Sequence[int], _instance: Self | None = None) -> Self:
        return self._expanded(Uniform, batch_shape, _instance)

    @constraints.dependent_property
    def support(self) -> Constraint:
        return constraints.interval(self.low, self.high)

    @property
    def mean(self) -> Tensor[F]:
        return (self.low + self.high) / 2

    @property
    def mode(self) -> Tensor[F]:
        return self.high * math.nan

    @property
    def stddev(self) -> Tensor[F]:
        return (self.high - self.low) / math.sqrt(12)

    @property
    def variance(self) -> Tensor[F]:
        return (self.high - self.low).square() / 12

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor[F]:
        low, high, shape = self.low, self.high, self._extended_shape(sample_shape)
        draws = low + tk.rand(shape, dtype=low.dtype, device=low.device) * (high - low)
        # Rounding can reach the end that is left out, where the density is 0.
        last = high.detach().nextafter(low.detach()).maximum(low.detach())
        return draws - (draws.detach() - last).relu()

    def log_prob(self, value: Tensor[F]) -> Tensor[F]:
        is_inside = (self.low <= self._checked(value)) & (self.high > value)
        return (-self.entropy()).where(is_inside, -math.inf)

    def cdf(self, value: Tensor[F]) -> Tensor[F]:
        return ((self._checked(value) - self.low) / (self.high - self.low)).clamp(0, 1)

    def icdf(self, value: Tensor[F]) -> Tensor[F]:
        return self.low + (self.high - self.low) * value

    def entropy(self) -> Tensor[F]:
        return (self.high - self.low).log()
