"""Helpers for writing a distribution."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar, overload

import tensorkit as tk
from tensorkit import Floating, Tensor
from tensorkit._errors import ArgumentValueError

__all__ = ["broadcast_all", "clamp_probs", "lazy_property", "logits_to_probs", "probs_to_logits"]

_F = TypeVar("_F", bound=Floating)
_T = TypeVar("_T")


def broadcast_all(*values: Tensor[Any] | float) -> tuple[Tensor[Any], ...]:
    """Tensors of one shape. A number takes the dtype of the first floating tensor, or float32.

    >>> tk.distributions.utils.broadcast_all(tk.zeros(2).double(), 1)[1]
    tensor([1., 1.], dtype=float64)
    """
    tensors = [value for value in values if isinstance(value, Tensor)]
    if len(tensors) < len(values):
        for value in values:
            if not isinstance(value, Tensor | numbers.Real):
                complaint = f"must be tensors or real numbers, got {type(value).__name__}"
                raise ArgumentValueError(f"{complaint}; convert it with tk.tensor", "parameters")
        dtype = next((x.dtype for x in tensors if x.is_floating_point()), tk.float32)
        device = tensors[0].device if tensors else None
        tensors = [
            x if isinstance(x, Tensor) else tk.tensor(float(x), dtype=dtype, device=device)
            for x in values
        ]
    if all(x.shape == tensors[0].shape for x in tensors):
        return tuple(tensors)
    return tuple(tk.broadcast_tensors(*tensors))


def clamp_probs(probs: Tensor[_F]) -> Tensor[_F]:
    """Probabilities that stay their dtype's epsilon away from 0 and from 1.

    >>> tk.distributions.utils.clamp_probs(tk.tensor([0.0])) > 0
    tensor([ True], dtype=bool)
    """
    eps = tk.finfo(probs.dtype).eps
    return probs.clamp(eps, 1 - eps)


def probs_to_logits(probs: Tensor[_F], is_binary: bool = False) -> Tensor[_F]:
    """The logarithms of clamped probabilities, or with ``is_binary`` their log-odds.

    >>> tk.distributions.utils.probs_to_logits(tk.tensor([0.5]), is_binary=True)
    tensor([0.], dtype=float32)
    """
    clamped = clamp_probs(probs)
    return clamped.log() - (-clamped).log1p() if is_binary else clamped.log()


def logits_to_probs(logits: Tensor[_F], is_binary: bool = False) -> Tensor[_F]:
    """The :func:`softmax` along the last dimension, or with ``is_binary`` the :func:`sigmoid`.

    >>> tk.distributions.utils.logits_to_probs(tk.zeros(2))
    tensor([0.5, 0.5], dtype=float32)
    """
    return logits.sigmoid() if is_binary else logits.softmax(-1)


class lazy_property(Generic[_T]):
    """A property that is computed once, with gradients on, unless it has been assigned.

    >>> class Coin(tk.distributions.Distribution):
    ...     @tk.distributions.utils.lazy_property
    ...     def probs(self):
    ...         return tk.tensor(0.5)
    >>> Coin().probs
    tensor(0.5, dtype=float32)
    """

    def __init__(self, wrapped: Callable[[Any], _T]) -> None:
        self.wrapped, self.__doc__ = wrapped, wrapped.__doc__

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> _T: ...
    def __get__(self, instance: object, owner: type | None = None) -> _T | Self:
        if instance is None:
            return self
        with tk.enable_grad():  # A first use in `sample` must not cut the graph for `log_prob`.
            value = vars(instance)[self.wrapped.__name__] = self.wrapped(instance)
        return value
