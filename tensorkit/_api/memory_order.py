"""The order of dimensions in memory: that of each `memory_format`, and that of PyTorch's results.

It decides where `view` works. Most kernels give PyTorch's order by themselves. The ops listed
below copy their result when it has another, which takes operands that are not contiguous.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from tensorkit._backends.layout import memory_order
from tensorkit._core.flags import BATCHED, JAGGED, ON_DASK, state
from tensorkit._core.layouts import MemoryFormat, channels_last, channels_last_3d, contiguous_format
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Shape
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.op import REGISTRY, Arguments, op_of
from tensorkit._errors import ArgumentValueError

# The dimensions from the largest stride to the smallest.
Order: TypeAlias = tuple[int, ...]
_CHANNELS_LAST = {channels_last: (0, 2, 3, 1), channels_last_3d: (0, 2, 3, 4, 1)}
_HAS_NO_STRIDES = BATCHED | JAGGED | ON_DASK


def order_of(memory_format: MemoryFormat, ndim: int) -> Order:
    order = _CHANNELS_LAST.get(memory_format, tuple(range(ndim)))
    if len(order) != ndim:
        raise ArgumentValueError(f"needs {len(order)} dimensions for {memory_format}, got {ndim}")
    return order


def has_order(tensor: Tensor[Any], order: Order) -> bool:
    """Whether its elements lie in this order, with no gaps."""
    array = tensor._data
    step = array.itemsize
    for dim in reversed(order):
        if array.shape[dim] > 1 and array.strides[dim] != step:
            return not array.size
        step *= array.shape[dim]
    return True


def format_of(tensor: Tensor[Any]) -> MemoryFormat:
    """The format that its strides are nearest to."""
    if not tensor._key & _HAS_NO_STRIDES:
        for memory_format, order in _CHANNELS_LAST.items():
            if tensor.ndim == len(order) and _is_ranked(tensor, order):
                return memory_format
    return contiguous_format


def _is_ranked(tensor: Tensor[Any], order: Order) -> bool:
    """Whether its strides fall along `order`, and do not along the dimensions themselves."""
    moving = [dim for dim in order if tensor._data.shape[dim] > 1]
    strides = [tensor._data.strides[dim] for dim in moving]
    return moving != sorted(moving) and strides == sorted(strides)[::-1] and strides[-1] > 0


@composite(None)
def _reordered(input: Tensor[Any], order: Shape) -> Tensor[Any]:
    return input.permute(order).contiguous().permute([*map(order.index, range(len(order)))])


def with_order(tensor: Tensor[Any], order: Order) -> Tensor[Any]:
    """The tensor itself if it has this order, and otherwise a copy that has."""
    if tensor._key & ON_DASK or (not tensor._key & _HAS_NO_STRIDES and has_order(tensor, order)):
        return tensor
    if list(order) == sorted(order):
        return tensor.contiguous()
    return op_of(_reordered)(tensor, order)


def _arranges(paths: str, choose: Callable[[Arguments, Tensor[Any]], Order | None]) -> None:
    def arrange(arguments: Arguments, result: Any) -> Any:
        given = [x for x in arguments.values() if isinstance(x, Tensor)]
        if state.tape is not None and not all(
            x._key & _HAS_NO_STRIDES or x._data.flags.c_contiguous for x in given
        ):
            state.tape.depends_on_shapes = True  # A plan for any shape knows nothing of strides.
        if isinstance(result, tuple):
            each = [arrange(arguments, item) for item in result]
            return type(result)(*each) if hasattr(result, "_fields") else tuple(each)
        order = None if any(result is x for x in given) else choose(arguments, result)
        return result if order is None else with_order(result, order)

    for path in paths.split():
        REGISTRY[path].arrange = arrange


def _row_major(arguments: Arguments, result: Tensor[Any]) -> Order:
    return tuple(range(result.ndim))


def _row_major_for_scalar(arguments: Arguments, result: Tensor[Any]) -> Order | None:
    return None if isinstance(arguments["input"], Tensor) else _row_major(arguments, result)


def _format_of_images(arguments: Arguments, result: Tensor[Any]) -> Order | None:
    for name in ("input", "weight"):
        image = arguments.get(name)
        if image is not None and image.ndim == result.ndim and format_of(image) in _CHANNELS_LAST:
            return _CHANNELS_LAST[format_of(image)]
    return None


def _order_of_query(arguments: Arguments, result: Tensor[Any]) -> Order | None:
    """Where PyTorch's fused kernel runs, so that the heads can be joined again by a view."""
    query, key, value, mask = map(arguments.__getitem__, ("query", "key", "value", "attn_mask"))
    is_fused = not (arguments["dropout_p"] or (mask is not None and mask.requires_grad)) and all(
        not x._key & _HAS_NO_STRIDES
        and x.ndim == 4
        and x._data.strides[-1] == x._data.itemsize
        and x.shape[0::3] == query.shape[0::3]
        and (x.shape[1] == query.shape[1] or arguments["enable_gqa"])
        for x in (query, key, value)
    )
    if not is_fused or (mask is not None and mask.ndim not in (2, 4)):
        return None if result._key & _HAS_NO_STRIDES else _row_major(arguments, result)
    return tuple(memory_order(query._data))


def _order_of_frames(arguments: Arguments, result: Tensor[Any]) -> Order | None:
    """The frames come first where the signals are interleaved, and no padding has copied them."""
    signals = arguments["input"]
    if arguments["center"] or signals._key & _HAS_NO_STRIDES or signals.ndim != 2:
        return None
    return (2, 0, 1, 3)[: result.ndim] if _is_ranked(signals, (1, 0)) else None


def _format_by_mode(arguments: Arguments, result: Tensor[Any]) -> Order | None:
    loses_it = arguments["mode"] == "circular" or (arguments["mode"], result.ndim) == ("area", 5)
    return (_row_major if loses_it else _format_of_images)(arguments, result)


_IMAGE_OPS = """
    adaptive_avg_pool2d adaptive_max_pool2d avg_pool2d batch_norm conv2d conv3d conv_transpose2d
    group_norm max_pool2d max_pool3d pixel_shuffle pixel_unshuffle
"""
_arranges("masked_fill mvlgamma ldexp unique unique_consecutive linalg.lstsq", _row_major)
_arranges(
    "renorm matrix_power linalg.matrix_power nn.functional.logsigmoid nn.functional.nll_loss",
    _row_major,
)
_arranges("stft", _order_of_frames)
_arranges("pow float_power", _row_major_for_scalar)
_arranges("nn.functional.scaled_dot_product_attention", _order_of_query)
_arranges("nn.functional.pad nn.functional.interpolate", _format_by_mode)
_arranges(" ".join([f"nn.functional.{name}" for name in _IMAGE_OPS.split()]), _format_of_images)
