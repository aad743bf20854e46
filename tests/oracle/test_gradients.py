"""Derivatives against PyTorch's, on the samples of its OpInfo database, in double precision."""

import numpy as np
import pytest
import torch

import tensorkit as tk
from tests.factors import determined
from tests.oracle.amendments import function_of
from tests.oracle.opinfo import INFOS, arguments_of, drops_at_random, label_of, ours, path_of
from tests.outcomes import Findings, array_of
from tests.samples import RANDOM

# Beyond this, an op's samples are thinned evenly: some have thousands that differ in one option.
_MAX_SAMPLES = 150
_TOLERANCE = 1e-9
_OF_HERMITIAN = ("linalg.cholesky", "linalg.cholesky_ex", "linalg.eigh", "linalg.eigvalsh")


def _samples(info, most):
    for dtype in (torch.float64, torch.complex128):
        if dtype in info.supported_backward_dtypes("cpu"):
            torch.manual_seed(0)
            samples = list(info.sample_inputs("cpu", dtype, requires_grad=True))
            count = min(len(samples), most)
            yield from (samples[i * len(samples) // count] for i in range(count))


def _tensors(value):
    if isinstance(value, torch.Tensor | tk.Tensor):
        return [value]
    items = value.values() if isinstance(value, dict) else value
    is_nested = isinstance(value, dict | list | tuple)
    return [tensor for item in items for tensor in _tensors(item)] if is_nested else []


def _leaves(value):
    """The same arguments, each tensor a leaf of its own. Ours are made the same way."""
    if isinstance(value, torch.Tensor):
        return value.detach().requires_grad_(value.requires_grad)
    if isinstance(value, dict):
        return {key: _leaves(item) for key, item in value.items()}
    return type(value)(map(_leaves, value)) if type(value) in (list, tuple) else value


def _results(library, path, args, kwargs):
    if path in ("cholesky_solve", "cholesky_inverse"):  # The difference "unread triangle".
        *others, factor = args
        args = (*others, factor.triu() if kwargs.get("upper") else factor.tril())
    results = determined(path, _tensors(function_of(library, path)(*args, **kwargs)))
    # PyTorch leaves the singular values of `lstsq` out of the graph.
    return results[:2] if path == "linalg.lstsq" else results


def _gradients(library, path, args, kwargs):
    """Of the results' sum under uneven weights, in each argument that requires one."""
    leaves = [tensor for tensor in _tensors((args, kwargs)) if tensor.requires_grad]
    if path.endswith("_"):
        args = (args[0].clone(), *args[1:])
    terms, rng = [], np.random.default_rng(0)
    for result in _results(library, path, args, kwargs):
        # Eighths are exact in every dtype.
        real, imaginary = rng.integers(-8, 24, (2, *result.shape)) / 8 + 1 / 16
        if result.requires_grad:
            weights = library.tensor(np.array(real + 1j * imaginary))
            terms.append((result.to(library.complex128) * weights).real.sum())
    found = library.autograd.grad(sum(terms), leaves, allow_unused=True) if terms else None
    return [
        array_of((library.zeros_like(leaf) if grad is None else grad).detach())
        for leaf, grad in zip(leaves, found or [None] * len(leaves), strict=True)
    ]


def _mismatch(actual, expected):
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return f"{actual.dtype}{actual.shape} for {expected.dtype}{expected.shape}"
    tolerance = max(_TOLERANCE, 16 * float(np.finfo(expected.dtype).eps))
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    is_wrong = ~np.isclose(actual, expected, 0, tolerance * scale, equal_nan=True)
    return f"{actual[is_wrong][:3]} for {expected[is_wrong][:3]}" if is_wrong.any() else None


def _is_differentiable(info):
    is_in_double = torch.float64 in info.dtypes or torch.complex128 in info.dtypes
    return info.supports_autograd and is_in_double and path_of(info) not in RANDOM


def _tangents(library, path, args, kwargs):
    """Of the results, given uneven ones for each argument that requires a gradient."""
    forward_ad, rng = library.autograd.forward_ad, np.random.default_rng(0)

    def dual(value):
        if isinstance(value, dict):
            return {key: dual(item) for key, item in value.items()}
        if type(value) in (list, tuple):
            return type(value)(map(dual, value))
        if not getattr(value, "requires_grad", False):
            return value
        real, imaginary = rng.integers(-8, 24, (2, *value.shape)) / 8 + 1 / 16
        tangent = library.tensor(np.array(real + 1j * imaginary if value.is_complex() else real))
        if path in _OF_HERMITIAN:  # The difference "forward-mode ties".
            tangent = tangent + tangent.mH
        return forward_ad.make_dual(value.detach().clone(), tangent.to(value.dtype))

    with forward_ad.dual_level():
        results = _results(library, path, dual(args), dual(kwargs))
        pairs = [
            forward_ad.unpack_dual(x) for x in results if x.is_floating_point() or x.is_complex()
        ]
        return [array_of(library.zeros_like(x) if t is None else t.clone()) for x, t in pairs]


_DIFFERENTIABLE = list(filter(_is_differentiable, INFOS))


@pytest.mark.parametrize("info", _DIFFERENTIABLE, ids=lambda info: info.full_name)
def test_gradients(info):
    _compare(info, _gradients, _MAX_SAMPLES)


# PyTorch's tangent of `logcumsumexp` is off from the sixth digit, and NaN for large complex values.
# That of `cholesky_inverse` disagrees with its own gradient from the fifth.
_INEXACT_TANGENTS = ("logcumsumexp", "cholesky_inverse")
_FORWARD = [x for x in _DIFFERENTIABLE if x.supports_forward_ad and x.name not in _INEXACT_TANGENTS]


@pytest.mark.parametrize("info", _FORWARD, ids=lambda info: info.full_name)
def test_tangents(info):
    _compare(info, _tangents, _MAX_SAMPLES // 15)


def _compare(info, derivatives, most):
    path, findings = path_of(info), Findings()
    for sample in _samples(info, most):
        args, kwargs = _leaves(arguments_of(info, sample))
        if drops_at_random(path, kwargs):
            continue
        if path == "gather" and args[2].dtype is torch.uint8:
            continue  # The difference "refusal by dtype".
        label = label_of(path, args, kwargs)
        our_args, our_kwargs = ours(args), ours(kwargs)
        pairs = zip(_tensors((our_args, our_kwargs)), _tensors((args, kwargs)), strict=True)
        for tensor, original in pairs:
            tensor.requires_grad_(original.requires_grad)
        expected = derivatives(torch, path, args, kwargs)
        try:
            with tk.promotion("torch"):
                actual = derivatives(tk, path, our_args, our_kwargs)
        except tk.TensorkitError as error:
            findings.require(label, False, f"raised {error}")
            continue
        for place, pair in enumerate(zip(actual, expected, strict=True)):
            mismatch = _mismatch(*pair)
            findings.require(f"{label}, derivative {place}", mismatch is None, f"gave {mismatch}")
    findings.check()
