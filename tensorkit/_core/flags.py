"""The bits that route a call: those in each tensor's key, and the modes of its thread."""

from __future__ import annotations

import threading
from typing import Any

STORED = 16  # The bit that the index of every storage dtype has.
# A tensor's key is its dtype's index plus these flags.
ON_GPU = 32
TRACKED = 64  # It requires grad.
BATCHED = 128  # It stands for one example of a batch, under `vmap`.
JAGGED = 256  # Its rows differ in length.
ON_DASK = 512  # Its array is Dask's.
DUAL = 1024  # It has a tangent, under `jvp`.
DEFERRED = 2048  # `compile` has yet to compute it. As a mode: this thread defers its calls.

# The other modes.
TAPING = 4096  # A plan is being made of the running call.
MAPPING = 8192  # A function is running under `vmap`.
DETECTING = 2 * MAPPING  # Nodes remember where they were made, for `detect_anomaly`.
RECORDING = 2 * DETECTING  # A static function is being recorded, and `state.tape` is its recorder.
LOWERING = 2 * RECORDING  # A function is running on symbols, to become generated loops.


class _State(threading.local):
    mode = 0
    # The `Tape` of the call that is being planned. It stays set while that call's kernels run.
    tape: Any = None


class _GradMode(threading.local):
    enabled = True


state = _State()
grad_mode = _GradMode()


def abandon_tape() -> None:
    """Note that the running call does something that no plan of it would repeat."""
    if state.tape is not None:
        state.tape.is_whole = False
