"""The base class of the schedulers. Their attributes have PyTorch's names, as those are saved."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar, cast

import tensorkit as tk
from tensorkit import Tensor
from tensorkit._errors import (
    ArgumentTypeError,
    ArgumentValueError,
    MissingKeyError,
    UnsupportedError,
    warn,
)
from tensorkit.optim.optimizer import Optimizer

_T = TypeVar("_T")
_Step = TypeVar("_Step", bound=Callable[..., None])


def _number(rate: float | Tensor) -> float:
    return float(rate) if isinstance(rate, Tensor) else rate


def _on_each_call(step: _Step) -> _Step:
    """A step is Python alone, so a static function's replay must be told to take it."""

    @functools.wraps(step)
    def replayed_step(self: LRScheduler, /, *args: Any, **kwargs: Any) -> None:
        if not tk.static.is_recording():
            return step(self, *args, **kwargs)
        count, names = len(args), list(kwargs)

        def take(*values: Any) -> None:
            step(self, *values[:count], **dict(zip(names, values[count:], strict=True)))

        tk.static.each_call(take, *args, *kwargs.values())

    return cast(_Step, replayed_step)  # `wraps` has kept the signature.


class LRScheduler:
    """The base class of schedulers. A subclass defines ``get_lr``, from ``last_epoch``.

    Making one sets the first rates. Call ``step()`` after the optimiser's, for each batch or each
    epoch. ``get_last_lr()`` lists each group's rate, and ``base_lrs`` those that it began with.
    To resume, make the optimiser and the scheduler, and then call ``load_state_dict`` on both.

    :param optimizer: The optimiser whose rates it sets.
    :param last_epoch: How many steps were taken before this one, less 1.

    >>> class Harmonic(tk.optim.lr_scheduler.LRScheduler):
    ...     def get_lr(self):
    ...         return [rate / (self.last_epoch + 1) for rate in self.base_lrs]
    >>> optimizer = tk.optim.SGD([tk.zeros(1)], lr=1.0)
    >>> schedule = Harmonic(optimizer)
    >>> optimizer.step(); schedule.step(); schedule.get_last_lr()
    [0.5]
    """

    _is_initial = False
    _get_lr_called_within_step = False

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self._attach(optimizer)
        for number, group in enumerate(optimizer.param_groups):
            if last_epoch == -1:
                group.setdefault("initial_lr", _number(group["lr"]))
            elif "initial_lr" not in group:
                raise MissingKeyError(
                    f"cannot resume, as group {number} has no initial_lr; load the optimiser first",
                    type(self).__name__,
                )
        self.base_lrs = self._rates("initial_lr")
        self.last_epoch = last_epoch
        self._start()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "step" in vars(cls):
            cls.step = _on_each_call(cls.step)  # type: ignore[method-assign]

    def _attach(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer):
            raise ArgumentTypeError(
                f"needs an Optimizer, got {type(optimizer).__name__}", type(self).__name__
            )
        self.optimizer = optimizer

    def _require(self, condition: object, complaint: str) -> None:
        if not condition:
            raise ArgumentValueError(complaint, type(self).__name__)

    def _for_each_group(self, name: str, value: _T | Sequence[_T]) -> list[_T]:
        count = len(self.optimizer.param_groups)
        values: list[Any] = list(value) if isinstance(value, list | tuple) else [value] * count
        self._require(len(values) == count, f"needs {name} for {count} groups, got {len(values)}")
        return values

    def _rates(self, key: str = "lr") -> list[float]:
        return [_number(group[key]) for group in self.optimizer.param_groups]

    def _set_rates(self, rates: Iterable[float]) -> None:
        for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
            if isinstance(group["lr"], Tensor):
                with tk.no_grad():
                    group["lr"].fill_(float(rate))
            else:
                group["lr"] = _number(rate)
        self._last_lr = self._rates()

    def _start(self) -> None:
        self._step_count, self._is_initial = 0, True
        try:
            self.step()
        finally:
            self._is_initial = False

    def _rewind(self) -> None:
        """Go back to before the step that the constructor took."""
        self.last_epoch -= 1

    def get_lr(self) -> list[float]:
        """The rates that the step under way will set."""
        raise UnsupportedError("must define get_lr", type(self).__name__)

    def _get_closed_form_lr(self) -> list[float]:
        """The rates at `last_epoch`, whatever they were before."""
        return self.get_lr()

    def get_last_lr(self) -> list[float]:
        """The rate that it last set for each group."""
        return self._last_lr

    @_on_each_call
    def step(self, epoch: int | None = None) -> None:
        """Set the next rates, or those of ``epoch``."""
        if self._step_count == 1 and not self.optimizer._has_stepped:
            warn(f"{type(self).__name__} stepped before its optimiser, which skips the first rate")
        self._step_count += 1
        self._move_to(epoch)

    def _move_to(self, epoch: int | None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._get_lr_called_within_step = True
        try:
            self._set_rates(self.get_lr() if epoch is None else self._get_closed_form_lr())
        finally:
            self._get_lr_called_within_step = False

    def state_dict(self) -> dict[str, Any]:
        """Its attributes, apart from the optimiser."""
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Resume from what `state_dict` gave. The current rates are in the optimiser's state."""
        for name, value in state_dict.items():
            setattr(self, name, copy.copy(value) if isinstance(value, list | dict) else value)
