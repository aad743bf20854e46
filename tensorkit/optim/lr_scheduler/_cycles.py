"""Schedules that rise and fall."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal

from tensorkit.optim.lr_scheduler._base import LRScheduler
from tensorkit.optim.optimizer import Optimizer


def _height(part: float) -> float:
    """Half a cosine, which falls from 1 to 0 as `part` goes from 0 to 1."""
    return (1 + math.cos(math.pi * part)) / 2


def _between(low: float, high: float, height: float) -> float:
    return low + (high - low) * height


class CosineAnnealingLR(LRScheduler):
    r"""Lowers the rate to ``eta_min`` over ``T_max`` steps, along a cosine. Then it rises again.

    .. math:: \eta_t = \eta_{\min} + (\eta_0 - \eta_{\min}) \frac{1 + \cos(\pi t / T_{\max})}{2}

    >>> optimizer = tk.optim.SGD([tk.zeros(1)], lr=1.0)
    >>> schedule = tk.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=2)
    >>> optimizer.step(); schedule.step(); schedule.get_last_lr()
    [0.5]
    """

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        # Each rate follows from the last, so that other schedulers can act on it too.
        epoch, rates = self.last_epoch, self._rates()
        if self._is_initial:
            return rates
        self._require(self.T_max > 0, f"needs a positive T_max, got {self.T_max}")
        if self._step_count == 1 and epoch > 0:
            return self._get_closed_form_lr()
        if (epoch - 1) % (2 * self.T_max) == self.T_max:  # The last height was 0.
            rise = 1 - _height(1 / self.T_max)
            pairs = zip(rates, self.base_lrs, strict=True)
            return [rate + (base - self.eta_min) * rise for rate, base in pairs]
        ratio = _height(epoch / self.T_max) / _height((epoch - 1) / self.T_max)
        return [_between(self.eta_min, rate, ratio) for rate in rates]

    def _get_closed_form_lr(self) -> list[float]:
        height = _height(self.last_epoch / self.T_max)
        return [_between(self.eta_min, base, height) for base in self.base_lrs]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Lowers the rate towards ``eta_min`` along a cosine, and then starts again from the top.

    ``step(epoch)`` takes fractions, to change the rate within an epoch.

    :param T_0: The length of the first cycle.
    :param T_mult: How many times longer each cycle is than the last.

    >>> optimizer = tk.optim.SGD([tk.zeros(1)], lr=1.0)
    >>> schedule = tk.optim.lr_scheduler.CosineAnnealingWarmRestarts(optimizer, T_0=2)
    >>> for _ in range(2):
    ...     optimizer.step(); schedule.step(); schedule.get_last_lr()
    [0.5]
    [1.0]
    """

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        for name, value in ("T_0", T_0), ("T_mult", T_mult):
            is_fit = isinstance(value, int) and value > 0
            self._require(is_fit, f"needs a positive int for {name}, got {value!r}")
        self._require(isinstance(eta_min, float | int), f"needs a number for eta_min: {eta_min!r}")
        self.T_0, self.T_i, self.T_mult, self.eta_min = T_0, T_0, T_mult, eta_min
        self.T_cur: float = last_epoch
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        height = _height(self.T_cur / self.T_i)
        return [_between(self.eta_min, base, height) for base in self.base_lrs]

    def step(self, epoch: float | None = None) -> None:
        """Set the next rates, or those of ``epoch``."""
        if epoch is None and self.last_epoch >= 0:
            self.T_cur += 1
            if self.T_cur >= self.T_i:
                self.T_cur, self.T_i = self.T_cur % self.T_i, self.T_i * self.T_mult
            self._move_to(None)
            return
        epoch = epoch or 0
        self._require(0 <= epoch < math.inf, f"needs an epoch of at least 0, got {epoch}")
        self.T_cur, self.T_i = epoch % self.T_0 if self.T_mult == 1 else epoch, self.T_0
        while self.T_cur >= self.T_i:
            self.T_cur, self.T_i = self.T_cur - self.T_i, self.T_i * self.T_mult
        self._move_to(math.floor(epoch))


