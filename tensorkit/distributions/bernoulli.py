"""The Bernoulli distribution."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Self, overload

import tensorkit as tk
from tensorkit import Exact, Float32, Size, Tensor, TensorOf
from tensorkit.distributions import constraints
from tensorkit.distributions._shared import (
    F,
    Plain,
    beside,
    listed,
    only_one,
    parameters,
    uniforms,
    weighted,
)
from tensorkit.distributions.constraints import Constraint
from tensorkit.distributions.distribution import Distribution
from tensorkit.distributions.utils import lazy_property, logits_to_probs, probs_to_logits
from tensorkit.nn.functional import logsigmoid


class Bernoulli(Distribution[F]):
    """A one with the chance ``probs``, or with the log-odds ``logits``, and otherwise a zero.

    Samples have the parameter's dtype. As in PyTorch, ``probs`` are clamped to the dtype's epsilon
    when logarithms are taken, so that these stay finite. ``logits`` are exact, infinite ones too.

    >>> tk.distributions.Bernoulli(tk.tensor([0.0, 1.0])).sample()
    tensor([0., 1.], dtype=float32)
    """

    arg_constraints: Mapping[str, Constraint] = {
        "probs": constraints.unit_interval,
        "logits": constraints.real,
    }
    support = constraints.boolean
    has_enumerate_support = True

    @overload
    def __init__(
        self, probs: Tensor[F], logits: None = None, validate_args: bool | None = None
    ) -> None: ...
    @overload
    def __init__(
        self, probs: None = None, *, logits: Tensor[F], validate_args: bool | None = None
    ) -> None: ...
    @overload
    def __init__(
        self, probs: None, logits: Tensor[F], validate_args: bool | None = None
    ) -> None: ...
    @overload
    def __init__(
        self: Bernoulli[Float32],
        probs: Plain | None = None,
        logits: Plain | None = None,
        validate_args: bool | None = None,
    ) -> None: ...
    def __init__(
        self, probs: object = None, logits: object = None, validate_args: bool | None = None
    ) -> None:
        self._given, given = only_one(self, probs=probs, logits=logits)
        (vars(self)[self._given],) = parameters(self, given)
        super().__init__(self._param.shape, validate_args=validate_args)

    def expand(self, batch_shape: Sequence[int], _instance: Self | None = None) -> Self:
        return self._expanded(Bernoulli, batch_shape, _instance)

    @lazy_property
    def probs(self) -> Tensor[F]:
        """The chance of a one."""
        return logits_to_probs(self.logits, is_binary=True)

    @lazy_property
    def logits(self) -> Tensor[F]:
        """The log-odds of a one."""
        return probs_to_logits(self.probs, is_binary=True)

    @property
    def _param(self) -> Tensor[F]:
        return self.probs if self._given == "probs" else self.logits

    @property
    def param_shape(self) -> Size:
        """The shape of `probs` and of `logits`."""
        return self._param.shape

    @property
    def mean(self) -> Tensor[F]:
        return self.probs

    @property
    def mode(self) -> Tensor[F]:
        return self.probs.detach().round().masked_fill(self.probs == 0.5, math.nan)

    @property
    def variance(self) -> Tensor[F]:
        return self.probs * self._complement()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor[F]:
        draws = uniforms(self._extended_shape(sample_shape), self.probs)
        return (draws < self.probs.double()).to(self.probs.dtype)

    def log_prob(self, value: Tensor[F] | TensorOf[Exact]) -> Tensor[F]:
        ones = beside(self.logits, self._checked(value))
        return self._mean_log_prob(ones, 1 - ones)

    def entropy(self) -> Tensor[F]:
        return -self._mean_log_prob(self.probs, self._complement())

    def enumerate_support(self, expand: bool = True) -> Tensor[F]:
        return listed(
            tk.arange(2, dtype=self._param.dtype, device=self._param.device),
            self.batch_shape,
            expand,
        )

    def _complement(self) -> Tensor[F]:
        """The chance of a zero."""
        return 1 - self.probs if self._given == "probs" else (-self.logits).sigmoid()

    def _mean_log_prob(self, ones: Tensor[F], zeros: Tensor[F]) -> Tensor[F]:
        return weighted(ones, logsigmoid(self.logits)) + weighted(zeros, logsigmoid(-self.logits))
