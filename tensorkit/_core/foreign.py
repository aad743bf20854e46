"""Takes in other libraries' arrays, without a copy and without importing those libraries."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from tensorkit._backends import dlpack
from tensorkit._backends.arrays import Array, dtype_of
from tensorkit._backends.cuda import runtime as cuda
from tensorkit._backends.layout import bounds, read_only
from tensorkit._backends.ownership import share
from tensorkit._core import torch_memory
from tensorkit._core.copies import ImportedVersion
from tensorkit._core.flags import grad_mode
from tensorkit._core.graph import TorchLeaf, attach
from tensorkit._core.tensor import Tensor, wrap
from tensorkit._dtypes.classes import BY_NAME
from tensorkit._errors import ArgumentTypeError, ArgumentValueError, TensorkitError


def is_foreign_array(value: object) -> bool:
    """Whether it is another library's array, other than NumPy's."""
    return not isinstance(value, Tensor | np.ndarray | type) and (
        hasattr(value, "__dlpack__") or hasattr(value, "__cuda_array_interface__")
    )


def is_from_torch(value: object, *names: str) -> bool:
    """Whether it is one of these classes of PyTorch's."""
    # Under `python -m tensorkit run` there is a `torch` too, but it has no extension module.
    torch = sys.modules.get("torch") if "torch._C" in sys.modules else None
    return torch is not None and isinstance(value, tuple([getattr(torch, name) for name in names]))


def is_tracked_by_torch(value: Any) -> bool:
    """Whether it is a tensor of PyTorch's whose use both libraries would now record."""
    if not (is_from_torch(value, "Tensor") and value.requires_grad):
        return False
    torch = sys.modules["torch"]
    # Only its custom functions turn forward mode off. A backward pass must find them, to refuse.
    is_in_function = not (torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled())
    return grad_mode.enabled and (torch.is_grad_enabled() or is_in_function)


def array_of(value: Any) -> Array:
    """A NumPy or CuPy array over a foreign array's memory. Its dtype may not be one of ours."""
    if is_from_torch(value, "Tensor"):
        value = torch_memory.plain(value)
    if not hasattr(value, "__dlpack__"):
        return cuda.from_cuda_array_interface(value)
    try:
        return dlpack.from_dlpack(value)
    except (BufferError, ValueError, RuntimeError) as error:
        if isinstance(error, TensorkitError):
            raise
        raise ArgumentValueError(f"cannot share this {type(value).__name__}: {error}") from error


def from_foreign(value: object) -> Tensor[Any]:
    array = array_of(value)
    if dtype_of(array.dtype) is None:
        raise ArgumentTypeError(
            f"has no dtype for {array.dtype}; convert it with tk.tensor(data, dtype=...)"
        )
    return standing_for(value, array)


def standing_for(value: Any, array: Array) -> Tensor[Any]:
    """A tensor over `array_of(value)`. PyTorch gets its gradient, and hears of writes to it."""
    share(array)
    is_theirs = is_from_torch(value, "Tensor")
    is_copy = is_theirs and torch_memory.is_lazy(value)
    tensor = wrap(read_only(array) if is_copy else array)  # A write to a copy would be lost.
    if is_theirs and not is_copy and not value.is_inference():  # Those count no writes.
        tensor._version = torch_memory.TorchVersion(value)
    elif tensor.is_cuda:  # CuPy misstates the size of what it imports.
        tensor._version = ImportedVersion(bounds(array))
    if is_tracked_by_torch(value):
        attach(tensor, TorchLeaf(value))
    return tensor


def from_torch(value: Any) -> Any:
    """Our own form of PyTorch's tensor, dtype or device. Anything else is returned as it is."""
    if not is_from_torch(value, "Tensor", "dtype", "device"):
        return value
    if is_from_torch(value, "Tensor"):
        return from_foreign(value)
    if is_from_torch(value, "dtype"):
        return BY_NAME.get(str(value).removeprefix("torch."), value)
    return str(value)
