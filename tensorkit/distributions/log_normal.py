"""The log-normal distribution."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Self, overload

from tensorkit import Float32, Tensor
from tensorkit.distributions import constraints
from tensorkit.distributions._shared import (
    F,
    Plain,
    parameters,
)
from tensorkit.distributions.constraints import Constraint
from tensorkit.distributions.distribution import Distribution
from tensorkit.distributions.normal import Normal


class LogNormal(Distribution[F]):
    """The distribution of a number whose logarithm is ``Normal(loc, scale)``.

    >>> tk.distributions.LogNormal(0.0, 1.0).mean
    tensor(1.6487, dtype=float32)
    """

    arg_constraints: Mapping[str, Constraint] = {
        "loc": constraints.real,
        "scale": constraints.positive,
    }
    support = constraints.positive
    has_rsample = True
    loc: Tensor[F]
    scale: Tensor[F]

    @overload
    def __init__(
        self, loc: Tensor[F], scale: Tensor[F] | Plain, validate_args: bool | None = None
    ) -> None: ...
    @overload
    def __init__(self, loc: Plain, scale: Tensor[F], validate_args: bool | None = None) -> None: ...
    @overload
    def __init__(
        self: LogNormal[Float32], loc: Plain, scale: Plain, validate_args: bool | None = None
    ) -> None: ...
    def __init__(self, loc: object, scale: object, validate_args: bool | None = None) -> None:
        self.loc, self.scale = parameters(self, loc, scale)
        super().__init__(self.loc.shape, validate_args=validate_args)

    def expand(self, batch_shape: Sequence[int], _instance: Self | None = None) -> Self:
        return self._expanded(LogNormal, batch_shape, _instance)

    @property
    def base_dist(self) -> Normal[F]:
        """The distribution of the logarithm."""
        return Normal(self.loc, self.scale, validate_args=False)

    @property
    def mean(self) -> Tensor[F]:
        return (self.loc + self.scale.square() / 2).exp()

    @property
    def mode(self) -> Tensor[F]:
        return (self.loc - self.scale.square()).exp()

    @property
    def variance(self) -> Tensor[F]:
        return self.scale.square().expm1() * (2 * self.loc + self.scale.square()).exp()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor[F]:
        return self.base_dist.rsample(sample_shape).exp()

    def log_prob(self, value: Tensor[F]) -> Tensor[F]:
        logarithm = self._checked(value).log()
        return self.base_dist.log_prob(logarithm) - logarithm

    def cdf(self, value: Tensor[F]) -> Tensor[F]:
        return self.base_dist.cdf(self._checked(value).log())

    def icdf(self, value: Tensor[F]) -> Tensor[F]:
        return self.base_dist.icdf(value).exp()

    def entropy(self) -> Tensor[F]:
        return self.base_dist.entropy() + self.loc
