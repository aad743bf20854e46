"""The beta distribution."""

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
from tensorkit.distributions.dirichlet import Dirichlet
from tensorkit.distributions.distribution import Distribution


class Beta(Distribution[F]):
    r"""A distribution of probabilities. Each concentration draws it to the end that it names.

    .. math:: p(x) = \frac{x^{\alpha_1 - 1} (1 - x)^{\alpha_0 - 1}}{B(\alpha_1, \alpha_0)}

    >>> tk.distributions.Beta(3.0, 1.0).mean
    tensor(0.75, dtype=float32)
    """

    arg_constraints: Mapping[str, Constraint] = {
        "concentration1": constraints.positive,
        "concentration0": constraints.positive,
    }
    support = constraints.unit_interval
    has_rsample = True
    concentration1: Tensor[F]
    concentration0: Tensor[F]

    @overload
    def __init__(
        self,
        concentration1: Tensor[F],
        concentration0: Tensor[F] | Plain,
        validate_args: bool | None = None,
    ) -> None: ...
    @overload
    def __init__(
        self, concentration1: Plain, concentration0: Tensor[F], validate_args: bool | None = None
    ) -> None: ...
    @overload
    def __init__(
        self: Beta[Float32],
        concentration1: Plain,
        concentration0: Plain,
        validate_args: bool | None = None,
    ) -> None: ...
    def __init__(
        self, concentration1: object, concentration0: object, validate_args: bool | None = None
    ) -> None:
        self.concentration1, self.concentration0 = parameters(self, concentration1, concentration0)
        super().__init__(self.concentration1.shape, validate_args=validate_args)

    def expand(self, batch_shape: Sequence[int], _instance: Self | None = None) -> Self:
        return self._expanded(Beta, batch_shape, _instance)

    @property
    def _dirichlet(self) -> Dirichlet[F]:
        """The distribution of a draw and its complement."""
        pairs = tk.stack([self.concentration1, self.concentration0], -1)
        return Dirichlet(pairs, validate_args=False)

    @property
    def mean(self) -> Tensor[F]:
        return self.concentration1 / (self.concentration1 + self.concentration0)

    @property
    def mode(self) -> Tensor[F]:
        return self._dirichlet.mode[..., 0]

    @property
    def variance(self) -> Tensor[F]:
        return self._dirichlet.variance[..., 0]

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor[F]:
        return self._dirichlet.rsample(sample_shape)[..., 0].contiguous()

    def log_prob(self, value: Tensor[F]) -> Tensor[F]:
        ones = (self.concentration1 - 1).xlogy(self._checked(value))
        zeros = tk.special.xlog1py(self.concentration0 - 1, -value)
        return ones + zeros - self._dirichlet._log_beta()

    def entropy(self) -> Tensor[F]:
        return self._dirichlet.entropy()
