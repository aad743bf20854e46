"""Seeded random programs over dtypes, shapes and strides, compiled against eager."""

import random

import numpy as np
import pytest

import tensorkit as tk
from tests.generated.conftest import numpy_alone

# Each is smooth or exact, so that a last bit's difference stays one.
STEPS = (
    "{a} + {b}", "{a} - {b}", "{a} * {b}", "{a} * 0.37", "3 - {a}", "{a} / ({b}.abs() + 1)",
    "0.25 * {a} * {b} * 0.7", "{b} * ({a} * 0.3) + 0.9 * {b}", "({a} + 0.1) + ({a} + ({b} + 0.2))",
    "{a}.tanh()", "{a}.sin()", "{a}.sigmoid()", "({a} / 8).tanh().exp()", "{a}.erf()", "{a}.relu()",
    "({a}.square() + 1).log()", "({a}.abs() + 1).rsqrt()", "{a}.atan()", "{a}.clone().mul_(2)",
    "tk.where(mask, {a}, {b})", "{a}.double()", "{a}.detach() + {a}", "{a}.unsqueeze({dim})",
    "{a}.sum({dim}, {keep})", "{a}.mean({dim}, {keep})", "{a}.sum()", "{a}.amax({dim}, {keep})",
    "{a} - {a}.mean({dim}, True)", "{a}.var({dim}, correction=0, keepdim={keep})",
    "{a}.softmax({dim})",
    "{a}.log_softmax({dim})", "{a}.logsumexp({dim}, {keep})", "{a}.cumsum({dim})", "{a}.squeeze()",
    "{a}.sum(({dim}, -1), {keep})", "{a}.transpose(0, -1)", "{a}.flip({dim})", "{a}.expand_as({b})",
)  # fmt: skip
LENGTHS = (1, 2, 3, 4, 7, 16, 17, 33, 64, 130)


def _operand(rng, shape, dtype, place):
    shape = [1 if rng.random() < 0.15 else length for length in shape[rng.random() < 0.2 :]]
    order, gap = rng.sample(range(len(shape)), len(shape)), rng.choice((1, 1, 1, 2))
    order = sorted(order) if rng.random() < 0.6 else order
    values = np.random.default_rng(rng.randrange(2**32)).uniform(-3, 3, [*shape, gap])
    dense = tk.from_numpy(values.transpose([*order, len(shape)]).copy())
    dense = (
        dense > 0 if dtype is tk.bool else (dense.abs() if dtype is tk.uint8 else dense).to(dtype)
    )
    return dense.to(place)[..., 0].permute(np.argsort(order).tolist())


def _arguments(seed, place):
    rng = random.Random(seed)
    shape = rng.choices(LENGTHS, k=rng.choice((1, 2, 2, 3)))
    shape[rng.randrange(len(shape))] = rng.choice(LENGTHS + (1000,) * (len(shape) < 3))
    main = rng.choice((tk.float32, tk.float64))
    other = rng.choice((main, tk.float32, tk.int64, tk.int16, tk.uint8, tk.bool))
    return [_operand(rng, shape, dtype, place) for dtype in (main, main, other, tk.bool)]


def _program(seed):
    rng, names, lines = random.Random(seed), ["x", "y", "z"], []
    scope = dict(zip([*names, "mask"], _arguments(seed, "cpu"), strict=True)) | {"tk": tk}
    while len(lines) < 7:
        a, b = rng.choice(names[-3:]), rng.choice(names)
        dim = rng.randrange(-max(scope[a].ndim, 1), 0) if rng.random() < 0.5 else -1
        text = rng.choice(STEPS).format(a=a, b=b, dim=dim, keep=rng.random() < 0.5)
        try:
            value = eval(text, scope)
        except tk.TensorkitError:
            continue
        if value.numel() < 300_000:
            names.append(f"t{len(lines)}")
            scope[names[-1]] = value
            lines.append(f"    {names[-1]} = {text}")
    results = ", ".join(dict.fromkeys([names[-1], *rng.sample(names[3:], 2)]))
    return "\n".join(["def f(x, y, z, mask):", *lines, f"    return {results},"])


def _outputs(function, arguments):
    leaves = [x.detach().requires_grad_() for x in arguments[:2]]
    results = function(*leaves, *arguments[2:])
    tracked = [x for x in results if x.requires_grad]
    seeds = [tk.arange(x.numel()).sin().reshape(x.shape).to(x) for x in tracked]
    grads = tk.autograd.grad(tracked, leaves, seeds, materialize_grads=True) if tracked else ()
    return [*results, *grads]


_SEEDS = [pytest.param(n, marks=pytest.mark.thorough if n >= 12 else ()) for n in range(200)]


@pytest.mark.parametrize("seed", _SEEDS)
def test_random_program(seed, place):
    with numpy_alone():
        scope, source = {"tk": tk}, _program(seed)
        exec(source, scope)
        given = _arguments(seed, "cpu")
        expected = _outputs(scope["f"], given)
        wider = _outputs(scope["f"], [x.double() if x.is_floating_point() else x for x in given])
    compiled = tk.compile(scope["f"])
    for _ in ("traced", "replayed"):
        actual = _outputs(compiled, _arguments(seed, place))
        for ours, theirs, exact in zip(actual, expected, wider, strict=True):
            facts = [(x.dtype, x.shape, x.requires_grad) for x in (ours, theirs)]
            assert facts[0] == facts[1], source
            ours, theirs, exact = (
                x.detach().cpu().numpy().astype(float) for x in (ours, theirs, exact)
            )
            # Where a program cancels, the two may differ by about eager's own rounding error.
            unit = (
                2e-5 if any(x.dtype is not tk.float64 for x in [*given[:3], *expected]) else 1e-11
            )
            allowed = unit * max(1, np.abs(exact).max()) + 8 * np.abs(theirs - exact).max()
            assert np.abs(ours - theirs).max() <= allowed, source
