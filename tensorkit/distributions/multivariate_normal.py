"""The multivariate normal distribution."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Self

import tensorkit as tk
from tensorkit import Tensor
from tensorkit._errors import ArgumentValueError
from tensorkit.distributions import constraints
from tensorkit.distributions._shared import (
    LOG_TWO_PI,
    F,
    floating,
    on_rows,
    only_one,
)
from tensorkit.distributions.constraints import Constraint
from tensorkit.distributions.distribution import Distribution
from tensorkit.distributions.utils import lazy_property


def _inverse_of(lower: Tensor[F]) -> Tensor[F]:
    identity = tk.eye(lower.shape[-1], dtype=lower.dtype, device=lower.device)
    return tk.linalg.solve_triangular(lower, identity, upper=False)


def _factor_of(name: str, matrix: Tensor[F]) -> Tensor[F]:
    """The Cholesky factor of the covariance, from the argument of this name."""
    if name == "precision_matrix":  # Reversing the order of the variables saves an inversion.
        return _inverse_of(tk.linalg.cholesky(matrix.flip((-2, -1))).flip((-2, -1)).mT)
    return matrix if name == "scale_tril" else tk.linalg.cholesky(matrix)


def _whitened(factor: Tensor[F], rows: Tensor[F]) -> Tensor[F]:
    return tk.linalg.solve_triangular(factor, rows.mT, upper=False).mT


class MultivariateNormal(Distribution[F]):
    """The normal distribution of vectors with the mean ``loc``.

    Give its spread as one of ``covariance_matrix``, ``precision_matrix``, which is the inverse of
    that, and ``scale_tril``, which is its Cholesky factor and the quickest.

    >>> tk.distributions.MultivariateNormal(tk.zeros(2), 4 * tk.eye(2)).stddev
    tensor([2., 2.], dtype=float32)
    """

    arg_constraints: Mapping[str, Constraint] = {
        "loc": constraints.real_vector,
        "covariance_matrix": constraints.positive_definite,
        "precision_matrix": constraints.positive_definite,
        "scale_tril": constraints.lower_cholesky,
    }
    support = constraints.real_vector
    has_rsample = True
    loc: Tensor[F]

    def __init__(
        self,
        loc: Tensor[F],
        covariance_matrix: Tensor[F] | None = None,
        precision_matrix: Tensor[F] | None = None,
        scale_tril: Tensor[F] | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, given = only_one(
            self,
            covariance_matrix=covariance_matrix,
            precision_matrix=precision_matrix,
            scale_tril=scale_tril,
        )
        self.loc, matrix = floating(self, loc, given)
        event = matrix.shape[-1:]
        if matrix.ndim < 2 or matrix.shape[-2:-1] != event or loc.shape[-1:] not in (event, (1,)):
            raise ArgumentValueError(
                f"needs vectors for loc and square matrices of their length for {name}, got "
                f"shapes {tuple(loc.shape)} and {tuple(matrix.shape)}",
                "MultivariateNormal",
            )
        batch = tk.broadcast_shapes(loc.shape[:-1], matrix.shape[:-2])
        vars(self)[name] = matrix  # It is checked before the batch repeats it.
        super().__init__(batch, event, validate_args)
        self._unbroadcasted_scale_tril: Tensor[F] = _factor_of(name, matrix)
        self.loc, vars(self)[name] = self.loc.expand(batch + event), self._for_batch(matrix)

    def expand(self, batch_shape: Sequence[int], _instance: Self | None = None) -> Self:
        return self._expanded(MultivariateNormal, batch_shape, _instance)

    @lazy_property
    def scale_tril(self) -> Tensor[F]:
        """The Cholesky factor of the covariance."""
        return self._for_batch(self._unbroadcasted_scale_tril)

    @lazy_property
    def covariance_matrix(self) -> Tensor[F]:
        """The covariance of each pair of elements."""
        return self._for_batch(self._unbroadcasted_scale_tril @ self._unbroadcasted_scale_tril.mT)

    @lazy_property
    def precision_matrix(self) -> Tensor[F]:
        """The inverse of the covariance."""
        inverse = _inverse_of(self._unbroadcasted_scale_tril)
        return self._for_batch(inverse.mT @ inverse)

    @property
    def mean(self) -> Tensor[F]:
        return self.loc

    @property
    def mode(self) -> Tensor[F]:
        return self.loc

    @property
    def variance(self) -> Tensor[F]:
        return self._unbroadcasted_scale_tril.square().sum(-1).expand(self.loc.shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor[F]:
        shape = self._extended_shape(sample_shape)
        noise = tk.randn(shape, dtype=self.loc.dtype, device=self.loc.device)
        spread: Tensor[F] = on_rows(
            lambda factor, rows: rows @ factor.mT, self._unbroadcasted_scale_tril, 2, noise
        )
        return (self.loc + spread).contiguous()

    def log_prob(self, value: Tensor[F]) -> Tensor[F]:
        distance = self._squared_distance(self._checked(value) - self.loc)
        return (distance + self.event_shape[0] * LOG_TWO_PI) * -0.5 - self._log_volume()

    def entropy(self) -> Tensor[F]:
        entropy = self._log_volume() + self.event_shape[0] * (LOG_TWO_PI + 1) / 2
        return entropy.expand(self.batch_shape)

    def _for_batch(self, matrix: Tensor[F]) -> Tensor[F]:
        return matrix.expand(self.batch_shape + self.event_shape * 2)

    def _log_volume(self) -> Tensor[F]:
        """Half the logarithm of the covariance's determinant."""
        return self._unbroadcasted_scale_tril.diagonal(0, -2, -1).log().sum(-1)

    def _squared_distance(self, offsets: Tensor[F]) -> Tensor[F]:
        """Mahalanobis's."""
        factor = self._unbroadcasted_scale_tril.to(offsets.dtype)
        scores: Tensor[F] = on_rows(_whitened, factor, 2, offsets)
        return scores.square().sum(-1)
