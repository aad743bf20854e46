"""The categorical distribution."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Self, overload

import tensorkit as tk
from tensorkit import Exact, Float32, Floating, Int64, Size, Tensor, TensorOf
from tensorkit._errors import ArgumentValueError
from tensorkit.distributions import constraints
from tensorkit.distributions._shared import (
    F,
    floating,
    listed,
    on_rows,
    only_one,
    weighted,
)
from tensorkit.distributions.constraints import Constraint
from tensorkit.distributions.distribution import Distribution
from tensorkit.distributions.utils import lazy_property, logits_to_probs, probs_to_logits


class Categorical(Distribution[F, Int64]):
    """A position along the last dimension of ``probs`` or ``logits``, which need no normalising.

    As in PyTorch, ``probs`` are clamped to the dtype's epsilon when logarithms are taken, so that
    these stay finite. ``logits`` are exact, and one of minus infinity rules its position out.

    >>> tk.distributions.Categorical(logits=tk.tensor([-tk.inf, 0.0])).sample((2,))
    tensor([1, 1], dtype=int64)
    """

    arg_constraints: Mapping[str, Constraint] = {
        "probs": constraints.simplex,
        "logits": constraints.real_vector,
    }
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
        self: Categorical[Float32],
        probs: TensorOf[Exact] | None = None,
        logits: TensorOf[Exact] | None = None,
        validate_args: bool | None = None,
    ) -> None: ...
    def __init__(
        self, probs: object = None, logits: object = None, validate_args: bool | None = None
    ) -> None:
        self._given, given = only_one(self, probs=probs, logits=logits)
        (scores,) = floating(self, given)
        if not (scores.ndim and scores.shape[-1]):
            complaint = (
                f"needs {self._given} for at least one category, got shape {tuple(scores.shape)}"
            )
            raise ArgumentValueError(complaint, "Categorical")
        is_probs = self._given == "probs"
        vars(self)[self._given] = (
            scores / scores.sum(-1, True) if is_probs else scores.log_softmax(-1)
        )
        self._num_events = scores.shape[-1]
        super().__init__(scores.shape[:-1], validate_args=validate_args)

    def expand(self, batch_shape: Sequence[int], _instance: Self | None = None) -> Self:
        return self._expanded(Categorical, batch_shape, _instance)

    @constraints.dependent_property(is_discrete=True)
    def support(self) -> Constraint:
        return constraints.integer_interval(0, self._num_events - 1)

    @lazy_property
    def probs(self) -> Tensor[F]:
        """The chance of each position."""
        return logits_to_probs(self.logits)

    @lazy_property
    def logits(self) -> Tensor[F]:
        """The logarithms of `probs`."""
        return probs_to_logits(self.probs)

    @property
    def _param(self) -> Tensor[F]:
        return self.probs if self._given == "probs" else self.logits

    @property
    def param_shape(self) -> Size:
        """The shape of `probs` and of `logits`."""
        return self._param.shape

    @property
    def mean(self) -> Tensor[F]:
        return self._param.new_full(self.batch_shape, math.nan)

    @property
    def variance(self) -> Tensor[F]:
        return self.mean

    @property
    def mode(self) -> Tensor[Int64]:
        return self._param.argmax(-1)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor[Int64]:
        shape = self._extended_shape(sample_shape)
        if not shape.numel():
            return self._param.new_zeros(shape, dtype=tk.int64)
        rows = self.probs.detach().reshape(-1, self._num_events)
        return tk.multinomial(rows, math.prod(sample_shape), True).T.contiguous().view(shape)

    def log_prob(self, value: TensorOf[Exact | Floating]) -> Tensor[F]:
        places = tk.as_tensor(self._checked(value), tk.int64).unsqueeze(-1)
        found = on_rows(
            lambda logits, rows: logits.unsqueeze(-1).gather(-2, rows), self.logits, 1, places
        )
        return found.squeeze(-1)

    def entropy(self) -> Tensor[F]:
        return -weighted(self.probs, self.logits).sum(-1)

    def enumerate_support(self, expand: bool = True) -> Tensor[Int64]:
        return listed(
            tk.arange(self._num_events, device=self._param.device), self.batch_shape, expand
        )
