"""The short-time Fourier transform and its inverse."""

from __future__ import annotations

from typing import Annotated, Any, Literal, overload

from tensorkit._backends.placement import device_of, empty
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Array, Operand, Result
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.structural import structural
from tensorkit._dispatch.op import shape_rule
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.rule import COMMON, Rule
from tensorkit._dtypes.terms import COMPLEX_TO_REAL, PROMOTED, promote
from tensorkit._errors import ArgumentValueError, OpError, warn
from tensorkit._ops.linalg.fourier import fft, ifft, irfft, rfft
from tensorkit._ops.nn.padding import pad
from tensorkit._ops.pointwise.complex_parts import view_as_real
from tensorkit._ops.precision import to_dtype, to_opmath
from tensorkit._ops.requirements import require_all
from tensorkit._shapes.rules import fourier as fourier_shapes

_SPECTRUM = Rule(PROMOTED(COMMON, d.complex32), each=d.Inexact)
_SPECTRUM_AS_PAIRS = _SPECTRUM._replace(result=COMPLEX_TO_REAL(_SPECTRUM.result))
_COMPLEX_SIGNAL = Rule(COMMON, each=d.Inexact, common=d.Complex, among=(0,))
_REAL_SIGNAL = _COMPLEX_SIGNAL._replace(result=COMPLEX_TO_REAL(COMMON))
# A sample that the squared windows cover less than this cannot be recovered.
_LEAST_COVER = 1e-11


def _hop_and_width(n_fft: int, hop_length: int | None, win_length: int | None) -> tuple[int, int]:
    hop = n_fft // 4 if hop_length is None else hop_length
    width = n_fft if win_length is None else win_length
    if hop < 1 or not 0 < width <= n_fft:
        raise ArgumentValueError(
            f"needs a positive hop_length, and a win_length from 1 to n_fft={n_fft}, got {hop} "
            f"and {width}"
        )
    return hop, width


def _centred(window: Operand | None, width: int, n_fft: int, signal: Operand) -> Operand:
    if window is None:
        window = signal.real.new_ones(width)
    elif window.shape != (width,):
        raise OpError(f"needs a window of win_length={width} elements, got {tuple(window.shape)}")
    left = (n_fft - width) // 2
    return (
        to_opmath(window)
        if width == n_fft
        else pad(to_opmath(window), (left, n_fft - width - left))
    )


def _dtypes(input: Operand, window: Operand | None) -> list[d.DType]:
    return [input.dtype] if window is None else [input.dtype, window.dtype]


