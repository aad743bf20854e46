"""Random shapes and options for the ops that slide or pad, whose edges have many cases."""

import random

import pytest
import torch

import tensorkit as tk
from tests.outcomes import Findings, mismatch, outcome


def _calls(rng):
    def pair(low, high):
        return rng.randint(low, high), rng.randint(low, high)

    def flag():
        return rng.random() < 0.5

    def whole_numbers(*shape):  # They add up exactly in any order, and they tie.
        return torch.randint(-3, 4, shape, generator=generator).double()

    generator, groups = torch.Generator().manual_seed(rng.getrandbits(32)), rng.randint(1, 2)
    image, weight = (
        whole_numbers(2, 2 * groups, *pair(1, 12)),
        whole_numbers(2 * groups, 2, *pair(1, 4)),
    )
    size, stride, padding, dilation = (
        pair(1, rng.choice([4, 11])),
        pair(1, 4),
        pair(0, 2),
        pair(1, 3),
    )
    return {
        "conv2d": (image, weight, None, stride, padding, dilation, groups),
        "conv_transpose2d": (image, weight, None, stride, padding, pair(0, 1), groups, dilation),
        "max_pool2d": (image, size, stride, padding, dilation, flag(), True),
        "avg_pool2d": (image, size, stride, padding, flag(), flag()),
        "adaptive_avg_pool2d": (image, size),
        "pad": (image, pair(-3, 4) + pair(-1, 3), rng.choice(["constant", "reflect", "replicate"])),
    }


@pytest.mark.parametrize("name", _calls(random.Random(0)))
def test_random_geometry(name):
    findings, rng = Findings(), random.Random(name)
    for _ in range(500):
        args = _calls(rng)[name]
        ours = [tk.from_dlpack(arg) if torch.is_tensor(arg) else arg for arg in args]
        actual = outcome(getattr(tk.nn.functional, name), *ours, refusals=tk.TensorkitError)
        expected = outcome(getattr(torch.nn.functional, name), *args)
        findings.compare(repr([getattr(arg, "shape", arg) for arg in args]), actual, expected)
    findings.check()


def test_pytorchs_pooling_module_returns_indices():
    pool, image = torch.nn.MaxPool2d(2, return_indices=True), torch.arange(8.0).view(1, 2, 4)
    assert mismatch(outcome(pool, tk.from_dlpack(image)), outcome(pool, image)) is None
