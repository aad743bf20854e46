"""The Dirichlet distribution."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Self, overload

import tensorkit as tk
from tensorkit import Exact, Float32, Tensor, TensorOf
from tensorkit._errors import ArgumentValueError
from tensorkit.distributions import constraints
from tensorkit.distributions._shared import (
    F,
    exponentials,
    floating,
)
from tensorkit.distributions.constraints import Constraint
from tensorkit.distributions.distribution import Distribution


class Dirichlet(Distribution[F]):
    r"""A distribution of vectors of probabilities, with a ``concentration`` for each element.

    .. math:: p(x) = \Gamma\left(\sum_i \alpha_i\right)
        \prod_i \frac{x_i^{\alpha_i - 1}}{\Gamma(\alpha_i)}

    >>> tk.distributions.Dirichlet(tk.tensor([1.0, 3.0])).mean
    tensor([0.25, 0.75], dtype=float32)
    """

    arg_constraints: Mapping[str, Constraint] = {
        "concentration": constraints.independent(constraints.positive, 1)
    }
    support = constraints.simplex
    has_rsample = True
    concentration: Tensor[F]

    @overload
    def __init__(self, concentration: Tensor[F], validate_args: bool | None = None) -> None: ...
    @overload
    def __init__(
        self: Dirichlet[Float32], concentration: TensorOf[Exact], validate_args: bool | None = None
    ) -> None: ...
    def __init__(self, concentration: Any, validate_args: bool | None = None) -> None:
        (self.concentration,) = floating(self, concentration)
        if not (shape := self.concentration.shape):
            raise ArgumentValueError(
                "needs a concentration with a dimension, got a 0-dim one", "Dirichlet"
            )
        super().__init__(shape[:-1], shape[-1:], validate_args)

    def expand(self, batch_shape: Sequence[int], _instance: Self | None = None) -> Self:
        return self._expanded(Dirichlet, batch_shape, _instance)

    @property
    def mean(self) -> Tensor[F]:
        return self.concentration / self.concentration.sum(-1, True)

    @property
    def mode(self) -> Tensor[F]:
        excess = (self.concentration - 1).clamp(min=0)
        # With every concentration below 1, each corner is a mode. This gives the first.
        is_first = tk.arange(excess.shape[-1], device=excess.device) == 0
        excess = excess.masked_fill((self.concentration < 1).all(-1, True) & is_first, 1)
        return excess / excess.sum(-1, True)

    @property
    def variance(self) -> Tensor[F]:
        total = self.concentration.sum(-1, True)
        return self.mean * ((total - self.concentration) / total) / (total + 1)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor[F]:
        shape, dtype = self._extended_shape(sample_shape), self.concentration.dtype
        concentration = self.concentration.double()
        # Gamma(a) is Gamma(a + 1) * exp(-wait / a). At a small `a` only its logarithm is a float.
        larger: Tensor[tk.Float64] = tk._standard_gamma((concentration + 1).expand(shape))
        logs = larger.log() - exponentials(shape, concentration) / concentration
        limits = tk.finfo(dtype)
        return logs.softmax(-1).to(dtype).clamp(limits.tiny, 1 - limits.eps / 2)

    def log_prob(self, value: Tensor[F]) -> Tensor[F]:
        terms = (self.concentration - 1).xlogy(self._checked(value))
        return terms.sum(-1) - self._log_beta()

    def entropy(self) -> Tensor[F]:
        return self._log_beta() - ((self.concentration - 1) * self._mean_of_logs()).sum(-1)

    def _log_beta(self) -> Tensor[F]:
        return self.concentration.lgamma().sum(-1) - self.concentration.sum(-1).lgamma()

    def _mean_of_logs(self) -> Tensor[F]:
        return self.concentration.digamma() - self.concentration.sum(-1, True).digamma()
