"""Products and the layers of networks."""

from __future__ import annotations

from typing import Any

from tensorkit._core.flags import BATCHED
from tensorkit._core.jagged import Packed, is_jagged, packed_of, unwrap
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.op import Arguments, Op, op_of
from tensorkit._errors import OpError, UnsupportedError
from tensorkit._jagged.along import as_one_row
from tensorkit._jagged.batches import Masks, Tensors, by_rows
from tensorkit._jagged.grouping import is_worth_padding
from tensorkit._jagged.rules import check_count, check_rows, needs_dense, only_first, rule
from tensorkit._ops.linalg import products
from tensorkit._ops.nn import attention, bags, layers, normalization
from tensorkit._ops.nn import padding as pads
from tensorkit._ops.pointwise import complex_parts


def _on_last_dims(op: Op, arguments: Arguments, count: int) -> Tensor[Any]:
    name, packed = only_first(op, arguments)
    if packed.dim >= packed.ndim - count:
        raise needs_dense(packed, packed.dim)
    return packed.holding(op.run(arguments | {name: packed.values}, None))


@rule(layers.embedding, layers.one_hot)
def _lookup_rule(op: Op, arguments: Arguments) -> Any:
    return _on_last_dims(op, arguments, 0)


@rule(bags.embedding_bag)
def _bag_rule(op: Op, arguments: Arguments) -> Any:
    shares = arguments["per_sample_weights"]
    _, packed = only_first(op, arguments | {"per_sample_weights": None})
    if packed.ndim != 2 or arguments["offsets"] is not None:
        raise OpError("needs jagged indices of shape (bags, ragged), and then no offsets")
    if shares is not None:
        if not is_jagged(shares):
            raise OpError("needs jagged per_sample_weights for jagged indices")
        check_rows(packed, packed_of(shares))
        shares = unwrap(shares)
    plain = {"input": packed.values, "offsets": arguments["input"].offsets()}
    return op.run(
        arguments | plain | {"per_sample_weights": shares, "include_last_offset": True}, None
    )


@rule(normalization.layer_norm, normalization.rms_norm)
def _norm_rule(op: Op, arguments: Arguments) -> Any:
    return _on_last_dims(op, arguments, len(arguments["normalized_shape"]))


@rule(complex_parts.view_as_complex)
def _view_as_complex_rule(op: Op, arguments: Arguments) -> Any:
    return _on_last_dims(op, arguments, 1)


@rule(layers.linear)
def _linear(op: Op, arguments: Arguments) -> Any:
    if (bias := arguments["bias"]) is not None and bias.ndim >= arguments["weight"].ndim:
        raise UnsupportedError(
            f"cannot add a bias of shape {tuple(bias.shape)} to a jagged tensor; add it afterwards"
        )
    return _on_last_dims(op, arguments, 1)


@rule(pads.pad)
def _pad_rule(op: Op, arguments: Arguments) -> Any:
    _, packed = only_first(op, arguments)
    count = min(len(arguments["pad"]) // 2, packed.ndim)
    return as_one_row(op, arguments, packed, range(packed.ndim - count, packed.ndim))


def _may_pad(names: list[str], tensors: Tensors) -> bool:
    """In attention, a zero of the padding times an infinity would spread NaN through the row."""
    if "key" not in names or not is_worth_padding([packed_of(x) for x in tensors if is_jagged(x)]):
        return True
    return all(not x._key & BATCHED and x.isfinite().all() for x in map(unwrap, tensors))


def _in_batches(op: Op, arguments: Arguments, names: list[str], model: Packed | None) -> Any:
    """Run the op on groups of rows. A dense operand has an entry for each row, or one."""
    tensors = [arguments[name] for name in names]
    first = packed_of(next(filter(is_jagged, tensors)))
    if any(tensor.ndim != first.ndim for tensor in tensors):
        shapes = ", ".join([str(tuple(tensor.shape)) for tensor in tensors])
        raise OpError(f"needs tensors of one rank beside a jagged one, got shapes {shapes}")
    op.device(arguments)
    count = first.rows.count
    tensors = [x if is_jagged(x) or len(x) != 1 else x.expand(count, *x.shape[1:]) for x in tensors]
    for tensor in tensors:
        check_count(count, len(tensor))

    def on_batch(batches: Tensors, masks: Masks) -> Tensors:
        own = arguments | dict(zip(names, batches, strict=True))
        if "key" in names and (padding := masks[names.index("key")]) is not None:
            own["attn_mask"] = ~padding.mT
        return [op.run(own, None)]

    return by_rows(on_batch, tensors, model, 0 if _may_pad(names, tensors) else None)[0]


@rule(products.matmul, products.bmm)
def _matmul_rule(op: Op, arguments: Arguments) -> Any:
    names = [parameter.name for parameter in op.parameters]
    left, right = (arguments[name] for name in names)
    broadcasts = op is op_of(products.matmul)
    if broadcasts and is_jagged(left) and not is_jagged(right) and right.ndim <= 2:
        return _on_last_dims(op, arguments, 1)
    packs = [packed_of(tensor) for tensor in (left, right) if is_jagged(tensor)]
    if is_jagged(right) and not is_jagged(left) and left.ndim == 2 and broadcasts:
        arguments = arguments | {"input": left[(None,) * (right.ndim - 2)]}
    # Where each ragged dimension is, counted from the end, and whether it is summed over.
    ends = [packed.dim - packed.ndim for packed in packs]
    is_summed = [
        is_jagged(x) and packed_of(x).dim == x.ndim - back for x, back in ((left, 1), (right, 2))
    ]
    if min(packed.ndim for packed in packs) > 2:
        if all(is_summed):
            check_rows(packs[0], packed_of(right.mT))
            return _in_batches(op, arguments, names, None)
        if not any(is_summed) and len(packs) == 1 and ends[0] >= -2:
            return _in_batches(op, arguments, names, packs[0])
        if len(packs) == 2 and max(ends) < -2 and broadcasts:
            check_rows(*packs)
            return packs[0].holding(unwrap(left).matmul(unwrap(right)))
    raise UnsupportedError(
        f"cannot multiply shapes {tuple(left.shape)} and {tuple(right.shape)}: a ragged dimension "
        "must either meet its like, or be the only one in the result"
    )


@rule(attention.scaled_dot_product_attention)
def _attention(op: Op, arguments: Arguments) -> Any:
    names = ["query", "key", "value"]
    query, key, value = (arguments[name] for name in names)
    if arguments["attn_mask"] is not None:
        raise UnsupportedError("takes no attn_mask with jagged tensors, whose lengths are the mask")
    for name in names:
        tensor = arguments[name]
        if is_jagged(tensor) and packed_of(tensor).dim != tensor.ndim - 2:
            raise OpError(
                f"needs a {name} of shape (batch, ..., ragged, features), got "
                f"{tuple(tensor.shape)}; put the heads first with .transpose(1, 2)"
            )
    if is_jagged(key) != is_jagged(value):
        raise OpError("needs a key and a value that are both jagged or both dense")
    if is_jagged(key):
        check_rows(packed_of(key), packed_of(value))
    return _in_batches(op, arguments, names, packed_of(query) if is_jagged(query) else None)
