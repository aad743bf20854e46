"""No op or form can go untested or undocumented."""

import doctest
import inspect
import pydoc
import typing
from functools import reduce

import numpy as np
import pytest

import tensorkit as tk
from tensorkit._api.forms import entries_of
from tensorkit._dispatch.op import REGISTRY
from tests.calls import calls_of, spelled
from tests.samples import SAMPLES


def _callable_of(entry, name):
    if entry.place == "function":
        return getattr(reduce(getattr, entry.op.path.split(".")[:-1], tk), name)
    attribute = inspect.getattr_static(tk.Tensor, name)
    return attribute.fget if entry.place == "property" else attribute


def _check_examples(docstring, name):
    test = doctest.DocTestParser().get_doctest(docstring, {"tk": tk, "np": np}, name, None, 0)
    report = []
    results = doctest.DocTestRunner().run(test, out=report.append)
    assert results.attempted, f"{name} has no example"
    assert not results.failed, "".join(report)


def test_every_op_has_samples():
    assert set(SAMPLES) == set(REGISTRY)


@pytest.mark.parametrize("path", REGISTRY)
def test_every_form_is_reached_by_a_sample(path):
    assert {call.entry for call in calls_of(path)} == set(entries_of(REGISTRY[path]))
    for sample in SAMPLES[path]:
        assert any(spelled(entry, sample) for entry in entries_of(REGISTRY[path]))


@pytest.mark.parametrize("path", REGISTRY)
def test_every_form_has_help_and_a_signature(path):
    op = REGISTRY[path]
    summary = op.declaration.__doc__.splitlines()[0]
    for entry in entries_of(op):
        for name in (entry.name, *entry.aliases):
            function = _callable_of(entry, name)
            parameters = inspect.signature(function).parameters
            text = pydoc.plain(pydoc.render_doc(function))
            assert summary in text
            typing.get_type_hints(function)
            assert f"{entry.name}(" in text
            assert ("out" in parameters) == entry.takes_out
            assert not any(p.kind is p.VAR_KEYWORD for p in parameters.values())
            for parameter in parameters.keys() - {"self", "sizes"}:
                assert f":param {parameter}:" in text


@pytest.mark.parametrize("path", REGISTRY)
def test_the_ops_example(path):
    entry = next(entries_of(REGISTRY[path]))
    _check_examples(_callable_of(entry, entry.name).__doc__, path)


def _other_public_objects():
    """The classes, functions and properties that are neither ops nor dtypes."""
    for name, value in vars(tk.Tensor).items():
        if (isinstance(value, property) or inspect.isfunction(value)) and name[0] != "_":
            yield pytest.param(getattr(value, "fget", value), id=f"Tensor.{name}")
    ops = {_callable_of(e, e.name) for op in REGISTRY.values() for e in entries_of(op)}
    training = tk.optim, tk.optim.lr_scheduler, tk.utils.data
    for module in (tk, tk.autograd, tk.cuda, tk.func, tk.nested, *training):
        for name, value in vars(module).items():
            if name.startswith("_") or not (inspect.isclass(value) or inspect.isfunction(value)):
                continue
            if value not in ops and not (inspect.isclass(value) and issubclass(value, tk.AnyDType)):
                yield pytest.param(value, id=name)


@pytest.mark.parametrize("value", list(_other_public_objects()))
def test_other_examples(value):
    _check_examples(inspect.getdoc(value), value.__name__)


def test_the_ops_that_mutate_are_those_that_are_named_so():
    named = {path for path in REGISTRY if path.endswith("_")} - {"__getitem__"}
    assert {path for path, op in REGISTRY.items() if op.mutates} == named
