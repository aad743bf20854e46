"""A call gives the same result, the same gradients and the same error with its plan as without."""

import re
import sys

import numpy as np
import pytest

import tensorkit as tk
from tensorkit._dispatch.op import Op
from tensorkit._dispatch.plans import cache
from tests.calls import FIXED_TENSORS, calls_of
from tests.inputs import Case, Scope
from tests.on_device import OPS, every_fourth_at_once
from tests.samples import SAMPLES

_NEVER = 10**9


class Tagged(tk.Tensor):
    """No op may call a method that a subclass overrides."""


def _overridden(method):
    def override(self, *args, **kwargs):
        caller = sys._getframe(1).f_globals.get("__name__", "")
        assert not caller.startswith(("tensorkit._ops", "tensorkit._dispatch")), method.__name__
        return method(self, *args, **kwargs)

    return override


for _name in "__add__ __sub__ __mul__ __neg__ __getitem__ clone reshape sum to where".split():  # noqa: SIM905
    setattr(Tagged, _name, _overridden(getattr(tk.Tensor, _name)))


class _Scope(Scope):
    """Each round has other values, masks and indices. In the last, indices are out of range."""

    def __init__(self, dtype, round, tracks, kind=tk.Tensor):
        super().__init__(tk, Case(dtype, dtype, wild=round == 2))
        self.round, self.tracks, self.kind, self.leaves = round, tracks, kind, []

    def __missing__(self, name):
        tensor = super().__missing__(name).clone()
        if name in FIXED_TENSORS and self.round:
            tensor = tensor.flip(0).clone()
            tensor = tensor + 3 if self.round == 3 and name != "mask" else tensor
        elif self.round == 1 and tensor.dtype is not tk.bool:
            tensor = tensor * 2 + 1
        elif self.round == 3:
            tensor.zero_()
        if self.tracks and isinstance(tensor.dtype, tk.Inexact):
            self.leaves.append(tensor.requires_grad_())
            tensor = tensor.clone()
        tensor.__class__ = self.kind  # `as_subclass` would make it a view.
        self[name] = tensor
        return tensor


def _facts(value, scope, has_values=True):
    if isinstance(value, tuple | list):
        return type(value), [_facts(item, scope, has_values) for item in value]
    if not isinstance(value, tk.Tensor):
        return repr(value)
    shared = [
        (name, value is x or (value._version is x._version is not None, value._base is None))
        for name, x in scope.tensors().items()
        if value is x or np.may_share_memory(value._data, x._data)
    ]
    bits = value._data.tobytes() if has_values else None
    return value.dtype, value.shape, value.stride(), bits, shared, repr(value.grad_fn)


def _attempt(function):
    try:
        return function()
    except tk.TensorkitError as error:
        return type(error), str(error)


def _gradients(result, scope):
    """Two orders, and then a pass through a graph that has been released."""
    results = result if isinstance(result, tuple | list) else [result, *scope.tensors().values()]
    ends = [x for x in results if isinstance(x, tk.Tensor) and x.requires_grad][:2]
    if not ends or not scope.leaves:
        return None
    seeds = [tk.ones_like(end) for end in ends]

    def grads(**options):
        return tk.autograd.grad(ends, scope.leaves, seeds, allow_unused=True, **options)

    def second():
        first = [g for g in grads(create_graph=True) if g is not None and g.requires_grad]
        if not first:
            return None
        again = [g.detach() for g in first]
        return tk.autograd.grad(first, scope.leaves, again, True, allow_unused=True)

    def bits(found):
        return [g if g is None else (g.dtype, g.shape, g._data.tobytes()) for g in found or ()]

    return [_attempt(lambda step=step: bits(step())) for step in (second, grads, grads)]


def _observed(source, scope):
    def run():
        tk.manual_seed(scope.round)
        result = scope.run(source)
        has_values = "empty" not in source
        inputs = _facts(list(scope.tensors().values()), scope)
        grads = _gradients(result, scope) if scope.tracks else None
        return _facts(result, scope, has_values), inputs, grads, tk.rand(1).item()

    return _attempt(run), [x._data.tobytes() for x in scope.tensors().values()]


def _differences(a, b):
    if type(a) is type(b) and type(a) in (tuple, list) and len(a) == len(b):
        return [each for pair in zip(a, b, strict=True) for each in _differences(*pair)]
    return [] if a == b else [(a, b)]


def _with_other_numbers(source):
    return re.sub(r"(?<![\w.])(\d+)\.(\d+)\b", lambda found: f"{int(found[1]) + 1}.125", source)


def _sources(path):
    """Each sample in its plainest form, and in place."""
    seen = set()
    for call in calls_of(path):
        form = call.sample, call.entry.in_place
        if form not in seen:
            seen.add(form)
            yield call.source


