"""Storage dtypes move and convert, and files are typed by what they are loaded into."""

from dataclasses import dataclass
from typing import TypedDict, TypeVar, assert_type

import numpy as np

import tensorkit as tk
from tensorkit import AnyDType, Bool, DType, Float8E4M3FN, Float32, Int64, Tensor, UInt16

A = TypeVar("A", bound=AnyDType)
D = TypeVar("D", bound=DType)


def doubled(x: Tensor[D]) -> Tensor[D]:
    return x + x


def repeated(x: Tensor[A]) -> Tensor[A]:
    x + x  # error
    return tk.cat([x, x.T[0].unsqueeze(0)])


def use(small: Tensor[Float8E4M3FN], single: Tensor[Float32]) -> None:
    pixels = tk.from_numpy(np.ones(2, np.uint16))
    assert_type(pixels, Tensor[UInt16])
    assert_type(repeated(pixels)[1:].reshape(-1), Tensor[UInt16])
    assert_type(pixels.sum(), Tensor[Int64])
    assert_type(pixels == 1, Tensor[Bool])
    assert_type(pixels[0].item(), int)
    assert_type(single.to(tk.float8_e4m3fn), Tensor[Float8E4M3FN])
    assert_type(doubled(small.float()), Tensor[Float32])
    assert_type(tk.zeros(2, dtype=tk.uint16), Tensor[UInt16])
    assert_type(tk.nn.Parameter(small, requires_grad=False).float(), Tensor[Float32])
    tk.nn.Module().register_buffer("codes", pixels)
    print(tk.finfo(small.dtype).max, tk.iinfo(pixels.dtype).max)
    xp = tk.array_api
    assert_type(xp.astype(xp.flip(xp.asarray(pixels)), xp.float32), Tensor[Float32])
    assert_type(xp.concat([pixels, xp.zeros(2, dtype=xp.uint16)]), Tensor[UInt16])
    xp.max(pixels)  # error
    first = tk.tensor([0])
    assert_type(pixels.index_put((first,), pixels).scatter_(0, first, pixels), Tensor[UInt16])
    assert_type(tk.scatter(pixels, 0, first, 7), Tensor[UInt16])
    pixels.index_put((first,), pixels, accumulate=True)  # error
    pixels.scatter(0, first, pixels, reduce="add")  # error
    doubled(pixels)  # error
    print(pixels + 1)  # error
    print(2 * small)  # error
    print(single * small)  # error
    print(-small)  # error
    print(pixels < 1)  # error
    small.sum()  # error
    tk.sin(small)  # error
    tk.cat([pixels, single])  # error
    tk.rand(2, dtype=tk.float8_e5m2)  # error


class Quantised(TypedDict):
    weight: Tensor[Float8E4M3FN]
    scale: Tensor[Float32]


@dataclass
class Run:
    model: Quantised
    step: int


def files(path: str) -> None:
    assert_type(tk.load(path, into=Quantised, mmap=True)["weight"], Tensor[Float8E4M3FN])
    assert_type(tk.load(path, "cpu", into=Run, strict=False).model["scale"], Tensor[Float32])
    assert_type(tk.load(path, names=["a"], dtype=tk.uint16), dict[str, Tensor[UInt16]])
    tk.load(path, into=Quantised)["scales"]  # error
    tk.load(path, mmaps=True)  # error
