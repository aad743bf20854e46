"""Seeded random programs of views and in-place writes. No gradient may be silently wrong."""

import random

import pytest
import torch

import tensorkit as tk
from tests.outcomes import Refusal, mismatch, outcome
from tests.programs import run_program

_START = """
a, b = (T.linspace(n, n + 1, 9, dtype=T.float64).reshape(3, 3).requires_grad_() for n in (0.1, 0.7))
v0, v1, v2 = a * 1, T.ones(3, 3, dtype=T.float64), b.sin()
"""
# Each keeps the shape (3, 3).
_VALUES = (
    "{}.T", "{}[:]", "{}.view(3, 3)", "{}.reshape(9).reshape(3, 3)", "{}[None][0]", "{}.detach()",
    "{}.clone()", "{} + {}", "{} * {}", "{}.tanh()", "{}.flip(0)", "{}[0].expand(3, 3) * 2",
    "{}.sum(0) - {}", "{} @ {}", "{}[[2, 0, 0]]", "T.where({} > 1, {}, 0.5)",
)  # fmt: skip
_WRITES = (
    "{}.add_({}.clone())", "{}.mul_({}.clone())", "{}.sin_()", "{}.tanh_()", "{}[1].mul_(3)",
    "{}[0] = {}[1].clone()", "{}[:, 1:] += {}[:, :2].clone()", "{}[[0, 2]] = {}[:2].clone()",
    "{}.diagonal().copy_({}[0].clone())", "{}[1:, :1].zero_()",
    "{}[[0, 0], [1, 1]] += {}[0, 0].clone()",
    "{}.index_add_(1, T.tensor([1, 1, 0]), {}.clone())", "{}.masked_fill_({} > 1, 0.25)",
    "{}.T[2].add_(b[0])", "{}.t_()", "{}.cumsum_(0)", "{}[2].div_(a[1])", "{}.tril_()",
)  # fmt: skip


def _program(seed):
    rng, count, lines = random.Random(seed), 3, [_START]
    for _ in range(rng.randint(2, 9)):
        names = [f"v{rng.randrange(count)}" for _ in range(2)]
        if rng.random() < 0.5:
            lines.append(f"v{count} = {rng.choice(_VALUES).format(*names)}")
            count += 1
        else:
            lines.append(rng.choice(_WRITES).format(*names))
    total = " + ".join(f"v{n} * {n + 1}" for n in rng.sample(range(count), 3))
    lines.append(f"loss = (({total} + a + b) * T.arange(9).reshape(3, 3)).sum()")
    return "\n".join([*lines, "loss.detach(), *T.autograd.grad(loss, (a, b))"])


@pytest.mark.parametrize("share", range(4))
def test_gradients_are_pytorchs(share):
    problems, answered = [], 0
    for seed in range(share, 4000, 4):
        source = _program(seed)
        theirs = outcome(run_program, torch, source)
        ours = outcome(run_program, tk, source, refusals=tk.TensorkitError)
        answered += not isinstance(theirs, Refusal)
        # No program writes to a leaf, but PyTorch takes a view for one just after its base has
        # come to require grad.
        is_excused = isinstance(theirs, Refusal) and theirs.message.startswith("a leaf Variable")
        if not is_excused and (problem := mismatch(ours, theirs)):
            problems.append(f"{source.removeprefix(_START)}\n{problem[:250]}")
    assert answered > 700
    assert not problems, f"{len(problems)} differ, such as:{min(problems, key=len)}"
