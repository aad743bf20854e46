"""Finds the op whose gradient is the first to hold a NaN."""

from __future__ import annotations

import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tensorkit._core.batched import physical_of
from tensorkit._core.flags import DETECTING, state
from tensorkit._core.graph import Node
from tensorkit._core.tensor import Tensor
from tensorkit._errors import GradientError

_OWN_FILES = (str(Path(__file__).parents[1] / "_"), "<tensorkit>")


def _switch(is_on: bool) -> bool:
    was_on = bool(state.mode & DETECTING)
    state.mode = state.mode & ~DETECTING | DETECTING * is_on
    return was_on


class detect_anomaly:
    """Within a ``with`` block, a backward pass stops at the first gradient that holds a NaN.

    The error names the op, and shows the line that called it if that also ran in the block. It
    holds for the current thread, and makes every op slower.

    :param check_nan: If it is false, nothing is checked.

    >>> x = tk.zeros(1, requires_grad=True)
    >>> with tk.autograd.detect_anomaly():
    ...     try:
    ...         (x.sqrt() * 0).backward()
    ...     except RuntimeError as error:
    ...         print(str(error).splitlines()[0])
    backward found NaN in a gradient from sqrt, which was called here:
    """

    def __init__(self, check_nan: bool = True) -> None:
        self._checks, self._before = bool(check_nan), list[bool]()

    def __enter__(self) -> None:
        self._before.append(_switch(self._checks))

    def __exit__(self, *error: object) -> None:
        _switch(self._before.pop())


class set_detect_anomaly:
    """Turn :func:`autograd.detect_anomaly` on or off from now on, or for a ``with`` block.

    :param mode: Whether to look for NaN.
    :param check_nan: If it is false, nothing is checked.

    >>> with tk.autograd.set_detect_anomaly(True):
    ...     tk.ones(1, requires_grad=True).sqrt().backward()
    """

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self._before = _switch(bool(mode and check_nan))

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        _switch(self._before)


def check_gradients(node: Node, grads: Sequence[Tensor[Any] | None]) -> None:
    if not any(grad is not None and physical_of(grad).isnan().any() for grad in grads):
        return
    complaint = f"found NaN in a gradient from {node.name}"
    if node.stack is None:
        raise GradientError(f"{complaint}; run the forward pass under detect_anomaly to see where")
    frames = [frame for frame in node.stack if not frame.filename.startswith(_OWN_FILES)]
    lines = "".join(traceback.format_list(frames)).rstrip()
    raise GradientError(f"{complaint}, which was called here:\n{lines}")
