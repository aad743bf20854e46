"""Runs a fused pointwise expression on each block of Dask arrays."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tensorkit._backends import caches
from tensorkit._backends.arrays import Array, storage_of
from tensorkit._backends.dask import chunked
from tensorkit._backends.devices import CPU
from tensorkit._backends.generated import Routine
from tensorkit._codegen.expressions import Expr, Memory, Shape
from tensorkit._codegen.planning import row_major
from tensorkit._codegen.programs import in_order
from tensorkit._dtypes.classes import DType


class _PerBlock:
    """A pointwise expression as a task. Each worker plans it for the blocks that it meets."""

    def __init__(self, result: Expr, scalars: Sequence[object]) -> None:
        places = {node: place for place, node in enumerate(in_order([result]))}
        # The arrays that it reads. Another result of its group may read larger ones.
        self.slots = sorted({x.detail.slot for x in places if x.op == "array"})
        details = [self.slots.index(x.detail.slot) if x.op == "array" else x.detail for x in places]
        self._scalars = scalars
        self._steps = tuple(
            [
                (x.op, x.dtype, tuple([places[y] for y in x.operands]), details[places[x]])
                for x in places
            ]
        )

    def __call__(self, *blocks: Array) -> Array:
        layouts = tuple([(np.shape(block), np.asarray(block).strides) for block in blocks])
        routine = _routine_for_blocks(self._steps, layouts)
        return routine.run(list(map(np.asarray, blocks)), self._scalars)[0]


@lru_cache(maxsize=256)
def _routine_for_blocks(
    steps: tuple[tuple[str, DType, Shape, Any], ...], layouts: tuple[tuple[Shape, Shape], ...]
) -> Routine:
    nodes: list[Expr] = []
    for op, dtype, operands, detail in steps:
        if op == "array":
            shape, strides = layouts[detail]
            nodes.append(Expr(op, dtype, (), Memory(detail, strides), shape))
        else:
            nodes.append(Expr(op, dtype, tuple([nodes[place] for place in operands]), detail))
    result = nodes[-1]
    return Routine([(result, row_major(result.shape, result.dtype))], len(layouts), CPU)


caches.register(_routine_for_blocks.cache_clear)


def map_chunks(result: Expr, arrays: Sequence[Array], scalars: Sequence[object]) -> Array:
    """A pointwise expression of arrays, some of them on Dask, as one task for each block."""
    task = _PerBlock(result, scalars)
    return chunked.map_blocks(task, [arrays[slot] for slot in task.slots], storage_of(result.dtype))
