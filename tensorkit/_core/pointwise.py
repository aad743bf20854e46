"""Ops that compute each element of the result from the same element of their operands."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np

from tensorkit._backends import mended
from tensorkit._backends.arrays import WIDENED, Array, Storage, loaded, quiet, storage_of
from tensorkit._backends.blocks import BLOCK
from tensorkit._backends.devices import CPU, Device
from tensorkit._backends.elementwise import map_elements
from tensorkit._backends.placement import working_on
from tensorkit._backends.scalars import converter
from tensorkit._core import loops
from tensorkit._core.dims import broadcast_shape
from tensorkit._core.history import KEYS, TRACKED, hooks, touch
from tensorkit._core.mutation import Destination, safe_to_read
from tensorkit._core.op import Arguments, Declaration, Form, Op, Public
from tensorkit._core.promotion import current_mode
from tensorkit._core.tensor import Tensor, wrap
from tensorkit._dtypes.classes import DType, float32, float64
from tensorkit._dtypes.rule import Resolution, Rule

# Takes the compute dtype and the operands, as arrays or Python scalars. Raises to refuse them.
Guard: TypeAlias = Callable[..., None]


class Plan(NamedTuple):
    """All that a call on small tensors needs, worked out once for its operands' keys."""

    run: Callable[..., Array]
    storage: Storage
    key: int
    # For operands that require grad: takes the result and them, and records the call.
    after: Callable[..., Any] | None
    # The most elements that it serves.
    limit: int


# Stands for every empty row of a table, until `row_of` gives that key its own.
NO_PLANS: dict[object, Plan] = {}


def row_of(table: list[dict[object, Plan]], key: int) -> dict[object, Plan]:
    if table[key] is NO_PLANS:
        table[key] = {}
    return table[key]


_PLAIN_UFUNCS = {
    np.add, np.subtract, np.multiply, np.divide, np.negative, np.absolute, np.square, np.sqrt,
    np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal, np.bitwise_and,
    np.bitwise_or, np.bitwise_xor, np.invert, np.logical_not, np.logical_and, np.logical_or,
    np.logical_xor, np.floor, np.ceil, np.trunc, np.maximum, np.minimum, np.isnan, np.isinf,
    np.isfinite, np.fmax, np.fmin,
}  # fmt: skip
# By item size, the most elements on which those match a loop, as `benchmarks/loops.py` measures.
_AS_QUICK = {1: math.inf, 2: BLOCK, 4: BLOCK, 8: 1 << 20}


def _keeps_up(ufunc: np.ufunc | None, arrays: Sequence[Array]) -> bool:
    is_even = len({(array.shape, array.strides) for array in arrays}) == 1
    most = (
        math.inf
        if ufunc in (np.isnan, np.isinf, np.isfinite)
        else _AS_QUICK.get(arrays[0].itemsize, 0)
    )
    return is_even and arrays[0].size <= most


def plan_limit(op: Op, is_plain: bool = False) -> int:
    """Within the cache, NumPy's plain arithmetic is as quick as a generated loop."""
    return loops.WORTH_A_LOOP - 1 if op.scalar_form and not is_plain else BLOCK


class _Probe:
    """Stands in for an array, to find out whether a kernel is a single call of a ufunc."""

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *operands: object, **options: object
    ) -> tuple[object, ...]:
        return ufunc, method, operands, options

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError


def _sole_ufunc(kernel: Declaration, count: int) -> np.ufunc | None:
    """The ufunc that `kernel` is, given `count` operands and default options, if it is one."""
    names = kernel.__code__.co_names
    if len(names) != 2 or names[0] != "np" or not isinstance(getattr(np, names[1], 0), np.ufunc):
        return None
    probes = tuple([_Probe() for _ in range(count)])
    try:
        ufunc, *call = kernel(*probes)
        return ufunc if call == ["__call__", probes, {}] else None
    except TypeError:
        return None


