"""Look-ups that are pooled at once."""

from __future__ import annotations

import math
from typing import Literal

from tensorkit._core.flags import grad_mode
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import (
    Array,
    Indices,
    Operand,
    Result,
)
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.structural import structural
from tensorkit._dispatch.op import shape_rule
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.rules import FLOATING
from tensorkit._errors import ArgumentValueError, OpError, UnsupportedError
from tensorkit._ops.creation.factories import positions
from tensorkit._ops.indexing.positions import take_at
from tensorkit._ops.indexing.searching import searchsorted
from tensorkit._ops.nn.layer_activation import FUNCTIONAL
from tensorkit._ops.nn.layers import prepare_table, with_gradient_options
from tensorkit._ops.nn.padding import pad
from tensorkit._ops.nn.weighted_sums import weighted_sums
from tensorkit._ops.precision import to_dtype, to_opmath
from tensorkit._shapes.rules import layers as layer_shapes


@structural()
def _starts(offsets: Array, length: int) -> Array:
    """The same offsets, if they can cut `length` indices into bags."""
    if (offsets[..., :1] != 0).any() or (offsets > length).any():
        raise OpError(f"needs offsets that start at 0 and stay within the {length} indices")
    if (offsets[..., 1:] < offsets[..., :-1]).any():
        raise OpError("needs offsets that never decrease")
    return offsets


_starts.derivative(offsets=None).batching(lambda offsets, length: _starts(offsets, length))


def _bags_of(input: Operand, offsets: Operand | None, has_end: bool) -> tuple[Operand, int]:
    """The bag of each index, and the number of bags, which stands for no bag."""
    places = positions(input.numel(), input.device)
    if input.ndim == 2 and offsets is None:
        return places // max(input.shape[1], 1), len(input)
    if input.ndim != 1 or offsets is None or offsets.ndim != 1:
        given = "no offsets" if offsets is None else f"offsets of shape {tuple(offsets.shape)}"
        raise ArgumentValueError(
            "needs a matrix of indices with no offsets, or a vector of each, got shape "
            f"{tuple(input.shape)} and {given}"
        )
    if has_end and not len(offsets):
        raise OpError("needs at least one offset for include_last_offset")
    starts = _starts(to_dtype(offsets, d.int64), len(input))
    return searchsorted(starts[1:], places, right=True), len(offsets) - has_end


def _first_places(is_chosen: Operand, bags: Operand, count: int) -> Operand:
    """For each bag and column, its first chosen row, or else the number of rows."""
    length, width = is_chosen.shape
    places = positions(length, bags.device)[:, None].where(is_chosen, length)
    return places.new_full((count, width), length).scatter_reduce(0, bags, places, "amin")


def _bag_maxima(rows: Operand, bags: Operand, count: int) -> Operand:
    """As in PyTorch, the first maximum is the one, and NaN wins only at the start of a bag."""
    keys, each = rows.detach(), bags[:, None].expand(rows.shape)
    starts = _first_places(bags[:, None] >= 0, bags[:, None], count)
    is_start = starts[bags] == positions(len(rows), bags.device)[:, None]
    keys = keys.masked_fill(keys.isnan() & is_start, math.inf)
    keys = keys.masked_fill(keys.isnan(), -math.inf)
    best = keys.new_full((count, keys.shape[1]), -math.inf).scatter_reduce(0, each, keys, "amax")
    winners = _first_places(keys == best[bags], each, count)
    return pad(rows, (0, 0, 0, 1)).gather(0, winners)


@shape_rule(layer_shapes.embedding_bag)
@composite(FLOATING._replace(same=True), FUNCTIONAL)
def embedding_bag(
    input: Indices,
    weight: Operand,
    offsets: Indices | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    mode: Literal["sum", "mean", "max"] = "mean",
    sparse: bool = False,
    per_sample_weights: Operand | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor[Result]:
    """Look up rows of a table, and pool those of each bag. An empty bag gives zeros.

    :param input: The indices: a matrix or a jagged tensor with a bag in each row, or a vector.
    :param weight: The table, a matrix.
    :param offsets: Where each bag starts in a vector of indices.
    :param max_norm: If given, the rows in use that are longer than this are first scaled down to
        it, in ``weight`` itself.
    :param norm_type: The order of the norm that measures them.
    :param scale_grad_by_freq: Whether a row's gradient is divided by the number of its uses.
    :param mode: How to pool. A sum or a mean makes no copy of the rows.
    :param sparse: Accepted so that ported code runs. It has no effect.
    :param per_sample_weights: A factor for each index, in a sum.
    :param include_last_offset: Whether the last offset ends the last bag, and starts none.
    :param padding_idx: A row that is left out of every bag.

    >>> table = tk.tensor([[1.0], [2.0], [6.0]])
    >>> tk.nn.functional.embedding_bag(tk.tensor([0, 1, 2]), table, tk.tensor([0, 1]))
    tensor([[1.],
            [4.]], dtype=float32)
    """
    if per_sample_weights is not None and per_sample_weights.shape != input.shape:
        raise ArgumentValueError(
            f"needs per_sample_weights of shape {tuple(input.shape)}, got "
            f"{tuple(per_sample_weights.shape)}"
        )
    if per_sample_weights is not None and mode != "sum":
        raise UnsupportedError(f"takes per_sample_weights only in mode 'sum', got {mode!r}")
    if mode == "max" and (scale_grad_by_freq or sparse):
        raise ArgumentValueError("takes neither scale_grad_by_freq nor sparse in mode 'max'")
    bags, count = _bags_of(input, offsets, include_last_offset)
    prepare_table(input, weight, padding_idx, max_norm, norm_type)
    indices, table = to_dtype(input, d.int64).flatten(), weight
    if padding_idx is not None and len(weight):
        bags = bags.masked_fill(indices == padding_idx % len(weight), count)
    if mode == "max":
        return _bag_maxima(take_at(weight, (indices,)), bags, count + 1)[:count]
    by_frequency = scale_grad_by_freq and grad_mode.enabled and weight.requires_grad
    if (
        by_frequency or weight.dtype.itemsize < 4
    ):  # The rows in use are a table that is cheap to copy.
        table = to_opmath(take_at(weight, (indices,)))
        table = with_gradient_options(table, indices, len(weight), None, by_frequency)
        indices = positions(len(indices), indices.device)
    shares = table.new_ones(indices.shape) if per_sample_weights is None else per_sample_weights
    result = weighted_sums(table, bags, indices, to_opmath(shares.flatten()), count + 1)[:count]
    if mode == "mean":
        sizes = bags.new_zeros(count + 1).index_add(0, bags, bags.new_ones(bags.shape))
        result = result / to_dtype(sizes[:count, None].clamp_min(1), result.dtype)
    return to_dtype(result, weight.dtype)