def _phase(end: float, rates: tuple[str, str], momenta: tuple[str, str]) -> dict[str, Any]:
    """The values are the keys, in a group, of where the rate and the momentum start and end."""
    return {
        "end_step": end,
        "start_lr": f"{rates[0]}_lr",
        "end_lr": f"{rates[1]}_lr",
        "start_momentum": f"{momenta[0]}_momentum",
        "end_momentum": f"{momenta[1]}_momentum",
    }


class OneCycleLR(LRScheduler):
    """Raises the rate to ``max_lr`` and then lowers it far, while the momentum does the opposite.

    Call ``step`` after each batch.

    :param max_lr: The peak, or one for each group.
    :param total_steps: The length of the cycle; or give ``epochs`` and ``steps_per_epoch``.
    :param pct_start: The part of the cycle in which the rate rises.
    :param anneal_strategy: The shape of each phase.
    :param cycle_momentum: Also move the momentum, or Adam's first beta, from ``max_momentum`` to
        ``base_momentum`` and back.
    :param div_factor: The first rate is ``max_lr`` over this.
    :param final_div_factor: The last rate is the first over this.
    :param three_phase: Fall back to the first rate as quickly as it rose, and from there slowly.

    >>> optimizer = tk.optim.SGD([tk.zeros(1)])
    >>> schedule = tk.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=1.0, total_steps=10)
    >>> for _ in range(3):
    ...     print(round(schedule.get_last_lr()[0], 2)); optimizer.step(); schedule.step()
    0.04
    0.52
    1.0
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: float | Sequence[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: Literal["cos", "linear"] = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.85,
        max_momentum: float | Sequence[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        counts: list[Any] = [epochs, steps_per_epoch] if total_steps is None else [total_steps]
        self._require(
            all(isinstance(count, int) and count > 0 for count in counts),
            "needs a positive int for total_steps, or for both epochs and steps_per_epoch",
        )
        self._require(0 <= pct_start <= 1, f"needs pct_start from 0 to 1, got {pct_start}")
        self._require(
            anneal_strategy in ("cos", "linear"),
            f'needs "cos" or "linear" for anneal_strategy, got {anneal_strategy!r}',
        )
        self.total_steps: int = math.prod(counts)
        peak, end = float(pct_start * self.total_steps) - 1, self.total_steps - 1
        self._schedule_phases = [_phase(peak, ("initial", "max"), ("max", "base"))]
        if three_phase:
            self._schedule_phases += [
                _phase(2 * peak, ("max", "initial"), ("base", "max")),
                _phase(end, ("initial", "min"), ("max", "max")),
            ]
        else:
            self._schedule_phases += [_phase(end, ("max", "min"), ("base", "max"))]
        self._anneal_func_type, self.cycle_momentum = anneal_strategy, cycle_momentum
        limits = [
            {
                "initial_lr": (first := x / div_factor),
                "max_lr": x,
                "min_lr": first / final_div_factor,
            }
            for x in self._for_each_group("max_lr", max_lr)
        ]
        if cycle_momentum:
            self.use_beta1 = "betas" in optimizer.defaults
            self._require(
                self.use_beta1 or "momentum" in optimizer.defaults,
                "needs an optimiser with momentum or betas, or else cycle_momentum=False",
            )
            for name, given in ("max_momentum", max_momentum), ("base_momentum", base_momentum):
                for own, value in zip(limits, self._for_each_group(name, given), strict=True):
                    own[name] = value
        if last_epoch == -1:
            for group, own in zip(optimizer.param_groups, limits, strict=True):
                group.update(own)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        step, start = self.last_epoch, 0.0
        self._require(step <= self.total_steps, f"has only {self.total_steps} steps, got {step}")
        *early, phase = self._schedule_phases
        for each in early:
            if step <= each["end_step"]:
                phase = each
                break
            start = each["end_step"]
        part = (step - start) / length if (length := phase["end_step"] - start) else 1.0
        height = _height(part) if self._anneal_func_type == "cos" else 1 - part

        def current(group: dict[str, Any], name: str) -> float:
            return _between(group[phase[f"end_{name}"]], group[phase[f"start_{name}"]], height)

        for group in self.optimizer.param_groups if self.cycle_momentum else ():
            if self.use_beta1:
                group["betas"] = (current(group, "momentum"), *group["betas"][1:])
            else:
                group["momentum"] = current(group, "momentum")
        return [current(group, "lr") for group in self.optimizer.param_groups]
