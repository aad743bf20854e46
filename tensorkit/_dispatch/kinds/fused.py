"""Parts of layers that are defined in tensor ops, and that have native kernels for the usual call.

The definition is the reference. It runs on a GPU, on Dask, under `vmap` and `jvp`, and with
`TENSORKIT_JIT=0`, and it is what a gradient of a gradient goes through.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tensorkit._backends.arrays import Array
from tensorkit._backends.cpu.native import can_run
from tensorkit._core.flags import DEFERRED, TRACKED, grad_mode
from tensorkit._core.tensor import Tensor, wrap
from tensorkit._dispatch.formulas import Formula
from tensorkit._dispatch.op import Arguments, Declaration, Form, Op, Public
from tensorkit._dispatch.plans.launch import launch_whole
from tensorkit._dispatch.writes import Destination
from tensorkit._dtypes.classes import float32, float64
from tensorkit._dtypes.rules import ANY

_FLOATS = (float32._index, float64._index)


class Kernels(NamedTuple):
    """Each takes the definition's arguments in order, with arrays that have elements."""

    # Gives the result, and one more array for the backward pass.
    forward: Callable[..., tuple[Array, Array]]
    # Before those arguments it takes which operands' gradients are wanted, the result's gradient,
    # that other array, and the result if it `needs_result`. It gives just the wanted gradients.
    backward: Callable[..., tuple[Array, ...]]
    needs_result: bool = False
    # The one operand is then not saved, and the backward pass gets zeros of its shape.
    is_linear: bool = False


def _arrays_in(values: Sequence[object]) -> list[object]:
    return [x._data if isinstance(x, Tensor) else x for x in values]


class Fused(Op):
    def __init__(self, definition: Declaration, kernels: Kernels) -> None:
        super().__init__(definition, ANY, Public(Form.PLAIN))
        self.kernels = kernels
        self._saved = ("second", *["result"] * kernels.needs_result, *self._names)
        kept = [name for name in self._saved if not (kernels.is_linear and name in self.operands)]
        self.derivatives = dict.fromkeys(self.operands, Formula(definition, tuple(kept), False))

    def is_native(self, *args: object) -> bool:
        """Whether the kernels take this call: operands all float32 or all float64, on the CPU."""
        first: Any = args[0]
        key = first._key & ~(TRACKED | DEFERRED)
        for name, x in zip(self._names, args, strict=True):
            if not isinstance(x, Tensor):
                continue
            own = x._key & ~(DEFERRED | TRACKED * (name in self.operands or not grad_mode.enabled))
            fits = own == key if name in self.operands else own == x.dtype._index
            array = None if x._key & DEFERRED else x._data
            if not (fits and key in _FLOATS and x._data.size and can_run(array)):
                return False
        return True

    def __call__(self, *args: object, out: None = None, **kwargs: object) -> Tensor[Any]:  # type: ignore[override]  # It has no `out`.
        """Give every argument by position."""
        return self.several(*args)[0] if self.is_native(*args) else self.declaration(*args)

    def execute(self, arguments: Arguments, destination: Destination | None) -> Any:
        given = _arrays_in([arguments[name] for name in self._names])
        return tuple(map(wrap, launch_whole(self.kernels.forward, *given)))

    def native_gradients(self, values: Arguments, names: Sequence[str]) -> dict[str, Tensor[Any]]:
        """Of these operands, given `grad` and what was saved."""
        wanted = tuple([name in names for name in self.operands])
        given = _arrays_in([values[name] for name in ("grad", *self._saved)])
        grads = map(wrap, launch_whole(self.kernels.backward, wanted, *given))
        return dict(zip([name for name in self.operands if name in names], grads, strict=True))


def fused(kernels: Kernels) -> Callable[[Declaration], Fused]:
    """Declare a private op by a function of tensors, whose first is an operand.

    A tensor that is no operand, such as a `Mask`, gets its gradient from the definition alone.
    """
    return lambda definition: Fused(definition, kernels)
