"""Schedules that multiply the current rate, so that several can act on one optimiser."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from tensorkit.optim.lr_scheduler._base import LRScheduler
from tensorkit.optim.optimizer import Optimizer


class _Factors(LRScheduler):
    def _latest_factor(self) -> float:
        """What the step to `last_epoch` multiplies the rate by."""
        raise NotImplementedError

    def _total_factor(self) -> float:
        """The product of those so far."""
        raise NotImplementedError

    def get_lr(self) -> list[float]:
        factor = self._latest_factor()
        return [rate * factor for rate in self._rates()]

    def _get_closed_form_lr(self) -> list[float]:
        return [rate * self._total_factor() for rate in self.base_lrs]


class StepLR(_Factors):
    """Multiplies the rate by ``gamma`` once in every ``step_size`` steps.

    >>> optimizer = tk.optim.SGD([tk.zeros(1)], lr=1.0)
    >>> schedule = tk.optim.lr_scheduler.StepLR(optimizer, step_size=2, gamma=0.5)
    >>> for _ in range(2):
    ...     optimizer.step(); schedule.step(); schedule.get_last_lr()
    [1.0]
    [0.5]
    """

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self._require(step_size > 0, f"needs a positive step_size, got {step_size}")
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _latest_factor(self) -> float:
        return self.gamma if self.last_epoch and self.last_epoch % self.step_size == 0 else 1

    def _total_factor(self) -> float:
        return self.gamma ** (self.last_epoch // self.step_size)


class MultiStepLR(_Factors):
    """Multiplies the rate by ``gamma`` at each of the steps in ``milestones``.

    >>> optimizer = tk.optim.SGD([tk.zeros(1)], lr=1.0)
    >>> schedule = tk.optim.lr_scheduler.MultiStepLR(optimizer, milestones=[1, 30])
    >>> optimizer.step(); schedule.step(); schedule.get_last_lr()
    [0.1]
    """

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones, self.gamma = Counter(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def _latest_factor(self) -> float:
        return self.gamma ** self.milestones.get(self.last_epoch, 0)

    def _total_factor(self) -> float:
        return self.gamma ** sum(n for at, n in self.milestones.items() if at <= self.last_epoch)


class ExponentialLR(_Factors):
    """Multiplies the rate by ``gamma`` at every step.

    >>> optimizer = tk.optim.SGD([tk.zeros(1)], lr=1.0)
    >>> schedule = tk.optim.lr_scheduler.ExponentialLR(optimizer, gamma=0.9)
    >>> optimizer.step(); schedule.step(); schedule.get_last_lr()
    [0.9]
    """

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _latest_factor(self) -> float:
        return 1 if self._is_initial else self.gamma

    def _total_factor(self) -> float:
        return self.gamma**self.last_epoch


class ConstantLR(_Factors):
    """Scales the rate by ``factor`` for the first ``total_iters`` steps.

    >>> optimizer = tk.optim.SGD([tk.zeros(1)], lr=1.0)
    >>> tk.optim.lr_scheduler.ConstantLR(optimizer, factor=0.25).get_last_lr()
    [0.25]
    """

    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self._require(0 <= factor <= 1, f"needs a factor from 0 to 1, got {factor}")
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _latest_factor(self) -> float:
        if self.last_epoch == 0:
            return self.factor
        return 1 / self.factor if self.last_epoch == self.total_iters else 1

    def _total_factor(self) -> float:
        return self.factor if self.last_epoch < self.total_iters else 1

    def get_lr(self) -> list[float]:
        # No factor brings a rate back from 0.
        return super().get_lr() if self.factor else self._get_closed_form_lr()


class LinearLR(_Factors):
    """Scales the rate by a factor that goes from ``start_factor`` to ``end_factor`` in a line.

    :param total_iters: How many steps that takes.

    >>> optimizer = tk.optim.SGD([tk.zeros(1)], lr=1.0)
    >>> schedule = tk.optim.lr_scheduler.LinearLR(optimizer, start_factor=0.25, total_iters=3)
    >>> optimizer.step(); schedule.step(); schedule.get_last_lr()
    [0.5]
    """

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self._require(0 < start_factor <= 1, f"needs a start_factor in (0, 1], got {start_factor}")
        self._require(0 <= end_factor <= 1, f"needs an end_factor in [0, 1], got {end_factor}")
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _latest_factor(self) -> float:
        if self.last_epoch == 0:
            return self.start_factor
        if self._is_initial or self.last_epoch > self.total_iters:
            return 1
        rise = self.end_factor - self.start_factor
        factor = 1 + rise / (self.total_iters * self.start_factor + (self.last_epoch - 1) * rise)
        return max(factor, 0.0)  # Rounding could take the last rate below 0.

    def _total_factor(self) -> float:
        part = min(self.last_epoch, self.total_iters) / max(self.total_iters, 1)
        return self.start_factor + (self.end_factor - self.start_factor) * part
