"""Ops that work along dimensions: reductions, which remove them, and scans, which keep them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tensorkit._backends.arrays import WIDENED, Array, cast, on_host, storage_of, to_compute
from tensorkit._backends.cpu.blocks import BLOCK
from tensorkit._backends.cpu.native import can_run
from tensorkit._backends.layout import broadcast_view
from tensorkit._backends.placement import device_of, empty, working_on
from tensorkit._core.dims import axes_of, axis_of, broadcast_shape
from tensorkit._core.tensor import Tensor, wrap
from tensorkit._dispatch import loops
from tensorkit._dispatch.lowering import is_number
from tensorkit._dispatch.op import Arguments, Declaration, Form, Op, Public
from tensorkit._dispatch.parameters import Role
from tensorkit._dispatch.plans.launch import launch, launch_whole
from tensorkit._dispatch.writes import Destination
from tensorkit._dtypes.classes import DType, float16
from tensorkit._dtypes.rule import Resolution, Rule
from tensorkit._errors import OutOfRangeError
from tensorkit._kernels.lanes import Partial, Stages, map_lanes
from tensorkit._kernels.native.scans import Step, scan_in_order
from tensorkit._shapes.checks import along, broadcast, reduced
from tensorkit._shapes.rules.reductions import needs_elements
from tensorkit._shapes.shape import Shape

NamedResults = Callable[..., tuple[Tensor[Any], ...]]

# Parts of NumPy stop at this rank. Beyond it, kernels do not see dimensions of length 1.
_MAX_RANK = 32


class Combine(NamedTuple):
    """How a reduction's partial results, each from one block, make the whole."""

    # None if the kernel must see whole lanes.
    merge: Callable[[Partial, Partial], Partial] | None
    # Takes the merged result, the number of elements reduced and the op's options.
    finish: Callable[..., Partial] | None = None
    # Whether reducing no elements is an error.
    needs_elements: bool = False
    # Whether `merge` needs its blocks to be neighbours in row-major order.
    ordered: bool = False
    # Whether the kernel is `fold(merge, ...)` and no more, which allows short cuts.
    is_fold: bool = False


