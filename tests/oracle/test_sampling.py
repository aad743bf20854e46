"""Resizing, grid sampling, bags and CTC against PyTorch, at sizes that take their fast paths."""

import random

import numpy as np
import pytest
import torch

import tensorkit as tk

BLENDS = {"linear": 1, "bilinear": 2, "bicubic": 2, "lanczos": 2, "trilinear": 3}


def run(library, name, arrays, options):
    """The result, and its gradients in the floating arguments."""
    tensors = [library.from_numpy(array) for array in arrays]
    leaves = [x.requires_grad_() for x in tensors if x.is_floating_point()]
    result = getattr(library.nn.functional, name)(*tensors, **options)
    weights = library.tensor(np.random.default_rng(1).random(result.shape), dtype=result.dtype)
    grads = library.autograd.grad(result, leaves, weights) if leaves else ()
    return [x.detach().numpy() for x in (result, *grads)]


def check(name, *arrays, **options):
    pairs = zip(run(tk, name, arrays, options), run(torch, name, arrays, options), strict=True)
    for actual, expected in pairs:
        tolerance = {"float32": 1e-5, "float64": 1e-11, "uint8": 0}[expected.dtype.name]
        message = f"{[x.shape for x in arrays]} {options}"
        atol = tolerance * np.abs(expected).max()
        np.testing.assert_allclose(actual, expected, 0, atol, err_msg=message, strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float64", "uint8"])
@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "area", *BLENDS])
def test_interpolate(mode, dtype):
    rng, values = random.Random(mode), np.random.default_rng(0)
    for _ in range(25):
        sides = BLENDS.get(mode) or rng.randint(1, 3)
        # No side becomes 1: the difference "one column".
        lengths = [rng.randint(7, [200, 40, 12][sides - 1]) for _ in range(sides)]
        image = (values.random((2, 3, *lengths)) * 256).astype(dtype)
        options = {"mode": mode, "size": [rng.randint(2, 2 * length) for length in lengths]}
        if rng.random() < 0.5:
            factors = [rng.choice([0.3, 0.5, 1, 1.3, 1.5, 2, 3]) for _ in lengths]
            recompute = rng.random() < 0.3
            options = {"mode": mode, "scale_factor": factors, "recompute_scale_factor": recompute}
        if mode in BLENDS:
            options["align_corners"] = mode != "lanczos" and rng.random() < 0.3
            options["antialias"] = mode == "lanczos" or (sides == 2 and rng.random() < 0.5)
        if dtype == "uint8" and mode in ("area", "linear", "trilinear"):
            with pytest.raises(NotImplementedError):
                run(tk, "interpolate", [image], options)
        else:
            check("interpolate", image, **options)


def test_resizing_keeps_channels_last():
    image = np.random.default_rng(0).random((2, 30, 20, 5)).transpose(0, 3, 1, 2)
    check("interpolate", image, scale_factor=2, mode="bilinear")
    sizes = [each.nn.functional.interpolate(each.from_numpy(image), 7) for each in (tk, torch)]
    assert sizes[0].stride() == sizes[1].stride()


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_grid_sample(mode, padding_mode, align_corners):
    rng = np.random.default_rng(0)
    for lengths in [(9, 14), (1, 5), (4, 6, 5)][: 2 if mode == "bicubic" else 3]:
        grid = rng.uniform(-4, 4, (2, *[11] * len(lengths), len(lengths))) ** 3 / 16
        options = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
        check("grid_sample", rng.random((2, 5, *lengths)), grid, **options)


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_embedding_bag(mode):
    rng = np.random.default_rng(0)
    offsets = np.sort([0, *rng.integers(0, 900, 200)])
    arrays = rng.integers(0, 50, 900), rng.standard_normal((50, 16)), offsets
    check("embedding_bag", *arrays, mode=mode, padding_idx=3)


def test_ctc_loss_of_long_sequences():
    rng = np.random.default_rng(0)
    logs = torch.tensor(rng.standard_normal((300, 4, 6)) * 8).log_softmax(2).numpy()
    lengths = np.array([300, 250, 40, 90]), np.array([60, 1, 39, 30])
    check("ctc_loss", logs, rng.integers(1, 6, (4, 60)), *lengths, zero_infinity=True)


def test_volumes_in_several_blocks():
    rng = np.random.default_rng(0)
    volume, weight = rng.random((2, 6, 14, 20, 22)), rng.random((6, 3, 3, 2, 3))
    check("conv3d", volume, weight, padding=(1, 0, 2), dilation=(1, 2, 1), groups=2)
    check("conv_transpose3d", volume, weight, stride=(2, 1, 1), padding=1)
    check("max_pool3d", volume.round(1), kernel_size=3, stride=2, padding=1, ceil_mode=True)
    check("adaptive_max_pool3d", volume.round(1), output_size=(5, 7, 30))
    check("bilinear", rng.random((700, 40)), rng.random((700, 50)), rng.random((3, 40, 50)))
