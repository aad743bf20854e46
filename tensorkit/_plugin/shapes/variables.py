"""Reads and writes names, in a function, the functions around it, and its module."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from tensorkit._plugin.shapes.activations import Activation
from tensorkit._plugin.shapes.program import Global
from tensorkit._plugin.shapes.values import INT, NUMBER, External, Frame, Tensor, Value, fresh
from tensorkit._shapes.sizes import UNKNOWN

if TYPE_CHECKING:
    from tensorkit._plugin.shapes.interpreter import Interpreter

_NUMBERS = {f"math.{name}" for name in ("pi", "e", "tau", "inf", "nan")}


def load(run: Interpreter, name: str) -> Value:
    frame = run.frame
    while True:
        variables, scope = run.heap.fields(frame), frame.scope
        if name in variables:
            return _with_named_sizes(run, frame, name, variables[name])
        if frame.parent is None:
            return global_value(run, run.program.find(frame.source.module, name))
        if scope and name in scope.bindings and name not in scope.outer_names:
            return UNKNOWN
        frame = frame.parent


def _with_named_sizes(run: Interpreter, frame: Frame, name: str, value: Value) -> Value:
    """Give each unknown size a soft name, so that it cancels in `x.view(len(x), -1)`."""
    if value is INT:
        value = fresh(name)
    elif isinstance(value, Tensor) and any(size is UNKNOWN for size in value.shape):
        value = Tensor(value.shape.map(lambda x: fresh() if x is UNKNOWN else x), value.kind)
    else:
        return value
    run.heap.store(frame, name, value)
    return value


def store(run: Interpreter, frame: Frame, name: str, value: Value) -> None:
    scope = frame.scope
    if scope and (name in scope.shared or name in scope.unstable or name in scope.outer_names):
        run.heap.escape(value)
        if name in scope.unstable or name in scope.outer_names:
            return
    run.heap.store(frame, name, value)


def global_value(run: Interpreter, found: Value) -> Value:
    """The value of what `Program.find` found."""
    if isinstance(found, External) and found.fullname in _NUMBERS:
        return NUMBER
    if not isinstance(found, Global):
        return found
    frame, name, statement = found
    if name in run.heap.fields(frame):
        return run.heap.fields(frame)[name]
    is_patched = name in run.program.source.volatile and frame.source is not run.program.source
    if not isinstance(statement, ast.Assign | ast.AnnAssign) or is_patched or not run.can_follow:
        return UNKNOWN
    run.heap.store(frame, name, UNKNOWN)
    known = run.heap.fields(frame)
    with run.entering(Activation(frame, is_quiet=True)):
        run.execute([statement])
    # Any other target may be assigned again, and what it holds may have been changed since.
    value = run.heap.fields(frame)[name]
    run.heap.records[frame] = {**known, name: value}
    run.heap.forget_volatile()
    if name in frame.source.top.mutated or name in run.program.source.top.mutated:
        run.heap.escape(value)
    return value


def capture(run: Interpreter) -> Frame:
    """The current frame, which a closure keeps beyond the end of its call."""
    frame: Frame | None = run.frame
    while frame:
        frame.is_captured, frame = True, frame.parent
    return run.frame
