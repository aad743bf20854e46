"""`tk.compile` keeps a function's signature."""

from typing import TypeVar, assert_type

import tensorkit as tk
from tensorkit import Float16, Float32, Float64, Floating, Int64, Tensor

F = TypeVar("F", bound=Floating)


@tk.compile
def scaled(x: Tensor[Int64], *, by: float = 2.0) -> Tensor[Float32]:
    return x * by


@tk.compile
def soft(x: Tensor[F]) -> Tensor[F]:
    return x * x.sigmoid()


@tk.compile
def energy(x: Tensor[Float64]) -> Tensor[Float64]:
    return x.square().sum()


class Layer:
    @tk.compile
    def apply(self, x: Tensor[Float16]) -> Tensor[Float16]:
        return x


def calls(i: Tensor[Int64], h: Tensor[Float16], x: Tensor[Float64]) -> None:
    assert_type(scaled(i, by=0.5), Tensor[Float32])
    assert_type(soft(h), Tensor[Float16])
    assert_type(soft(x), Tensor[Float64])
    assert_type(Layer().apply(h), Tensor[Float16])
    assert_type(tk.func.grad(energy)(x), Tensor[Float64])
    scaled.explain(i, by=1.0)
    scaled(h)  # error
    scaled(i, 0.5)  # error
    scaled.explain(h)  # error
    soft(i)  # error
    Layer().apply(x)  # error


class Generic:
    @tk.compile
    def apply(self, x: Tensor[F]) -> Tensor[F]:
        return x


def generic_and_overloaded(i: Tensor[Int64], x: Tensor[Float64]) -> Tensor[Float32]:
    assert_type(Generic().apply(x), Tensor[Float64])
    soft.explain(x)
    tk.compile(tk.add)(i, x)
    tk.compile(tk.sin).explain(x)
    assert_type(tk.compile(tk.softmax)(x, 0), Tensor[Float64])
    tk.compile(tk.softmax)(i, 0)  # error
    sines: Tensor[Float32] = tk.compile(tk.sin)(i)
    return sines


@tk.compile(static=True, mode="reduce-overhead", fullgraph=True, dynamic=False)
def replayed(x: Tensor[F], by: float) -> Tensor[F]:
    return x * by


def with_options(i: Tensor[Int64], x: Tensor[Float64]) -> None:
    assert_type(replayed(x, 2), Tensor[Float64])
    assert_type(tk.compile(energy, static=True, backend="eager")(x), Tensor[Float64])
    replayed(i, 2)  # error
    tk.compile(energy, statik=True)  # error
