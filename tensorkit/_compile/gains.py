"""Whether fusing a call repays its cost. It goes by counts, so that the choice is repeatable."""

from __future__ import annotations

import math

from tensorkit._compile import deferring
from tensorkit._compile.groups import Value, Work
from tensorkit._compile.pending import Tensors
from tensorkit._core.flags import ON_DASK, ON_GPU
from tensorkit._dispatch.op import Arguments, Op

# In nanoseconds: to put off one op, to run one without its plan, and to store and load a byte.
_DEFERRING, _UNPLANNED, _BYTE = 130_000, 25_000, 0.1


class Gains:
    """Listens to one trace."""

    def __init__(self) -> None:
        self._saved = 0.0

    @property
    def pays(self) -> bool:
        return self._saved > 0 or not deferring.LEAST_BYTES

    def ran_op(self, op: Op, arguments: Arguments, results: Tensors) -> None:
        self._saved -= _UNPLANNED

    def saw_effect(self) -> None:
        self._saved -= _UNPLANNED

    def ran_group(self, work: Work, results: Tensors) -> None:
        group = work.group
        if any(tensor._key & (ON_GPU | ON_DASK) for tensor in work.inputs):
            self._saved = math.inf  # There each op is a launch, or a task for each block.
        stored = {value for value, _ in group.results}
        for number, step in enumerate(group.steps):
            size = math.prod(step.shape) * step.resolution.results[0].itemsize
            self._saved += _BYTE * size * (Value(number, 0) not in stored) - _DEFERRING
