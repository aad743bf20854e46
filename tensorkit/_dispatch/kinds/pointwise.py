"""Ops that compute each element of the result from the same element of their operands."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from tensorkit._backends.arrays import WIDENED, Array, cast, storage_of, to_compute
from tensorkit._backends.devices import CPU, Device
from tensorkit._backends.placement import working_on
from tensorkit._backends.registry import backend_on
from tensorkit._backends.scalars import converter
from tensorkit._core.dims import broadcast_shape
from tensorkit._core.tensor import Tensor, wrap
from tensorkit._dispatch import loops
from tensorkit._dispatch.op import Arguments, Declaration, Form, Op, Public
from tensorkit._dispatch.plans.launch import launch, launch_whole, launch_write, number
from tensorkit._dispatch.writes import Destination, safe_to_read
from tensorkit._dtypes.classes import DType, float32, float64
from tensorkit._dtypes.rule import Resolution, Rule
from tensorkit._kernels.elementwise import is_one_block, map_elements
from tensorkit._shapes.checks import broadcast

# Takes the compute dtype and the operands, as arrays or Python scalars. Raises to refuse them.
Guard: TypeAlias = Callable[..., None]

_PLAIN_UFUNCS = {
    np.add, np.subtract, np.multiply, np.divide, np.negative, np.absolute, np.square, np.sqrt,
    np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal, np.bitwise_and,
    np.bitwise_or, np.bitwise_xor, np.invert, np.logical_not, np.logical_and, np.logical_or,
    np.logical_xor, np.floor, np.ceil, np.trunc, np.isnan, np.isinf,
    np.isfinite,
}  # fmt: skip
# Up to this many bytes in an operand, those are done before a loop on two threads has gained.
_AS_QUICK = 200_000


def _keeps_up(ufunc: np.ufunc | None, arrays: Sequence[Array]) -> bool:
    is_even = len({(array.shape, array.strides) for array in arrays}) == 1
    return ufunc in _PLAIN_UFUNCS and is_even and arrays[0].nbytes <= _AS_QUICK


class Pointwise(Op):
    rule: Rule
    is_pointwise = True
    # Whether its derivatives take a scalar operand as it is, and not as a 0-dim tensor.
    keeps_numbers = False

    def __init__(
        self, kernel: Declaration, rule: Rule, public: Public, guard: Guard | None
    ) -> None:
        super().__init__(kernel, rule, public)
        self.guard = guard
        self.shape_rule = lambda operands: broadcast(*operands)

    def shape_arguments(self, values: Arguments) -> Arguments:
        return {"operands": [values[name] for name in self.tensor_names]}

    def variations(self) -> dict[str, tuple[object, bool]]:
        scalars = [p.name for p in self.parameters if p.declared == "ArrayOrScalar"]
        named = {name for formula in self.derivatives.values() if formula for name in formula.names}
        self.varying = dict.fromkeys(scalars, not self.keeps_numbers)
        self.varying |= {p.name: p.name not in named for p in self.constants}
        return super().variations()

    @cached_property
    def _ufunc(self) -> np.ufunc | None:
        """The ufunc that the kernel is, given default options, if it calls no other."""
        names = self.declaration.__code__.co_names
        found = getattr(np, names[1], None) if len(names) == 2 and names[0] == "np" else None
        if not isinstance(found, np.ufunc) or found.nin != len(self.operands):
            return None
        operands = [_Operand() for _ in self.operands]
        try:
            return found if self.declaration(*operands) == (operands, {}) else None
        except TypeError:
            return None

    def _is_lean(self, arguments: Arguments, compute: DType) -> bool:
        """Whether this call makes no temporaries."""
        return (
            self._ufunc is not None
            and compute not in WIDENED
            and all(getattr(arguments[name], "dtype", compute) is compute for name in self.operands)
            and all(arguments[p.name] is p.default for p in self.constants)
        )

    def expression_values(self, arguments: Arguments, resolution: Resolution) -> Arguments:
        return arguments | self._fixed_arguments(arguments, resolution.compute)

    def execute(self, arguments: Arguments, destination: Destination | None) -> Tensor[Any]:
        resolution, device = self.resolve(arguments, destination), self.device(arguments)
        compute, (dtype,) = resolution
        arrays = {name: x._data for name, x in arguments.items() if isinstance(x, Tensor)}
        shape = broadcast_shape([array.shape for array in arrays.values()])
        with working_on(device):
            if self.guard:
                given = [
                    arrays[n] if n in arrays else number(n, arguments[n]) for n in self.operands
                ]
                launch(self.guard, compute, *given)
            fixed, tensor, target = self._fixed_arguments(arguments, compute), None, None
            if destination is not None:
                (tensor,) = destination.tensors(1)
                target = destination.claim(tensor, dtype, shape, device, self.exact_target)
                if target is not None:
                    arrays = {name: safe_to_read(x, target) for name, x in arrays.items()}

            elements = math.prod(shape)
            is_lean = elements >= loops.WORTH_A_LOOP and self._is_lean(arguments, compute)
            wants_loop = elements >= loops.WORTH_A_LOOP and not (
                is_lean and device is CPU and _keeps_up(self._ufunc, list(arrays.values()))
            )
            if device is CPU and is_one_block(elements) and not wants_loop:
                result = self._at_once(arrays, fixed, resolution)
                if tensor is not None and target is not None:
                    result = _as(result, target.dtype)
                    launch_write(tensor, operator.setitem, target, ..., result)
            else:
                numbers = {
                    n: x for n, x in fixed.items() if n in self.numeric_names and x is not None
                }
                options = {n: x for n, x in fixed.items() if n not in numbers}
                kernel = self._in_blocks(
                    [*arrays], [*numbers], options, resolution, shape, device, is_lean
                )
                if wants_loop:
                    kernel = loops.loop_for(
                        self, arrays, numbers, options, resolution, shape, kernel, target
                    )
                if tensor is not None and target is not None:
                    launch_write(tensor, kernel, target, *arrays.values(), *numbers.values())
                else:
                    result = launch_whole(kernel, None, *arrays.values(), *numbers.values())
        if tensor is not None and target is not None:
            return tensor
        return (
            wrap(result) if destination is None else destination.deliver([wrap(result)], False)[0]
        )

    def _at_once(self, arrays: Arguments, fixed: Arguments, resolution: Resolution) -> Array:
        compute, (dtype,) = resolution
        storage, is_half = storage_of(compute), compute in WIDENED
        for name, array in arrays.items():
            is_ready = (array.dtype is storage and not is_half) or name in self.selectors
            fixed[name] = array if is_ready else launch(to_compute, array, storage)
        return _as(launch(self.declaration, **fixed), storage_of(dtype))

    def _in_blocks(
        self,
        tensors: Sequence[str],
        numbers: Sequence[str],
        options: Arguments,
        resolution: Resolution,
        shape: tuple[int, ...],
        device: Device,
        is_lean: bool,
    ) -> loops.Loop:
        compute, (dtype,) = resolution
        storage, count = storage_of(compute), len(tensors)
        takes_out = "out" in self.hidden and dtype not in WIDENED
        replacement = backend_on(device).ufuncs.get(self._ufunc)

        def kernel(target: Array | None, *operands: Any) -> Array:
            arrays, scalars = operands[:count], operands[count:]
            fixed = options | dict(zip(numbers, scalars, strict=True))

            def on_block(pieces: Sequence[Array], out: Array | None) -> Array:
                given = fixed | {
                    name: piece if name in self.selectors else to_compute(piece, storage)
                    for name, piece in zip(tensors, pieces, strict=True)
                }
                if takes_out:
                    given["out"] = out
                if replacement:
                    return replacement(*map(given.get, [*self.operands, "out"]))
                return self.declaration(**given)

            return map_elements(on_block, arrays, shape, storage_of(dtype), device, target, is_lean)

        return kernel

    def _fixed_arguments(self, arguments: Arguments, compute: DType) -> Arguments:
        """What the kernel gets for every block: options, and scalars in the compute dtype."""
        fixed = {name: value for name, value in arguments.items() if not isinstance(value, Tensor)}
        for name in self.operands:
            if fixed.get(name) is not None:
                fixed[name] = self.converted(name, fixed[name], compute)
        for parameter in self.constants:
            is_stored = parameter.declared == "Fill"
            dtype = compute if is_stored else WIDENED.get(compute, compute)
            name = parameter.name
            fixed[name] = number(name, fixed[name], converter(dtype, "fit"))
        if "stored" in self.hidden:
            fixed["stored"] = storage_of(compute)
        return fixed

    def converted(self, name: str, value: complex, compute: DType) -> Any:
        """A scalar operand as the kernel sees it."""
        policy = self.rule.scalars
        if value.__class__ is float and policy != "fit" and compute in (float32, float64):
            return number(name, value, storage_of(compute).type)
        return number(name, value, converter(compute, policy))


class _Operand:
    """Stands in for an array, to find out whether a kernel is a single call of a ufunc."""

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *args: object, **kwargs: object
    ) -> object:
        return list(args), kwargs

    def __bool__(self) -> bool:
        raise TypeError


def _as(array: Array, storage: np.dtype[Any]) -> Array:
    return array if array.dtype is storage else launch(cast, array, storage)


def pointwise(
    rule: Rule, public: Public = Public(Form.EVERY), *, guard: Guard | None = None
) -> Callable[[Declaration], Pointwise]:
    """Declare a pointwise op by its kernel.

    The kernel gets broadcastable arrays in the rule's compute dtype, half precision widened, and
    returns a new array. It may be called on one block at a time, from any thread. `guard` sees
    the whole operands first, so that a refusal comes before any write.
    """
    return lambda kernel: Pointwise(kernel, rule, public, guard)
