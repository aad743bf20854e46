"""Seeded programs with views, writes, gradients and optimiser steps, over many calls."""

import random

import pytest

import tensorkit as tk
from tests.replay.harness import Static, assert_same

_VALUES = (
    "{a} + {b}", "{a} * {b}", "{a} - 0.3 * {b}", "{a} / ({b}.abs() + 1)", "{a}.tanh()",
    "{a}.relu()",
    "{a}.sigmoid()", "({a} @ {b}).sin()", "{a}.T", "{a}.T.contiguous()", "{a}.clone()",
    "{a}.flip(0)",
    "{a} - {b}.mean(0)", "{a} * {b}.amax(1, True).tanh()", "{a}.softmax(1)", "{a}[index]",
    "{a}[{i}].expand_as({b})", "{a}.detach()", "tk.where({a} > 0, {b}, 0.5)", "{a}.clamp(-1, 1)",
    "tk.cat([{a}[1:], {b}[:1]])", "{a}.double().cos().float()", "{a}.cumsum(1) / 4",
    "tk.nn.functional.dropout({a}, 0.3)", "{a}.reshape(-1).view_as({b})", "{a} + {b}[{i}, {j}]",
    "tk.zeros_like({a})", "{a}.half().mul(3).float()", "tk.nn.functional.layer_norm({a}, (n,))",
)  # fmt: skip
_WRITES = (
    "{a}.mul_(0.5)", "{a}.add_({b}.detach().tanh())", "{a}[{i}] = {b}[{j}] * 0.5",
    "{a}[:, {i}].zero_()",
    "{a}[1:] += {b}[:-1].tanh()", "{a}.copy_({b}.T * 1)", "{a}.diagonal().neg_()",
    "{a}[index] = {b} * 1",
    "{a}[::2].sub_({a}[1::2])", "{a}.T.clamp_(-2, 2)", "{a}.copy_({b})", "{a}[{a} > 1] = 1",
    "{a}.add_({a})", "{a}[:, :2] = {a}[:, 2:4]", "{a}.data.mul_(0.9)",
)  # fmt: skip


def _story(lines, seed, wrap, calls):
    tk.manual_seed(seed)
    n = 192 if seed % 8 == 7 else 4 + 2 * (seed % 3)
    w, v = (tk.randn(n, n).requires_grad_() for _ in range(2))
    opt = (tk.optim.SGD([w, v], 0.05, 0.5), tk.optim.Adam([w, v], 0.05, eps=1e-2))[seed % 2]
    scope = {"tk": tk, "n": n, "w": w, "v": v, "state": tk.randn(n, n), "opt": opt}
    names = [f"t{place}" for place, line in enumerate(lines) if line.startswith(f"t{place} =")]
    body = [
        *lines,
        f"loss = ({' + '.join(['w * v', *names[-3:]])}).tanh().mean()",
        *["opt.zero_grad()"] * (seed % 3 > 0),
        "loss.backward()",
        f"kept = [t.detach() for t in [{', '.join(names[::3])}]]",
        "opt.step()",
        "return loss.detach(), kept",
    ]
    exec("\n    ".join(["def step(x, index):", *body]), scope)
    step, seen = wrap(scope["step"]), []
    for call in range(calls):
        x = tk.randn(n, 2 * n)[:, ::2] if seed % 5 == 0 else tk.randn(n, n)
        loss, kept = step(x, tk.randperm(n) - n * (call == 5))
        if x.requires_grad or scope["state"].requires_grad:
            return None  # Its graph would grow from call to call.
        seen.append([loss, x, *[t.detach().clone() for t in (*kept, w, v.grad, scope["state"])]])
        opt.param_groups[0]["lr"] *= 0.9
    return seen


def _program(seed):
    rng, lines, names = random.Random(seed), [], ["x", "state", "w", "v"]
    while len(lines) < 12:
        is_write = rng.random() < 0.35
        line = rng.choice(_WRITES if is_write else _VALUES).format(
            a=rng.choice(names[-3:] if rng.random() < 0.6 else names),
            b=rng.choice(names),
            i=rng.randrange(4),
            j=rng.randrange(4),
        )
        line = line if is_write else f"t{len(lines)} = {line}"
        try:
            seen = _story([*lines, line], seed - (seed % 8 == 7), lambda f: f, 2)
        except tk.TensorkitError:
            continue
        if seen is not None:
            lines.append(line)
            names += [line.split()[0]] * (not is_write)
    return lines


_SEEDS = [pytest.param(n, marks=pytest.mark.thorough if n >= 3 else ()) for n in range(24)]


@pytest.mark.parametrize("seed", _SEEDS)
def test_random_program(seed):
    lines, made = _program(seed), []
    expected = _story(lines, seed, lambda f: f, 11)
    static = _story(lines, seed, lambda f: made.append(Static(f)) or made[0], 11)
    calls = 3 if seed < 3 else 11  # A trace of small tensors is slow.
    try:
        assert_same(static, expected, ulps=16)
        assert made[0].replays >= 6
        assert_same(_story(lines, seed, tk.compile, calls), expected[:calls], ulps=4096)
    except AssertionError as error:
        error.add_note("\n".join(lines))
        raise
