"""Dtypes chosen at run time, lists of generic dtypes, and transforms, under the plugin."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar, assert_type

import tensorkit as tk
import tensorkit.nn.functional as nn
from tensorkit import (
    Bool,
    Complex64,
    DType,
    Float16,
    Float32,
    Float64,
    Floating,
    FloatPromoted,
    Inexact,
    Int64,
    Promoted,
    Tensor,
)

A = TypeVar("A", bound=DType)
B = TypeVar("B", bound=DType)
F = TypeVar("F", bound=Floating)
X = TypeVar("X", bound=Inexact)

f, d, h, i = tk.ones(2), tk.ones(2).double(), tk.ones(2).half(), tk.arange(2)

WIDE = {"a": tk.float32, "b": tk.float64}
MIXED = [tk.float32, tk.int64]
FAMILY: dict[str, Floating] = {"a": tk.float32, "b": tk.float16}


def same(x: Tensor[F], y: Tensor[F]) -> Tensor[F]:
    return x @ y


def sine(x: Tensor[A]) -> Tensor[FloatPromoted[A]]:
    return x.sin()


def first(tensors: list[Tensor[F]], layer: "Layer[F]") -> Tensor[F]:
    return layer(tensors[0])


class Layer(Generic[F]):
    def __init__(self, dtype: F) -> None:
        self.weight = tk.ones(2, 2, dtype=dtype)

    def __call__(self, x: Tensor[F]) -> Tensor[F]:
        return x @ self.weight


def pick(n: int) -> Tensor[Float32] | Tensor[Float64]:
    return f if n else d


def two_choices(name: str, n: int, p: Tensor[Floating], q: Tensor[Floating]) -> None:
    f.to(WIDE["a"]) @ f.to(WIDE["b"])  # error: one dtype, got float32 and float64 (for one of the
    f.to(FAMILY["a"]) @ f.to(FAMILY["b"])  # error: matmul needs operands of one dtype
    pick(n) @ pick(n + 1)  # error: chosen at run time
    p @ q  # error: chosen at run time
    p @ (p + f)  # error: chosen at run time
    same(p, q)  # error: same needs tensors of one dtype, got float16 and bfloat16
    x = f.to(WIDE[name])
    y = f.to(tk.float32 if n else tk.float64)
    nn.linear(x, y)  # error: linear needs operands of one dtype
    x @ f  # error: got float64 and float32
    same(x, y)  # error: same needs tensors of one dtype for F, got float32 and float64
    first([x, y], Layer(WIDE[name]))  # error
    Layer(WIDE[name])(y)  # error: Argument 1
    tk.ones(2, dtype=MIXED[n]).mean()  # error: mean needs a floating or complex tensor, got int64
    tk.randn(2, dtype=MIXED[n])  # error: got dtype=int64
    same(f.to(MIXED[n]), f.to(MIXED[n]))  # error: needs a floating tensor, got int64; call .float()
    z: Tensor[Float32] = x  # error: it needs float32, got float64
    z = p  # error: the dtype is chosen at run time and may be float16
    del z


def one_choice(name: str, n: int, p: Tensor[Floating]) -> Tensor[Floating]:
    dtype = WIDE[name]
    x, w = tk.randn(2, 2, dtype=dtype), f.to(dtype)
    assert_type(x @ w, Tensor[Float32] | Tensor[Float64])
    assert_type(tk.linalg.inv(x.T @ x + 1), Tensor[Float32] | Tensor[Float64])
    assert_type(x + d, Tensor[Float64])
    assert_type(x > w, Tensor[Bool])
    assert_type(same(x, w) @ w, Tensor[Float32] | Tensor[Float64])
    assert_type(sine(f.to(MIXED[n])), Tensor[Float32])
    assert_type(tk.cat([x[0], h]), Tensor[Float32] | Tensor[Float64])
    layer = Layer(dtype)
    assert_type(layer(x) @ layer.weight, Tensor[Float32] | Tensor[Float64])
    assert_type(first([x, w], layer), Tensor[Float32] | Tensor[Float64])
    state = tk.zeros_like(x)
    for weight in [tk.randn(2, 2, dtype=dtype) for _ in range(n)]:
        q, k = (state @ weight).tanh().repeat(2, 1).chunk(2)
        state = nn.linear(q, k, w) + state * 0.5
        state += x
    p @ p.T, same(p, p * 2), p @ d.to(p.dtype), p @ d.type_as(p), p.mean().item()
    f.to(WIDE[name]) @ d.to(WIDE[name])
    for each in FAMILY.values():
        f.to(each) @ tk.ones(2, dtype=each)
    assert_type(tk.tensor([1], dtype=dtype), Tensor[Float32] | Tensor[Float64])
    return state


class Model:
    def __init__(self, dtype: Floating) -> None:
        self.dtype = dtype
        self.first = tk.ones(2, 2, dtype=dtype)
        self.second = tk.ones(2, 2, dtype=self.dtype)

    def forward(self, x: Tensor[Float32], other: "Model") -> Tensor[Floating]:
        self.first @ other.first  # error: one dtype
        return x.to(self.dtype) @ self.first @ self.second


def joins(x: Tensor[F], a: Tensor[A], b: Tensor[B], xs: list[Tensor[F]]) -> None:
    assert_type(tk.cat([x, f]), Tensor[Promoted[F, Float32]])
    assert_type(tk.stack((a, b, i), dim=1), Tensor[Promoted[Promoted[A, B], Int64]])
    assert_type(tk.hstack([*xs, i]), Tensor[F])
    assert_type(tk.concat([a.sin(), a.cos()]), Tensor[FloatPromoted[A]])
    assert_type(tk.vstack(tensors=[y * f for y in xs]), Tensor[Promoted[F, Float32]])
    pair, both = (x, d), [h, f]
    assert_type(tk.cat(pair), Tensor[Float64])
    assert_type(tk.cat(both), Tensor[Float32])
    assert_type((x * f).softmax(-1).sum().item(), float)
    assert_type((x * f).max(0).values, Tensor[Promoted[F, Float32]])
    tk.einsum("i,i", x, f)  # error: got float16 and float32 (for F = Float16)
    tk.cat([x, f], dim="0")  # error: No overload variant of "cat"


def joins_with_unknowns(bare: Tensor, vague: Tensor[Float32 | Any]) -> None:
    assert_type(tk.cat([f, i, bare]), Tensor[Any])
    assert_type(tk.stack([f, i, bare, bare, bare]), Tensor[Any])
    assert_type(tk.einsum("i,i", f, bare), Tensor[Any])
    nn.linear(vague, f), vague.mean()


def loss(w: Tensor[F], x: Tensor[F]) -> Tensor[F]:
    return (w * x).sum()


def total(a: Tensor[A]) -> Tensor[FloatPromoted[A]]:
    return a.sin().sum()


def count(a: Tensor[Int64], b: Tensor[Float32]) -> Tensor[Float32]:
    return (a * b).sum()


def bare(a: Tensor) -> Tensor:
    return a.sum()


def transforms(x: Tensor[F]) -> None:
    assert_type(tk.vmap(tk.sin)(i), Tensor[Float32])
    assert_type(tk.vmap(tk.sin)(x), Tensor[F])
    assert_type(tk.vmap(tk.add, in_dims=(0, None))(x, f), Tensor[Promoted[F, Float32]])
    assert_type(tk.vmap(tk.vmap(total))(i), Tensor[Float32])
    product = tk.vmap(tk.mul)
    assert_type(product(h, x), Tensor[Promoted[F, Float16]])
    assert_type(tk.func.grad(loss)(d, d), Tensor[Float64])
    assert_type(tk.func.grad(loss, argnums=(0, 1))(x, x), tuple[Tensor[F], Tensor[F]])
    assert_type(tk.vmap(tk.func.grad(loss), (None, 0))(h, h), Tensor[Float16])
    assert_type(tk.func.grad(tk.func.grad(tk.sin))(d[0]), Tensor[Float64])
    assert_type(tk.func.grad_and_value(total)(h), tuple[Tensor[Float16], Tensor[Float16]])
    assert_type(tk.func.grad(count, 1)(i, f), Tensor[Float32])
    assert_type(tk.func.jacrev(tk.exp)(d), Tensor[Float64])
    assert_type(tk.func.grad_and_value(tk.sum)(h), tuple[Tensor[Float16], Tensor[Float16]])
    assert_type(tk.func.jacfwd(tk.abs)(d), Tensor[Float64])
    assert_type(tk.func.jacfwd(sine)(h), Tensor[Float16])
    assert_type(tk.func.hessian(loss)(x, x), Tensor[F])
    assert_type(tk.func.jvp(tk.sin, (d,), (d,)), tuple[Tensor[Float64], Tensor[Float64]])
    assert_type(tk.func.vjp(tk.abs, f.cfloat())[1](f), tuple[Tensor[Complex64]])
    assert_type(tk.compile(tk.sin)(i), Tensor[Float32])
    assert_type(tk.vmap(tk.compile(total))(i), Tensor[Float32])
    assert_type(tk.func.grad(func=tk.compile(loss))(d, d), Tensor[Float64])
    assert_type(tk.func.grad(tk.mul, 1)(f, d), Tensor[Float64])
    assert_type(tk.func.grad(bare)(h), Tensor[Float16])
    tk.compile(tk.sin).explain(i)
    tk.compile(count).explain(i, f)
    step: Callable[[Tensor[Float32]], Tensor[Float32]] = tk.vmap(lambda y: y * 2)
    del step
    tk.vmap(tk.dot)(f, d)  # error: dot needs operands of one dtype, got float32 and float64
    tk.vmap(tk.sin, randomness="often")  # error: randomness


GRADIENT = tk.func.grad(bare)


def by_integers(a: Tensor[A]) -> None:
    tk.func.grad(count)  # error: a derivative needs floating or complex tensors, got int64
    tk.func.grad(total)(i)  # error: got int64; call .float()
    tk.func.grad(tk.sum)(i)  # error: got int64; call .float()
    tk.func.grad(bare)(i)  # error: got int64; call .float()
    tk.func.jacrev(lambda y: y * 2)(i)  # error: got int64; call .float()
    tk.func.grad(bare)(a)  # error: got bool (for A = Bool)
    tk.func.jacfwd(tk.sin)(i)  # error: got int64; call .float()
    tk.func.vjp(tk.sin, i)  # error: got int64; call .float()
    tk.func.jvp(total, (i,), (i,))  # error: got int64; call .float()
    gradient = tk.func.grad(total)
    gradient(i)  # error: got int64; call .float()
    of_an_op, of_anything = tk.func.grad(tk.sum), tk.func.grad(bare)
    of_an_op(i)  # error: got int64; call .float()
    of_anything(i)  # error: got int64; call .float()
    GRADIENT(i)  # error: got int64; call .float()
