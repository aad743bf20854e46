"""Making a layer's parameters."""

from __future__ import annotations

from collections.abc import Sequence

import tensorkit as tk
from tensorkit import DType
from tensorkit.nn.modules._types import Device
from tensorkit.nn.modules.module import Module
from tensorkit.nn.parameter import Parameter


def add_parameters(
    module: Module, device: Device, dtype: DType | None, **shapes: Sequence[int] | None
) -> None:
    """Register a parameter of each shape, with no values yet. None only reserves the name."""
    for name, shape in shapes.items():
        empty = None if shape is None else tk.empty(shape, dtype=dtype, device=device)
        module.register_parameter(name, None if empty is None else Parameter(empty))


def fill_uniform(fan: int, *parameters: Parameter | None) -> None:
    """PyTorch's usual start for weights and biases: uniform within 1 / sqrt(fan)."""
    bound = fan**-0.5 if fan else 0.0
    with tk.no_grad():
        for parameter in parameters:
            if parameter is not None:
                parameter.uniform_(-bound, bound)
