"""The strides that eager would give a result, worked out without computing it."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tensorkit._backends.arrays import Array
from tensorkit._backends.cpu.blocks import BLOCK
from tensorkit._backends.devices import CPU, Device
from tensorkit._backends.layout import as_strided, memory_order
from tensorkit._codegen.expressions import Inexpressible, Shape
from tensorkit._compile.pending import Pending
from tensorkit._dispatch.kinds.pointwise import Pointwise
from tensorkit._dispatch.kinds.reduction import Reduction
from tensorkit._dispatch.loops import result_order
from tensorkit._dispatch.op import Arguments, Op


def view_strides(op: Op, arguments: Arguments, source: Pending) -> Shape:
    """Call it only for a view that has an expression. The model has no memory to be copied."""
    model = as_strided(np.empty(1, source.dtype), source.shape, source.strides)
    view = op.declaration(**arguments | {"input": model})
    if view is model:
        raise Inexpressible
    strides: Shape = view.strides
    return strides


def _long_strides(array: Array) -> list[int]:
    return [stride for size, stride in zip(array.shape, array.strides, strict=True) if size > 1]


def _is_row_major(array: Array) -> bool:
    """Whether its dimensions lie in their own order, though perhaps with gaps or repeats."""
    moving = list(filter(None, _long_strides(array)))
    return moving == sorted(set(moving), reverse=True) and min(moving, default=1) > 0


def _numpy_agrees(op: Op, arrays: Sequence[Array], whole: Shape, shape: Shape) -> bool:
    """Whether a kernel made of NumPy calls is sure to lay its result out as a loop would."""
    varied = [array for array in arrays if array.size > 1]
    solid = [array for array in varied if all(_long_strides(array))]
    is_led = any(array.shape == whole for array in solid)
    if all(map(_is_row_major, varied)):
        return is_led or len(solid) == len(varied) or sum(size > 1 for size in whole) < 2
    if 1 in shape or isinstance(op, Reduction):
        return 1 not in shape
    layouts = {(array.shape, *memory_order(array)) for array in varied}
    return is_led and len(layouts) == 1 and len(solid) == len(varied)


def order_of(op: Op, arrays: Sequence[Array], whole: Shape, shape: Shape, device: Device) -> Shape:
    """The axes of a new result in memory. `whole` is the shape that the operands broadcast to.

    Within one block NumPy chooses, call by call. Where that is in doubt, the op cannot wait.
    """
    is_numpys = (
        isinstance(op, Pointwise | Reduction) and device is CPU and math.prod(whole) <= BLOCK
    )
    if is_numpys and not _numpy_agrees(op, arrays, whole, shape):
        raise Inexpressible
    order = result_order([] if isinstance(op, Reduction) else arrays, shape)
    return tuple(range(len(shape))) if is_numpys and 1 in shape else order
