"""PyTorch's own test inputs, its OpInfo database, on every op that has an entry there.

They run under `promotion("torch")`, and are compared through `amendments.py`.
"""

from functools import partial

import numpy as np
import pytest
import torch

import tensorkit as tk
from tensorkit._core.op import REGISTRY
from tests.inputs import DTYPES
from tests.oracle.amendments import amended, function_of
from tests.oracle.amendments.fourier import TRANSFORMS
from tests.oracle.database import op_db
from tests.oracle.rounding import with_slack
from tests.outcomes import (
    Findings,
    Several,
    Values,
    array_of,
    described,
    name_of,
    outcome,
    without_values,
)
from tests.samples import RANDOM

_RENAMED = {"fill": "fill_"}
INFOS = [info for info in op_db if _RENAMED.get(info.name, info.name) in REGISTRY]

# The difference "storage options". Neither library is given these.
_STORAGE_OPTIONS = ("memory_format", "layout", "pin_memory", "requires_grad")
# The reference inputs go up to a million elements, which test_large.py covers.
_MAX_ELEMENTS = 20_000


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


def _without_complex_infinities(value):
    """The difference "complex infinities"."""
    if isinstance(value, torch.Tensor) and value.is_complex() and value.cdouble().isinf().any():
        return value.cdouble().masked_fill(value.cdouble().isinf(), 1).to(value.dtype)
    return value


def _arguments(info, sample):
    args = (sample.input, *sample.args)
    if info.name == "polygamma" and len(args) == 1:
        args += (int(info.variant_test_name[-1]),)
    if info.name in ("add", "sub", "pow", "float_power", "logaddexp"):
        args = tuple(map(_without_complex_infinities, args))
    if info.name in ("polygamma", "einsum") or (
        info.name == "where" and args[1].dtype is torch.bool
    ):
        args = (args[1], args[0], *args[2:])  # The database puts the input first.
    return args, {k: v for k, v in sample.kwargs.items() if k not in _STORAGE_OPTIONS}


def _ours(value):
    """The same argument for tensorkit. A tensor keeps its strides."""
    if isinstance(value, torch.Tensor):
        dtype = getattr(tk, name_of(value.dtype))
        if dtype in (tk.bfloat16, tk.complex32):
            return tk.from_numpy(array_of(value)).to(dtype)
        length = value.untyped_storage().nbytes() // value.itemsize
        memory = array_of(value.detach().as_strided((length,), (1,), 0))[value.storage_offset() :]
        strides = [step * value.itemsize for step in value.stride()]
        return tk.from_numpy(np.lib.stride_tricks.as_strided(memory, value.shape, strides))
    if isinstance(value, torch.dtype):
        return getattr(tk, name_of(value))
    if isinstance(value, dict):
        return {key: _ours(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_ours, value))
    return str(value) if isinstance(value, torch.device) else value


def _shown(value):
    if isinstance(value, torch.Tensor):
        return f"{name_of(value.dtype)}{list(value.shape)}"
    if isinstance(value, list | tuple):  # PyTorch can crash as it prints a tensor.
        return f"[{', '.join(map(_shown, value[:8]))}]"
    return repr(value)[:60]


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


def _drops_at_random(path, kwargs):
    if path == "nn.functional.dropout":
        return kwargs.get("training", True) and 0 < kwargs.get("p", 0.5) < 1
    return kwargs.get("dropout_p", 0) > 0


@pytest.mark.parametrize("info", INFOS, ids=lambda info: info.full_name)
def test_opinfo(info):
    path, findings = _RENAMED.get(info.name, info.name), Findings()
    theirs, ours = amended(path), function_of(tk, path)
    for sample in _inputs(info):
        args, kwargs = _arguments(info, sample)
        tensors = [arg for arg in args if isinstance(arg, torch.Tensor)]
        if any(tensor.numel() > _MAX_ELEMENTS or tensor.ndim > 64 for tensor in tensors):
            continue  # A tensor of 65 dimensions cannot be made to pass in.
        our_args, our_kwargs = _ours(args), _ours(kwargs)
        expected = with_slack(path, outcome(partial(theirs, *args, **kwargs)), args, kwargs)
        with tk.promotion("torch"):
            # Python itself refuses a wrong number of arguments, with a plain TypeError.
            refusals = (tk.TensorkitError, TypeError)
            actual = outcome(partial(ours, *our_args, **our_kwargs), refusals=refusals)
        if "empty" in path or path in RANDOM or _drops_at_random(path, kwargs):
            expected = without_values(expected)
        if path == "logcumsumexp" and args[0].dtype is torch.complex32:
            # Rounding depends on the branch, so this goes by our complex64, which is checked here.
            expected = described(ours(our_args[0].cfloat(), *our_args[1:]).chalf())
        elif path == "logcumsumexp":
            actual, expected = map(_on_the_principal_branch, (actual, expected))
        if path in TRANSFORMS.split():
            actual = _without_transform_rounding(actual, expected)
        label = ", ".join([*map(_shown, args), *(f"{k}={_shown(v)}" for k, v in kwargs.items())])
        findings.compare(f"{path}({label})", actual, expected)
    findings.check()
