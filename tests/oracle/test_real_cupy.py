"""The real CuPy accepts every call that the ops and their gradients make. No GPU is needed."""

import importlib.util
from contextlib import suppress
from functools import partial

import pytest

import tensorkit as tk
from tensorkit._backends import cuda_loops
from tests import answers
from tests.calls import plainest
from tests.edge_cases import EDGE_CASES
from tests.gpu.test_gradients import FUNCTIONS, differentiable
from tests.inputs import DTYPES, Scope, cases_of
from tests.on_device import OPS, LibraryOn, home_of, samples_on
from tests.outcomes import Findings, Values, is_tensor, name_of, result_of
from tests.programs import output_of, run_program

_GPU = "cuda:0"
_LARGE_CALLS = (
    "b * 2.5", "mask | True", "x.T[:300] + x[:, 1:301]", "x.softmax(1)", "b.sum(0)", "x.var()",
    "x.add_(1, alpha=0.1)", "tk.compile(lambda x: (x.long() * 3, x.exp().sum(1)))(x)",
    "tk.func.grad(tk.compile(lambda x: (x * 2).tanh().mean()))(x)",
)  # fmt: skip


def _ops():
    for path in sorted(set(OPS) - {"poisson"}):  # It would check zeros, then draw from its input.
        recorded, home = answers.load(path), home_of(_GPU, path)
        for sample, text in samples_on(home, path):
            source = plainest(path, text).source
            for case in cases_of(sample, set(DTYPES) - {"complex32"}, wild=False):
                answer = result_of(recorded[answers.key_of(sample, case)])
                yield f"{source} [{case}]", partial(Scope(tk, case, home).run, source), answer


def _gradients():
    for path in FUNCTIONS:
        for f in differentiable(path):
            if not f.call.entry.in_place:
                gradient = tk.func.grad(f.loss, tuple(range(len(f.point))))
                yield str(f), partial(gradient, *[x.to(_GPU) for x in f.point]), None


def _edge_cases():
    for sources in EDGE_CASES.values():
        for source in sources:
            yield source, partial(run_program, LibraryOn(_GPU), source), None


def _kernels():
    """NVRTC compiles each of these, and CuPy loads it and packs its arguments."""
    x = tk.zeros(300, 400, device=_GPU)
    scope = {"x": x, "b": x.bfloat16(), "mask": x > 0, "tk": tk}
    for source in _LARGE_CALLS:
        yield source, partial(eval, source, scope), None
    assert cuda_loops.kernel_of.cache_info().misses >= len(_LARGE_CALLS)


def check(name):
    """Values are all 0 here, so our own refusals say nothing, and nor do shapes."""
    findings = Findings()
    for label, run, answer in globals()[f"_{name}"]():
        try:
            with suppress(*[] if name == "kernels" else [tk.TensorkitError, ImportError]):
                result = run()
                if is_tensor(result) and isinstance(answer, Values):
                    findings.require(label, name_of(result.dtype) == answer.dtype, result.dtype)
                findings.compared += 1
        except Exception as error:
            findings.require(label, False, repr(error))
    findings.check()
    print(findings.compared)


@pytest.mark.skipif(not importlib.util.find_spec("cupy"), reason="CuPy is not installed")
@pytest.mark.parametrize(
    ("name", "least"), [("ops", 10000), ("gradients", 1000), ("edge_cases", 300), ("kernels", 8)]
)
def test_cupy_accepts_the_calls_of(name, least):
    source = "from tests.oracle import hollow_cupy, test_real_cupy as t; hollow_cupy.install()"
    assert int(output_of(f"{source}; t.check({name!r})")) > least
