"""The normal distribution."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Self, overload

import tensorkit as tk
from tensorkit import Float32, Tensor
from tensorkit.distributions import constraints
from tensorkit.distributions._shared import (
    LOG_TWO_PI,
    F,
    Plain,
    parameters,
)
from tensorkit.distributions.constraints import Constraint
from tensorkit.distributions.distribution import Distribution


class Normal(Distribution[F]):
    r"""The normal distribution, with the mean ``loc`` and the standard deviation ``scale``.

    .. math:: p(x) = \frac{1}{\sigma \sqrt{2 \pi}} e^{-(x - \mu)^2 / 2 \sigma^2}

    >>> tk.distributions.Normal(0.0, 1.0).log_prob(tk.tensor([0.0, 2.0]))
    tensor([-0.9189, -2.9189], dtype=float32)
    """

    arg_constraints: Mapping[str, Constraint] = {
        "loc": constraints.real,
        "scale": constraints.positive,
    }
    support = constraints.real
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
        self: Normal[Float32], loc: Plain, scale: Plain, validate_args: bool | None = None
    ) -> None: ...
    def __init__(self, loc: object, scale: object, validate_args: bool | None = None) -> None:
        self.loc, self.scale = parameters(self, loc, scale)
        super().__init__(self.loc.shape, validate_args=validate_args)

    def expand(self, batch_shape: Sequence[int], _instance: Self | None = None) -> Self:
        return self._expanded(Normal, batch_shape, _instance)

    @property
    def mean(self) -> Tensor[F]:
        return self.loc

    @property
    def mode(self) -> Tensor[F]:
        return self.loc

    @property
    def stddev(self) -> Tensor[F]:
        return self.scale

    @property
    def variance(self) -> Tensor[F]:
        return self.scale.square()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor[F]:
        shape = self._extended_shape(sample_shape)
        return self.loc + tk.randn(shape, dtype=self.loc.dtype, device=self.loc.device) * self.scale

    def log_prob(self, value: Tensor[F]) -> Tensor[F]:
        score = (self._checked(value) - self.loc) / self.scale
        return score.square() * -0.5 - (self.scale.log() + LOG_TWO_PI / 2)

    def cdf(self, value: Tensor[F]) -> Tensor[F]:
        return tk.special.ndtr((self._checked(value) - self.loc) / self.scale)

    def icdf(self, value: Tensor[F]) -> Tensor[F]:
        return self.loc + self.scale * tk.special.ndtri(value)

    def entropy(self) -> Tensor[F]:
        return self.scale.log() + (LOG_TWO_PI + 1) / 2
