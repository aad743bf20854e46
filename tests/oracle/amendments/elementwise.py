"""Amendments for pointwise ops, reductions and creation."""

import math
from collections import Counter
from functools import partial

import ml_dtypes
import mpmath  # PyTorch depends on it, through SymPy.
import torch

from tests.oracle.amendments.registry import (
    HALVES,
    amends,
    converted,
    lacks_kernel,
    mapped,
    meant,
)
from tests.outcomes import array_of, name_of


@amends("missing kernel", "abs pow clamp clamp_min clamp_max")
def _bool_through_int64(run, *args, **kwargs):
    try:
        return run(*args, **kwargs)
    except RuntimeError as error:
        if not lacks_kernel(error, "Bool"):
            raise
    wider = {torch.bool: torch.int64}
    return run(*converted(wider, args), **converted(wider, kwargs)).bool()


@amends("missing kernel", "cumsum cumprod")
def _bool_scan(run, input, *args, dtype=None, **kwargs):
    if dtype is torch.bool:
        return run(input.bool(), *args, **kwargs).bool()
    return run(input, *args, dtype=dtype, **kwargs)


@amends("missing kernel", "nansum nanmean")
def _unusual_accumulator(run, input, *args, dtype=None, **kwargs):
    try:
        return run(input, *args, dtype=dtype, **kwargs)
    except RuntimeError as error:
        if input.is_complex() or not lacks_kernel(error, "Complex", "Bool"):
            raise
    numbers = input.nan_to_num().bool() if dtype is torch.bool else input.double()
    return run(numbers, *args, **kwargs).to(dtype)


@amends("missing kernel", "norm")
def _half_nuclear_norm(run, input, *args, **kwargs):
    if args[:1] == ("nuc",) and input.dtype in HALVES:
        return run(input.to(HALVES[input.dtype]), *args, **kwargs).to(input.dtype.to_real())
    return run(input, *args, **kwargs)


@amends("missing kernel", "special.bessel_j0 special.bessel_j1 special.erfcx special.zeta")
@amends("missing kernel", "special.log_ndtr special.ndtri")
def _half_special_function(run, *args):
    try:
        return run(*args)
    except RuntimeError as error:
        if not lacks_kernel(error, "Half", "BFloat16"):
            raise
    dtype = torch.result_type(args[0], args[-1])
    rounded = [torch.as_tensor(value).to(dtype).float() for value in args]
    return run(*rounded).to(dtype)


@amends("special functions", "special.erfcx special.i0e")
def _special_in_double(run, input):
    return run(input.to(dtype := run(input).dtype).double()).to(dtype)


@amends("special functions", "special.ndtr")
def _ndtr_by_erfc(run, input):
    dtype = run(input).dtype
    return (torch.erfc(input.to(dtype).double() * -math.sqrt(0.5)) / 2).to(dtype)


def _exact_bessel(order, run, input):
    result = run(input)
    points, places = input.to(result.dtype).double().unique(return_inverse=True)
    exact = [float(mpmath.besselj(order, x)) if abs(x) < 1e6 else math.nan for x in points.tolist()]
    exact = torch.tensor(exact, dtype=torch.float64)[places]
    return exact.where(~exact.isnan(), run(input.to(result.dtype).double())).to(result.dtype)


amends("special functions", "special.bessel_j0")(partial(_exact_bessel, 0))
amends("special functions", "special.bessel_j1")(partial(_exact_bessel, 1))


@amends("special functions", "special.zeta")
def _vanishing_zeta(run, input, other):
    result = run(input, other)
    return result.masked_fill(result.isnan() & (input > 1) & (other > 1), 0)


@amends("polygamma", "polygamma")
def _trigamma_by_zeta(run, n, input):
    result = run(n, input)
    if n == 1:
        result = torch.special.zeta(2, input.double()).to(result.dtype)
    return result.masked_fill(input == math.inf, 0) if n else result


@amends("round once", "add sub addcmul pow logit mvlgamma nanmean log_softmax")
def _round_once(run, *args, **kwargs):
    result = run(*args, **kwargs)
    if result.dtype not in HALVES:
        return result
    wide = HALVES[result.dtype]

    def loaded(value):
        if not torch.is_tensor(value):
            return value
        rounded = value.to(result.dtype if value.is_complex() else result.dtype.to_real())
        return rounded.to(HALVES[rounded.dtype])

    args = mapped(loaded, args)
    return run(*args, **converted({result.dtype: wide}, kwargs)).to(result.dtype)


@amends("round once", "linspace logspace")
def _spaced_in_double(run, *args, dtype=None, **kwargs):
    result = run(*args, dtype=dtype, **kwargs)
    if dtype not in HALVES:
        return result
    return run(*args, dtype=torch.promote_types(dtype, torch.float64), **kwargs).to(dtype)


@amends("ldexp", "ldexp")
def _exact_ldexp(run, input, other):
    if not (torch.is_tensor(input) and torch.is_tensor(other)):
        return run(input, other)
    dtype = torch.result_type(input, other)
    dtype = dtype if dtype.is_floating_point or dtype.is_complex else torch.float32
    wide = torch.promote_types(dtype, torch.float64)
    input, other = input.to(dtype).to(wide), other.to(dtype).to(wide)
    if dtype.is_complex:
        return run(input, other).to(dtype)
    # Thirds of the exponent stay in range for every product that does.
    third = torch.where(other.isfinite(), other.clamp(-3000, 3000), other).div(3).trunc()
    rest = torch.where(other.isfinite(), other.clamp(-3000, 3000) - 2 * third, other)
    return (input * third.exp2() * third.exp2() * rest.exp2()).to(dtype)


