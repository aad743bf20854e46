"""Changing a tensor's own shape. No element is written, and other views keep their shapes."""

from __future__ import annotations

from collections.abc import Sequence

from tensorkit._core.flags import ON_GPU, state
from tensorkit._core.record import bump_version
from tensorkit._core.tensor import D, Tensor
from tensorkit._dispatch.kinds.composite import direct
from tensorkit._dispatch.kinds.structural import View
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dispatch.writes import become
from tensorkit._errors import TensorkitError
from tensorkit._ops.shape.views import squeeze, t, transpose, unsqueeze
from tensorkit._shapes.rules import views as view_shapes

_METHOD = Public(Form.METHOD)


def _become_view(input: Tensor[D], op: View, *options: object) -> Tensor[D]:
    version = input._version
    if input._key >= ON_GPU or input._history or (version and version[1]) or state.mode:
        return become(input, op(input, *options))
    # With no views and no graph to tell, it needs only the array. The method finds its plan sooner.
    try:
        view = getattr(Tensor, op.name)(input, *options)
    except TensorkitError:
        view = op(input, *options)  # This error does not name the method.
    input._data, input._spec, input._history = view._data, view._spec, None
    bump_version(input)
    return input


@shape_rule(view_shapes.squeeze)
@direct(None, _METHOD, mutates=True)
def squeeze_(input: Tensor[D], dim: int | Sequence[int] | None = None) -> Tensor[D]:
    """Make the tensor itself the view that :func:`squeeze` gives.

    :param dim: Which dimensions to drop if their length is 1. ``None`` means all.

    >>> tk.zeros(1, 3, 1).squeeze_().shape
    tensorkit.Size([3])
    """
    return _become_view(input, squeeze, dim)


@shape_rule(view_shapes.unsqueeze)
@direct(None, _METHOD, mutates=True)
def unsqueeze_(input: Tensor[D], dim: int) -> Tensor[D]:
    """Make the tensor itself the view that :func:`unsqueeze` gives.

    :param dim: Where the new dimension stands.

    >>> x = tk.zeros(3)
    >>> x.unsqueeze_(0) is x, x.shape
    (True, tensorkit.Size([1, 3]))
    """
    return _become_view(input, unsqueeze, dim)


@shape_rule(view_shapes.transpose)
@direct(None, Public(Form.METHOD, ("swapdims_",)), mutates=True)
def transpose_(input: Tensor[D], dim0: int, dim1: int) -> Tensor[D]:
    """Make the tensor itself the view that :func:`transpose` gives.

    :param dim0: One dimension.
    :param dim1: The other.

    >>> tk.zeros(2, 3, 4).transpose_(0, 2).shape
    tensorkit.Size([4, 3, 2])
    """
    return _become_view(input, transpose, dim0, dim1)


@shape_rule(view_shapes.transpose)
@direct(None, _METHOD, mutates=True)
def swapaxes_(input: Tensor[D], axis0: int, axis1: int) -> Tensor[D]:
    """The same as :func:`transpose_`, under NumPy's name.

    :param axis0: One dimension.
    :param axis1: The other.

    >>> tk.zeros(2, 3, 4).swapaxes_(0, 1).shape
    tensorkit.Size([3, 2, 4])
    """
    return transpose_(input, axis0, axis1)


@shape_rule(view_shapes.t)
@direct(None, _METHOD, mutates=True)
def t_(input: Tensor[D]) -> Tensor[D]:
    """Make the tensor itself the view that :func:`t` gives.

    >>> tk.zeros(2, 3).t_().shape
    tensorkit.Size([3, 2])
    """
    return _become_view(input, t)
