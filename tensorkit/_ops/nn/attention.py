"""Attention."""

from __future__ import annotations

import math

from tensorkit._backends.registry import backend_on
from tensorkit._core.dims import broadcast_shape
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Array, Of, Operand, Result
from tensorkit._dispatch.handlers import is_transformed
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.fused import Kernels, fused
from tensorkit._dispatch.kinds.structural import structural
from tensorkit._dispatch.op import shape_rule
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.rules import FLOATING
from tensorkit._errors import OpError, OutOfRangeError
from tensorkit._kernels.attention import attention_forward
from tensorkit._kernels.native import attention as native
from tensorkit._ops.nn.layer_activation import FUNCTIONAL
from tensorkit._ops.nn.layers import check_probability, dropout
from tensorkit._ops.precision import to_dtype, to_opmath
from tensorkit._shapes.rules import layers as layer_shapes

# Up to this many, setting up blocks takes longer than the passes that it saves.
_FEW_SCORES = 4096


def _weights(
    query: Operand, key: Operand, mask: Operand | None, is_causal: bool, scale: float
) -> Operand:
    scores = (query * scale) @ key.transpose(-1, -2)
    if mask is not None and mask.dtype is d.bool_:
        mask = scores.new_zeros(mask.shape).masked_fill(~mask, -math.inf)
    scores = scores if mask is None else scores + mask
    if is_causal:
        past = scores.new_ones(scores.shape[-2:], dtype=d.bool_).tril()
        scores = scores.masked_fill(~past, -math.inf)
    # Keeping infinities from the softmax keeps NaN from its derivative too.
    is_blind = (scores == -math.inf).all(-1, keepdim=True)
    return scores.masked_fill(is_blind, 0).softmax(-1).masked_fill(is_blind, 0)


@structural()
def _attended(
    query: Array, key: Array, value: Array, mask: Array | None, is_causal: bool, scale: float
) -> Array:
    """`_weights(...) @ value` in NumPy, without ever holding all the weights."""
    return attention_forward(query, key, value, mask, is_causal, scale)


# Under a transform, attention goes through `_weights` instead.
_attended.derivative(query=None, key=None, value=None, mask=None).batching(None)
_attended.has_data_dependent_shape = False


@fused(Kernels(native.forward, native.backward, needs_result=True))
def _attention(
    query: Operand,
    key: Operand,
    value: Operand,
    mask: Of[d.Bool | d.Floating] | None,
    is_causal: bool,
    scale: float,
) -> Operand:
    """For three tensors with the whole batch shape."""
    return _weights(query, key, mask, is_causal, scale) @ value


def _repeat_heads(tensor: Operand, query: Operand) -> Operand:
    """Keys or values, with each head repeated for its group of query heads."""
    if min(tensor.ndim, query.ndim) < 3:
        raise OutOfRangeError("needs a dimension of heads, third from the end, for enable_gqa")
    heads, wanted = tensor.shape[-3], query.shape[-3]
    if heads in (1, wanted):
        return tensor
    if heads == 0 or wanted % heads:
        raise OpError(f"cannot share {heads} heads of keys or values among {wanted} query heads")
    return tensor.repeat_interleave(wanted // heads, -3)


def _batch_shape(
    query: Operand, key: Operand, value: Operand, mask: Operand | None
) -> tuple[int, ...]:
    shapes = [tuple(tensor.shape) for tensor in (query, key, value)]
    if min(map(len, shapes)) < 2 or (query.shape[-1], value.shape[-2]) != shapes[1][:-3:-1]:
        raise OpError(
            "needs a query (..., L, E), a key (..., S, E) and a value (..., S, V), got shapes "
            + ", ".join(map(str, shapes))
        )
    scores = (*broadcast_shape([shapes[0][:-2], shapes[1][:-2]]), query.shape[-2], key.shape[-2])
    if mask is not None and broadcast_shape([tuple(mask.shape), scores]) != scores:
        raise OpError(f"needs a mask that broadcasts to {scores}, got shape {tuple(mask.shape)}")
    return broadcast_shape([scores[:-2], shapes[2][:-2]])


@shape_rule(layer_shapes.attention)
@composite(FLOATING._replace(same=True), FUNCTIONAL)
def scaled_dot_product_attention(
    query: Operand,
    key: Operand,
    value: Operand,
    attn_mask: Of[d.Bool | d.Floating] | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor[Result]:
    r"""For each query, an average of the values, weighted by how well their keys match it.

    A query that may see no key gets zeros. On the CPU, without dropout or ``vmap``, only a block
    of the weights exists at a time, in the backward pass too.

    .. math:: y = \operatorname{softmax}(s \, Q K^\top + M) \, V

    :param query: The queries, of shape ``(..., L, E)``. The leading dimensions broadcast.
    :param key: The keys, of shape ``(..., S, E)``.
    :param value: The values, of shape ``(..., S, V)``.
    :param attn_mask: Which keys each query may see, or else what to add to the scores. It
        broadcasts to ``(..., L, S)``.
    :param dropout_p: The probability of dropping each weight.
    :param is_causal: Whether query ``i`` sees only the keys up to ``i``.
    :param scale: The factor :math:`s`. ``None`` means :math:`1 / \sqrt{E}`.
    :param enable_gqa: Whether each head of keys and values serves a group of query heads. Heads are
        the third dimension from the end.

    >>> x, values = tk.ones(2, 4), tk.tensor([[1.0], [3.0]])
    >>> tk.nn.functional.scaled_dot_product_attention(x, x, values, is_causal=True)
    tensor([[1.],
            [2.]], dtype=float32)
    """
    check_probability("dropout_p", dropout_p)
    if enable_gqa:
        key, value = _repeat_heads(key, query), _repeat_heads(value, query)
    batch, dtype, mask = _batch_shape(query, key, value, attn_mask), query.dtype, attn_mask
    query, key, value = to_opmath(query), to_opmath(key), to_opmath(value)
    if mask is not None and mask.dtype is not d.bool_:
        mask = to_dtype(mask, query.dtype)
    scale = 1 / math.sqrt(query.shape[-1] or 1) if scale is None else scale
    whole = [
        x if x.shape[:-2] == batch else x.expand(*batch, *x.shape[-2:]) for x in (query, key, value)
    ]
    if not dropout_p and _attention.is_native(*whole, mask, is_causal, scale):
        return to_dtype(_attention(*whole, mask, is_causal, scale), dtype)
    is_followed = any(is_transformed(x._key) for x in (query, key, value, mask) if x is not None)
    is_small = math.prod([*batch, query.shape[-2], key.shape[-2]]) <= _FEW_SCORES
    in_blocks = backend_on(query.device).works_in_blocks and not is_small and value.shape[-1]
    if dropout_p or is_followed or not in_blocks:
        weights = dropout(_weights(query, key, mask, is_causal, scale), dropout_p)
        return to_dtype(weights @ value, dtype)
    return to_dtype(_attended(whole[0], key, value, mask, is_causal, scale), dtype)
