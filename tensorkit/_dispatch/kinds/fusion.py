"""Runs a pure function of large tensors as generated loops, with no temporaries between its ops.

The function runs once for each layout of its tensors, on symbols, and each op that it calls gives
its expression. Derivative formulas and composites are thus written only once, in tensor ops.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from typing import Any, TypeAlias

from tensorkit._backends import generated
from tensorkit._backends.arrays import Array, quiet, storage_of
from tensorkit._backends.cpu.blocks import BLOCK
from tensorkit._backends.devices import CPU, Device
from tensorkit._backends.generated import Routine
from tensorkit._backends.placement import working_on
from tensorkit._codegen.expressions import Expr, Inexpressible, Number, cast, constant
from tensorkit._core.dims import broadcast_shape
from tensorkit._core.flags import DEFERRED, LOWERING, ON_GPU, STORED, TRACKED, grad_mode, state
from tensorkit._core.promotion import current_mode
from tensorkit._core.tensor import Tensor, new_tensor, wrap
from tensorkit._dispatch import loops
from tensorkit._dispatch.handlers import Arguments, Draw, Handler, register
from tensorkit._dispatch.kinds.pointwise import Pointwise
from tensorkit._dispatch.kinds.reduction import Reduction
from tensorkit._dispatch.lowering import Element, fit_to_shape, is_number, lower_call, wide
from tensorkit._dispatch.op import Op
from tensorkit._dispatch.plans.cache import memoize
from tensorkit._dispatch.plans.launch import launch_whole
from tensorkit._dtypes.classes import DType, Integer
from tensorkit._dtypes.rule import Resolution

Results: TypeAlias = Sequence[Tensor[Any] | None]
# A longer function would be slow to compile.
_MOST_PASSES = 64
# Whether the running ops are one kernel in eager code, so that `tk.compile` saves nothing on them.
in_one_pass = ContextVar("tensorkit.in_one_pass", default=False)


def as_one_pass(function: Callable[..., Tensor[Any]], /, *args: Any, **kwargs: Any) -> Tensor[Any]:
    token = in_one_pass.set(True)
    try:
        return function(*args, **kwargs)
    finally:
        in_one_pass.reset(token)


class _Symbol:
    """Stands in for an array. It has no elements, so whatever tries to read them fails."""

    def __init__(self, expr: Expr, passes: frozenset[object]) -> None:
        self.expr, self.shape, self.dtype = expr, expr.shape, storage_of(expr.dtype)
        self.ndim, self.size = len(expr.shape), math.prod(expr.shape)
        self.itemsize = expr.dtype.itemsize
        # A token for each pass over a large array that computing it op by op would take.
        self.passes = passes


def _symbolic(expr: Expr, passes: frozenset[object] = frozenset()) -> Tensor[Any]:
    return new_tensor(_Symbol(expr, passes), expr.dtype._index)


def _scalar(value: Any, dtype: DType) -> Expr:
    # The planner merges equal scalars, and 0.0 equals -0.0.
    return Expr("scalar", dtype, (), Number(value, None)) if value else constant(value, dtype)


def _element_of(tensor: Tensor[Any]) -> Element:
    if isinstance(tensor._data, _Symbol):
        return Element(tensor._data.expr, tensor.dtype)
    if tensor.ndim or tensor.dtype is not wide(tensor.dtype):
        raise Inexpressible
    return Element(_scalar(tensor._data[()], tensor.dtype), tensor.dtype)


def _resolution(op: Op, arguments: Arguments, first: Tensor[Any]) -> Resolution:
    if isinstance(op, Pointwise | Reduction):
        return op.resolve(arguments, None)
    dtype = arguments.get("dtype", first.dtype)
    if first.dtype.is_floating_point and isinstance(dtype, Integer):
        raise Inexpressible
    return Resolution(first.dtype, (dtype,))


@register
class Lowerer(Handler):
    flag = LOWERING

    def call(self, op: Op, arguments: Arguments, below: int) -> Any:
        tensors = op.tensors(arguments)
        symbols = [x._data for x in tensors if isinstance(x._data, _Symbol)]
        if not symbols:
            return op.execute(arguments, None)
        if op.scalar_form is None:
            raise Inexpressible
        resolution, names = _resolution(op, arguments, tensors[0]), op.scalar_form.names
        whole = broadcast_shape([x._data.shape for x in tensors])
        is_view, is_along = "result_shape" in names, isinstance(op, Reduction)
        shape = op.result_shape(arguments) if is_view or is_along else whole
        if 0 in shape or (is_along and not whole):
            raise Inexpressible
        if isinstance(op, Pointwise) and op.guard:
            operands = [getattr(arguments[name], "_data", arguments[name]) for name in op.operands]
            op.guard(resolution.compute, *operands)
        given: Arguments = quiet().run(op.expression_values, arguments, resolution)
        given = given | {"result_shape": shape}
        for name in names:
            if isinstance(given[name], Tensor):
                given[name] = _element_of(given[name])
            elif is_number(op, name, given[name]):
                given[name] = _scalar(given[name], wide(resolution.compute))
        own = [object()] * (not is_view and math.prod(whole) >= loops.WORTH_A_LOOP)
        passes = frozenset(own).union(*[symbol.passes for symbol in symbols])
        if len(passes) > _MOST_PASSES:
            raise Inexpressible
        found = zip(lower_call(op, given, resolution), resolution.results, strict=True)
        return op.finish(
            [_symbolic(cast(fit_to_shape(x, shape), y), passes) for x, y in found], None
        )

    def call_into(self, op: Op, arguments: Arguments, destination: object, below: int) -> Any:
        raise Inexpressible

    def write(self, target: Tensor[Any], source: Tensor[Any], is_update: bool, below: int) -> None:
        raise Inexpressible

    def draw(self, shape: tuple[int, ...], draw: Draw) -> Tensor[Any]:
        raise Inexpressible


def _on_symbols(function: Callable[[Arguments], Results], values: Arguments) -> Results:
    before = state.mode, state.tape, grad_mode.enabled
    try:
        state.mode, state.tape, grad_mode.enabled = LOWERING, None, False
        return function(values)
    except Exception:  # If the error is real, it comes again from the real tensors.
        raise Inexpressible from None
    finally:
        state.mode, state.tape, grad_mode.enabled = before


class Fusion:
    """The loops for one function, given tensors of certain layouts and certain other values."""

    def __init__(
        self, function: Callable[[Arguments], Results], values: Arguments, names: Sequence[str]
    ) -> None:
        from tensorkit._codegen.planning import Allocation

        arrays = [values[name]._data for name in names]
        self._device: Device = values[names[0]].device
        sources = {loops.leaf(arrays[n], n): name for n, name in enumerate(names)}
        leaves = {name: _symbolic(leaf) for leaf, name in sources.items()}
        results = _on_symbols(function, values | leaves)
        symbols: list[Any] = [x if x is None else x._data for x in results]
        if not all(x is None or isinstance(x, _Symbol) for x in symbols):
            raise Inexpressible
        made = list(dict.fromkeys([x.expr for x in symbols if x and x.expr not in sources]))
        if len({token for x in symbols if x for token in x.passes}) < 2:
            raise Inexpressible
        loops.check_speed(made, self._device)
        # A gradient that is broadcast says nothing of the layout that its reader would like.
        models = sorted(arrays, key=lambda array: 0 in array.strides)
        homes = [
            (x, Allocation(x.shape, x.dtype, loops.result_order(models, x.shape))) for x in made
        ]
        is_small = self._device is CPU and max([array.size for array in arrays]) <= BLOCK
        routine, count = Routine(homes, len(arrays), self._device, is_small), len(made)

        def kernel(*arrays: Array) -> tuple[Array, ...]:
            return tuple(routine.run(arrays, ())[:count])

        self._kernel, self._names = kernel, names
        # Each result is None, the name of a tensor, or a place among the new arrays.
        self._results = [x and (sources.get(x.expr) or made.index(x.expr)) for x in symbols]

    def __call__(self, values: Arguments) -> Results:
        with working_on(self._device):
            made = launch_whole(self._kernel, *[values[name]._data for name in self._names])
        tensors: dict[object, Tensor[Any]] = values | dict(enumerate(map(wrap, made)))
        return [tensors.get(result) for result in self._results]


def fusion_of(
    key: Hashable, function: Callable[[Arguments], Results], values: Arguments
) -> Fusion | None:
    """The loops for `function(values)`, if they beat its ops. They record no gradients.

    `key` stands for the function. The values that are not tensors are told apart by their `repr`.
    """
    tensors = {name: x for name, x in values.items() if isinstance(x, Tensor)}
    flags = {x._key & ~TRACKED & -STORED for x in tensors.values()}
    if flags not in ({0}, {ON_GPU}) or state.mode & (DEFERRED | LOWERING):
        return None
    sizes = [x._data.size for x in tensors.values()]
    if max(sizes) < loops.WORTH_A_LOOP or 0 in sizes or not generated.is_enabled:
        return None
    devices = {x.device for x in tensors.values()}
    layouts = [(n, x._data.dtype, x._data.shape, x._data.strides) for n, x in tensors.items()]
    others = repr([item for item in values.items() if item[0] not in tensors])

    def build() -> Fusion | None:
        try:
            return Fusion(function, values, [*tensors]) if len(devices) == 1 else None
        except Inexpressible:
            return None

    return memoize((key, current_mode(), others, *devices, *layouts), build)
