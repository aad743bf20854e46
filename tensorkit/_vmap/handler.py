"""Takes the innermost level off an op's operands, and runs the op with that as a dimension."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from tensorkit._core.batched import (
    Level,
    batched_like,
    example_of,
    levels_of,
    physical_of,
    rebatch,
    running,
    unbatch,
    varies_over,
)
from tensorkit._core.flags import BATCHED, abandon_tape
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.formulas import Example
from tensorkit._dispatch.handlers import Draw, Handler, register
from tensorkit._dispatch.kinds.pointwise import Pointwise
from tensorkit._dispatch.kinds.reduction import Reduction
from tensorkit._dispatch.op import Arguments, Form, Op
from tensorkit._dispatch.plans.keys import tensors_in
from tensorkit._dispatch.writes import assign
from tensorkit._errors import ShapeError, TransformError, UnsupportedError


def _map_tensors(
    op: Op, arguments: Arguments, change: Callable[[Tensor[Any]], object]
) -> Arguments:
    """The arguments, with each tensor among the operands and selectors changed."""
    changed = dict(arguments)
    for name in op.tensor_names:
        value = arguments[name]
        if isinstance(value, Tensor):
            changed[name] = change(value)
        elif isinstance(value, tuple):
            changed[name] = tuple(map(change, value))
    return changed


def _align_operands(op: Op, arguments: Arguments, level: Level, rank: int) -> Arguments:
    """Operands that broadcast as their examples do, behind a leading dimension."""

    def align(tensor: Tensor[Any]) -> Tensor[Any]:
        if not varies_over(tensor, level):
            return tensor
        whole = unbatch(tensor, (level,))
        return (
            whole if tensor.ndim == rank else whole[(slice(None), *[None] * (rank - tensor.ndim))]
        )

    return _map_tensors(op, arguments, align)


def _example(op: Op, arguments: Arguments) -> Example:
    try:
        return Example(op.result_shape(arguments))
    except ShapeError:
        op.execute(_map_tensors(op, arguments, example_of), None)  # For the error that eager gives.
        raise


def _along_dims(op: Reduction, arguments: Arguments, level: Level) -> Any:
    shape = (level.size, *_example(op, arguments).shape)
    lanes, axes = op.lanes_and_axes(arguments)
    shifted = _align_operands(op, arguments, level, len(lanes))
    if op.dim.declared in ("Axes", "ListedAxes"):
        shifted["dim"] = tuple([axis + 1 for axis in axes])
    elif len(axes) == 1:
        shifted["dim"] = axes[0] + 1
    else:
        shifted = _map_tensors(
            op, shifted, lambda tensor: tensor.reshape(level.size, math.prod(lanes))
        )
        shifted["dim"] = 1
    result = op.run(shifted, None)
    if isinstance(result, Tensor):
        return result.reshape(shape)
    return tuple([each.reshape(shape) for each in result])


def _by_rule(op: Op, arguments: Arguments, level: Level) -> Any:
    rule = op.batching_rule
    if rule is None:
        raise UnsupportedError(
            "cannot run under vmap, as the shape of its result depends on values"
        )
    values = _map_tensors(op, arguments, lambda t: unbatch(t, (level,), "narrow" not in rule.names))
    values |= {"size": level.size, "narrow": True} if "size" not in arguments else {"narrow": True}
    if "example" in rule.names:
        values["example"] = _example(op, arguments)
    return rule.function(*[values[name] for name in rule.names])


def _writes_to_a_copy(op: Op) -> bool:
    """If so, that copy of its input must have room for the whole batch."""
    is_scatter = Form.IN_PLACE in op.public.forms and len(op.parameters) > 2
    return is_scatter and op.parameters[0].name == "input"


@register
class Batcher(Handler):
    flag = BATCHED

    def call(self, op: Op, arguments: Arguments, below: int) -> Any:
        tensors = op.tensors(arguments)
        level = max([lv for t in tensors for lv in levels_of(t)], key=lambda level: level.number)
        if isinstance(op, Pointwise):
            result = op.run(
                _align_operands(op, arguments, level, max([t.ndim for t in tensors])), None
            )
        elif isinstance(op, Reduction):
            result = _along_dims(op, arguments, level)
        else:
            result = _by_rule(op, arguments, level)
        if isinstance(result, Tensor):
            return rebatch(result, (level,))
        results = [rebatch(each, (level,)) for each in result]
        return op.result_type(*results) if op.result_type else tuple(results)

    def enter(self, op: Op, arguments: Arguments) -> None:
        if _writes_to_a_copy(op) and isinstance(arguments["input"], Tensor):
            others = [tensor for tensor, _ in tensors_in(tuple(arguments.values()), "")]
            arguments["input"] = batched_like(arguments["input"], others)

    def write(self, target: Tensor[Any], source: Tensor[Any], is_update: bool, below: int) -> None:
        levels = levels_of(target)
        if not set(levels_of(source)) <= set(levels):
            raise TransformError(
                "cannot write a whole batch into one tensor under vmap; make the target from a "
                "mapped argument, as x.new_zeros(...) does"
            )
        varies = any(varies_over(source, level) for level in levels)
        whole = unbatch(source.expand(target.shape), levels) if varies else source
        assign(physical_of(target), whole, is_update)

    def draw(self, shape: tuple[int, ...], draw: Draw) -> Tensor[Any]:
        abandon_tape()
        if any(level.randomness == "error" for level in running.levels):
            raise TransformError(
                'is random, so under vmap it needs randomness="different" or randomness="same"'
            )
        levels = tuple([level for level in running.levels if level.randomness == "different"])
        return rebatch(draw((*[level.size for level in levels], *shape)), levels)
