"""Schedules that follow something else: a function, other schedules, or a metric."""

from __future__ import annotations

import bisect
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, SupportsFloat

from tensorkit._errors import ArgumentTypeError
from tensorkit.optim.lr_scheduler._base import LRScheduler
from tensorkit.optim.optimizer import Optimizer


def _attributes_of(function: object) -> dict[str, Any] | None:
    return None if inspect.isroutine(function) else dict(getattr(function, "__dict__", {}))


class LambdaLR(LRScheduler):
    """Sets the rate to the first one times a function of the number of steps.

    :param lr_lambda: The function, or one for each group. A state dict holds the attributes of a
        callable object, and nothing of a function.

    >>> optimizer = tk.optim.SGD([tk.zeros(1)], lr=1.0)
    >>> schedule = tk.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1, (step + 1) / 4))
    >>> optimizer.step(); schedule.step(); schedule.get_last_lr()
    [0.5]
    """

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        self.lr_lambdas: list[Callable[[int], float]] = self._for_each_group("lr_lambda", lr_lambda)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        pairs = zip(self.base_lrs, self.lr_lambdas, strict=True)
        return [rate * factor(self.last_epoch) for rate, factor in pairs]

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"lr_lambdas": [*map(_attributes_of, self.lr_lambdas)]}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        saved = self._for_each_group("lr_lambdas", state_dict["lr_lambdas"])
        super().load_state_dict({**state_dict, "lr_lambdas": self.lr_lambdas})
        for function, attributes in zip(self.lr_lambdas, saved, strict=True):
            if attributes:
                vars(function).update(attributes)


class SequentialLR(LRScheduler):
    """Runs several schedulers one after another, such as a warm-up and then a decay.

    :param schedulers: Schedulers of the same optimiser.
    :param milestones: The step at which each but the first takes over.

    >>> from tensorkit.optim.lr_scheduler import ConstantLR, ExponentialLR, SequentialLR
    >>> optimizer = tk.optim.SGD([tk.zeros(1)], lr=1.0)
    >>> parts = [ConstantLR(optimizer, 0.1), ExponentialLR(optimizer, 0.5)]
    >>> schedule = SequentialLR(optimizer, parts, milestones=[2])
    >>> for _ in range(3):
    ...     optimizer.step(); schedule.step(); schedule.get_last_lr()
    [0.1]
    [1.0]
    [0.5]
    """

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        for each in schedulers:
            if not isinstance(each, LRScheduler):
                raise ArgumentTypeError(f"needs schedulers, got {each!r}", type(self).__name__)
            self._require(each.optimizer is optimizer, "needs schedulers of its own optimiser")
            self._require(
                not isinstance(each, ReduceLROnPlateau), "has no metric to give ReduceLROnPlateau"
            )
        self._require(
            len(schedulers) == len(milestones) + 1,
            f"needs a scheduler more than its {len(milestones)} milestones, got {len(schedulers)}",
        )
        self._schedulers, self._milestones = list(schedulers), list(milestones)
        self.last_epoch = last_epoch + 1
        # Each has set a first rate of its own.
        self._set_rates(self._rates("initial_lr"))
        self._rewind()
        self._start()

    def _rewind(self) -> None:
        for each in self._schedulers:
            each._rewind()

    def _at(self, epoch: int) -> tuple[LRScheduler, int]:
        """The scheduler whose turn it is, and when that began."""
        turn = bisect.bisect_right(self._milestones, epoch)
        return self._schedulers[turn], self._milestones[turn - 1] if turn else 0

    def _start(self) -> None:
        first, _ = self._at(0)
        first._start()
        self._last_lr = first.get_last_lr()

    def _move_to(self, epoch: int | None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        current, start = self._at(self.last_epoch)
        if epoch is None and start != self.last_epoch:
            current.step()
        else:
            current._move_to(self.last_epoch - start)
        self._last_lr = current.get_last_lr()

    def step(self, epoch: int | None = None) -> None:
        self._move_to(epoch)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_schedulers": [x.state_dict() for x in self._schedulers]}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        saved, count = state_dict["_schedulers"], len(self._schedulers)
        self._require(len(saved) == count, f"has {count} schedulers, but {len(saved)} were saved")
        super().load_state_dict({**state_dict, "_schedulers": self._schedulers})
        for each, state in zip(self._schedulers, saved, strict=True):
            each.load_state_dict(state)


class ReduceLROnPlateau(LRScheduler):
    """Lowers the rate when a metric, which ``step`` is given, stops getting better.

    :param mode: Whether a lower or a higher metric is better.
    :param factor: What the rate is multiplied by.
    :param patience: How many steps without a gain it lets by.
    :param threshold: The least change from the best that is a gain.
    :param threshold_mode: Whether that is a fraction of the best, or a difference.
    :param cooldown: How many steps it ignores after lowering the rate.
    :param min_lr: The lowest rate, or one for each group.
    :param eps: A smaller change to the rate is not made.

    >>> optimizer = tk.optim.SGD([tk.zeros(1)], lr=1.0)
    >>> schedule = tk.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=1)
    >>> for loss in 3.0, 2.0, 2.5, 2.1:
    ...     schedule.step(loss)
    >>> schedule.get_last_lr()
    [0.1]
    """

    def __init__(
        self,
        optimizer: Optimizer,
        mode: Literal["min", "max"] = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: Literal["rel", "abs"] = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        self._attach(optimizer)
        self._require(factor < 1, f"needs a factor below 1, got {factor}")
        self._require(mode in ("min", "max"), f'needs "min" or "max" for mode, got {mode!r}')
        self._require(
            threshold_mode in ("rel", "abs"),
            f'needs "rel" or "abs" for threshold_mode, got {threshold_mode!r}',
        )
        self.mode, self.factor, self.patience, self.cooldown = mode, factor, patience, cooldown
        self.threshold, self.threshold_mode, self.eps = threshold, threshold_mode, eps
        self.default_min_lr = None if isinstance(min_lr, Sequence) else min_lr
        self.min_lrs: list[float] = self._for_each_group("min_lr", min_lr)
        self.best = self.mode_worse = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.cooldown_counter = self.num_bad_epochs = 0
        self._last_lr = self._rates()

    @property
    def in_cooldown(self) -> bool:
        """Whether it is ignoring the metric, as it has just lowered the rate."""
        return self.cooldown_counter > 0

    def _is_gain(self, metric: float) -> bool:
        margin = -self.threshold if self.mode == "min" else self.threshold
        goal = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        return metric < goal if self.mode == "min" else metric > goal

    def _lower_rates(self) -> list[float]:
        if len(self.min_lrs) != len(self.optimizer.param_groups):  # One has been added.
            given = self.min_lrs if self.default_min_lr is None else self.default_min_lr
            self.min_lrs = self._for_each_group("min_lrs", given)
        return [
            lower if rate - (lower := max(rate * self.factor, least)) > self.eps else rate
            for rate, least in zip(self._rates(), self.min_lrs, strict=True)
        ]

    def step(self, metrics: SupportsFloat, epoch: int | None = None) -> None:  # type: ignore[override]
        """Note the latest metric, such as the loss on held-out data."""
        metric = float(metrics)
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self.num_bad_epochs += 1
        if self._is_gain(metric):
            self.best, self.num_bad_epochs = metric, 0
        if self.in_cooldown:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self.patience:
            self._set_rates(self._lower_rates())
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        self._last_lr = self._rates()
