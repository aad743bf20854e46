"""What the optimisers share that update each element by itself, which is all but LBFGS.

A subclass names its buffers and updates real tensors of full precision. Its numbers follow from
the options and the count of steps alone, and reach ops only as arguments that plans take afresh.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeGuard, TypeVar, overload

import numpy as np

import tensorkit as tk
from tensorkit import DType, Tensor
from tensorkit.optim._options import WIDER, Number, check_options
from tensorkit.optim.optimizer import Optimizer, ParamsT

_Loss = TypeVar("_Loss")
Options = dict[str, Any]
# What the state dicts of earlier versions of PyTorch lack.
_LATER_OPTIONS = {
    "foreach": None,
    "fused": None,
    "maximize": False,
    "capturable": False,
    "differentiable": False,
    "decoupled_weight_decay": False,
    "amsgrad": False,
    "nesterov": False,
}


def _is_changing(number: Number) -> TypeGuard[Tensor]:
    """Whether it stands for a Python number, and so should round as one would."""
    return isinstance(number, Tensor) and not number.requires_grad


def is_used(option: Number) -> bool:
    return isinstance(option, Tensor) or option != 0


def beside(target: Tensor, number: Number) -> Number:
    if not _is_changing(number):
        return number
    return number.to(target.device, target.real.dtype if target.is_complex() else target.dtype)


def add_scaled(target: Tensor, other: Tensor, factor: Number) -> Tensor:
    if isinstance(factor, Tensor):
        return target.add_(other * beside(other, factor))
    return target.add_(other, alpha=factor)


def add_quotient(target: Tensor, dividend: Tensor, divisor: Tensor, factor: Number) -> Tensor:
    if isinstance(factor, Tensor):
        return target.addcdiv_(dividend * beside(dividend, factor), divisor)
    return target.addcdiv_(dividend, divisor, value=factor)


def average(mean: Tensor, latest: Tensor, decay: Number) -> Tensor:
    """Move an exponential average towards the latest value."""
    weight = 1 - decay
    return mean.lerp_(
        latest, weight.to(mean.device, mean.dtype) if isinstance(weight, Tensor) else weight
    )


def average_squares(mean: Tensor, latest: Tensor, decay: Number) -> Tensor:
    if _is_changing(decay):
        return mean.mul_(beside(mean, decay)).addcmul_(latest * beside(mean, 1 - decay), latest)
    if isinstance(decay, Tensor):
        return average(mean, latest.square(), decay)
    return mean.mul_(decay).addcmul_(latest, latest, value=1 - decay)


def root_plus(squares: Tensor, eps: Number) -> Tensor:
    root, eps = squares.sqrt(), beside(squares, eps)
    return root + eps if root.requires_grad else root.add_(eps)  # A graph would save the root.


def _is_numeric(option: Any) -> bool:
    return not isinstance(option[0] if isinstance(option, tuple | list) else option, Tensor)


def _plain(option: Any) -> Any:
    if isinstance(option, Tensor):
        is_needed = option.requires_grad and tk.is_grad_enabled()
        if not is_needed and tk.static.is_recording():
            return option.detach().to("cpu", tk.float64).reshape(())
        return option.clone().reshape(()) if is_needed else float(option)
    # A plan would take one of NumPy's numbers as a constant.
    return option.item() if isinstance(option, np.generic) else option


class PointwiseOptimizer(Optimizer):
    _counts_steps: ClassVar[bool] = True

    def __init__(self, params: ParamsT, defaults: Options) -> None:
        check_options(type(self).__name__, defaults)
        super().__init__(params, defaults)

    def _buffer_names(self, options: Options) -> Sequence[str]:
        """The keys of the tensors that the state has for each element."""
        raise NotImplementedError

    def _update(
        self, options: Options, step: Number, param: Tensor, grad: Tensor, *buffers: Tensor
    ) -> None:
        """Write to `param` and `buffers`. The first step is 1, and later ones may go uncounted."""
        raise NotImplementedError

    def _new_buffer(self, options: Options, param: Tensor) -> Tensor:
        return tk.zeros_like(param, dtype=self._state_dtype(param))

    def _state_dtype(self, param: Tensor) -> DType:
        # In float16 the square of a small gradient is 0. In bfloat16 a slow average never moves.
        return WIDER.get(param.dtype, param.dtype)

    @overload
    def step(self, closure: None = None) -> None: ...
    @overload
    def step(self, closure: Callable[[], _Loss]) -> _Loss: ...
    @overload
    def step(self, closure: Callable[[], _Loss] | None = None) -> _Loss | None: ...
    def step(self, closure: Callable[[], _Loss] | None = None) -> _Loss | None:
        """Update each parameter that has a gradient, after calling ``closure`` for the loss."""
        loss = None if closure is None else tk.enable_grad()(closure)()
        is_recorded = self.defaults.get("differentiable", False)
        with tk.enable_grad() if is_recorded else tk.no_grad():
            for group in self.param_groups:
                options = {name: _plain(option) for name, option in group.items()}
                if "betas" in options:
                    options["betas"] = [*map(_plain, options["betas"])]
                if tk.static.is_recording():
                    options |= {x: tk.static.changing(group, x) for x in self._changing(group)}
                    options["betas"] = [*options.get("betas", ())]
                self._step_group(options, is_recorded)
        return loss

    def _changing(self, group: Options) -> list[str]:
        # A scheduler that cycles the momentum leaves its mark on the group.
        names = ("lr", "momentum", "betas") if "base_momentum" in group else ("lr",)
        return [
            x for x in names if x in group and _is_numeric(group[x]) and (x == "lr" or group[x])
        ]

    def _step_group(self, options: Options, is_recorded: bool) -> None:
        names = self._buffer_names(options)
        for param in options["params"]:
            if (grad := param.grad) is not None:
                self._step_one(options, names, param, grad, is_recorded)

    def _fill_state(self, options: Options, names: Sequence[str], param: Tensor) -> None:
        state = self.state[param]
        if self._counts_steps and "step" not in state:
            state["step"] = tk.zeros((), dtype=tk.float32, device="cpu")
        for name in names:
            if state.get(name) is None:
                state[name] = self._new_buffer(options, param)

    def _step_one(
        self, options: Options, names: Sequence[str], param: Tensor, grad: Tensor, is_recorded: bool
    ) -> None:
        value, dtype = param, param.dtype
        if dtype in WIDER:
            value, grad = param.to(WIDER[dtype]), grad.to(WIDER[dtype])
        if options["maximize"]:
            grad = -grad
        decay = options["weight_decay"]
        if is_used(decay):
            if options.get("decoupled_weight_decay"):
                value.mul_(beside(value, 1 - options["lr"] * decay))
            elif isinstance(decay, Tensor):
                grad = add_scaled(grad.clone(), value.clone(), decay)
            else:
                grad = grad.add(value, alpha=decay)
        step: Number = 2.0
        tensors = [value, grad]
        if names:
            state = self.state[param]
            for name in names:
                if state.get(name) is None:
                    self._fill_state(options, names, param)
                    step = 1.0
                elif is_recorded:  # The graph of the last step has saved it.
                    state[name] = state[name].clone()
                tensors.append(state[name])
            if self._counts_steps:
                count = state["step"].add_(1)
                step = count.double() if tk.static.is_recording() else count.item()
        self._update(options, step, *map(tk.view_as_real, tensors) if dtype.is_complex else tensors)
        if value is not param:
            param.copy_(value.to(dtype))  # Quicker than converting in the copy.

    def _adopt(self, groups: list[Options], state: dict[Tensor, Any]) -> None:
        for group in groups:
            for name in _LATER_OPTIONS.keys() & self.defaults.keys():
                group.setdefault(name, _LATER_OPTIONS[name])
        self._require_options(groups)
        members = [(group, param) for group in groups for param in group["params"]]
        for number, (group, param) in enumerate(members):
            own = state.get(param) or {}
            if own and self._counts_steps:
                if "step" not in own:
                    raise self._refusal(f"cannot load the state of parameter {number} without step")
                own["step"] = tk.tensor(float(own["step"]), dtype=tk.float32, device="cpu")
            for name in self._buffer_names(group):
                if (buffer := own.get(name)) is not None and buffer.shape != param.shape:
                    raise self._refusal(
                        f"cannot load {name} of shape {tuple(buffer.shape)} for parameter "
                        f"{number}, of shape {tuple(param.shape)}"
                    )