@overload
def stft(
    input: Operand,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: None = None,
    center: bool = True,
    pad_mode: Literal["constant", "reflect", "replicate", "circular"] = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: Literal[True] | None = None,
    align_to_window: bool | None = None,
) -> Annotated[Tensor[Result], _SPECTRUM]: ...
@overload
def stft(
    input: Operand,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Operand = ...,
    center: bool = True,
    pad_mode: Literal["constant", "reflect", "replicate", "circular"] = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: Literal[True] | None = None,
    align_to_window: bool | None = None,
) -> Annotated[Tensor[Result], _SPECTRUM]: ...
@overload
def stft(
    input: Operand,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: None = None,
    center: bool = True,
    pad_mode: Literal["constant", "reflect", "replicate", "circular"] = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    *,
    return_complex: Literal[False],
    align_to_window: bool | None = None,
) -> Annotated[Tensor[Result], _SPECTRUM_AS_PAIRS]: ...
@overload
def stft(
    input: Operand,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Operand = ...,
    center: bool = True,
    pad_mode: Literal["constant", "reflect", "replicate", "circular"] = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    *,
    return_complex: Literal[False],
    align_to_window: bool | None = None,
) -> Annotated[Tensor[Result], _SPECTRUM_AS_PAIRS]: ...
@shape_rule(fourier_shapes.stft)
@composite(None)
def stft(
    input: Operand,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Operand | None = None,
    center: bool = True,
    pad_mode: Literal["constant", "reflect", "replicate", "circular"] = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Tensor[Result]:
    r"""The Fourier transform of each frame of a signal: a row for each frequency, a column a frame.

    .. math:: y_{km} = \sum_{j=0}^{n-1} w_j \, x_{m \cdot \text{hop} + j} \, e^{-2 \pi i j k / n}

    :param input: A signal, or a batch of them as rows.
    :param n_fft: The length of a frame.
    :param hop_length: How far apart the frames start. By default, a quarter of their length.
    :param win_length: The length of the window, by default that of a frame. A shorter one is
        padded with zeros at both ends.
    :param window: What each frame is multiplied by, such as :func:`hann_window`. By default, ones.
    :param center: Whether to pad the signal by half a frame at both ends, so that frame ``m`` is
        centred on sample ``m * hop_length``.
    :param pad_mode: How, as for :func:`nn.functional.pad`.
    :param normalized: Whether to divide by the square root of ``n_fft``.
    :param onesided: Whether to keep only the first ``n_fft // 2 + 1`` frequencies, which is the
        default for a real signal and window.
    :param return_complex: It must be given for a real signal and window. If false, a last dimension
        of 2 holds the real and imaginary parts.
    :param align_to_window: With ``center=False``, whether the first window starts at the first
        sample, in place of the first frame.

    >>> tk.stft(tk.ones(16000), 400, 160, window=tk.hann_window(400), return_complex=True).shape
    tensorkit.Size([201, 101])
    """
    dtype = _SPECTRUM.resolve(_dtypes(input, window)).compute
    is_complex = any(each.is_complex for each in _dtypes(input, window))
    if return_complex is None and not is_complex:
        raise ArgumentValueError("needs return_complex=True, or False for pairs of real numbers")
    if onesided and is_complex:
        raise ArgumentValueError("cannot be onesided for a complex signal or window")
    if center and align_to_window is not None:
        raise ArgumentValueError("takes align_to_window only with center=False")
    if input.ndim not in (1, 2):
        raise OpError(f"needs a signal or a batch of them, got shape {tuple(input.shape)}")
    (hop, width), signal = _hop_and_width(n_fft, hop_length, win_length), to_opmath(input)
    if center:
        signal = pad(signal.unsqueeze(-2), (n_fft // 2,) * 2, pad_mode).squeeze(-2)
    if n_fft > signal.shape[-1]:
        raise OpError(f"needs at least n_fft={n_fft} samples, got {signal.shape[-1]}")
    if align_to_window:
        signal = pad(signal, ((n_fft - width) // 2, (n_fft - width + 1) // 2))
    frames = signal.unfold(-1, n_fft, hop)
    if window is not None or width < n_fft:
        frames = frames * _centred(window, width, n_fft, signal)
    transform = fft if is_complex or onesided is False else rfft
    found = to_dtype(transform(frames, norm="ortho" if normalized else None).mT, dtype)
    return view_as_real(found) if return_complex is False else found


@structural()
def _overlap_add(input: Array, hop: int) -> Array:
    """The signal in which the frames, which are rows, start `hop` apart and add up."""
    *batch, count, width = input.shape
    starts = range(0, width, hop)
    total = empty((*batch, count + len(starts) - 1, hop), input.dtype, device_of(input))
    total[...] = 0
    for shift, start in enumerate(starts):
        part = input[..., start : start + hop]
        total[..., shift : shift + count, : part.shape[-1]] += part
    return total.reshape(*batch, total.shape[-2] * hop)[..., : width + (count - 1) * hop].copy()


def _frames_of(grad: Operand, input_shape: tuple[int, ...], hop: int) -> Tensor[Any]:
    return grad.unfold(-1, input_shape[-1], hop)


_overlap_add.derivative(input=_frames_of).linear()
_overlap_add.batching(lambda input, hop: _overlap_add(input, hop))


@overload
def istft(
    input: Operand,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: Literal[False] = False,
) -> Annotated[Tensor[Result], _REAL_SIGNAL]: ...
@overload
def istft(
    input: Operand,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Operand = ...,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: Literal[False] = False,
) -> Annotated[Tensor[Result], _REAL_SIGNAL]: ...
@overload
def istft(
    input: Operand,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    *,
    return_complex: Literal[True],
) -> Annotated[Tensor[Result], _COMPLEX_SIGNAL]: ...
@overload
def istft(
    input: Operand,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Operand = ...,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    *,
    return_complex: Literal[True],
) -> Annotated[Tensor[Result], _COMPLEX_SIGNAL]: ...
@shape_rule(fourier_shapes.istft)
@composite(None)
def istft(
    input: Operand,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Operand | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Tensor[Result]:
    r"""The signal whose :func:`stft` is nearest to the input. Pass the options that made that.

    The windows must overlap enough to cover every sample.

    .. math:: x_t = \frac{\sum_m w_{t - m \cdot \text{hop}} \, f_{m,\, t - m \cdot \text{hop}}}
        {\sum_m w_{t - m \cdot \text{hop}}^2}, \quad f_m = \text{ifft}(y_{\cdot m})

    :param input: A row for each frequency and a column for each frame, or a batch of such matrices.
    :param n_fft: The length of a frame.
    :param hop_length: How far apart the frames start. By default, a quarter of their length.
    :param win_length: The length of the window, by default that of a frame.
    :param window: What each frame was multiplied by. By default, ones.
    :param center: Whether the signal was padded by half a frame at both ends.
    :param normalized: Whether the transform was divided by the square root of ``n_fft``.
    :param onesided: Whether it has only ``n_fft // 2 + 1`` frequencies. By default its shape says.
    :param length: The length of the signal, which is cut or padded with zeros to that.
    :param return_complex: Whether the signal is complex.

    >>> spectrum = tk.stft(tk.arange(6.0), 4, return_complex=True)
    >>> tk.istft(spectrum, 4)
    tensor([0., 1., 2., 3., 4., 5.], dtype=float32)
    """
    rule = _COMPLEX_SIGNAL if return_complex else _REAL_SIGNAL
    dtype = rule.resolve(_dtypes(input, window)).compute
    hop, width = _hop_and_width(n_fft, hop_length, win_length)
    if input.ndim not in (2, 3) or not input.numel():
        raise OpError(f"needs a spectrogram or a batch of them, got shape {tuple(input.shape)}")
    rows, count = input.shape[-2:]
    is_half = rows != n_fft if onesided is None else onesided
    if rows != (wanted := n_fft // 2 + 1 if is_half else n_fft):
        raise OpError(
            f"needs {wanted} frequencies for n_fft={n_fft}, got shape {tuple(input.shape)}"
        )
    if is_half if return_complex else window is not None and window.dtype.is_complex:
        raise ArgumentValueError("needs both sides and return_complex=True for a complex signal")
    if hop > width or (length or 0) < 0:
        raise ArgumentValueError(
            f"needs a hop_length up to win_length={width}, and a length that is not negative, got "
            f"{hop} and {length}"
        )
    spectra = to_opmath(input, promote(input.dtype, dtype)).mT
    transform = ifft if return_complex else irfft
    taper = _centred(window, width, n_fft, spectra)
    frames = transform(spectra, n_fft, norm="ortho" if normalized else None) * taper
    start, whole = n_fft // 2 * center, n_fft + (count - 1) * hop
    kept = slice(start, whole - start if length is None else start + length)
    cover = _overlap_add(taper.square().expand(count, n_fft), hop)[kept]
    require_all(~(cover.abs() < _LEAST_COVER), "needs windows that overlap to cover every sample")
    signal = _overlap_add(frames, hop)[..., kept] / cover
    if length is not None and length > len(cover):
        warn(f"istft pads the {len(cover)} samples that it finds with zeros, to length={length}")
        signal = pad(signal, (0, length - len(cover)))
    return to_dtype(signal, dtype)
