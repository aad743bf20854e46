"""Turning dimensions of a batch into dimensions of an event."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from tensorkit import Tensor
from tensorkit._errors import ArgumentValueError
from tensorkit.distributions import constraints
from tensorkit.distributions._shared import (
    F,
    V,
    sum_last,
)
from tensorkit.distributions.constraints import Constraint
from tensorkit.distributions.distribution import Distribution


class Independent(Distribution[F, V]):
    """A distribution whose last ``reinterpreted_batch_ndims`` of batch make up one event.

    >>> normal = tk.distributions.Normal(tk.zeros(4, 3), 1.0)
    >>> tk.distributions.Independent(normal, 1).log_prob(tk.zeros(3)).shape
    tensorkit.Size([4])
    """

    def __init__(
        self,
        base_distribution: Distribution[F, V],
        reinterpreted_batch_ndims: int,
        validate_args: bool | None = None,
    ) -> None:
        batch, count = base_distribution.batch_shape, reinterpreted_batch_ndims
        if not 0 <= count <= len(batch):
            raise ArgumentValueError(
                f"needs from 0 to {len(batch)} dimensions of the batch shape {tuple(batch)}, "
                f"got {count}",
                "Independent",
            )
        self.base_dist, self.reinterpreted_batch_ndims = base_distribution, count
        self.has_rsample = base_distribution.has_rsample
        self.has_enumerate_support = not count and base_distribution.has_enumerate_support
        kept = len(batch) - count
        super().__init__(batch[:kept], batch[kept:] + base_distribution.event_shape, validate_args)

    def expand(self, batch_shape: Sequence[int], _instance: Self | None = None) -> Self:
        new, count = (
            self._get_checked_instance(Independent, _instance),
            self.reinterpreted_batch_ndims,
        )
        base = self.base_dist.expand((*batch_shape, *self.event_shape[:count]))
        Independent.__init__(new, base, count, validate_args=False)
        new._validate_args = self._validate_args
        return new

    @constraints.dependent_property
    def support(self) -> Constraint:
        support, count = self.base_dist.support, self.reinterpreted_batch_ndims
        return constraints.independent(support, count) if count else support

    @property
    def mean(self) -> Tensor[F]:
        return self.base_dist.mean

    @property
    def variance(self) -> Tensor[F]:
        return self.base_dist.variance

    @property
    def mode(self) -> Tensor[V]:
        return self.base_dist.mode

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor[V]:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor[V]:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor[V]) -> Tensor[F]:
        return sum_last(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> Tensor[F]:
        return sum_last(self.base_dist.entropy(), self.reinterpreted_batch_ndims)

    def enumerate_support(self, expand: bool = True) -> Tensor[V]:
        if self.reinterpreted_batch_ndims:
            raise self._lack("enumerate_support for events of several elements")
        return self.base_dist.enumerate_support(expand)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_dist}, {self.reinterpreted_batch_ndims})"
