"""`tk.load(f, into=...)`. Every annotation here is a string."""

from __future__ import annotations

import io
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import (
    Annotated,
    Any,
    Generic,
    Literal,
    NamedTuple,
    NotRequired,
    Required,
    TypedDict,
    TypeVar,
)

import pytest

import tensorkit as tk
from tensorkit import DType, Float16, Float32, Floating, Int64, Tensor, UInt16
from tests.test_checkpoints import DOUBLING, saved, with_pickle
from tests.test_partial_loading import peak_of

F = TypeVar("F", bound=Floating)


class Layer(TypedDict):
    weight: Annotated[Tensor[Floating], "n m"]
    bias: NotRequired[Annotated[Tensor[Float32], "n"]]


@dataclass
class Model:
    layers: list[Layer]
    codes: Tensor[UInt16]
    head: Layer | None
    tags: list[str] = field(default_factory=list)


@dataclass
class Pair(Generic[F]):
    a: Tensor[F]
    b: Tensor[F]


class Halves(Pair[Float16]): ...


class Point(NamedTuple):
    x: float
    y: int = 2


class Run(TypedDict, total=False):
    step: Required[int]
    state: dict[str, Tensor[Any]]
    betas: tuple[float, float]
    mode: Literal["train", "test"]
    point: Point
    rest: Any
    parts: tuple[Run, ...]


def load(contents, into, **options):
    return tk.load(io.BytesIO(saved(contents)), into=into, **options)


def flat():
    return {
        "layers.1.weight": tk.ones(3, 1).half(),
        "layers.0.weight": tk.ones(2, 1),
        "layers.0.bias": tk.ones(2),
        "codes": tk.ones(1, dtype=tk.uint16),
    }


@pytest.mark.parametrize("name", ["m.pt", "m.safetensors", "m.npz"])
def test_dotted_names_fill_nested_fields(tmp_path, name):
    tk.save(flat(), tmp_path / name)
    second, first, bias, codes = flat().values()
    expected = Model([{"weight": first, "bias": bias}, {"weight": second}], codes, None)
    assert repr(tk.load(tmp_path / name, into=Model, mmap=True)) == repr(expected)
    tk.save(flat() | {"unused": tk.ones(2**19)}, tmp_path / name)
    assert peak_of(lambda: tk.load(tmp_path / name, into=Model, strict=False)) < 2**19


def test_a_checkpoint():
    state = OrderedDict({"a.weight": tk.ones(1)})
    state._metadata = {"": {"version": 1}}
    run = {"step": 1, "state": state, "betas": [0, 0.5], "mode": "test", "point": {"x": 1}}
    result = load(run | {"rest": [tk.arange(1)], "parts": [{"step": 2}]}, Run)
    assert repr(result) == repr(
        run
        | {
            "betas": (0.0, 0.5),
            "point": Point(1.0),
            "rest": [tk.arange(1)],
            "parts": ({"step": 2},),
        }
    )
    assert result["state"]._metadata == state._metadata
    assert list(load({"a.weight": tk.eye(1)}, dict[str, Layer])["a"]) == ["weight"]


def test_local_classes():
    class Inner(TypedDict):
        x: Tensor[Int64]

    @dataclass
    class Outer:
        inner: Inner

    assert tk.load(io.BytesIO(saved({"inner.x": tk.tensor(3)})), into=Outer).inner["x"] == 3


def test_what_a_file_shares_is_built_once():
    hint = tuple[Any, ...]
    for _ in range(60):
        hint = tuple[hint, ...]
    result = tk.load(io.BytesIO(with_pickle(DOUBLING)), into=hint)
    assert result[0] is result[1]


HALF, SINGLE = tk.ones(1).half(), tk.ones(1)


@pytest.mark.parametrize(
    ("contents", "into", "message"),
    [
        (
            flat() | {"codes": SINGLE},
            Model,
            "'codes' in the file must have dtype UInt16, got Float32",
        ),
        (flat() | {"head.weight": tk.eye(1).int()}, Model, "'head.weight' .* Floating, got Int32"),
        (flat() | {"layers.0.bias": SINGLE}, Model, r"'layers.0.bias' .* n = 2, got \(1,\)"),
        (flat() | {"layers.3.weight": SINGLE}, Model, "no 'layers.2'"),
        (flat() | {"layers.0.gain": SINGLE}, Model, "'layers.0.gain' .* Layer has no field"),
        ({"weights": SINGLE}, Layer, "no 'weight' .* did you mean 'weights'"),
        ({"weight": 1}, Layer, "type Tensor, but 'weight' in the file is a value of type int"),
        (SINGLE, Layer, "the fields of Layer, but the file is a tensor"),
        ({"a": HALF, "b": SINGLE}, Pair, "'b' .* which is Float16 here, got Float32"),
        ({"a": HALF, "b": HALF}, Pair[Float32], "'a' .* Float32, got Float16"),
        ({"a": SINGLE, "b": SINGLE}, Halves, "'a' .* Float16, got Float32"),
        (flat()["codes"], Tensor[DType], "must have dtype DType, got UInt16"),
        ({}, Run, "no 'step'"),
        ({"step": "1"}, Run, "type int"),
        ({"step": 1, "mode": "other"}, Run, "one of"),
        ({"step": 1, "betas": (1, 2, 3)}, Run, "wanted 2 items"),
        ({"step": 1, "state": {1: SINGLE}}, Run, "type str"),
        ({}, "Run", "cannot check"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_does_not_fit_is_named(contents, into, message):
    with pytest.raises(tk.TensorkitError, match=f"^load .*{message}"):
        load(contents, into)
