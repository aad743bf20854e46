"""What the layers share: making their parameters, and showing their options."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import SupportsIndex, cast

import tensorkit as tk
from tensorkit import DType, Tensor
from tensorkit._errors import ArgumentTypeError, ArgumentValueError
from tensorkit.nn.modules._types import D, Device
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


def reset_affine(weight: Parameter | None, bias: Parameter | None = None) -> None:
    """Make a scale and a shift the identity."""
    with tk.no_grad():
        for parameter, value in ((weight, 1), (bias, 0)):
            if parameter is not None:
                parameter.fill_(value)


def options(module: Module, *always: str, **defaults: object) -> str:
    """`name=value` for some attributes, and for the others where they are not their defaults."""
    changed = [name for name, default in defaults.items() if getattr(module, name) != default]
    return ", ".join(f"{name}={getattr(module, name)}" for name in (*always, *changed))


def listed(*parts: object) -> str:
    return ", ".join(str(part) for part in parts if part != "")


def check_counts(module: Module, least: int = 1, **counts: object) -> None:
    for name, count in counts.items():
        if not isinstance(count, SupportsIndex):
            wanted = f"needs an int for {name}, got {type(count).__name__}"
            raise ArgumentTypeError(wanted, module._get_name())
        if operator.index(count) < least:
            wanted = f"needs {name} of at least {least}, got {count}"
            raise ArgumentValueError(wanted, module._get_name())


def check_rank(module: Module, name: str, tensor: Tensor, *ranks: int) -> None:
    if not isinstance(tensor, Tensor):
        wanted = f"needs a tensor as {name}, got {type(tensor).__name__}"
        raise ArgumentTypeError(wanted, module._get_name())
    if tensor.ndim not in ranks:
        counts = " or ".join(map(str, ranks))
        wanted = f"needs {name} of {counts} dimensions, got shape {tuple(tensor.shape)}"
        raise ArgumentValueError(wanted, module._get_name())


def passed_on(dtype: D | None) -> D:
    """A layer's dtype, for the layers within it. Its overloads make `D` Float32 for None."""
    return cast(D, tk.float32 if dtype is None else dtype)