class Pointwise(Op):
    rule: Rule

    def __init__(
        self, kernel: Declaration, rule: Rule, public: Public, guard: Guard | None
    ) -> None:
        super().__init__(kernel, rule, public)
        self.guard = guard
        required = [p.name for p in self.parameters if p.name not in self.defaults]
        self.is_tabled = len(required) <= 2 and required == self.operands
        # Indexed by the first tensor's key, then by the second operand's key, its scalar type or
        # None. `plans_from_right` is the same with the scalar coming first.
        self.plans: list[dict[object, Plan]] = [NO_PLANS] * KEYS
        self.plans_from_right: list[dict[object, Plan]] = [NO_PLANS] * KEYS

    @cached_property
    def _ufunc(self) -> np.ufunc | None:
        return _sole_ufunc(self.declaration, len(self.operands)) if self.is_tabled else None

    def _is_lean(self, arguments: Arguments, compute: DType) -> bool:
        """Whether this call makes no temporaries."""
        return (
            self._ufunc is not None
            and compute not in WIDENED
            and all(getattr(arguments[name], "dtype", compute) is compute for name in self.operands)
            and all(arguments[p.name] == p.default for p in self.constants)
        )

    def _is_plain(self, arguments: Arguments, compute: DType) -> bool:
        return self._ufunc in _PLAIN_UFUNCS and self._is_lean(arguments, compute)

    def expression_values(self, arguments: Arguments, resolution: Resolution) -> Arguments:
        return arguments | self._fixed_arguments(arguments, resolution.compute)

    def execute(self, arguments: Arguments, destination: Destination | None) -> Tensor[Any]:
        again: Tensor[Any] | None = None if destination else loops.repeated(self, arguments)
        if again is not None:
            return again
        resolution, device = self.resolve(arguments, destination), self.device(arguments)
        if self.is_tabled and device is CPU and current_mode() == "standard":
            self._remember([arguments[name] for name in self.operands], resolution)
        with working_on(device):
            return quiet().run(self._execute, arguments, resolution, device, destination)

    def _execute(
        self,
        arguments: Arguments,
        resolution: Resolution,
        device: Device,
        destination: Destination | None,
    ) -> Tensor[Any]:
        compute, (result_dtype,) = resolution
        names = [name for name, value in arguments.items() if isinstance(value, Tensor)]
        arrays = [arguments[name]._data for name in names]
        shape = broadcast_shape([array.shape for array in arrays])
        if self.guard:
            self.guard(
                compute, *[getattr(arguments[n], "_data", arguments[n]) for n in self.operands]
            )
        fixed = self._fixed_arguments(arguments, compute)
        storage, takes_out = (
            storage_of(compute),
            "out" in self.hidden and result_dtype not in WIDENED,
        )

        def kernel(pieces: Sequence[Array], out: Array | None) -> Array:
            operands = {
                name: piece if name in self.selectors else loaded(piece, storage)
                for name, piece in zip(names, pieces, strict=True)
            }
            if takes_out:
                operands["out"] = out
            if device is not CPU and self._ufunc in mended.ON_GPU:
                given = [operands.get(name, fixed.get(name)) for name in self.operands]
                return mended.ON_GPU[self._ufunc](*given, operands.get("out"))
            return self.declaration(**fixed, **operands)

        elements = math.prod(shape)

        def execute(arrays: Sequence[Array], target: Array | None = None) -> Array:
            if elements >= loops.WORTH_A_LOOP and not (
                device is CPU
                and self._is_plain(arguments, compute)
                and _keeps_up(self._ufunc, arrays)
            ):
                given = (
                    arguments | dict(zip(names, map(wrap, arrays), strict=True))
                    if destination
                    else arguments
                )
                made = loops.by_loop(
                    self, given, resolution, device, shape, not destination, target
                )
                if made:
                    return made[0]
            is_lean = elements > BLOCK and self._is_lean(arguments, compute)
            result = storage_of(result_dtype)
            return map_elements(kernel, arrays, shape, result, device, target, is_lean)

        if destination is not None:
            (tensor,) = destination.tensors(1)
            target = destination.claim(tensor, result_dtype, shape, device, self.exact_target)
            if target is not None:
                execute([safe_to_read(array, target) for array in arrays], target)
                touch(tensor)
                return tensor
        result = wrap(execute(arrays))
        return result if destination is None else destination.deliver([result], False)[0]

    def _fixed_arguments(self, arguments: Arguments, compute: DType) -> Arguments:
        """What the kernel gets for every block: options, and scalars in the compute dtype."""
        fixed = {name: value for name, value in arguments.items() if not isinstance(value, Tensor)}
        for name in self.operands:
            if fixed.get(name) is not None:
                fixed[name] = converter(compute, self.rule.scalars)(fixed[name])
        for parameter in self.constants:
            is_stored = parameter.declared == "Fill"
            dtype = compute if is_stored else WIDENED.get(compute, compute)
            fixed[parameter.name] = converter(dtype, "fit")(fixed[parameter.name])
        if "stored" in self.hidden:
            fixed["stored"] = storage_of(compute)
        return fixed

    def _remember(self, operands: Sequence[Any], resolution: Resolution) -> None:
        first, second = operands[0], operands[1] if len(operands) == 2 else None
        if isinstance(first, Tensor):
            table = row_of(self.plans, first._key)
            key = None if second is None else getattr(second, "_key", type(second))
        elif isinstance(second, Tensor):
            table, key = row_of(self.plans_from_right, second._key), type(first)
        else:
            return
        if key not in table:
            result = resolution.results[0]
            is_tracked = any(getattr(operand, "_key", 0) & TRACKED for operand in operands)
            after = (
                hooks.quick_recorder(self, self.defaults, operands, result) if is_tracked else None
            )
            run = self._runner(operands, resolution.compute)
            arguments = self.defaults | dict(zip(self.operands, operands, strict=True))
            is_plain = self._is_plain(arguments, resolution.compute)
            table[key] = Plan(
                run, storage_of(result), result._index, after, plan_limit(self, is_plain)
            )

    def _runner(self, operands: Sequence[Any], compute: DType) -> Callable[..., Array]:
        """The kernel, wrapped in no more than these operands need."""
        storage, kernel, guard = storage_of(compute), self._ufunc or self.declaration, self.guard
        if "stored" in self.hidden:
            kernel = partial(kernel, stored=storage)

        is_plain = self._ufunc is not None and self.rule.scalars != "fit"

        def loader(operand: object) -> Callable[[Any], Array] | None:
            if not isinstance(operand, Tensor):
                if isinstance(operand, float) and compute in (float32, float64) and is_plain:
                    return None  # NumPy rounds a Python float as we would.
                return converter(compute, self.rule.scalars)
            if compute in WIDENED or operand.dtype in WIDENED or operand.dtype.is_complex:
                return partial(loaded, compute=storage)
            return None if operand.dtype is compute else lambda array: array.astype(storage)

        run = _with_loaders(kernel, *map(loader, operands))
        if guard is None:
            return run

        def guarded(*operands: object) -> Array:
            guard(compute, *operands)
            return run(*operands)

        return guarded


def _with_loaders(
    kernel: Declaration, *loaders: Callable[[Any], Array] | None
) -> Callable[..., Array]:
    first, second = loaders[0], loaders[-1]
    if len(loaders) == 1:
        return (lambda a: kernel(first(a))) if first else kernel
    if first and second:
        return lambda a, b: kernel(first(a), second(b))
    if first:
        return lambda a, b: kernel(first(a), b)
    return (lambda a, b: kernel(a, second(b))) if second else kernel


def pointwise(
    rule: Rule, public: Public = Public(Form.EVERY), *, guard: Guard | None = None
) -> Callable[[Declaration], Pointwise]:
    """Declare a pointwise op by its kernel.

    The kernel gets broadcastable arrays in the rule's compute dtype, half precision widened, and
    returns a new array. It may be called on one block at a time, from any thread. `guard` sees
    the whole operands first, so that a refusal comes before any write.
    """
    return lambda kernel: Pointwise(kernel, rule, public, guard)
