"""Composites of two tensors that, when the tensors are small, are one call of NumPy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from tensorkit._backends.arrays import WIDENED, Array, storage_of
from tensorkit._backends.blocks import BLOCK
from tensorkit._core.composite import Composite
from tensorkit._core.history import KEYS
from tensorkit._core.mutation import Destination
from tensorkit._core.op import Arguments, Declaration, Public
from tensorkit._core.pointwise import Plan
from tensorkit._dtypes.classes import Inexact
from tensorkit._dtypes.rule import Rule

_Function = TypeVar("_Function", bound=Declaration)
Kernel = Callable[[Array, Array], Array]


class Shortcut(Composite):
    def __init__(self, function: Declaration, rule: Rule, public: Public, kernel: Kernel) -> None:
        super().__init__(function, rule, public)
        self.kernel, self.is_tabled = kernel, True
        self.plans: list[dict[object, Plan]] = [{} for _ in range(KEYS)]

    def run(self, arguments: Arguments, destination: Destination | None) -> Any:
        result = super().run(arguments, destination)
        dtype, keys = result.dtype, {arguments[name]._key for name in self.operands}
        is_plain = self.is_tabled and keys == {dtype._index}
        if is_plain and isinstance(dtype, Inexact) and dtype not in WIDENED:
            key = dtype._index
            self.plans[key][key] = Plan(self.kernel, storage_of(dtype), key, None, BLOCK)
        return result


def shortcut(kernel: Kernel, rule: Rule, public: Public) -> Callable[[_Function], _Function]:
    """Declare a composite that equals `kernel` on plain CPU tensors of one full-precision dtype.

    The kernel must raise wherever the composite does, which then explains the refusal.
    """

    def declare(function: _Function) -> _Function:
        Shortcut(function, rule, public, kernel)
        return function

    return declare
