"""The one place that undoes broadcasting and promotion in a gradient."""

from __future__ import annotations

from typing import Any

from tensorkit._backends.arrays import WIDENED
from tensorkit._core.flags import ON_DASK, ON_GPU
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.handlers import handler_of
from tensorkit._dtypes.classes import BY_INDEX

# The keys of half precision, whose gradients are summed in 32 bits and rounded once they are whole.
HALVES = frozenset(dtype._index + flag for dtype in WIDENED for flag in (0, ON_GPU, ON_DASK))


def widened_key(key: int) -> int:
    dtype = BY_INDEX[key % ON_GPU]
    return key - dtype._index + WIDENED.get(dtype, dtype)._index


def summed_to(grad: Tensor[Any], shape: tuple[int, ...]) -> Tensor[Any]:
    if grad._data.shape == shape:
        return grad
    grad = grad.to(WIDENED.get(grad.dtype, grad.dtype))
    added = grad.ndim - len(shape)
    axes = [a for a, size in enumerate(grad.shape) if a < added or size != shape[a - added]]
    grad = grad.sum(axes)
    return grad if grad._data.shape == shape else grad.reshape(shape)


def fitted_gradient(grad: Tensor[Any], shape: tuple[int, ...], key: int) -> Tensor[Any]:
    """The gradient for a tensor of this shape and key. Half precision stays in 32 bits."""
    dtype = BY_INDEX[key % ON_GPU]
    if grad.dtype.is_complex and not dtype.is_complex:
        grad = grad.real
    grad = summed_to(grad, shape)
    if key & ON_DASK and not grad._key & ON_DASK:
        grad = handler_of(ON_DASK).lift(grad)
    wide = WIDENED.get(dtype, dtype)
    return grad if grad.dtype is wide else grad.to(wide)
