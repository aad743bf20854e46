"""Every op's derivatives against finite differences, and `vmap` of every op against a loop."""

import gc
import re

import pytest

import tensorkit as tk
from tensorkit._dispatch.kinds.composite import Composite
from tensorkit._dispatch.kinds.structural import Structural
from tensorkit._dispatch.op import Op
from tensorkit._errors import UnsupportedError
from tests.gradients.exceptions import (
    CANNOT_BATCH,
    NO_DERIVATIVE,
    NOT_FUNCTIONS,
    RANDOM,
    WITHHOLDS_GRADIENT,
    WRITES,
)
from tests.gradients.harness import functions_of, inner, is_inexact, noise
from tests.on_device import OPS
from tests.outcomes import Findings

FUNCTIONS = [path for path in OPS if path not in (*NOT_FUNCTIONS, *RANDOM)]


def _differentiable(path):
    """Steps too small for 32 bits cannot check a conversion to them; `test_backward.py` does."""
    for f in functions_of(path):
        dtypes = {result.dtype for result in filter(is_inexact, f(*f.point))}
        if dtypes and dtypes <= {tk.float64, tk.complex128} and "detach" not in f.call.source:
            yield f


def _require_close(findings, label, actual, expected, tolerance):
    is_close = actual.shape == expected.shape and actual.dtype is expected.dtype
    is_close = is_close and tk.allclose(actual, expected, tolerance, tolerance, equal_nan=True)
    findings.require(label, is_close, "" if is_close else f"gave {actual} for {expected}")


def _by_operand(f, direction):
    def along(place, step):
        def moved(t):
            return f.loss(*f.point[:place], f.point[place] + t * step, *f.point[place + 1 :])

        return tk.func.jacfwd(lambda t: moved(t.sum()))(tk.zeros(2, dtype=tk.float64))[1]

    return sum(map(along, range(len(direction)), direction))


@pytest.mark.parametrize("path", [path for path in FUNCTIONS if any(_differentiable(path))])
def test_derivatives(path):
    findings = Findings()
    for place, f in enumerate(_differentiable(path)):
        if re.search(WITHHOLDS_GRADIENT.get(path, "\0"), f.call.source):
            continue
        u, v, every = f.direction("u"), f.direction("v"), tuple(range(len(f.point)))

        def along(function, direction, every=every):
            gradient = tk.func.grad(function, every)
            return lambda *xs: sum(map(inner, gradient(*xs), direction))

        def tangent(*xs, f=f, u=u):
            return tk.func.jvp(f.loss, xs, u)[1]

        if NO_DERIVATIVE.get(path, "\0") in f.call.source:
            with pytest.raises(UnsupportedError, match="no derivative"):
                along(f.loss, v)(*f.point)
            findings.compared += 1
            continue
        first, slope = f.difference(f.loss, v), along(f.loss, u)
        second = f.difference(slope, v)
        checks = [
            ("reverse", along(f.loss, v)(*f.point), first),
            ("forward", tk.func.jvp(f.loss, f.point, v)[1], first),
            ("reverse over reverse", along(slope, v)(*f.point), second),
            ("forward over reverse", tk.func.jvp(slope, f.point, v)[1], second),
        ]
        if place == 0:  # Every sample would double the time.
            checks += [
                ("reverse over forward", along(tangent, v)(*f.point), second),
                ("forward over forward", tk.func.jvp(tangent, f.point, v)[1], second),
                ("forward in a batch, one operand at a time", _by_operand(f, v), first),
            ]
        for name, actual, expected in checks:
            _require_close(findings, f"{f}, {name}", actual, expected, 1e-6)
    findings.check()


@pytest.mark.thorough
@pytest.mark.parametrize("path", [path for path in FUNCTIONS if any(functions_of(path))])
def test_vmap(path):
    findings = Findings()
    for f in functions_of(path):
        if CANNOT_BATCH.get(path, "\0") in f.call.source:
            with pytest.raises(tk.TensorkitError, match="under vmap"):
                tk.vmap(f)(*[x[None] for x in f.point])
            findings.compared += 1
            continue
        count = len(f.point)
        choices = {(True,) * count} | {tuple(i == j for j in range(count)) for i in range(count)}
        functions = {"vmap": f}
        if any(map(is_inexact, f(*f.point))) and NO_DERIVATIVE.get(path, "\0") not in f.call.source:
            functions["vmap of grad"] = tk.func.grad(f.loss, tuple(range(count)))
        for is_mapped in sorted(choices):
            writes = f.call.entry.in_place or path.endswith(("_", "__setitem__"))
            writes = writes or WRITES.get(path, "\0") in f.call.source
            if writes and not is_mapped[0]:
                continue  # One tensor cannot hold a batch.
            examples = [
                [
                    x + noise(f"{n}", x.shape, x.dtype, 0, 0.1) * m
                    for x, m in zip(f.point, is_mapped, strict=True)
                ]
                for n in range(2)
            ]
            columns = zip(zip(*examples, strict=True), is_mapped, strict=True)
            batch = [tk.stack(column, -1) if m else column[0] for column, m in columns]
            for name, function in functions.items():
                actual = tk.vmap(function, tuple(-1 if m else None for m in is_mapped))(*batch)
                looped = zip(*[function(*example) for example in examples], strict=True)
                for ours, parts in zip(actual, looped, strict=True):
                    _require_close(
                        findings, f"{f}, {name} of {is_mapped}", ours, tk.stack(parts), 1e-10
                    )
    findings.check()


def _primitives():
    # `isinstance` would wake the proxies of other libraries, some of which warn.
    ops = [x for x in gc.get_objects() if issubclass(type(x), Op)]
    found = [op for op in ops if not isinstance(op, Composite)]
    return [pytest.param(op, id=op.name) for op in sorted(found, key=lambda op: op.name)]


@pytest.mark.parametrize("op", _primitives())
def test_every_kernel_declares_its_rules(op):
    def is_ever_inexact(dtype):
        try:
            return isinstance(op.rule.resolve([dtype] * len(op.operands)).results[0], tk.Inexact)
        except tk.TensorkitError:
            return False

    # A structural op's rule says nothing of its results, so one that gives indices says so too.
    if not op.detaches and any(map(is_ever_inexact, (tk.float32, tk.complex64))):
        assert op.derivatives, "declare a derivative, or None for each operand"
    assert op.declares_batching == isinstance(op, Structural)