@amends("complex powers", "pow float_power")
def _complex_powers(run, input, exponent):
    result = run(input, exponent)
    if not result.is_complex() or not torch.is_tensor(exponent):
        return result
    wide = exponent.to(torch.complex128)
    return result.cdouble().where(wide != 0, 1).where(~wide.isnan(), math.nan).to(result.dtype)


@amends("gcd sign", "gcd")
def _positive_gcd(run, *args):
    return run(*args).abs()


def _lower_gamma(a, x):
    """The power series, whose first factor needs more digits than a float has."""
    with mpmath.workdps(40):
        factor = float(mpmath.exp(a * mpmath.log(x) - x - mpmath.loggamma(mpmath.mpf(a) + 1)))
    terms = [1.0]
    while terms[-1] > 1e-20:
        terms.append(terms[-1] * x / (a + len(terms)))
    return factor * math.fsum(terms)


def _incomplete_gamma(upper, run, input, other):
    result = run(input, other).masked_fill(input.isnan() | other.isnan(), math.nan)
    if result.dtype is torch.float64:
        a, x = torch.broadcast_tensors(input.double(), other.double())
        near = (a > 200) & (a < 1e7) & ((x - a).abs() < 4.5 * a.sqrt())
        lower = result.new_tensor([*map(_lower_gamma, a[near].tolist(), x[near].tolist())])
        result[near] = 1 - lower if upper else lower
    return result


amends("igamma", "igamma")(partial(_incomplete_gamma, False))
amends("igamma", "igammac")(partial(_incomplete_gamma, True))


@amends("infinite mean", "var_mean std_mean")
def _plain_mean(run, input, *args, **kwargs):
    spread, mean = run(input, *args, **kwargs)
    if input.is_complex() or not input.isinf().any():
        return spread, mean
    dim = args[0] if args and not isinstance(args[0], bool) else kwargs.get("dim")
    return spread, input.double().mean(dim).to(mean.dtype).reshape(mean.shape)


def _nan_last(value):
    return (True, 0) if value != value else (False, value)


def _mode_of(lane):
    counts = Counter(value for value in lane if value == value) or {math.nan: 1}
    best = min(counts, key=lambda value: (-counts[value], _nan_last(value)))
    return max(i for i, value in enumerate(lane) if _nan_last(value) == _nan_last(best))


@amends("unsorted", "mode")
def _mode_by_counting(run, input, dim=-1, keepdim=False, **kwargs):
    result = run(input, dim, keepdim, **kwargs)
    # PyTorch's sort is stable for short lanes.
    if input.numel() < 2 or (input.shape[dim] <= 16 and not input.isnan().any()):
        return result
    lanes = input.movedim(dim, -1).reshape(-1, input.shape[dim])
    indices = torch.tensor([_mode_of(lane) for lane in lanes.tolist()])
    values = lanes[torch.arange(len(lanes)), indices]
    return type(result)([item.reshape(result.values.shape) for item in (values, indices)])


@amends("unsorted", "unique")
def _slices_with_nan(run, input, **kwargs):
    result = run(input, **kwargs)
    if kwargs.get("dim") is None or not input.isnan().any():
        return result
    slices = input.unbind(kwargs["dim"])
    assert torch.is_tensor(result) and result.shape == input.shape, "the slices must be distinct"
    ordered = sorted(slices, key=lambda part: list(map(_nan_last, part.flatten().tolist())))
    return torch.stack(ordered, kwargs["dim"])


@amends("empty median", "median nanmedian")
def _no_integer_nan(run, input, *args, **kwargs):
    if not (input.numel() or args or kwargs or input.is_floating_point()):
        raise meant(IndexError())
    return run(input, *args, **kwargs)


@amends("refusal by dtype", "amax amin max min median nanmedian mode cummax cummin")
@amends("refusal by dtype", "softmax log_softmax")
def _refused_at_every_shape(run, input, *args, **kwargs):
    if input.numel() < 2 and not any(map(torch.is_tensor, args)):
        run(input.new_ones(2), 0, **{k: v for k, v in kwargs.items() if k == "dtype"})
    return run(input, *args, **kwargs)


@amends("refusal by dtype", "linspace logspace")
def _never_bool(run, *args, **kwargs):
    if kwargs.get("dtype") is torch.bool:
        run(0, 1, 2, dtype=torch.bool)
    return run(*args, **kwargs)


@amends("complex fill", "fill_ full full_like new_full masked_fill scatter index_fill")
def _complex_stays_complex(run, *args, **kwargs):
    result = run(*mapped(torch.clone, args), **kwargs)
    value = kwargs.get("value", kwargs.get("fill_value", args[-1]))
    value = value.item() if torch.is_tensor(value) and value.ndim == 0 else value
    if isinstance(value, complex) and not result.is_complex():
        raise meant(RuntimeError())
    return run(*args, **kwargs)


@amends("two scalars", "pow float_power remainder xlogy bitwise_and bitwise_or bitwise_xor")
@amends("two scalars", "bitwise_left_shift bitwise_right_shift special.xlog1py special.zeta")
def _two_scalars(run, input, other):
    both = not torch.is_tensor(input) and not torch.is_tensor(other)
    return run(torch.tensor(input) if both else input, other)


@amends("conj", "conj")
def _conjugated_copy(run, input):
    return run(input).resolve_conj()


@amends("numpy of half", "numpy")
def _ml_dtypes_array(run, input):
    storage = getattr(ml_dtypes, name_of(input.dtype), None)
    return run(input) if storage is None else array_of(input).astype(storage)


@amends("typed checks", "has_dtype")
def _has_dtype(run, input, dtype):
    return input.dtype is dtype


@amends("typed checks", "expect")
def _expect(run, input, dtype):
    if input.dtype is not dtype:
        raise meant(TypeError())
    return input
