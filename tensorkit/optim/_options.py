"""Checks of the options that several optimisers have, and the dtype in which they compute."""

from __future__ import annotations

from numbers import Real
from typing import Any, TypeAlias

import tensorkit as tk
from tensorkit import DType, Tensor
from tensorkit._errors import ArgumentTypeError, ArgumentValueError

# A rate or the like. Within an update it is a tensor only if a gradient must reach it, or if a
# static function is being recorded and it changes from step to step.
Number: TypeAlias = float | Tensor
WIDER: dict[DType, DType] = {
    tk.float16: tk.float32,
    tk.bfloat16: tk.float32,
    tk.complex32: tk.complex64,
}
_NOT_NEGATIVE = (
    *("lr", "eps", "weight_decay", "momentum", "alpha", "rho"),
    *("lr_decay", "initial_accumulator_value"),
)


def _value_of(subject: str, name: str, value: Any) -> float:
    if isinstance(value, Tensor):
        if value.numel() != 1:
            raise ArgumentValueError(
                f"needs one element for {name}, got shape {tuple(value.shape)}", subject
            )
    elif not isinstance(value, Real):  # YAML reads 1e-3 as a string.
        raise ArgumentTypeError(f"needs a number for {name}, got {value!r}", subject)
    return float(value)


def check_options(subject: str, options: dict[str, Any]) -> None:
    def require(condition: object, complaint: str) -> None:
        if not condition:
            raise ArgumentValueError(complaint, subject)

    for name in filter(options.__contains__, _NOT_NEGATIVE):
        value = _value_of(subject, name, options[name])
        require(value >= 0, f"needs {name} of at least 0, got {value}")
        require(name != "rho" or value <= 1, f"needs rho of at most 1, got {value}")
    if "betas" in options:
        betas = [_value_of(subject, "betas", beta) for beta in options["betas"]]
        fits = len(betas) == 2 and all(0 <= beta < 1 for beta in betas)
        require(fits, f"needs two betas from 0 up to but not including 1, got {tuple(betas)}")
    # These choose between PyTorch's kernels, and a state dict with both would not run there.
    for other in ("foreach", "differentiable"):
        require(not (options.get("fused") and options.get(other)), f"takes fused or {other}")
