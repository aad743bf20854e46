"""Every op in a static function, with its gradient and in place, on values it has not seen."""

import re
import warnings

import pytest

import tensorkit as tk
from tensorkit._errors import TransformError
from tests.calls import FIRST_TENSORS, FIXED_TENSORS, SECOND_TENSORS, calls_of
from tests.inputs import Case, Scope
from tests.on_device import OPS
from tests.replay.harness import assert_same

_NAMES = (*FIRST_TENSORS, *SECOND_TENSORS, *FIXED_TENSORS)
_REFUSED = re.compile("reads a tensor's value|shape that depends on values")
_VALUE_DEPENDENT = """allclose argwhere bincount equal item masked_select nonzero repeat_interleave
    tolist unique unique_consecutive where nn.functional.one_hot __getitem__""".split()  # noqa: SIM905
_QUICK = ("add", "gather", "cat", "linalg.solve", "nn.functional.cross_entropy", "prod", "randn")


def _tensors(source, dtype, round):
    """The first two rounds, which are recorded, are alike. In the last, indices are too large."""
    scope = Scope(tk, Case(dtype, dtype, wild=round == 4))
    tensors = {}
    for name in [name for name in _NAMES if re.search(rf"\b{name}\b", source)]:
        tensor = scope[name].clone()
        if name in FIXED_TENSORS and round > 1:
            tensor = tensor.flip(0).clone()
            tensor = tensor + 3 if round == 5 and name != "mask" else tensor
        elif round == 2:
            tensor = (tensor.flip(0) if tensor.ndim and name != "matrix" else tensor) * 2 + 1
        elif round == 5:
            tensor.zero_()
        tensors[name] = tensor
    return tensors


def _function(source, dtype, tracks):
    def function(tensors):
        scope = Scope(tk, Case(dtype, dtype))
        floats = {n: x for n, x in tensors.items() if tracks and x.is_floating_point()}
        leaves = {name: x.detach().requires_grad_() for name, x in floats.items()}
        scope.update(tensors | {name: x.clone() for name, x in leaves.items()})
        result = scope.run(source)
        results = [*result] if isinstance(result, tuple | list) else [result]
        results = [x for x in results if isinstance(x, tk.Tensor)]
        ends = [x for x in results if x.requires_grad]
        grads = []
        if ends and leaves:
            seeds = [x.detach() for x in ends]
            grads = tk.autograd.grad(ends, list(leaves.values()), seeds, allow_unused=True)
        return [x.detach() for x in results], list(grads)

    return function


def _outcome(function, tensors, round):
    tk.manual_seed(round)
    try:
        return function(tensors), list(tensors.values()), tk.rand(1)
    except tk.TensorkitError as error:
        return type(error), str(error)


def _check(source, dtype, tracks):
    eager = _function(source, dtype, tracks)
    static = tk.compile(eager, static=True)
    for round in (0, 1, 2, 3, 4, 5):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            expected, actual = (
                _outcome(f, _tensors(source, dtype, round), round) for f in (eager, static)
            )
        if actual[0] is TransformError and _REFUSED.search(actual[1]):
            return False
        try:
            assert_same(actual, expected, ulps=16)
        except AssertionError as error:
            raise AssertionError(f"{source}, {dtype}, round {round}: {error}") from None
    return True


def _check_op(path):
    seen, sources = set(), []
    for call in calls_of(path):
        if (key := (call.sample, call.entry.in_place)) not in seen and "empty" not in call.source:
            seen.add(key)
            sources.append(call.source)
    kinds = [("float32", True), ("float64", False)]
    ran = [
        _check(source, *kind)
        for source, kind in zip(sources[:1] + sources[1:][-1:], kinds, strict=False)
    ]
    assert all(ran) or path in _VALUE_DEPENDENT


@pytest.mark.parametrize("path", _QUICK)
def test_some_ops(path):
    _check_op(path)


@pytest.mark.thorough
@pytest.mark.parametrize("path", [path for path in OPS if path not in _QUICK])
def test_every_op(path):
    _check_op(path)
