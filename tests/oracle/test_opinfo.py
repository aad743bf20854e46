"""PyTorch's own test inputs, its OpInfo database, on every op that has an entry there.

They run under `promotion("torch")`, and are compared through `amendments`.
"""

from functools import partial

import numpy as np
import pytest
import torch

import tensorkit as tk
from tests.inputs import DTYPES
from tests.oracle.amendments import amended, function_of
from tests.oracle.amendments.fourier import TRANSFORMS
from tests.oracle.opinfo import INFOS, arguments_of, drops_at_random, label_of, ours, path_of
from tests.oracle.rounding import with_slack
from tests.outcomes import (
    Findings,
    Several,
    Values,
    described,
    outcome,
    without_values,
)
from tests.samples import RANDOM

# The reference inputs go up to a million elements, which test_large.py covers.
_MAX_ELEMENTS = 20_000


@pytest.fixture(autouse=True)
def _shrink_what_is_left_out(monkeypatch):
    """Making these two shapes would take a third of the time. They stay over the limit."""

    def make_tensor(*shape, **options):
        is_huge = shape in (((1029, 917),), ((789, 357),))
        return torch.testing.make_tensor(*([(2, _MAX_ELEMENTS)] if is_huge else shape), **options)

    monkeypatch.setattr("torch.testing._internal.opinfo.core.make_tensor", make_tensor)


def _inputs(info):
    for dtype in (getattr(torch, name) for name in DTYPES):
        is_supported = dtype in info.dtypes
        try:
            samples = list(
                (info.reference_inputs if is_supported else info.sample_inputs)("cpu", dtype)
            )
        except (RuntimeError, TypeError, ValueError, AssertionError):
            if is_supported:
                raise
            continue  # PyTorch cannot even make the inputs in a dtype that it refuses.
        yield from samples
    if info.error_inputs_func:
        yield from (error.sample_input for error in info.error_inputs("cpu"))


def _on_the_principal_branch(value):
    """The difference "complex branch"."""
    if isinstance(value, Values) and value.array.dtype.kind == "c":
        with np.errstate(all="ignore"):
            turned = np.exp(1j * value.array.imag)
        return Several(
            (), (value._replace(array=value.array.real + 0j), value._replace(array=turned))
        )
    return value


def _without_transform_rounding(actual, expected):
    """The difference "transforms". Every output sums all the inputs, so one scale bounds them."""
    if not isinstance(actual, Values) or actual[:2] != expected[:2]:
        return actual
    is_double = actual.dtype in ("float64", "complex128")
    bound = 4 * 2.0 ** (-52 if is_double else -23) * float(np.abs(expected.array).max(initial=0))
    is_near = np.abs(actual.array.astype(complex) - expected.array) <= bound
    return actual._replace(array=np.where(is_near, expected.array, actual.array))


@pytest.mark.parametrize("info", INFOS, ids=lambda info: info.full_name)
def test_opinfo(info):
    path, findings = path_of(info), Findings()
    theirs, function = amended(path), function_of(tk, path)
    for sample in _inputs(info):
        args, kwargs = arguments_of(info, sample)
        tensors = [arg for arg in args if isinstance(arg, torch.Tensor)]
        if any(tensor.numel() > _MAX_ELEMENTS or tensor.ndim > 64 for tensor in tensors):
            continue  # A tensor of 65 dimensions cannot be made to pass in.
        if "device='meta'" in str(kwargs.get("spacing")):
            continue  # An error sample of `gradient`, on a device that holds no values.
        our_args, our_kwargs = ours(args), ours(kwargs)
        expected = with_slack(path, outcome(partial(theirs, *args, **kwargs)), args, kwargs)
        with tk.promotion("torch"):
            # Python itself refuses a wrong number of arguments, with a plain TypeError.
            refusals = (tk.TensorkitError, TypeError)
            actual = outcome(partial(function, *our_args, **our_kwargs), refusals=refusals)
        if "empty" in path or path in RANDOM or drops_at_random(path, kwargs):
            expected = without_values(expected)
        if path == "logcumsumexp" and args[0].dtype is torch.complex32:
            # Rounding depends on the branch, so this goes by our complex64, which is checked here.
            expected = described(function(our_args[0].cfloat(), *our_args[1:]).chalf())
        elif path == "logcumsumexp":
            actual, expected = map(_on_the_principal_branch, (actual, expected))
        if path in (*TRANSFORMS.split(), "stft"):
            actual = _without_transform_rounding(actual, expected)
        findings.compare(label_of(path, args, kwargs), actual, expected)
    findings.check()
