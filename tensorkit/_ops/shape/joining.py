"""Joining tensors."""

from __future__ import annotations

from tensorkit._backends.placement import check_shape
from tensorkit._core.dims import axis_of
from tensorkit._core.promotion import common_of
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Operands, Result
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dtypes.rules import ANY
from tensorkit._errors import OpError
from tensorkit._ops.shape.broadcasting import with_rank
from tensorkit._ops.shape.slices import concatenate
from tensorkit._ops.shape.views import reshape
from tensorkit._shapes.rules import joining as joining_shapes

_JOIN = Form.FUNCTION | Form.OUT


@shape_rule(joining_shapes.cat)
@composite(ANY, Public(_JOIN, ("concat", "concatenate")))
def cat(tensors: Operands, dim: int = 0) -> Tensor[Result]:
    """Join tensors along a dimension that they have. A tensor of shape (0,) fits anywhere.

    >>> tk.cat([tk.tensor([1, 2]), tk.tensor([0.5], dtype=tk.float16)])
    tensor([1.0, 2.0, 0.5], dtype=float16)
    """
    kept = [(place, tensor) for place, tensor in enumerate(tensors) if tensor.shape != (0,)]
    if not kept:
        return concatenate(tensors, 0, common_of(tensors))
    leader, model = kept[0][0], tuple(kept[0][1].shape)
    axis = axis_of(dim, len(model))
    for place, tensor in kept:
        shape = tuple(tensor.shape)
        if not shape:
            raise OpError(f"cannot join a 0-dim tensor, which is item {place}; use stack")
        if len(shape) != len(model) or any(
            size != model[other] for other, size in enumerate(shape) if other != axis
        ):
            raise OpError(
                f"needs shapes that agree outside dimension {axis}, got {model} for item {leader} "
                f"and {shape} for item {place}"
            )
    return concatenate(tuple([tensor for _, tensor in kept]), axis, common_of(tensors))


@shape_rule(joining_shapes.stack)
@composite(ANY, Public(_JOIN))
def stack(tensors: Operands, dim: int = 0) -> Tensor[Result]:
    """Join tensors of one shape along a new dimension.

    :param dim: Where the new dimension goes.

    >>> tk.stack([tk.tensor([1, 2]), tk.tensor([3, 4])], dim=1)
    tensor([[1, 3],
            [2, 4]], dtype=int64)
    """
    for place, tensor in enumerate(tensors):
        if tensor.shape != tensors[0].shape:
            raise OpError(
                f"needs tensors of one shape, got {tuple(tensors[0].shape)} for item 0 and "
                f"{tuple(tensor.shape)} for item {place}"
            )
    axis = axis_of(dim, tensors[0].ndim + 1)
    check_shape((1, *tensors[0].shape), 1)
    return concatenate(tensors, axis, common_of(tensors), True)


@shape_rule(joining_shapes.vstack)
@composite(ANY, Public(_JOIN, ("row_stack",)))
def vstack(tensors: Operands) -> Tensor[Result]:
    """Join tensors along dimension 0, with each vector as a row.

    >>> tk.vstack([tk.tensor([1, 2]), tk.tensor([3, 4])])
    tensor([[1, 2],
            [3, 4]], dtype=int64)
    """
    return cat(tuple([with_rank(tensor, 2) for tensor in tensors]))


@shape_rule(joining_shapes.hstack)
@composite(ANY, Public(_JOIN))
def hstack(tensors: Operands) -> Tensor[Result]:
    """Join tensors along dimension 1, or vectors end to end.

    >>> tk.hstack([tk.tensor([1, 2]), tk.tensor(3)])
    tensor([1, 2, 3], dtype=int64)
    """
    return cat(tuple([with_rank(tensor, 1) for tensor in tensors]), int(tensors[0].ndim > 1))


@shape_rule(joining_shapes.dstack)
@composite(ANY, Public(_JOIN))
def dstack(tensors: Operands) -> Tensor[Result]:
    """Join tensors along dimension 2, after :func:`atleast_3d`.

    >>> tk.dstack([tk.tensor([1, 2]), tk.tensor([3, 4])])
    tensor([[[1, 3],
             [2, 4]]], dtype=int64)
    """
    return cat(tuple([with_rank(tensor, 3) for tensor in tensors]), 2)


@shape_rule(joining_shapes.column_stack)
@composite(ANY, Public(_JOIN))
def column_stack(tensors: Operands) -> Tensor[Result]:
    """Join tensors along dimension 1, with each vector as a column.

    >>> tk.column_stack([tk.tensor([1, 2]), tk.tensor([3, 4])])
    tensor([[1, 3],
            [2, 4]], dtype=int64)
    """
    return cat(tuple([x if x.ndim > 1 else reshape(x, (x.numel(), 1)) for x in tensors]), 1)
