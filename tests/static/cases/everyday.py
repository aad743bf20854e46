"""What every user gets with no configuration. A line marked `# error` must be rejected."""

from typing import Any, TypeVar, assert_type

import numpy as np
from numpy.typing import NDArray

import tensorkit as tk
from tensorkit import (
    Bool,
    DType,
    Float16,
    Float32,
    Float64,
    Floating,
    Int32,
    Int64,
    Integer,
    Promoted,
    Tensor,
)

D = TypeVar("D", bound=DType)
F = TypeVar("F", bound=Floating)
N = TypeVar("N", bound=Integer)


def standardised(x: Tensor[F], epsilon: float) -> Tensor[F]:
    centred = x - x.mean(0, keepdim=True)
    scaled = centred / (centred.square().sum(0) / len(x) + epsilon).sqrt()
    return tk.where(scaled > 3, 3.0, 1 - tk.tanh(-scaled) ** 2).clamp(min=0).softmax(-1)


def spread(x: Tensor[F]) -> tuple[Tensor[F], Tensor[F], Tensor[Int64]]:
    x += 1
    return x.std() + x.abs().norm(), tk.max(x, 0).values * 2, x.argmax()


def halved(x: Tensor[N]) -> Tensor[N]:
    return (x // 2) & 7


def reshaped(x: Tensor[D]) -> Tensor[D]:
    return (x + x).reshape(-1)[1:].to(x.dtype) * tk.ones_like(x)


def lenient_without_the_plugin(a: Tensor[D], b: Tensor[F]) -> Tensor[Promoted[D, F]]:
    return a + b


def may_be_integers(x: Tensor[D]) -> Tensor[D]:
    tk.mean(x)  # error
    return x.sin()  # error


def calls(h: Tensor[Float16], i: Tensor[Int32]) -> None:
    assert_type(standardised(h, 0.1), Tensor[Float16])
    standardised(i, 0.1)  # error
    wider: Tensor[Float32] = tk.add(h, h)  # error
    print(wider)


def devices(x: Tensor[Float16]) -> None:
    assert_type(x.cuda().cpu().to("cuda:1"), Tensor[Float16])


def numpy_scalars(i: Tensor[Int32], h: Tensor[Float16]) -> None:
    assert_type(i * np.float64(2), Tensor[Float32])
    assert_type(i + np.int64(2), Tensor[Int32])
    assert_type(np.float64(2) * h, Tensor[Float16])
    assert_type(np.float32(2) + i, Tensor[Float32])


def from_lists(numbers: list[list[float]], counts: tuple[int, ...]) -> None:
    assert_type(tk.tensor(numbers), Tensor[Float32])
    assert_type(tk.tensor(counts), Tensor[Int64])
    assert_type(tk.tensor([[True], [False]]), Tensor[Bool])


def bare_tensors(u: Tensor, h: Tensor[Float16]) -> None:
    assert_type(h + u, Tensor[Any])
    assert_type(u + h, Tensor[Any])
    assert_type(tk.sin(u), Tensor[Any])
    assert_type(2 * u.sum(), Tensor[Any])
    assert_type(u > 1, Tensor[Bool])
    assert_type(u.float(), Tensor[Float32])


def known_at_run_time(u: Tensor, some: Tensor[DType]) -> None:
    if tk.has_dtype(u, tk.float32):
        assert_type(u, Tensor[Float32])
    if tk.has_dtype(some, tk.int32):
        assert_type(some / 2, Tensor[Float32])
    assert_type(some.expect(tk.float64), Tensor[Float64])


def elements(x: Tensor[Float64], i: Tensor[Int64]) -> None:
    assert_type(x[0, ..., None].item(), float)
    assert_type(i.sum().item(), int)
    assert_type(x.numpy(), NDArray[np.float64])
    assert_type(next(iter(x)), Tensor[Float64])
    assert_type(x.dtype, Float64)
    assert_type(x.shape[0], int)
    values, indices = x.max(0)
    assert_type(values, Tensor[Float64])
    assert_type(indices, Tensor[Int64])
    x[x]  # error


def refusals(x: Tensor[Float32], i: Tensor[Int64], array: NDArray[np.float64]) -> None:
    x.add(array)  # error
    i[0] = 1j  # error
    x[x] = 1  # error
    x[i.short()]  # error
    x.masked_select(i)  # error
    x.gather(0, x)  # error
    tk.bincount(x)  # error
    x @ i  # error


def indexing_and_joining(x: Tensor[Float16], i: Tensor[Int32]) -> None:
    assert_type(x[i, [0, 1]][x > 0][None, ..., [[0]]], Tensor[Float16])
    assert_type(tk.cat([x[n:] for n in range(3)]), Tensor[Float16])
    assert_type(x.to(tk.promote_types(x.dtype, tk.bfloat16)), Tensor[Float32])
    assert_type(tk.ones(2, dtype=tk.result_type(i, 0.5)), Tensor[Float32])


def turned(x: Tensor[F]) -> Tensor[F]:
    return (x * tk.pi / tk.e).masked_fill(x == tk.nan, -tk.inf)


def joined(parts: list[Tensor[F]]) -> Tensor[F]:
    return tk.cat(parts) + tk.stack([parts[0], parts[1]])


def files(path: str) -> None:
    assert_type(tk.load(path, dtype=tk.float32, named=False), Tensor[Float32])
    assert_type(tk.load(path, dtype=tk.float32, named=True), dict[str, Tensor[Float32]])
    assert_type(tk.load(path, named=True)["w"].expect(tk.int64), Tensor[Int64])
    tk.save({"a": tk.ones(1), "b": tk.arange(1)}, path)
