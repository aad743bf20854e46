"""Clipping gradients. Those of Dask stay lazy, for the optimiser to compute in one pass."""

from __future__ import annotations

from collections.abc import Iterable
from types import GeneratorType
from typing import TypeAlias

import tensorkit as tk
from tensorkit import Tensor
from tensorkit._errors import ArgumentValueError, GradientError, warn

_Tensors: TypeAlias = Tensor | Iterable[Tensor]


def _listed(tensors: _Tensors) -> list[Tensor]:
    found = [tensors] if isinstance(tensors, Tensor) else list(tensors)
    if not found and isinstance(tensors, GeneratorType):
        warn("got an empty generator, so no gradient is clipped; call parameters() again")
    return found


def _is_lazy(tensor: Tensor) -> bool:
    graph = getattr(tensor, "__dask_graph__", None)
    return graph is not None and graph() is not None


def _wide_norm(tensors: list[Tensor], order: float) -> Tensor:
    """In at least 32 bits, as the norm of half-precision gradients can pass their range."""
    wide = [x.to(tk.promote_types(x.dtype, tk.float32)) for x in tensors]
    norms = [tk.linalg.vector_norm(x, order).to(wide[0].device) for x in wide if x.numel()]
    return tk.linalg.vector_norm(tk.stack(norms), order) if norms else tk.tensor(0.0)


def _rounded(norm: Tensor, tensors: list[Tensor]) -> Tensor:
    dtypes = {x.dtype for x in tensors}
    return norm.to(*dtypes) if dtypes in ({tk.float16}, {tk.bfloat16}) else norm


def _check_finite(norm: Tensor, order: float) -> None:
    if not norm.isfinite():
        raise GradientError(f"of order {order} is {norm.item()}, not finite", "the total norm")


@tk.no_grad()
def get_total_norm(
    tensors: _Tensors,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """The norm of all the tensors' elements, as one vector.

    >>> tk.nn.utils.get_total_norm([tk.tensor([3.0]), tk.tensor([[4.0]])])
    tensor(5., dtype=float32)
    """
    found = _listed(tensors)
    norm = _rounded(_wide_norm(found, float(norm_type)), found)
    if error_if_nonfinite:
        _check_finite(norm, float(norm_type))
    return norm


@tk.no_grad()
def clip_grads_with_norm_(
    parameters: _Tensors, max_norm: float, total_norm: Tensor, foreach: bool | None = None
) -> None:
    """Scale the gradients as :func:`nn.utils.clip_grad_norm_` does, given their total norm.

    >>> w = tk.nn.Parameter(tk.ones(1))
    >>> w.grad = tk.tensor([4.0])
    >>> tk.nn.utils.clip_grads_with_norm_(w, 1.0, total_norm=tk.tensor(8.0))
    >>> w.grad
    tensor([0.5], dtype=float32)
    """
    factor = (float(max_norm) / (total_norm + 1e-6)).clamp(max=1.0)
    is_lazy = _is_lazy(factor)
    if not (is_lazy or factor.is_cuda or tk.static.is_recording()) and factor.item() == 1:
        return
    for parameter in _listed(parameters):
        if (grad := parameter.grad) is None:
            continue
        if is_lazy or _is_lazy(grad):
            parameter.grad = (grad * factor).to(grad.dtype)
        else:
            grad.mul_(factor.to(grad.device))


@tk.no_grad()
def clip_grad_norm_(
    parameters: _Tensors,
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale all the gradients alike, so that their joint norm is at most ``max_norm``.

    It returns the norm that they had.

    :param norm_type: The order of the norm, which may be ``inf``.
    :param error_if_nonfinite: Whether to raise, and change nothing, if the norm is not finite.

    >>> w = tk.nn.Parameter(tk.ones(2))
    >>> w.grad = tk.tensor([3.0, 4.0])
    >>> tk.nn.utils.clip_grad_norm_([w], 1.0), w.grad
    (tensor(5., dtype=float32), tensor([0.6, 0.8], dtype=float32))
    """
    found = _listed(parameters)
    grads = [grad for parameter in found if (grad := parameter.grad) is not None]
    norm = _wide_norm(grads, float(norm_type))
    if error_if_nonfinite:
        _check_finite(norm, float(norm_type))
    clip_grads_with_norm_(found, max_norm, norm)
    return _rounded(norm, grads)


@tk.no_grad()
def clip_grad_value_(parameters: _Tensors, clip_value: float, foreach: bool | None = None) -> None:
    """Limit each element of the gradients to ``clip_value`` on either side of zero.

    >>> w = tk.nn.Parameter(tk.ones(2))
    >>> w.grad = tk.tensor([0.5, -4.0])
    >>> tk.nn.utils.clip_grad_value_([w], 1.0)
    >>> w.grad
    tensor([ 0.5, -1.0], dtype=float32)
    """
    if (limit := float(clip_value)) < 0:
        raise ArgumentValueError(
            f"needs a clip_value of 0 or more, got {limit}", "clip_grad_value_"
        )
    for parameter in _listed(parameters):
        if (grad := parameter.grad) is not None and _is_lazy(grad):
            parameter.grad = grad.clamp(-limit, limit)
        elif grad is not None:
            grad.clamp_(-limit, limit)