class Reduction(Op):
    keeps_lanes = False

    def __init__(
        self,
        kernel: Declaration,
        rule: Rule,
        public: Public,
        combine: Combine,
        named: NamedResults | None,
    ) -> None:
        super().__init__(kernel, rule, public)
        self.combine = combine
        self.result_type = named
        (self.dim,) = [p for p in self.parameters if p.role is Role.AXES]
        self.options = [n for n in self.named(Role.OPTION) if n not in ("keepdim", "dtype")]
        self.shape_rule = self._result_shape

    def shape_arguments(self, values: Arguments) -> Arguments:
        return {"values": values}

    def _result_shape(self, values: Arguments) -> Shape | tuple[Shape, ...]:
        shape, dim = broadcast(*[values[name] for name in self.operands]), values["dim"]
        if self.combine.needs_elements:
            needs_elements(shape, dim)
        if self.keeps_lanes or (self.dim.declared == "ListedAxes" and dim in ((), [])):
            shape = along(shape, dim)
        else:
            dim = (dim,) if self.dim.declared == "Axis" else dim
            shape = reduced(shape, dim, values.get("keepdim", False))
        assert self.rule is not None
        count = 1 + len(self.rule.extra)
        return shape if count == 1 else (shape,) * count

    def _axes(self, dim: int | tuple[int, ...] | None, ndim: int) -> tuple[int, ...]:
        if isinstance(dim, int):
            return (axis_of(dim, ndim),)
        if dim is None or (not dim and self.dim.declared != "ListedAxes"):
            return tuple(range(max(ndim, 1)))
        return tuple(sorted(axes_of(dim, ndim)))

    def lanes_and_axes(self, arguments: Arguments) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The shape that the operands broadcast to, with at least one dimension, and the axes."""
        shape = broadcast_shape([tensor._data.shape for tensor in self.tensors(arguments)])
        return shape or (1,), self._axes(arguments["dim"], len(shape))

    def execute(
        self, arguments: Arguments, destination: Destination | None, wide: Resolution | None = None
    ) -> Any:
        """`wide` replaces the call's own dtypes, for a result that is only part of a larger one."""
        resolution, device = wide or self.resolve(arguments, destination), self.device(arguments)
        arrays = {
            name: arguments[name]._data for name in self.operands if arguments[name] is not None
        }
        shape = broadcast_shape([array.shape for array in arrays.values()])
        axes = self._axes(arguments["dim"], len(shape))
        lanes = shape or (1,)  # A 0-dim tensor is one lane of one element.
        if self.combine.needs_elements and any(lanes[axis] == 0 for axis in axes):
            raise OutOfRangeError(f"has no answer for an empty dimension, got shape {shape}")
        kept = tuple([1 if a in axes and not self.keeps_lanes else n for a, n in enumerate(lanes)])
        dropped = () if arguments.get("keepdim", self.keeps_lanes) and shape else axes
        by_numpy = self._kernel(arguments, arrays, lanes, axes, kept, resolution)

        def kernel(*arrays: Array) -> tuple[Array, ...]:
            return tuple([x.squeeze(dropped if shape else 0) for x in by_numpy(arrays)])

        with working_on(device):
            if math.prod(lanes) < loops.WORTH_A_LOOP:
                results = launch(kernel, *arrays.values())
            else:
                given = {n: x for n, x in arguments.items() if n not in arrays} | {"dim": axes}
                numbers = {n: x for n, x in given.items() if is_number(self, n, x)}
                options = {n: x for n, x in given.items() if n not in numbers}
                final = tuple([size for axis, size in enumerate(kept) if axis not in dropped])
                count = len(arrays)  # A plan keeps `otherwise`, which must not keep them.

                def otherwise(target: None, *operands: Any) -> Any:
                    given = operands[:count]
                    found = self._natively(given, axes, resolution) or kernel(*given)
                    return found[0] if len(found) == 1 else tuple(found)

                loop = loops.loop_for(self, arrays, numbers, options, resolution, final, otherwise)
                found = launch_whole(loop, None, *arrays.values(), *numbers.values())
                results = found if isinstance(found, tuple) else (found,)
        return self.finish(list(map(wrap, results)), destination)

    def _natively(
        self, arrays: Sequence[Array], axes: tuple[int, ...], resolution: Resolution
    ) -> list[Array] | None:
        return None

    def expression_values(self, arguments: Arguments, resolution: Resolution) -> Arguments:
        return arguments | {"dim": self.lanes_and_axes(arguments)[1]}

    def _kernel(
        self,
        arguments: Arguments,
        given: Arguments,
        lanes: tuple[int, ...],
        axes: tuple[int, ...],
        kept: tuple[int, ...],
        resolution: Resolution,
    ) -> Callable[[Sequence[Array]], list[Array]]:
        """A function from arrays like the given ones to results of shape `kept`."""
        first = next(iter(given.values()))
        storages, device = [storage_of(dtype) for dtype in resolution.results], device_of(first)
        if 0 in kept:
            return lambda arrays: [empty(kept, storage, device) for storage in storages]
        idle: tuple[int, ...] = ()
        if len(lanes) > _MAX_RANK:
            idle = tuple([a for a, length in enumerate(lanes) if length == 1 and a not in axes[:2]])
        busy = [axis for axis in range(len(lanes)) if axis not in idle]
        count, fewer = math.prod([lanes[axis] for axis in axes]), tuple([kept[a] for a in busy])
        axes = tuple([busy.index(axis) for axis in axes if axis in busy])
        stages = self._stages(arguments, [*given], axes, count, resolution)

        def kernel(arrays: Sequence[Array]) -> list[Array]:
            arrays = [x if x.shape == lanes else broadcast_view(x, lanes) for x in arrays]
            arrays = [x.squeeze(idle) for x in arrays] if idle else arrays
            is_lean = arrays[0].size > BLOCK and self._is_lean(arrays[0], axes, resolution.compute)
            chosen = stages._replace(is_lean=True) if is_lean else stages
            results = map_lanes(chosen, arrays, axes, fewer, storages, device)
            return [x.reshape(kept) for x in results] if idle else results

        return kernel

    def _is_lean(self, array: Array, axes: tuple[int, ...], compute: DType) -> bool:
        if compute in WIDENED or array.dtype != storage_of(compute) or not on_host(array):
            return False
        if self.combine.ordered:  # NumPy searches the last axis where it lies, and copies others.
            return array.flags.c_contiguous and array.flags.writeable and array.ndim - 1 in axes
        return self.combine.is_fold

    def _stages(
        self,
        arguments: Arguments,
        names: Sequence[str],
        axes: tuple[int, ...],
        count: int,
        resolution: Resolution,
    ) -> Stages:
        storage, last_step = storage_of(resolution.compute), self.combine.finish
        options = {name: arguments[name] for name in self.options}
        fixed = dict.fromkeys(self.operands) | options | {"dim": self.kernel_dim(axes)}
        if "keepdim" in arguments:
            fixed["keepdim"] = True

        def start(blocks: Sequence[Array]) -> Partial:
            operands = {
                n: to_compute(block, storage) for n, block in zip(names, blocks, strict=True)
            }
            return self.declaration(**(fixed | operands))

        def finish(merged: Partial) -> Sequence[Array]:
            results = last_step(merged, count, **options) if last_step else merged
            return results if isinstance(results, tuple) else (results,)

        return Stages(start, self.combine.merge, finish, self.combine.ordered)

    def kernel_dim(self, axes: tuple[int, ...]) -> int | tuple[int, ...]:
        return axes[0] if self.dim.declared == "Axis" else axes


class Scan(Reduction):
    keeps_lanes = True
    _step: tuple[Step, float] | None = None

    def in_order(self, step: Step, nanoseconds: float) -> None:
        """Declare one step of a native kernel, and its cost. See `_kernels/native/scans.py`."""
        self._step = step, nanoseconds

    def _natively(
        self, arrays: Sequence[Array], axes: tuple[int, ...], resolution: Resolution
    ) -> list[Array] | None:
        (array,), compute = arrays, resolution.compute
        # A kernel would round float64 to float16 twice.
        if self._step is None or compute.is_complex or compute is float16 or not can_run(array):
            return None
        array = array if array.dtype == storage_of(compute) else cast(array, storage_of(compute))
        return scan_in_order(*self._step, array, axes[0], [*map(storage_of, resolution.results)])


def reduction(
    rule: Rule,
    combine: Combine,
    public: Public = Public(Form.WITH_OUT),
    *,
    named: NamedResults | None = None,
) -> Callable[[Declaration], Reduction]:
    """Declare a reduction by its kernel for one block, which keeps the reduced dimensions.

    List `keepdim` and `dtype` where PyTorch has them. They are applied around the kernel, which
    can ignore them. `named` is the tuple for several results.
    """
    return lambda kernel: Reduction(kernel, rule, public, combine, named)


def scan(
    rule: Rule, public: Public = Public(Form.WITH_OUT), *, named: NamedResults | None = None
) -> Callable[[Declaration], Scan]:
    """Declare an op whose kernel maps whole lanes, never empty, to lanes of the same length."""
    return lambda kernel: Scan(kernel, rule, public, Combine(None), named)
