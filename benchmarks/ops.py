"""Every op in the registry beside eager PyTorch: small and large, forward and with backward."""

from __future__ import annotations

import importlib
import warnings
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np

import tensorkit as tk
from benchmarks import timing
from benchmarks.agreement import disagreement
from benchmarks.op_calls import Bound, Call, calls_of, tensors_in
from benchmarks.report import DIFFERS, GREEDY, Gap, Peak, Result, Row, ops_suite
from benchmarks.turns import Settings, time_in_turns, timer
from tensorkit._dispatch.op import REGISTRY
from tests.samples import NEEDS_GPU, RANDOM

# Only the dtypes and shapes of their results can be compared.
_UNPREDICTABLE = {*RANDOM, "empty", "empty_like", "new_empty", "nn.functional.gumbel_softmax"}
_UNPREDICTABLE |= {f"nn.functional.dropout{sides}" for sides in ("", "1d", "2d", "3d")}
# The signs and the order of factors are free.
_UNPREDICTABLE |= {
    "svd",
    "pca_lowrank",
    *[f"linalg.{x}" for x in ("svd", "eig", "eigh", "eigvals")],
}
# The triangle that they do not read has no gradient here, as docs/porting.md says.
_OTHER_GRADIENTS = ("cholesky_solve", "cholesky_inverse")
# A second call on the same tensor would do other work.
_USE_UP_THEIR_TENSOR = ("squeeze_", "unsqueeze_")
_REFUSALS = (AttributeError, IndexError, RuntimeError, TypeError, ValueError)


class _UntimedError(Exception):
    """Says why a call has no ratio."""


def _as_leaves(value: Any, inexact: list[Any], wanted: range) -> Any:
    if isinstance(value, tuple | list):
        return type(value)([_as_leaves(item, inexact, wanted) for item in value])
    if not tensors_in(value) or not (value.is_floating_point() or value.is_complex()):
        return value
    inexact.append(value.detach().requires_grad_(len(inexact) in wanted))
    return inexact[-1]


def _with_backward(library: ModuleType, call: Call, wanted: range) -> Bound | None:
    """The call, then the gradients of the operands that `wanted` numbers. None if it has none."""
    bound, inexact = Bound(library, call), list[Any]()
    bound.names = {name: _as_leaves(x, inexact, wanted) for name, x in bound.names.items()}
    leaves = [x for x in inexact if x.requires_grad]
    result = bound.run()
    results = tensors_in(result)
    tracked = [i for i, x in enumerate(results) if x.requires_grad]
    if not leaves or not tracked or any(results[-1] is leaf for leaf in leaves):
        return None
    if len(tracked) < len(results):
        bound.statement += f"[{tracked[0]}:{tracked[-1] + 1}]"
    rng = np.random.default_rng(0)
    seeds = [
        library.tensor(rng.random(tuple(results[i].shape)) + 0.5).to(results[i].dtype)
        for i in tracked
    ]
    bound.names |= {"grad": library.autograd.grad, "leaves": leaves, "seeds": seeds}
    bound.statement = f"grad({bound.statement}, leaves, seeds)"
    return bound


def _in_pytorch(call: Call, backward: bool) -> tuple[Bound, Any, range] | None:
    """The call, its result and which operands get a gradient. None if none does."""
    torch = importlib.import_module("torch")
    if not backward:
        try:
            return (bound := Bound(torch, call)), bound.run(), range(0)
        except _REFUSALS as error:
            lacks = isinstance(error, AttributeError)
            raise _UntimedError("not in PyTorch" if lacks else "refused by PyTorch") from None
    # Some operands, such as a loss's weights, can have no gradient.
    for wanted in (range(8), range(1), range(1, 2)):
        try:
            found = _with_backward(torch, call, wanted)
            return (found, found.run(), wanted) if found else None
        except _REFUSALS:
            continue
    return None


def _peak_ratio(bound: Bound) -> float:
    """The most that a call holds at once, over its operands and results."""
    operands, results = (
        sum([x.numel() * x.element_size() for x in tensors_in(value)])
        for value in (list(bound.names.values()), bound.run())
    )
    return float((operands + timing.peak_bytes(bound.run)) / max(operands + results, 1))


def _seconds(
    call: Call, backward: bool, settings: Settings
) -> tuple[dict[str, float], float] | None:
    """The times, and for a large call its `_peak_ratio`."""
    if not (found := _in_pytorch(call, backward)):
        return None
    theirs, expected, wanted = found
    try:
        ours = _with_backward(tk, call, wanted) if backward else Bound(tk, call)
        if ours is None:
            raise _UntimedError("a gradient only in PyTorch")
        is_free = call.path in _UNPREDICTABLE or (backward and call.path in _OTHER_GRADIENTS)
        problem = disagreement(ours.run(), expected, not is_free)
    except tk.TensorkitError as error:
        raise _UntimedError(f"refused by tensorkit: {error}") from None
    if problem:
        raise _UntimedError(f"{DIFFERS}: {problem}")
    timers = {}
    for name, bound in (("tensorkit", ours), ("torch", theirs)):
        is_used_up = call.path in _USE_UP_THEIR_TENSOR
        fresh = ("a0", bound.maker("a0")) if is_used_up else None
        timers[name] = timer(bound.statement, bound.names, settings.clock, fresh)
    if not call.is_large:
        return time_in_turns(timers, settings.rounds, 3e-3 if backward else 1e-3, rest=0), 0
    seconds = time_in_turns(timers, settings.rounds, 4e-3, timing.UNTIL_QUIET)
    return seconds, _peak_ratio(ours) if tensors_in(list(ours.names.values())) else 0


def _op_results(path: str, large: bool, backward: bool, settings: Settings) -> Iterator[Result]:
    suite, is_timed = ops_suite(large, backward), False
    if backward and ((path.endswith("_") and path != "__getitem__") or path == "backward"):
        yield Gap(suite=suite, case=path, reason="it writes in place")
        return
    every_sample = settings.every_sample and not large
    reason = "needs a GPU" if path in NEEDS_GPU else "no large form" if large else "no sample runs"
    for call in calls_of(path, large):
        name = call.source.removeprefix("T.") if every_sample else path
        try:
            measured = _seconds(call, backward, settings)
        except _UntimedError as error:
            reason = str(error)
            if not reason.startswith(DIFFERS):
                continue
            yield Gap(suite=suite, case=name, reason=reason)
        else:
            if measured is None:
                reason = "it has no gradient, or returns its operand"
                if every_sample:
                    continue
                break
            yield Row(suite=suite, case=name, seconds=measured[0])
            if measured[1] > GREEDY:
                yield Peak(suite=suite, case=name, ratio=measured[1])
        is_timed = True
        if not every_sample:
            break
    if not is_timed:
        yield Gap(suite=suite, case=path, reason=reason)


def time_ops(large: bool, backward: bool, settings: Settings) -> Iterator[Result]:
    """For each op, the times of its first sample that both libraries run, or why there are none."""
    with warnings.catch_warnings(action="ignore"):
        for path in filter(settings.wants, REGISTRY):
            yield from _op_results(path, large, backward, settings)
