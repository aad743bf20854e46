"""Fourier transforms."""

from __future__ import annotations

from tensorkit._shapes.checks import Dims, along, expect, last, listed, require, shape_from
from tensorkit._shapes.shape import Shape
from tensorkit._shapes.sizes import UNKNOWN, Dim, differ, known, less


def _transformed(
    input: Shape, sizes: Dims | None, dim: Dims | None, halves: bool, doubles: bool
) -> Shape:
    """The last axis of a real signal's spectrum is halved, and doubled on the way back."""
    if dim is None:
        count = input.ndim if sizes is None else len(listed(sizes))
        dim = range(-count, 0)
    axes = listed(dim)
    lengths = (-1,) * len(axes) if sizes is None else listed(sizes)
    require(len(axes) == len(lengths), "needs a size for each dimension")
    result = along(input, axes)
    for place, (axis, length) in enumerate(zip(axes, lengths, strict=True), 1):
        is_last, present = place == len(axes), input[axis]
        if length == -1:
            length = 2 * (present - 1) if doubles and is_last else present
        require(not less(length, 1), f"cannot transform {length} points")
        result = result.replace(axis, length // 2 + 1 if halves and is_last else length)
    return result


def _one(n: Dim | None) -> Dims | None:
    require(n != -1, "cannot transform -1 points")
    return None if n is None else (n,)


def fft(input: Shape, n: Dim | None, dim: Dim) -> Shape:
    return fftn(input, _one(n), (dim,))


def rfft(input: Shape, n: Dim | None, dim: Dim) -> Shape:
    return rfftn(input, _one(n), (dim,))


def irfft(input: Shape, n: Dim | None, dim: Dim) -> Shape:
    return irfftn(input, _one(n), (dim,))


def fftn(input: Shape, s: Dims | None, dim: Dims | None) -> Shape:
    return _transformed(input, s, dim, halves=False, doubles=False)


def rfftn(input: Shape, s: Dims | None, dim: Dims | None) -> Shape:
    return _transformed(input, s, dim, halves=True, doubles=False)


def irfftn(input: Shape, s: Dims | None, dim: Dims | None) -> Shape:
    return _transformed(input, s, dim, halves=False, doubles=True)


def fftfreq(n: Dim) -> Shape:
    return shape_from((n,))


def rfftfreq(n: Dim) -> Shape:
    return Shape(fftfreq(n)[0] // 2 + 1)


def shift(input: Shape, dim: Dims | None) -> Shape:
    if dim is not None and dim is not UNKNOWN and not input.variadic:
        input.locate(*listed(dim))
    return input


def _hop_and_width(
    n_fft: Dim, hop: Dim | None, width: Dim | None, window: Shape | None
) -> tuple[Dim, Dim]:
    hop, width = n_fft // 4 if hop is None else hop, n_fft if width is None else width
    require(not less(hop, 1), "needs a positive hop_length")
    expect(window, width, what="a window")
    return hop, width


def stft(
    input: Shape,
    n_fft: Dim,
    hop_length: Dim | None,
    win_length: Dim | None,
    window: Shape | None,
    center: bool,
    pad_mode: str,
    onesided: bool | None,
    return_complex: bool | None,
    align_to_window: bool | None,
) -> Shape:
    require(input.rank != 0 and input.least_rank <= 2, "needs a signal or a batch of them")
    hop, width = _hop_and_width(n_fft, hop_length, win_length, window)
    length, margin = input[-1], n_fft // 2 * known(center)
    if center and pad_mode in ("reflect", "circular"):
        require(not less(length, margin + (pad_mode == "reflect")), f"cannot pad by {margin}")
    require(not less(length + 2 * margin, n_fft), f"needs at least {n_fft} samples")
    frames = (length + 2 * margin - (width if known(align_to_window) else n_fft)) // hop + 1
    if known(onesided) is None:  # The dtypes decide, and only a complex signal may leave this out.
        rows = n_fft if known(return_complex) is None else UNKNOWN
    else:
        rows = n_fft // 2 + 1 if onesided else n_fft
    return Shape(*input[:-1], rows, frames, *[2] * (known(return_complex) is False))


def istft(
    input: Shape,
    n_fft: Dim,
    hop_length: Dim | None,
    win_length: Dim | None,
    window: Shape | None,
    center: bool,
    onesided: bool | None,
    length: Dim | None,
) -> Shape:
    require(input.least_rank <= 3, "needs a spectrogram or a batch of them")
    batch, (rows, count) = last(input, 2)
    hop, _ = _hop_and_width(n_fft, hop_length, win_length, window)
    is_half, is_whole = not differ(rows, n_fft // 2 + 1), not differ(rows, n_fft)
    fits = (is_half and onesided is not False) or (is_whole and onesided is not True)
    require(fits, f"cannot take {rows} frequencies for n_fft={n_fft}")
    whole = n_fft + (count - 1) * hop - n_fft // 2 * 2 * known(center)
    return Shape(*batch, whole if length is None else length)
