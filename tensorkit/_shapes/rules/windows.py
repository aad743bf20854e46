"""Convolutions, pooling and padding. Each family takes the number of sides that it works on."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tensorkit._shapes.checks import Dims, agree, expect, last, listed, of_rank, require
from tensorkit._shapes.shape import Shape
from tensorkit._shapes.sizes import UNKNOWN, Dim, ceil_divide, less


def per_side(value: Dims, sides: int) -> tuple[Dim, ...]:
    values = (UNKNOWN,) if value is UNKNOWN else listed(value)
    require(len(values) in (1, sides), f"needs 1 or {sides} ints, not {len(values)}")
    return values * (sides // len(values))


def image(input: Shape, sides: int) -> tuple[Shape, Dim, tuple[Dim, ...]]:
    """The batch, which may be no dimension, the channels and the sides."""
    fits = input.least_rank <= sides + 2 and (input.rank is None or input.rank > sides)
    require(fits, f"needs an input of {sides + 1} or {sides + 2} dimensions")
    if input.least_rank == sides + 2:
        input = Shape(*of_rank(input, sides + 2))
    batch, (channels, *lengths) = last(input, sides + 1)
    return batch, channels, tuple(lengths)


def slide(
    lengths: Sequence[Dim],
    kernel: Dims,
    stride: Dims,
    padding: Dims,
    dilation: Dims = 1,
    ceil_mode: bool = False,
) -> list[Dim]:
    """How many places a window has along each side."""
    options = [per_side(option, len(lengths)) for option in (kernel, stride, padding, dilation)]
    counts: list[Dim] = []
    for length, size, step, pad, gap in zip(lengths, *options, strict=True):
        positive = not (less(size, 1) or less(step, 1) or less(gap, 1) or less(pad, 0))
        require(positive, "needs a positive kernel size, stride and dilation")
        room = length + 2 * pad - gap * (size - 1) - 1
        count = room // step + 1
        if ceil_mode is not False and step != 1:
            count = ceil_divide(room, step) + 1 if ceil_mode is True else UNKNOWN
            # A last window that would start in the right padding is dropped.
            beyond = (count - 1) * step - length - pad
            if isinstance(beyond, int):
                count -= beyond >= 0
            elif not less(pad + step, gap * (size - 1) + 2):
                count = UNKNOWN
        require(not less(count, 1), f"cannot fit a window of {size} into {length}")
        counts.append(count)
    return counts


def convolution(sides: int) -> Callable[..., Shape]:
    def rule(
        input: Shape,
        weight: Shape,
        bias: Shape | None,
        stride: Dims,
        padding: Dims | str,
        dilation: Dims,
        groups: Dim,
    ) -> Shape:
        batch, channels, lengths = image(input, sides)
        filters, each, *kernel = of_rank(weight, sides + 2, "a weight")
        agree(each * groups, channels, "needs {} input channels, not {}")
        _check_groups(filters, groups)
        expect(bias, filters, what="a bias")
        if padding == "same":
            return Shape(*batch, filters, *lengths)
        padding = 0 if isinstance(padding, str) else padding
        return Shape(*batch, filters, *slide(lengths, kernel, stride, padding, dilation))

    return rule


def _check_groups(channels: Dim, groups: Dim) -> None:
    require(not less(groups, 1), "needs at least one group")
    if isinstance(channels, int) and isinstance(groups, int):
        require(channels % groups == 0, f"cannot share {channels} channels among {groups} groups")


def transposed_convolution(sides: int) -> Callable[..., Shape]:
    def rule(
        input: Shape,
        weight: Shape,
        bias: Shape | None,
        stride: Dims,
        padding: Dims,
        output_padding: Dims,
        groups: Dim,
        dilation: Dims,
    ) -> Shape:
        batch, channels, lengths = image(input, sides)
        taken, each, *kernel = of_rank(weight, sides + 2, "a weight")
        _check_groups(agree(taken, channels, "needs {} input channels, not {}"), groups)
        expect(bias, each * groups, what="a bias")
        options = [per_side(x, sides) for x in (stride, padding, output_padding, dilation)]
        results = [
            (length - 1) * step - 2 * pad + gap * (size - 1) + extra + 1
            for length, size, step, pad, extra, gap in zip(lengths, kernel, *options, strict=True)
        ]
        require(not any(less(length, 0) for length in results), "has no room for that padding")
        return Shape(*batch, each * groups, *results)

    return rule


def _with_indices(shape: Shape, return_indices: bool) -> Shape | tuple[Shape, Shape]:
    return (shape, shape) if return_indices else shape


def pooling(sides: int) -> Callable[..., Shape | tuple[Shape, Shape]]:
    def rule(
        input: Shape,
        kernel_size: Dims,
        stride: Dims | None,
        padding: Dims,
        ceil_mode: bool,
        dilation: Dims = 1,
        return_indices: bool = False,
    ) -> Shape | tuple[Shape, Shape]:
        batch, channels, lengths = image(input, sides)
        stride = kernel_size if stride is None or stride in ((), []) else stride
        for size, pad in zip(per_side(kernel_size, sides), per_side(padding, sides), strict=True):
            require(not less(size, 2 * pad), "needs padding of at most half the kernel")
        counts = slide(lengths, kernel_size, stride, padding, dilation, ceil_mode)
        return _with_indices(Shape(*batch, channels, *counts), return_indices)

    return rule


def adaptive_pooling(sides: int) -> Callable[..., Shape | tuple[Shape, Shape]]:
    def rule(
        input: Shape, output_size: Dims, return_indices: bool = False
    ) -> Shape | tuple[Shape, Shape]:
        batch, channels, lengths = image(input, sides)
        wanted = zip(lengths, per_side(output_size, sides), strict=True)
        sizes = [length if size is None else size for length, size in wanted]
        return _with_indices(Shape(*batch, channels, *sizes), return_indices)

    return rule


def pad(input: Shape, pad: Dims, mode: str = "constant") -> Shape:
    amounts = listed(pad)
    require(len(amounts) % 2 == 0, "needs two amounts for each dimension")
    rest, lengths = last(input, len(amounts) // 2)
    pairs = list(zip(lengths[::-1], amounts[::2], amounts[1::2], strict=True))
    if mode in ("reflect", "replicate", "circular"):
        require(0 < len(lengths) < 4, f"can pad 1 to 3 dimensions in mode {mode!r}")
        image(input, len(lengths))
        for length, before, after in pairs if mode != "replicate" else ():
            cut = sum([x for x in (before, after) if less(x, 0)]) if mode == "circular" else -1
            fits = not (less(length + cut, before) or less(length + cut, after))
            require(fits, f"cannot add more than {length + cut} to a side in mode {mode!r}")
    sizes = [length + before + after for length, before, after in pairs][::-1]
    require(not any(less(size, 0) for size in sizes), "cannot cut off more than there is")
    return Shape(*rest, *sizes)
