"""Runs the op samples on Dask tensors in uneven blocks, and compares them with the CPU's."""

import re

import dask
import dask.array as da

import tensorkit as tk
from tensorkit._core.flags import ON_DASK
from tensorkit._dask import support
from tensorkit._dispatch.op import REGISTRY
from tensorkit._errors import NotOnDaskError
from tests.calls import calls_of, plainest
from tests.gradients.exceptions import NO_DERIVATIVE, NOT_FUNCTIONS
from tests.gradients.harness import functions_of, is_inexact, noise
from tests.inputs import SHAPES, Scope
from tests.outcomes import Refusal, described, mismatch, outcome, without_values
from tests.samples import SAMPLES

# Operands of one shape are cut at different points.
CHUNKS = {
    "x": ((1, 2), (3, 1)), "y": ((2, 1), (4,)), "z": ((3,), (1, 3)), "row": ((2, 2),),
    "cube": ((1, 1), (3,), (1, 3)), "wave": ((2,), (2, 1), (3, 1)), "matrix": ((1, 2), (2, 1)),
}  # fmt: skip
# They give a Python value, so they must compute one element.
ASK_FOR_A_VALUE = ("item", "equal", "allclose")
# The samples that meet an op's limits.
_BEYOND = {
    "__getitem__": r"mask|index|picks|\[|True|False",
    "norm": "nuc",
    "view": "first|second",
    "where": r"where\(x\)",
    "nn.functional.dropout": r"x\)|x, 0\.",
}
LIMITS = {op.path: limit for op, limit in support.LIMITS.items()}
assert _BEYOND.keys() == LIMITS.keys()


def lazy(tensor, chunks=2):
    return tk.from_dask(da.from_array(tensor.numpy(), chunks, name=False), dtype=tensor.dtype)


def is_lazy(tensor):
    return bool(tensor._key & ON_DASK)


def computing_forbidden():
    def scheduler(*args, **kwargs):
        raise AssertionError("something was computed unasked")

    return dask.config.set(scheduler=scheduler)


class LazyScope(Scope):
    def __init__(self, case, on_cpu=()):
        super().__init__(tk, case)
        self.on_cpu = on_cpu

    def __missing__(self, name):
        tensor = super().__missing__(name)
        if name not in self.on_cpu:
            self[name] = lazy(tensor, CHUNKS.get(name, 2))
        return self[name]


def names_in(source):
    return [name for name in SHAPES if re.search(rf"(?<![.\w]){name}\b(?!=)", source)]


TAKE_TENSORS = [path for path in SAMPLES if names_in(" ".join(SAMPLES[path]))]


def _computed(result):
    if isinstance(result, tuple) and result and isinstance(result[0], tk.Tensor):
        items = dask.compute(*result)
        return type(result)(*items) if hasattr(result, "_fields") else items
    return result.compute() if isinstance(result, tk.Tensor) else result


def _is_within(path, call):
    is_beyond = re.search(_BEYOND.get(path, "\0"), call.source) or re.search(
        "cuda|inplace", call.source
    )
    return support.supports(REGISTRY[path]) and not call.target and not is_beyond


def _lazy_outcome(path, source, scope):
    def run():
        if path in ASK_FOR_A_VALUE:
            return scope.run(source)
        with computing_forbidden():
            result = scope.run(source)
        return _computed(result)

    return outcome(run, refusals=tk.TensorkitError)


def check_op(findings, path, cases, on_cpu=(), most=None):
    """A supported call gives what the CPU gives. Any other is refused, and by the op's name."""
    writes = [call for call in calls_of(path) if call.target]
    outs = [call.with_out() for call in calls_of(path) if call.entry.takes_out]
    plain = [plainest(path, sample) for sample in SAMPLES[path] if names_in(sample)]
    for call in plain[:most] + writes[:1] + outs[:1]:
        # These samples sort their indices with an op that Dask tensors lack.
        kept = (*on_cpu, "picks", "index") if ".cumsum(" in call.sample else on_cpu
        if not set(names_in(call.source)) - set(kept) or ".diag()" in call.sample:
            continue
        for case in cases:
            label, scope = f"{call.source} [{case}]", LazyScope(case, kept)
            scope["out"] = tk.empty(0)
            if _is_within(path, call):
                expected = outcome(Scope(tk, case).run, call.source, refusals=tk.TensorkitError)
                if "dtype='complex32'" in repr(expected):
                    expected = Refusal(("NotImplementedError",))
                expected = without_values(expected) if "empty" in path else expected
                findings.compare(label, _lazy_outcome(path, call.source, scope), expected)
                continue
            actual = _lazy_outcome(path, call.source, scope)
            name = {"__getitem__": "indexing", "__setitem__": "assignment"}.get(path)
            wanted = rf"{name or call.entry.op.name}_? .*a Dask tensor; call \.compute\(\) first"
            is_refused = isinstance(actual, Refusal) and (
                re.match(wanted, actual.message)
                or actual == outcome(Scope(tk, case).run, call.source)
            )
            findings.require(label, is_refused, f"gave {actual!r:.200}")


def differentiable(path):
    """Each supported sample that has a derivative, as a function of its tensors."""
    if path in NOT_FUNCTIONS or path in NO_DERIVATIVE or path in ASK_FOR_A_VALUE:
        return
    seen = set()
    for f in functions_of(path):
        if _is_within(path, f.call) and f.names and (f.call.sample, f.case) not in seen:
            seen.add((f.call.sample, f.case))
            yield f


def _gradients(f, point, order):
    leaves = [x.detach().requires_grad_() for x in point]
    results = [r for r in f(*leaves) if is_inexact(r) and r.requires_grad]
    for step in range(order):
        if not results:
            return ()
        seeds = [noise(f"seed {i}", r.shape, r.dtype, -1, 2) for i, r in enumerate(results)]
        found = tk.autograd.grad(
            results, leaves, seeds, create_graph=step + 1 < order, materialize_grads=True
        )
        results = [g for g in found if g.requires_grad]
    return found


def check_gradients(findings, f, order):
    expected = _gradients(f, f.point, order)
    point = [lazy(x, CHUNKS.get(name, 2)) for name, x in zip(f.names, f.point, strict=True)]
    try:
        with computing_forbidden():
            actual = _gradients(f, point, order)
    except NotOnDaskError as error:
        is_known = order == 2 and str(error) == "grad cannot go through prod on Dask tensors"
        findings.require(str(f), is_known, str(error))
        return
    findings.require(str(f), all(map(is_lazy, actual)), "a gradient was made in this process")
    problem = mismatch(described(_computed(actual)), described(expected))
    findings.require(f"{f}, order {order}", not problem, problem)
