"""The scores of the paths through a sequence's states, a frame at a time."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from tensorkit._backends.arrays import Array
from tensorkit._backends.cpu.buffers import allocate
from tensorkit._backends.cpu.native import NativeKernel
from tensorkit._codegen import expressions as e
from tensorkit._kernels.native.sums import with_contiguous_rows

if TYPE_CHECKING:
    from tensorkit._codegen.llvm.pointers import Strided
    from tensorkit._codegen.llvm.writer import Writer


@NativeKernel
def _walk(k: Writer, emissions: Strided, skips: Strided, scores: Strided) -> None:
    (frames, count, states), width = emissions.shape, k.width(scores.dtype)
    # The last frame's scores, after two states that no path is in.
    last = k.scratch(scores.dtype, states + 2 + width)
    last[0], last[1] = -math.inf, -math.inf
    for row in k.tasks(count):
        for state in k.range(states):
            scores.at(0, row)[state] = e.where(state.eq(0), e.constant(0, last.dtype), -math.inf)
        for frame in k.range(frames):
            for lanes in k.vectors(states, width):
                (last + 2)[k.lanes(lanes.start, width)] = scores.at(frame, row)[lanes]
            for lanes in k.vectors(states, width):
                stay, step, skip = ((last + move)[lanes] for move in (2, 1, 0))
                skip += skips.at(row)[lanes]
                high, low = e.maximum(stay, step), e.minimum(stay, step)
                best, total = e.maximum(high, skip), e.constant(1, last.dtype)
                for way in (low, e.minimum(high, skip)):
                    total += e.call("exp", e.where(way - best > -50, way - best, -50))
                found = e.call("log", total) + best + emissions.at(frame, row)[lanes]
                scores.at(frame + 1, row)[lanes] = found


def path_scores(emissions: Array, skips: Array) -> Array:
    """Of (frames, sequences, states), with one more frame in front for the start."""
    scores = allocate((len(emissions) + 1, *emissions.shape[1:]), emissions.dtype)
    _walk(emissions.size * 10, *map(with_contiguous_rows, (emissions, skips)), scores)
    return scores
