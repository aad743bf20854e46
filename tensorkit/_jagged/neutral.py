"""What a row can be padded with and keep its result, for ops along the ragged dimension alone."""

from __future__ import annotations

import math
from typing import Any

from tensorkit._core.history import BATCHED, needs_care
from tensorkit._core.jagged import Packed
from tensorkit._core.op import Arguments, Op
from tensorkit._core.tensor import Tensor
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.limits import iinfo
from tensorkit._jagged.grouping import is_worth_padding
from tensorkit._ops.precision import working

_FILLS = {
    **dict.fromkeys(("sum", "nansum", "cumsum", "count_nonzero", "any"), False),
    **dict.fromkeys(("prod", "cumprod", "all"), True),
}
_WEIGHTS = ("softmax", "log_softmax", "logsumexp")
_LARGEST, _SMALLEST = ("amax", "max", "argmax"), ("amin", "min", "argmin")
# These depend on the length too, so `on_padded` corrects for it.
_MOMENTS = ("mean", "var", "std")


def _correction(arguments: Arguments) -> float:
    given: float | None = arguments["correction"]
    return arguments["unbiased"] is not False if given is None else given


def fill_for(op: Op, arguments: Arguments, packed: Packed) -> complex | None:
    """The padding that `on_padded` needs, or None if the op must see each row as it is."""
    values, name = packed.values, op.name
    if not is_worth_padding([packed]):
        return None
    if name in _FILLS:
        return _FILLS[name]
    if name in (*_LARGEST, *_SMALLEST) and isinstance(values.dtype, d.Integer):
        return iinfo(values.dtype).min if name in _LARGEST else iinfo(values.dtype).max
    if not all(isinstance(x, d.Floating) for x in (values.dtype, arguments.get("dtype")) if x):
        return None
    # A row of infinities would tie with its padding, and share the gradient with it.
    is_shared = name in ("amax", "amin") and needs_care(values._key)
    if is_shared and (values._key & BATCHED or values.isinf().any()):
        return None
    if name in (*_WEIGHTS, *_LARGEST, *_SMALLEST):
        return math.inf if name in _SMALLEST else -math.inf
    if name == "mean":
        return 0
    is_plain = name in _MOMENTS and None in (arguments["unbiased"], arguments["correction"])
    return 0 if is_plain and 0 <= _correction(arguments) <= 1 else None


def on_padded(op: Op, arguments: Arguments, dim: int, padding: Tensor[Any]) -> Any:
    """The op's result for a batch that has `fill_for` wherever `padding` is true."""
    if op.name not in _MOMENTS:
        return op.run(arguments, None)
    batch: Tensor[Any] = arguments["input"]
    dtype, lengths = arguments.get("dtype") or batch.dtype, (~padding).sum(dim, True).double()
    if op.name == "mean":
        total = working(batch.to(dtype)).sum(dim, True)
        result = total / lengths.to(total.dtype)
    else:
        # Measuring from the first element makes the variance of a constant exactly zero.
        shifted = (batch.double() - batch.narrow(dim, 0, 1).detach().double()).where(~padding, 0)
        centred = (shifted - shifted.sum(dim, True) / lengths).where(~padding, 0)
        plain = {"input": centred, "keepdim": True, "unbiased": None, "correction": 0}
        ratio = batch.shape[dim] / (lengths - float(_correction(arguments)))
        result = op.run(arguments | plain, None) * (ratio.sqrt() if op.name == "std" else ratio)
    return (result if arguments["keepdim"] else result.squeeze(dim)).to(dtype)
