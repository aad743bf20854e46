"""Amendments for spectrograms, integrals, histograms and covariances."""

import torch

from tests.oracle.amendments.registry import HALVES, amends, converted, mapped, meant

_TO_INT64 = dict.fromkeys((torch.uint8, torch.int8, torch.int16, torch.int32), torch.int64)


def _tensors(args, kwargs):
    items = [*args, *kwargs.values()]
    items += [each for item in items if isinstance(item, list | tuple) for each in item]
    return [item for item in items if torch.is_tensor(item)]


def _rounded(result, dtype):
    complex_dtype = torch.promote_types(dtype, torch.complex32)
    return mapped(lambda x: x.to(complex_dtype if x.is_complex() else dtype.to_real()), result)


def _common(args, kwargs):
    dtype = torch.bool
    for tensor in _tensors(args, kwargs):
        dtype = torch.promote_types(dtype, tensor.dtype)
    return dtype


@amends("exact sums", "histogram")
def _weights_in_double(run, input, *args, weight=None, **kwargs):
    result = run(input, *args, weight=weight, **kwargs)
    if weight is None:
        return result
    edges, density = result.bin_edges.double(), kwargs.get("density", False)
    totals = run(input.double(), edges, weight=weight.double(), density=density).hist
    return type(result)([totals.to(input.dtype), result.bin_edges])


@amends("round once", "addr cov corrcoef trapezoid cumulative_trapezoid gradient histc histogram")
def _halves_in_32_bits(run, *args, **kwargs):
    dtype, given = _common(args, kwargs), {x.dtype for x in _tensors(args, kwargs)}
    if given.isdisjoint(HALVES):
        return run(*args, **kwargs)
    result = run(*converted(HALVES, args), **converted(HALVES, kwargs))
    return _rounded(result, dtype)


@amends("exact sums", "trapezoid cumulative_trapezoid")
def _samples_never_wrap(run, y, *args, **kwargs):
    dtype = _common((y, *args), kwargs)
    dtype = dtype if dtype.is_floating_point or dtype.is_complex else torch.float32
    y = y.to(dtype) if y.dtype is torch.int64 or y.dtype in _TO_INT64 else y
    return run(y, *converted(_TO_INT64, args), **converted(_TO_INT64, kwargs))


@amends("refusal by dtype", "trapezoid")
def _never_bool(run, y, *args, **kwargs):
    if y.dtype is torch.bool:
        raise meant(NotImplementedError())
    return run(y, *args, **kwargs)


@amends("exact sums", "gradient")
def _differences_never_wrap(run, input, **kwargs):
    if isinstance(kwargs.get("spacing"), list):
        kwargs["spacing"] = tuple(kwargs["spacing"])  # `converted` looks into tuples.
    return run(converted(_TO_INT64, input), **converted(_TO_INT64, kwargs))


@amends("transforms", "stft istft")
def _frames_in_double(run, *args, **kwargs):
    given = {x.dtype for x in _tensors(args, kwargs)}
    if not all(dtype.is_floating_point or dtype.is_complex for dtype in given):
        raise meant(NotImplementedError())
    doubles = {dtype: torch.promote_types(dtype, torch.float64) for dtype in given}
    result = run(*converted(doubles, args), **converted(doubles, kwargs))
    dtype = torch.promote_types(_common(args, kwargs), torch.complex32)
    return _rounded(result, dtype)


@amends("refusal by dtype", "histogram")
def _one_dtype(run, *args, **kwargs):
    if len({x.dtype for x in _tensors(args, kwargs)}) > 1:
        raise meant(NotImplementedError())
    return run(*args, **kwargs)
