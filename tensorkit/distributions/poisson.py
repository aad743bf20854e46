"""The Poisson distribution."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Self, overload

import tensorkit as tk
from tensorkit import Exact, Float32, Tensor, TensorOf
from tensorkit.distributions import constraints
from tensorkit.distributions._shared import (
    F,
    Plain,
    beside,
    parameters,
)
from tensorkit.distributions.constraints import Constraint
from tensorkit.distributions.distribution import Distribution


class Poisson(Distribution[F]):
    r"""The distribution of a count whose mean is ``rate``. Samples have the dtype of ``rate``.

    .. math:: P(k) = \frac{\lambda^k e^{-\lambda}}{k!}

    >>> tk.distributions.Poisson(2.0).log_prob(tk.tensor([0, 1]))
    tensor([-2.0000, -1.3069], dtype=float32)
    """

    arg_constraints: Mapping[str, Constraint] = {"rate": constraints.nonnegative}
    support = constraints.nonnegative_integer
    rate: Tensor[F]

    @overload
    def __init__(self, rate: Tensor[F], validate_args: bool | None = None) -> None: ...
    @overload
    def __init__(
        self: Poisson[Float32], rate: Plain, validate_args: bool | None = None
    ) -> None: ...
    def __init__(self, rate: object, validate_args: bool | None = None) -> None:
        (self.rate,) = parameters(self, rate)
        super().__init__(self.rate.shape, validate_args=validate_args)

    def expand(self, batch_shape: Sequence[int], _instance: Self | None = None) -> Self:
        return self._expanded(Poisson, batch_shape, _instance)

    @property
    def mean(self) -> Tensor[F]:
        return self.rate

    @property
    def mode(self) -> Tensor[F]:
        return self.rate.floor()

    @property
    def variance(self) -> Tensor[F]:
        return self.rate

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor[F]:
        return tk.poisson(self.rate.detach().expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor[F] | TensorOf[Exact]) -> Tensor[F]:
        counts = beside(self.rate, self._checked(value))
        return counts.xlogy(self.rate) - self.rate - (counts + 1).lgamma()
