"""Wherever `view` works on PyTorch's result it works on ours, and images keep their format."""

import random
import warnings

import pytest
import torch

import tensorkit as tk
from tests.oracle.amendments import function_of
from tests.oracle.opinfo import INFOS, arguments_of, label_of, ours, path_of

_ORDERS = {
    "as given": lambda dims: dims,
    "reversed": lambda dims: dims[::-1],
    "channels last": lambda dims: dims[:1] + dims[2:] + dims[1:2],
    "heads second": lambda dims: dims[:1] + dims[1:3][::-1] + dims[3:],
}


def _laid_out(value, arrange):
    if isinstance(value, list | tuple):
        return type(value)([_laid_out(item, arrange) for item in value])
    if not isinstance(value, torch.Tensor):
        return value
    order = arrange(list(range(value.ndim)))
    return value.permute(order).contiguous().permute([*map(order.index, range(value.ndim))])


def _merges(tensor):
    """The places where a view can join two dimensions."""
    steps = [step for step in zip(tensor.shape, tensor.stride(), strict=True) if step[0] > 1]
    return {i for i in range(len(steps) - 1) if steps[i][1] == steps[i + 1][0] * steps[i + 1][1]}


def _is_channels_last(library, tensor):
    formats = library.channels_last, library.channels_last_3d
    return any(tensor.is_contiguous(memory_format=each) for each in formats)


def _departs(actual, expected, keeps_format=False):
    if isinstance(expected, tuple | list):
        return any(_departs(a, e, keeps_format) for a, e in zip(actual, expected, strict=False))
    if not isinstance(expected, torch.Tensor) or not expected.numel():
        return False
    if keeps_format and _is_channels_last(torch, expected) and not _is_channels_last(tk, actual):
        return True
    return not _merges(expected) <= _merges(actual)


@pytest.mark.parametrize("info", [x for x in INFOS if x.dtypes], ids=lambda info: info.full_name)
def test_every_op(info):
    path, found = path_of(info), []
    dtype = next(x for x in (torch.float32, torch.int64, *info.dtypes) if x in info.dtypes)
    samples = list(info.sample_inputs("cpu", dtype))
    samples.sort(key=lambda sample: -getattr(sample.input, "ndim", 0))
    for sample in samples[:12:3] + samples[:: len(samples) // 4 + 1]:
        given, kwargs = arguments_of(info, sample)
        for name, arrange in _ORDERS.items():
            args = _laid_out(given, arrange)
            try:
                actual = function_of(tk, path)(*ours(args), **ours(kwargs))
                with warnings.catch_warnings(action="ignore"):
                    expected = function_of(torch, path)(*args, **kwargs)
            except (RuntimeError, TypeError, ValueError, IndexError, UserWarning):
                continue  # `test_opinfo` compares the refusals.
            # The format of this convolution depends on which kernel PyTorch picks.
            is_layer = path.startswith("nn.") and not path.endswith("conv_transpose3d")
            if _departs(actual, expected, name == "channels last" and is_layer):
                found.append(f"{name}: {label_of(path, args, kwargs)}")
    assert not found


def test_einsum():
    draw, sizes = random.Random(0), dict(zip("abcde", range(2, 7), strict=True))
    for _ in range(400):
        terms = [draw.sample("abcde", draw.randint(1, 4)) for _ in range(draw.choice([1, 2, 2, 3]))]
        letters = sorted({letter for term in terms for letter in term})
        output = draw.sample(letters, draw.randint(1, len(letters)))
        equation = f"{','.join(map(''.join, terms))}->{''.join(output)}"
        operands = [torch.ones([sizes[letter] for letter in term]) for term in terms]
        actual, expected = tk.einsum(equation, ours(operands)), torch.einsum(equation, operands)
        assert not _departs(actual, expected), equation


@pytest.mark.parametrize(
    "source",
    [
        "x.exp() + x", "x.masked_fill(x > 0, 0)", "x.softmax(1)", "x.softmax(-1)", "x.cumsum(1)",
        "x.sum(1)", "x.amax(-1)", "x.var(0)", "x.sort(1)", "x.double()", "T.where(x > 0, x, 0)",
        "T.cat([x, x], 1)", "T.stack([x, x])", "x @ x.mT", "x[:, [1, 0]]", "x.tril()", "x.flip(1)",
        "F.layer_norm(x, x.shape[-1:])", "F.gelu(x)", "F.dropout(x)", "F.linear(x, x[0, 0])",
        "F.conv2d(x, T.ones(4, 6, 3, 3))", "F.max_pool2d(x, 2)", "F.group_norm(x, 2)",
        "F.batch_norm(x, None, None, training=True)", "F.scaled_dot_product_attention(x, x, x)",
        "F.interpolate(x, scale_factor=2)", "F.pad(x, (1, 1))", "F.rms_norm(x, x.shape[-1:])",
    ],
)  # fmt: skip
def test_large_tensors_with_and_without_gradients(source):
    for name, arrange in _ORDERS.items():
        x = _laid_out(torch.rand(4, 6, 64, 48), arrange)
        for requires_grad in (False, True):
            actual, expected = (
                eval(source, {"T": T, "F": T.nn.functional, "x": y.requires_grad_(requires_grad)})
                for T, y in ((tk, ours(x)), (torch, x))
            )
            assert not _departs(actual, expected, name == "channels last" and "F." in source), name
