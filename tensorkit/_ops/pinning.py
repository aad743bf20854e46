"""Copies into page-locked memory, behind `Tensor.pin_memory`."""

from __future__ import annotations

from typing import Any

from tensorkit._backends import cuda
from tensorkit._core.annotations import Array
from tensorkit._core.history import hooks
from tensorkit._core.jagged import rewrapped, unwrapped
from tensorkit._core.structural import structural
from tensorkit._core.tensor import Tensor
from tensorkit._errors import DeviceError, TensorkitError, blamed


@structural()
def _pinned(input: Array) -> Array:
    result = cuda.empty_pinned(input.shape, input.dtype)
    result[...] = input
    return result


_pinned.derivative(input=lambda grad: grad).batching(lambda input: _pinned(input))


def _pin(tensor: Tensor[Any]) -> Tensor[Any]:
    try:
        if tensor.device.type != "cpu":
            raise DeviceError(f"needs a tensor on the CPU, got one on {tensor.device}")
        return tensor if tensor.is_pinned() else rewrapped(_pinned(unwrapped(tensor)), tensor)
    except TensorkitError as error:
        raise blamed(error, "pin_memory") from None


hooks.pin = _pin
