"""Ops whose kernel sees whole arrays as they are stored: copies, searches and views."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

from tensorkit._backends.layout import shares_memory
from tensorkit._backends.placement import working_on
from tensorkit._core.record import note_view
from tensorkit._core.tensor import Tensor, wrap
from tensorkit._dispatch.op import Arguments, Declaration, Form, Op, Public
from tensorkit._dispatch.plans.launch import launch, launch_last, launch_view, number
from tensorkit._dispatch.writes import Destination
from tensorkit._dtypes.rule import Rule
from tensorkit._dtypes.rules import ANY


class Structural(Op):
    @cached_property
    def has_data_dependent_shape(self) -> bool:
        return self.declares_batching and self.batching_rule is None

    def execute(self, arguments: Arguments, destination: Destination | None) -> Any:
        if self.rule is not ANY:
            self.resolve(arguments, destination)
        start = launch_last if self.has_data_dependent_shape else launch
        first, device, given = arguments[self.operands[0]], self.device(arguments), arguments.copy()
        for name in self.tensor_names:
            value = given[name]
            if isinstance(value, Tensor):
                given[name] = value._data
            elif isinstance(value, tuple):
                given[name] = tuple([item._data for item in value])
        with working_on(device):
            result = start(self.declaration, **given)
        if isinstance(result, tuple):
            return tuple(map(wrap, result))
        tensor = first if isinstance(first, Tensor) and result is first._data else wrap(result)
        return tensor if destination is None else self.finish([tensor], destination)


class View(Structural):
    """Its results may share the memory of its one tensor, which is named `input`."""

    is_linear = True

    def execute(self, arguments: Arguments, destination: Destination | None) -> Any:
        if self.rule is not ANY:
            self.resolve(arguments, destination)
        source: Tensor[Any] = arguments["input"]
        array = source._data
        given = arguments | {name: number(name, arguments[name]) for name in self.varying}
        given["input"] = array
        with working_on(source.device):
            result = launch_view(self.declaration, **given)
        if result is array:
            return source
        views = list(map(wrap, result)) if isinstance(result, tuple) else [wrap(result)]
        for view in views:
            if shares_memory(view._data, array):
                note_view(view, source, self.detaches)
        return tuple(views) if isinstance(result, tuple) else views[0]


def structural(
    public: Public = Public(Form.PLAIN), rule: Rule = ANY
) -> Callable[[Declaration], Structural]:
    """Declare an op by a kernel on whole arrays, which are neither cast nor widened.

    It returns new arrays, or its first one, which makes the op return that very tensor.
    """
    return lambda kernel: Structural(kernel, rule, public)


def view_op(public: Public = Public(Form.PLAIN), rule: Rule = ANY) -> Callable[[Declaration], View]:
    """Declare an op by a kernel that gives one view of its array or several, or else a copy."""
    return lambda kernel: View(kernel, rule, public)
