"""Gradients that are Dask tensors, which a step must compute before it can write anything."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from typing import Any

import tensorkit as tk
from tensorkit import Tensor


def may_be_lazy() -> bool:
    return "dask.array" in sys.modules


def is_lazy(value: Any) -> bool:
    return isinstance(value, Tensor) and value.__dask_graph__() is not None  # type: ignore[attr-defined]


def compute_gradients(groups: Iterable[dict[str, Any]], loss: Any = None) -> Any:
    """Compute every lazy `.grad` in one pass over the data, and give the loss from that pass."""
    params = [param for group in groups for param in group["params"] if is_lazy(param.grad)]
    if not params:
        return loss
    wanted = loss.detach() if is_lazy(loss) else None
    wanted, *grads = sys.modules["dask"].compute(wanted, *[x.grad for x in params], traverse=False)
    for param, grad in zip(params, grads, strict=True):
        param.grad = grad
    return loss if wanted is None else wanted


def with_gradients(
    closure: Callable[..., Any], groups: Iterable[dict[str, Any]]
) -> Callable[..., Any]:
    return lambda *args, **kwargs: compute_gradients(groups, closure(*args, **kwargs))


def zero_gradient(param: Tensor, grad: Tensor) -> None:
    if is_lazy(grad):
        param.grad = tk.zeros_like(param)
    else:
        (grad.detach_() if grad.requires_grad else grad).zero_()
