"""Each op's derivatives on a GPU equal those on the CPU, which finite differences check."""

import re

import pytest

import tensorkit as tk
from tests.gradients.exceptions import NOT_FUNCTIONS, RANDOM
from tests.gradients.harness import functions_of, inner, is_inexact
from tests.on_device import OPS, home_of
from tests.outcomes import Findings, outcome, with_slack

FUNCTIONS = [
    p for p in OPS if p not in (*NOT_FUNCTIONS, *RANDOM, "chalf") and home_of("cuda", p) != "cpu"
]


def _reverse(f, point, direction):
    return tk.func.grad(f.loss, tuple(range(len(point))))(*point)


def _forward(f, point, direction):
    return (tk.func.jvp(f.loss, point, direction)[1],)


def _second(f, point, direction):
    def slope(*tensors):
        return sum(map(inner, _reverse(f, tensors, None), direction))

    return tk.func.grad(slope, tuple(range(len(point))))(*point)


def _batched(f, point, direction):
    batch = [tk.stack([x, x + v / 16]) for x, v in zip(point, direction, strict=True)]
    return tk.vmap(lambda *tensors: _reverse(f, tensors, None))(*batch)


def _on(device, dtype, derivative, f):
    point, direction = (
        tuple(x.to(device, dtype) for x in xs) for xs in (f.point, f.direction("v"))
    )
    results = derivative(f, point, direction)
    assert {str(result.device) for result in results} == {device}
    return results


_SLACK = {tk.float64: 1e-10, tk.complex128: 1e-10, tk.float32: 1e-5, tk.bfloat16: 2e-2}


def _trials(f, is_real_gpu, is_first):
    own = f.point[0].dtype
    if not is_real_gpu:  # The stand-in shows only which calls are made, so variants add little.
        is_variant = f.call.entry.in_place or re.search(r"point|hollow|True$|1j", f.call.sample)
        return [] if is_variant and not is_first else [(_reverse, own)]
    if f.call.entry.in_place or own is not tk.float64:
        return [(_reverse, own)]
    narrow = [(_reverse, tk.float32), (_reverse, tk.bfloat16)]
    return [(derivative, own) for derivative in (_reverse, _forward, _second, _batched)] + narrow


def differentiable(path):
    for f in functions_of(path):
        if "'cpu'" not in f.call.source and any(map(is_inexact, f(*f.point))):
            yield f


@pytest.mark.thorough
@pytest.mark.parametrize("path", [path for path in FUNCTIONS if any(differentiable(path))])
def test_derivatives(path, gpu):
    findings = Findings()
    for f in differentiable(path):
        for derivative, dtype in _trials(f, gpu == "cuda:0", not findings.compared):
            actual, expected = (
                outcome(_on, device, dtype, derivative, f, refusals=tk.TensorkitError)
                for device in (gpu, "cpu")
            )
            label = f"{f.call.source} [{dtype}], {derivative.__name__}"
            findings.compare(label, actual, with_slack(expected, _SLACK[dtype]))
    findings.check()
