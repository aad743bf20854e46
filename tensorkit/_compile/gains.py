"""Whether fusing a call repays its cost. It goes by counts, so that the choice is repeatable."""

from __future__ import annotations

import math

from tensorkit._compile import deferring
from tensorkit._compile.groups import Value, Work
from tensorkit._compile.pending import Tensors
from tensorkit._core.flags import ON_DASK, ON_GPU, TRACKED
from tensorkit._dispatch.op import Arguments, Op

# In nanoseconds. The second of a pair is for a call with gradients, and covers its backward pass.
_DEFERRING, _UNPLANNED, _GROUP = (130_000, 900_000), (40_000, 150_000), 300_000
# To store and load a byte, beyond the bytes that the cache holds.
_BYTE, _CACHED = (0.06, 0.1), 2 << 20


class Gains:
    """Listens to one trace."""

    def __init__(self) -> None:
        self._saved = 0.0

    @property
    def pays(self) -> bool:
        return self._saved > 0 or not deferring.LEAST_BYTES

    def ran_op(self, op: Op, arguments: Arguments, results: Tensors) -> None:
        self._saved -= _UNPLANNED[any(tensor._key & TRACKED for tensor in results)]

    def ran_write(self) -> None:
        self._saved -= 2 * _UNPLANNED[0]

    def saw_effect(self) -> None:
        self._saved -= _UNPLANNED[0]

    def ran_group(self, work: Work, results: Tensors) -> None:
        group = work.group
        if any(tensor._key & (ON_GPU | ON_DASK) for tensor in work.inputs):
            self._saved = math.inf  # There each op is a launch, or a task for each block.
            return
        stored = {value for value, _ in group.results}
        self._saved -= _GROUP
        for number, step in enumerate(group.steps):
            self._saved -= _DEFERRING[step.is_tracked]
            is_free = number in work.inner or "result_shape" in dict(step.values)
            if not is_free and Value(number, 0) not in stored:
                size = math.prod(step.shape) * step.resolution.results[0].itemsize
                self._saved += _BYTE[step.is_tracked] * max(size - _CACHED, 0)
        # An input is copied for a backward pass, or if another library could write to it.
        is_tracked = any(step.is_tracked for step in group.steps)
        for tensor, array in zip(work.inputs, work.arrays, strict=True):
            if is_tracked or array is not tensor._data:
                self._saved -= _BYTE[0] * array.nbytes