def _compare(sources, dtypes, monkeypatch):
    for source in sources:
        rounds = [(source, 0), (_with_other_numbers(source), 1), (source, 2), (source, 3)]
        for dtype in dtypes:
            for tracks in sorted({False, isinstance(getattr(tk, dtype), tk.Inexact)}):
                found = []
                for patience in (_NEVER, 1):
                    cache.clear()
                    monkeypatch.setattr(cache, "PATIENCE", patience)
                    found.append([_observed(text, _Scope(dtype, n, tracks)) for text, n in rounds])
                for round, plain, planned in zip(rounds, *found, strict=True):
                    assert not _differences(planned, plain), f"{round} [{dtype}, {tracks=}]"


@pytest.mark.parametrize("path", every_fourth_at_once(OPS))
def test_every_op_agrees_with_its_plan(path, monkeypatch):
    _compare(list(_sources(path))[:2], ["float32"], monkeypatch)


@pytest.mark.thorough
@pytest.mark.parametrize("path", OPS)
def test_every_form_and_kind_of_dtype_agrees_with_its_plan(path, monkeypatch):
    sources = list(_sources(path))
    # The first sample stands for the rest in the other forms.
    forms = [call.source for call in calls_of(path) if call.sample == SAMPLES[path][0]]
    _compare(dict.fromkeys([*sources[2:], *forms]), ["float32"], monkeypatch)
    _compare(sources[:2], ["int64", "bfloat16", "complex64"], monkeypatch)


@pytest.mark.thorough
@pytest.mark.parametrize("path", OPS)
def test_every_op_takes_a_subclass(path):
    for source in _sources(path):
        for tracks in (False, True):
            plain, tagged = (_Scope("float32", 0, tracks, kind) for kind in (tk.Tensor, Tagged))
            assert not _differences(_observed(source, tagged), _observed(source, plain)), source


def _full_calls(monkeypatch):
    calls, call = [], Op.call
    monkeypatch.setattr(Op, "call", lambda op, *args: calls.append(op.path) or call(op, *args))
    return calls


def test_a_training_step_ends_up_with_a_plan_for_every_call(monkeypatch):
    F = tk.nn.functional
    x, w = tk.randn(5, 3), tk.randn(4, 3, requires_grad=True)
    calls = _full_calls(monkeypatch)
    for step in range(1, 30):
        calls.clear()
        a, b = F.layer_norm(F.linear(x, w), [4]).chunk(2, dim=1)
        (tk.cat([a.sigmoid(), b.tanh()]) * (1 / step)).mean().backward()
        with tk.no_grad():
            w.add_(w.grad, alpha=-0.1 / step)
        w.grad = None
    assert calls == []


def test_a_pointwise_plan_serves_shapes_that_it_has_not_seen(monkeypatch):
    inputs = [(tk.full((n, 2), 3.0, requires_grad=True), tk.arange(2.0)) for n in range(2, 40)]
    calls = _full_calls(monkeypatch)
    results = [a * b for a, b in inputs]
    assert len(calls) <= cache.PATIENCE
    for result, (a, _) in zip(results, inputs, strict=True):
        assert result.tolist() == [[0, 3]] * len(a)
        assert tk.autograd.grad(result.sum(), a)[0].tolist() == [[0, 1]] * len(a)
    with pytest.raises(RuntimeError, match="cannot broadcast"):
        inputs[0][0] * tk.ones(3)


@pytest.mark.parametrize(
    "source",
    [
        "tk.full((2,), v)", "tk.ones(2).long() * v", "tk.ones(2) / v", "tk.arange(3.0)[v]",
        "tk.ones(2, 2).sum(v)", "tk.ones(2).copysign(v)", "tk.ones(2, requires_grad=True) ** v",
        "tk.ones(1, 1).view(v, -1)", "tk.ones(2).add_(1, alpha=v)", "tk.ones(2).byte().fill_(v)",
    ],
)  # fmt: skip
def test_arguments_that_are_equal_but_differ(source, monkeypatch):
    values, found = [1, 1.0, True, 0, 0.0, -0.0, False, np.float32(1), float("nan"), 300] * 3, []
    for patience in (_NEVER, 1):
        cache.clear()
        monkeypatch.setattr(cache, "PATIENCE", patience)
        calls = [lambda v=v: repr(eval(source, {"tk": tk, "v": v})) for v in values]
        found.append(list(map(_attempt, calls)))
    assert found[0] == found[1]


def test_a_planned_write_meets_the_same_checks(monkeypatch):
    monkeypatch.setattr(cache, "PATIENCE", 1)
    for _ in range(3):
        tk.zeros(4)[:3].add_(tk.ones(4)[1:])
    x = tk.arange(4.0)
    with pytest.raises(RuntimeError, match="partly overlaps"):
        x[:3].add_(x[1:])
    w = tk.ones(3, requires_grad=True)
    loss = (w * x[:3]).sum()
    x[:3].add_(tk.ones(4)[1:])
    with pytest.raises(RuntimeError, match="changed in place"):
        loss.backward()


def test_the_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(cache, "PATIENCE", 1)
    monkeypatch.setattr(cache, "_MOST_PLANS", 8)
    for size in range(40):
        for _ in range(3):
            assert tk.ones(size).sum().item() == size
        assert sum(len(plans().table) for plans in cache._tables if plans()) <= 9
