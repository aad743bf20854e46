"""What the plugin adds for modules: conversions, registered members and type functions."""

import copy
from typing import Any, Generic, TypeVar, assert_type

import tensorkit as tk
from tensorkit import Float16, Float32, Float64, Floating, Tensor, nn

A = TypeVar("A", bound=tk.DType)
F = TypeVar("F", bound=Floating)


class Fixed(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(2, 2)])


class Block(nn.Module, Generic[F]):
    def __init__(self, dtype: F) -> None:
        super().__init__()
        self.layer = nn.Linear(2, 2, dtype=dtype)

    def forward(self, x: Tensor[F]) -> Tensor[F]:
        self.layer.to(x)
        self.layer.float()  # error: the type of self.layer says F
        return self.layer(x)


class Bare(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layer: nn.Linear = nn.Linear(2, 2)
        self.steps = nn.Buffer(tk.tensor(0))

    def forward(self, x: Tensor[F]) -> Tensor[F]:
        return x


class Halve(nn.Module):
    def forward(self, x: Tensor[A]) -> Tensor[tk.FloatPromoted[A]]:
        return x / 2


class Registering(nn.Module):
    count: Tensor[tk.Int64]

    def __init__(self) -> None:
        super().__init__()
        mask = tk.ones(2).bool()
        self.register_buffer("mask", mask)
        self.register_buffer("count", tk.tensor(0))
        self.register_parameter("bias", None)
        self.add_module("head", nn.ReLU())

    def forward(self, x: Tensor) -> Tensor:
        assert_type(self.mask, Tensor[Any])
        assert_type(self.count, Tensor[tk.Int64])
        print(self.bias, self.head)
        return x * self.msak  # type: ignore[attr-defined, no-any-return]


def calls(x: Tensor[F], some: Tensor[Floating]) -> None:
    assert_type(Halve()(tk.arange(2)), Tensor[Float32])
    assert_type(Halve()(x), Tensor[F])
    nn.Linear(2, 2)(some)  # error
    nn.ReLU()(some)


def results(x: Tensor[Float64], chosen: Floating) -> None:
    assert_type(nn.Linear(2, 2).half(), nn.Linear[Float16])
    assert_type(Block(tk.float32).eval().to("cpu", tk.float64), Block[Float64])
    assert_type(Block(tk.float32).to(x)(x), Tensor[Float64])
    assert_type(nn.Sequential(nn.Linear(2, 2), nn.ReLU()).double()(x), Tensor[Float64])
    nn.Linear(2, 2).half()(x)  # error: float16
    assert_type(Fixed().half(), Any)
    assert_type(Fixed().float(), Fixed)
    assert_type(Bare().half(), Bare)
    assert_type(nn.Linear(2, 2).to(chosen), Any)


def names(layer: nn.Linear[Float32], fixed: Fixed, chosen: Floating, unknown: Any) -> None:
    layer.half()  # error: half converts in place, but the type of layer says Float32; convert it
    _other = layer.to(dtype=tk.float64)  # error: [dtype-conversion]
    layer.to(chosen)  # error: the type of layer
    layer.type(tk.float64)  # error: the type of layer
    fixed.eval().to("cpu").double()  # error: the type of fixed
    fixed.layers[0].double()  # error: the type of fixed.layers[...]
    _new: Fixed = Fixed().half()  # error: the expected type says Float32
    layer.float(), layer.to("cpu"), layer.to(unknown), fixed.to(tk.float32)
    fixed = fixed.bfloat16()  # error: the type of fixed says Float32
    assert_type(copy.deepcopy(layer).half(), nn.Linear[Float16])


def untyped(bare: Bare, module: nn.Module) -> None:
    bare.half(), bare.layer.double(), module.half()
    assert_type(tk.compile(bare), Bare)
    assert_type(tk.func.jacrev(nn.Linear(2, 2))(tk.ones(2)), Tensor[Float32])
