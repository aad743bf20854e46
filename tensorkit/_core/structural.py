"""Ops whose kernel sees whole arrays as they are stored: views, copies and searches."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

from tensorkit._backends.arrays import quiet
from tensorkit._backends.layout import shares_memory
from tensorkit._backends.placement import working_on
from tensorkit._core.history import ON_GPU, note_view
from tensorkit._core.mutation import Destination
from tensorkit._core.op import Arguments, Declaration, Form, Op, Public
from tensorkit._core.parameters import Role
from tensorkit._core.tensor import Tensor, wrap
from tensorkit._dtypes.rule import Rule
from tensorkit._dtypes.rules import ANY


class Structural(Op):
    @cached_property
    def _has_one_tensor(self) -> bool:
        """Most views do, and skipping the general steps halves their cost."""
        declared = [p.declared for p in self.parameters if p.role in (Role.OPERAND, Role.SELECTOR)]
        return declared == ["Array"]

    def execute(self, arguments: Arguments, destination: Destination | None) -> Any:
        if self.rule is not ANY:
            self.resolve(arguments, destination)
        first = arguments[self.operands[0]]
        if self._has_one_tensor and not first._key & ON_GPU:
            arguments[self.operands[0]] = first._data
            result = quiet().run(self.declaration, **arguments)
        else:
            device = self.device(arguments)
            for name in self.tensor_names:
                value = arguments[name]
                if isinstance(value, Tensor):
                    arguments[name] = value._data
                elif isinstance(value, tuple):
                    arguments[name] = tuple([item._data for item in value])
            with working_on(device):
                result = quiet().run(self.declaration, **arguments)
        if isinstance(result, tuple):
            return tuple(map(wrap, result))
        if isinstance(first, Tensor) and result is first._data:
            tensor = first
        else:
            tensor = wrap(result)
            if self._has_one_tensor and shares_memory(tensor._data, first._data):
                note_view(tensor, first, self, arguments)
        return tensor if destination is None else self.finish([tensor], destination)


def structural(
    public: Public = Public(Form.PLAIN), rule: Rule = ANY
) -> Callable[[Declaration], Structural]:
    """Declare an op by a kernel on whole arrays, which are neither cast nor widened.

    A kernel that returns its first array makes the op return that very tensor.
    """
    return lambda kernel: Structural(kernel, rule, public)
