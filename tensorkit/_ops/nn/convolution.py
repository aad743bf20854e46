"""Convolutions, which as in PyTorch do not flip their filters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal, TypeAlias

from tensorkit._backends.placement import device_of
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Array, Operand, Result
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.structural import structural
from tensorkit._dispatch.op import shape_rule
from tensorkit._errors import ArgumentValueError, OpError
from tensorkit._kernels.convolution import conv_backward_input, conv_backward_weight, conv_forward
from tensorkit._kernels.elementwise import full_array
from tensorkit._kernels.native import convolution as native
from tensorkit._kernels.native import correlation
from tensorkit._kernels.sliding import Windows
from tensorkit._ops.linalg.products import PRODUCT
from tensorkit._ops.nn.layer_activation import FUNCTIONAL
from tensorkit._ops.nn.window_options import check_rank, per_side
from tensorkit._ops.precision import to_dtype, to_opmath
from tensorkit._shapes.rules import windows as window_shapes

_Sides: TypeAlias = Sequence[Windows]


@structural()
def _convolved(
    input: Array, weight: Array, bias: Array | None, windows: _Sides, groups: int
) -> Array:
    """Its transpose in `input` is `_spread`."""
    if input.size and native.suits(input.shape[2:], windows, input, weight, bias):
        return native.forward(input, weight, bias, windows, groups)
    if input.size:
        return conv_forward(input, weight, bias, windows, groups)
    shape = (input.shape[0], weight.shape[0], *[each.number for each in windows])
    zeros = full_array(shape, input.dtype, device_of(input), 0)
    return zeros if bias is None else zeros + bias[:, *[None] * len(windows)]


@structural()
def _spread(
    input: Array, weight: Array, size: tuple[int, ...], windows: _Sides, groups: int
) -> Array:
    """Its transpose in `input` is `_convolved`."""
    if input.size and weight.size and native.suits(size, windows, input, weight):
        return native.backward_input(input, weight, size, windows, groups)
    if input.size and weight.size:
        return conv_backward_input(input, weight, size, windows, groups)
    return full_array(
        (input.shape[0], groups * weight.shape[1], *size), input.dtype, device_of(input), 0
    )


@structural()
def _correlated(input: Array, factors: Array, windows: _Sides, groups: int) -> Array:
    """The transpose of `_convolved` in `weight`. The three are one another's derivatives."""
    if input.size and factors.size and native.suits(input.shape[2:], windows, input, factors):
        return correlation.backward_weight(input, factors, windows, groups)
    if input.size and factors.size:
        return conv_backward_weight(input, factors, windows, groups)
    shape = (factors.shape[1], input.shape[1] // max(groups, 1), *[each.size for each in windows])
    return full_array(shape, input.dtype, device_of(input), 0)


_convolved.derivative(
    input=lambda grad, weight, input_shape, windows, groups: _spread(
        grad, weight.conj(), input_shape[2:], windows, groups
    ),
    weight=lambda grad, input, windows, groups: _correlated(input.conj(), grad, windows, groups),
    bias=lambda grad: grad.sum((0, *range(2, grad.ndim))),
)
_convolved.tangent(
    input=lambda tangent, weight, windows, groups: _convolved(
        tangent, weight, None, windows, groups
    ),
    weight=lambda tangent, input, windows, groups: _convolved(
        input, tangent, None, windows, groups
    ),
    bias=lambda tangent, windows: tangent[:, *[None] * len(windows)],
)
_spread.derivative(
    input=lambda grad, weight, windows, groups: _convolved(
        grad, weight.conj(), None, windows, groups
    ),
    weight=lambda grad, input, windows, groups: _correlated(grad, input.conj(), windows, groups),
)
_correlated.derivative(
    input=lambda grad, factors, input_shape, windows, groups: _spread(
        factors.conj(), grad, input_shape[2:], windows, groups
    ),
    factors=lambda grad, input, windows, groups: _convolved(
        input.conj(), grad, None, windows, groups
    ),
)


def _as_channels(images: Operand, examples: int) -> Operand:
    """The examples side by side, so that each can be a set of groups."""
    return images.expand(examples, *images.shape[1:]).transpose(0, 1).flatten(1, 2)


def _filtered_batch(
    apply: Callable[[Operand, Operand, int], Operand], input: Operand, weight: Operand, groups: int
) -> Operand:
    """Examples that share a weight are more images. Otherwise they are more groups."""
    if len(weight) == 1:
        return apply(input.flatten(0, 1), weight[0], groups).unflatten(0, input.shape[:2])
    examples = len(weight)
    if examples == 0:
        one = apply(input.sum(0), weight.sum(0), groups)
        return one.expand(0, *one.shape)
    result = apply(_as_channels(input, examples), weight.flatten(0, 1), groups * examples)
    return result.unflatten(1, (examples, result.shape[1] // examples)).transpose(0, 1).contiguous()


def _convolved_batch(
    input: Operand,
    weight: Operand,
    bias: Operand | None,
    windows: _Sides,
    groups: int,
    narrow: bool,
) -> Operand:
    result = _filtered_batch(
        lambda x, w, g: _convolved(x, w, None, windows, g), input, weight, groups
    )
    return result if bias is None else result + bias[:, None, :, *[None] * len(windows)]


def _correlated_batch(
    input: Operand, factors: Operand, windows: _Sides, groups: int, size: int
) -> Operand:
    images = [_as_channels(each, size) for each in (input, factors)]
    shape = (size, factors.shape[2], input.shape[2] // groups, *[each.size for each in windows])
    return _correlated(*images, windows, groups * size).reshape(shape)


_convolved.batching(_convolved_batch)
_spread.batching(
    lambda input, weight, size, windows, groups, narrow: _filtered_batch(
        lambda x, w, g: _spread(x, w, size, windows, g), input, weight, groups
    )
)
_correlated.batching(_correlated_batch)


def _check_shapes(
    input: Operand, weight: Operand, bias: Operand | None, groups: int, sides: int, transposed: bool
) -> None:
    check_rank(input, sides)
    shape, filters = tuple(input.shape), tuple(weight.shape)
    if len(filters) != sides + 2 or 0 in (filters[0], *filters[2:]):
        raise OpError(f"needs a weight of {sides + 2} dimensions with elements, got {filters}")
    if groups < 1 or filters[0] % groups:
        raise OpError(f"needs groups to divide the first size of weight {filters}, got {groups}")
    taken, given = (filters[0], filters[1] * groups)[:: 1 if transposed else -1]
    if shape[-sides - 1] != taken:
        raise OpError(
            f"needs {taken} input channels for a weight of shape {filters} with groups={groups}, "
            f"got {shape[-sides - 1]} in shape {shape}"
        )
    if bias is not None and bias.shape != (given,):
        raise OpError(f"needs a bias of shape ({given},), got {tuple(bias.shape)}")
    if 0 in shape[-sides:] and 0 not in shape[:-sides]:
        raise OpError(f"allows only the batch or the channels to be empty, got shape {shape}")


def _margins(
    padding: int | Sequence[int] | str, windows: Sequence[Windows]
) -> list[tuple[int, int]]:
    """The zeros before and after each side."""
    if not isinstance(padding, str):
        return [(width, width) for width in per_side("padding", padding, len(windows), least=0)]
    if padding == "valid":
        return [(0, 0)] * len(windows)
    if padding != "same":
        raise ArgumentValueError(f"needs ints, 'same' or 'valid' for padding, got {padding!r}")
    if any(each.stride != 1 for each in windows):
        raise ArgumentValueError("needs a stride of 1 for padding='same'")
    return [((each.reach - 1) // 2, each.reach // 2) for each in windows]


def _unplaced(
    weight: Operand, stride: int | Sequence[int], dilation: int | Sequence[int]
) -> list[Windows]:
    """The windows on each side, before their padding and number are known."""
    sizes = weight.shape[2:]
    strides = per_side("stride", stride, len(sizes), least=1)
    dilations = per_side("dilation", dilation, len(sizes), least=1)
    options = zip(sizes, strides, dilations, strict=True)
    return [Windows(size, step, gap, before=0, number=0) for size, step, gap in options]


def _convolution(
    input: Operand,
    weight: Operand,
    bias: Operand | None,
    stride: int | Sequence[int],
    padding: int | Sequence[int] | str,
    dilation: int | Sequence[int],
    groups: int,
    sides: int,
) -> Operand:
    _check_shapes(input, weight, bias, groups, sides, transposed=False)
    unplaced, windows = _unplaced(weight, stride, dilation), []
    margins = _margins(padding, unplaced)
    for length, each, (before, after) in zip(input.shape[-sides:], unplaced, margins, strict=True):
        room = before + length + after - each.reach
        if room < 0:
            raise OpError(
                f"cannot fit a filter that spans {each.reach} in shape {tuple(input.shape)}, "
                f"whose side is {before + length + after} with padding"
            )
        windows.append(each._replace(before=before, number=room // each.stride + 1))
    is_batch = input.ndim == sides + 2
    image, weight = to_opmath(input if is_batch else input[None]), to_opmath(weight)
    bias = None if bias is None else to_opmath(bias)
    result = _convolved(image, weight, bias, tuple(windows), groups)
    return to_dtype(result if is_batch else result[0], input.dtype)


@shape_rule(window_shapes.convolution(1))
@composite(PRODUCT, FUNCTIONAL)
def conv1d(
    input: Operand,
    weight: Operand,
    bias: Operand | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] | Literal["same", "valid"] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
) -> Tensor[Result]:
    r"""Slide filters along a signal, and add up the products at each place.

    .. math:: y_{o,i} = b_o + \sum_{c,k} w_{o,c,k} \, x_{c,\, si + dk}

    :param input: A signal of shape ``([batch,] channels, length)``.
    :param weight: The filters, of shape ``(filters, channels / groups, size)``.
    :param bias: What to add for each filter.
    :param padding: How many zeros to add at each end. ``"valid"`` adds none, and ``"same"`` as many
        as keep the length.

    >>> tk.nn.functional.conv1d(tk.tensor([[1, 4, 9, 16]]), tk.tensor([[[-1, 1]]]))
    tensor([[3, 5, 7]], dtype=int64)
    """
    return _convolution(input, weight, bias, stride, padding, dilation, groups, sides=1)


@shape_rule(window_shapes.convolution(2))
@composite(PRODUCT, FUNCTIONAL)
def conv2d(
    input: Operand,
    weight: Operand,
    bias: Operand | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] | Literal["same", "valid"] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
) -> Tensor[Result]:
    r"""Slide filters over an image, and add up the products at each place.

    .. math:: y_{o,i,j} = b_o + \sum_{c,k,l} w_{o,c,k,l} \, x_{c,\, si + dk,\, sj + dl}

    :param input: An image of shape ``([batch,] channels, height, width)``.
    :param weight: The filters, of shape ``(filters, channels / groups, height, width)``.
    :param bias: What to add for each filter.
    :param padding: How many zeros to add at each edge. ``"valid"`` adds none, and ``"same"`` as
        many as keep the size.

    >>> tk.nn.functional.conv2d(tk.arange(6.0).reshape(1, 2, 3), tk.ones(1, 1, 2, 2))
    tensor([[[ 8., 12.]]], dtype=float32)
    """
    return _convolution(input, weight, bias, stride, padding, dilation, groups, sides=2)


@shape_rule(window_shapes.convolution(3))
@composite(PRODUCT, FUNCTIONAL)
def conv3d(
    input: Operand,
    weight: Operand,
    bias: Operand | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] | Literal["same", "valid"] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
) -> Tensor[Result]:
    r"""Slide filters through a volume, and add up the products at each place.

    .. math:: y_{o,\mathbf{i}} = b_o + \sum_{c,\mathbf{k}} w_{o,c,\mathbf{k}} \,
        x_{c,\, s\mathbf{i} + d\mathbf{k}}

    :param input: A volume of shape ``([batch,] channels, depth, height, width)``.
    :param weight: The filters, of shape ``(filters, channels / groups, depth, height, width)``.
    :param bias: What to add for each filter.
    :param padding: How many zeros to add at each face. ``"valid"`` adds none, and ``"same"`` as
        many as keep the size.

    >>> tk.nn.functional.conv3d(tk.arange(12.0).reshape(1, 2, 2, 3), tk.ones(1, 1, 2, 2, 2))
    tensor([[[[40., 48.]]]], dtype=float32)
    """
    return _convolution(input, weight, bias, stride, padding, dilation, groups, sides=3)


def _transposed(
    input: Operand,
    weight: Operand,
    bias: Operand | None,
    stride: int | Sequence[int],
    padding: int | Sequence[int],
    output_padding: int | Sequence[int],
    groups: int,
    dilation: int | Sequence[int],
    sides: int,
) -> Operand:
    _check_shapes(input, weight, bias, groups, sides, transposed=True)
    paddings = per_side("padding", padding, sides, least=0)
    extras = per_side("output_padding", output_padding, sides, least=0)
    size, windows = [], []
    for number, each, before, extra in zip(
        input.shape[-sides:], _unplaced(weight, stride, dilation), paddings, extras, strict=True
    ):
        if extra >= max(each.stride, each.dilation):
            raise OpError(f"needs an output_padding below the stride or the dilation, got {extras}")
        size.append((number - 1) * each.stride + each.reach - 2 * before + extra)
        windows.append(each._replace(before=before, number=number))
    if min(size) < 1:
        raise OpError(f"would give sides of {tuple(size)}; use less padding")
    is_batch = input.ndim == sides + 2
    image = to_opmath(input if is_batch else input[None])
    result = _spread(image, to_opmath(weight), tuple(size), tuple(windows), groups)
    result = result if bias is None else result + to_opmath(bias)[:, *[None] * sides]
    return to_dtype(result if is_batch else result[0], input.dtype)


@shape_rule(window_shapes.transposed_convolution(1))
@composite(PRODUCT, FUNCTIONAL)
def conv_transpose1d(
    input: Operand,
    weight: Operand,
    bias: Operand | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    output_padding: int | Sequence[int] = 0,
    groups: int = 1,
    dilation: int | Sequence[int] = 1,
) -> Tensor[Result]:
    r"""Add up a copy of the filters at each place: the transpose of :func:`nn.functional.conv1d`.

    .. math:: y_{o,m} = b_o + \sum_{si + dk = m,\, c} w_{c,o,k} \, x_{c,i}

    :param input: A signal of shape ``([batch,] channels, length)``.
    :param weight: The filters, of shape ``(channels, result channels / groups, *kernel_size)``.
    :param bias: What to add to each channel of the result.
    :param stride: The step between the copies.
    :param padding: How much to cut from both ends of each side of the result.
    :param output_padding: How much to add back at the far end. It must be below the stride or the
        dilation.

    >>> tk.nn.functional.conv_transpose1d(tk.tensor([[1.0, 2.0]]), tk.ones(1, 1, 3), stride=2)
    tensor([[1., 1., 3., 2., 2.]], dtype=float32)
    """
    return _transposed(input, weight, bias, stride, padding, output_padding, groups, dilation, 1)


@shape_rule(window_shapes.transposed_convolution(2))
@composite(PRODUCT, FUNCTIONAL)
def conv_transpose2d(
    input: Operand,
    weight: Operand,
    bias: Operand | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    output_padding: int | Sequence[int] = 0,
    groups: int = 1,
    dilation: int | Sequence[int] = 1,
) -> Tensor[Result]:
    r"""Add up a copy of the filters for each pixel: the transpose of :func:`nn.functional.conv2d`.

    .. math:: y_{o,m,n} = b_o + \sum_{si + dk = m,\, sj + dl = n,\, c} w_{c,o,k,l} \, x_{c,i,j}

    :param input: An image of shape ``([batch,] channels, height, width)``.
    :param weight: The filters, of shape ``(channels, result channels / groups, height, width)``.
    :param bias: What to add to each channel of the result.
    :param stride: The step between the copies.
    :param padding: How much to cut from each edge of the result.
    :param output_padding: How much to add back at the bottom and the right. It must be below the
        stride or the dilation.

    >>> tk.nn.functional.conv_transpose2d(tk.tensor([[[1.0, 2.0]]]), tk.ones(1, 1, 1, 3), stride=2)
    tensor([[[1., 1., 3., 2., 2.]]], dtype=float32)
    """
    return _transposed(input, weight, bias, stride, padding, output_padding, groups, dilation, 2)


@shape_rule(window_shapes.transposed_convolution(3))
@composite(PRODUCT, FUNCTIONAL)
def conv_transpose3d(
    input: Operand,
    weight: Operand,
    bias: Operand | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    output_padding: int | Sequence[int] = 0,
    groups: int = 1,
    dilation: int | Sequence[int] = 1,
) -> Tensor[Result]:
    r"""Add up a copy of the filters at each place: the transpose of :func:`nn.functional.conv3d`.

    .. math:: y_{o,\mathbf{m}} = b_o + \sum_{s\mathbf{i} + d\mathbf{k} = \mathbf{m},\, c}
        w_{c,o,\mathbf{k}} \, x_{c,\mathbf{i}}

    :param input: A volume of shape ``([batch,] channels, depth, height, width)``.
    :param weight: The filters, of shape ``(channels, result channels / groups, *kernel_size)``.
    :param bias: What to add to each channel of the result.
    :param stride: The step between the copies.
    :param padding: How much to cut from both ends of each side of the result.
    :param output_padding: How much to add back at the far end. It must be below the stride or the
        dilation.

    >>> tk.nn.functional.conv_transpose3d(tk.ones(1, 1, 1, 2), tk.ones(1, 1, 1, 1, 2))
    tensor([[[[1., 2., 1.]]]], dtype=float32)
    """
    return _transposed(input, weight, bias, stride, padding, output_padding, groups, dilation, 3)
