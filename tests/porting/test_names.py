"""A name of PyTorch's that we lack says so, and the manual lists them all."""

import copy
import re

import pytest

import tensorkit as tk
from tensorkit._porting.counterparts import ABSENT, counterpart
from tensorkit._porting.switches import STAND_INS
from tensorkit._pytorch.advice import ADVICE
from tensorkit._pytorch.names import NAMES
from tools.docs import pytorch_names


@pytest.mark.parametrize("namespace", NAMES)
def test_each_missing_name_says_so(namespace):
    owner = tk.ones(1) if namespace == "torch.Tensor" else counterpart(namespace)
    assert owner is not ABSENT
    for name in NAMES[namespace]:
        if counterpart(f"{namespace}.{name}") is ABSENT:
            with pytest.raises(AttributeError, match=f"PyTorch has {namespace}.{name}, but"):
                getattr(owner, name)
    with pytest.raises(AttributeError, match=r"has no attribute 'sine'$"):
        owner.sine  # noqa: B018


def test_the_message_says_what_to_use():
    with pytest.raises(AttributeError, match=r"use `tk\.nn\.functional\.conv2d`"):
        tk.conv2d  # noqa: B018
    with pytest.raises(AttributeError, match=r"^'Parameter' object .* use `x\.reshape`"):
        tk.nn.Parameter(tk.ones(1)).resize_(2)


def test_missing_methods_are_otherwise_absent():
    x = tk.ones(1)
    assert not hasattr(x, "name") and not hasattr(tk.Tensor, "name")
    assert "name" not in {*dir(x), *dir(tk.Tensor), *dir(tk.nn.Parameter)}
    x.name = "bias"
    assert copy.deepcopy(x).name == "bias"
    assert type(tk.Tensor) is type and "__getattr__" not in dir(tk.Tensor)  # Either would be slow.


def test_advice_names_only_what_exists():
    for owner, path in re.findall(r"`(?:not )?(tk|x)\.([\w.]+)", " ".join(ADVICE.values())):
        path = f"torch.{path}" if owner == "tk" else f"torch.Tensor.{path.partition('.')[0]}"
        assert counterpart(path) is not ABSENT, path


def test_the_page_is_current():
    stale = "run python -m tools.docs.pytorch_names"
    assert pytorch_names.PAGE.read_text(encoding="utf-8") == pytorch_names.page(), stale


def test_the_manual_lists_what_exists_only_under_run():
    page = pytorch_names.PAGE.with_name("porting.md").read_text(encoding="utf-8")
    section = page.partition("### What exists only under run")[2].partition("\n## ")[0]
    listed = re.findall(r"`([\w.*]+)", section)
    for path in STAND_INS:
        name = path.removeprefix("torch.")
        assert name in listed or f"{name.partition('.')[0]}.*" in listed
