"""Ops written as plain functions of tensors."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from inspect import CO_VARARGS
from typing import Any, TypeVar

from tensorkit._backends.chunked import Chunked
from tensorkit._core.batched import batched_like, running
from tensorkit._core.history import hooks
from tensorkit._core.mutation import Destination
from tensorkit._core.op import Arguments, Declaration, Form, Op, Public
from tensorkit._core.parameters import REQUIRES_GRAD
from tensorkit._core.tensor import Tensor
from tensorkit._dtypes.rule import Rule

_Function = TypeVar("_Function", bound=Declaration)


class Composite(Op):
    def run(self, arguments: Arguments, destination: Destination | None) -> Any:
        if Chunked.in_use:
            hooks.dask.screen(self, arguments)
        # The ops that it calls meet the transforms themselves.
        if self._is_factory and arguments.pop("requires_grad", False):
            result = self.run(arguments, destination)
            hooks.make_leaf(result)
            return result
        if destination is not None:
            return super().run(arguments, destination)
        if running.levels and self._writes_to_a_copy and isinstance(arguments["input"], Tensor):
            items = [
                x for v in arguments.values() for x in (v if isinstance(v, tuple | list) else [v])
            ]
            others = [item for item in items if isinstance(item, Tensor)]
            arguments["input"] = batched_like(arguments["input"], others)
        return self.execute(arguments, None)

    @cached_property
    def _is_factory(self) -> bool:
        return REQUIRES_GRAD in self.parameters

    @cached_property
    def _writes_to_a_copy(self) -> bool:
        """If so, under `vmap` that copy of its input must have room for the whole batch."""
        is_scatter = Form.IN_PLACE in self.public.forms or self.name.endswith("_scatter")
        return is_scatter and self.parameters[0].name == "input" and len(self.parameters) > 2

    def execute(self, arguments: Arguments, destination: Destination | None) -> Any:
        if self.selectors:
            self.device(arguments)
        if self.rule is not None:
            resolution = self.resolve(arguments, destination)
            if self.takes_dtype:
                arguments["dtype"] = resolution.compute
        if destination is None:
            return self.declaration(**arguments)
        if "out" in self.hidden:
            return self.declaration(**arguments, out=destination)
        if arguments.get("device", "") is None:
            arguments["device"] = destination.tensors(1)[0].device
        result = self.declaration(**arguments)
        if not isinstance(result, tuple):
            return self.finish([result], destination)
        return type(result)(*self.finish(result, destination))


class Variadic(Composite):
    """One whose only parameter is declared with a star."""

    def run(self, arguments: Arguments, destination: Destination | None) -> Any:
        (items,) = arguments.values()
        return self.declaration(*items)


def composite(
    rule: Rule | None, public: Public = Public(Form.PLAIN)
) -> Callable[[_Function], _Function]:
    """Declare an op by a function of tensors, which stays an ordinary function for other ops.

    With a rule, calls are checked against it first, `dtype=None` arrives as the compute dtype,
    and static signatures are generated: write `Result` for its dtype in the return annotation.
    With None, the function's annotations, or those of its overloads, are its static signatures,
    except for an overload that returns `Annotated[..., RULE]`.

    A parameter `out: Destination | None` takes over the writing of `out=` and in-place results.
    """

    def declare(function: _Function) -> _Function:
        kind = Variadic if function.__code__.co_flags & CO_VARARGS else Composite
        kind(function, rule, public)
        return function

    return declare
