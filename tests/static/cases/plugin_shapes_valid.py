"""Programs that run, and that a careless check of shapes would reject."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np

import tensorkit as tk
import tensorkit.nn.functional as F
from tensorkit import Float32, Int64, Tensor, nn

T: TypeAlias = Tensor[Float32]
SIZES = [2]
SIZES.append(3)
width = 3


def widen() -> None:
    global width
    width = 4


def of_globals() -> None:
    widen()
    tk.ones(SIZES).sum(1), tk.ones(width) + tk.ones(4)


def compared(x: Annotated[T, "n d"], y: Annotated[T, "m d"]) -> T:
    is_same = x.shape == y.shape
    return x + y if is_same else x


def ordered(x: Annotated[T, "n"], y: Annotated[T, "m"]) -> T:
    if len(x) > len(y):
        return x
    if len(x) < len(y):
        return y
    return x + y


def asserted(x: Annotated[T, "n d"]) -> Annotated[T, "d n"]:
    n, d = x.shape
    assert n == d
    return x


def by_rank(x: Annotated[T, "*batch d"], w: Annotated[T, "*other d"]) -> T:
    return x + w if x.ndim == 1 else x


def halves(x: Annotated[T, "n"]) -> Annotated[T, "n"]:
    half = len(x) // 2
    return tk.cat([x[half:], x[:half]])


def clipped(x: Annotated[T, "n"]) -> Annotated[T, "m"]:
    return x[:1000] + x


def selected(x: Annotated[T, "n d"], y: Annotated[T, "m"]) -> T:
    return x[x[:, 0] > 0][:, 0] + y


def shifted(x: Annotated[T, "#b d"], y: Annotated[T, "#b d"]) -> Annotated[T, "b d"]:
    return x + y


def helper(x: T, is_flat: bool) -> T:
    return x.flatten() if is_flat else x @ tk.ones(7, 7)


def lift(x: Annotated[T, "n"]) -> Annotated[T, ""]:
    x.unsqueeze_(0)
    return x.sum()


def fill(into: list[T]) -> None:
    into.append(tk.ones(2))


def branches(flag: bool, count: int, apply: Callable[[Any], Any]) -> None:
    x = tk.ones(3)
    if flag:
        x = tk.ones(4)
    if flag:
        x + tk.ones(4)
    previous = tk.zeros(0)
    for i in range(count):
        if i > 0:
            previous + tk.ones(5)
        previous = tk.ones(5)
    for item in (tk.ones(2), tk.ones(2, 2)):
        if apply(item.ndim) == 2:
            item.sum(1)
    grown = tk.ones(1)
    while apply(len(grown)) < 4:
        grown = tk.cat([grown, grown])
    grown + tk.ones(4)
    for _ in range(count):
        x = tk.ones(6)
        if flag:
            break
        x = tk.ones(7)
    x + tk.ones(6 if flag else 7)
    ragged = [tk.ones(i + 1) for i in range(count)]
    tk.ones(len(ragged[1]) - len(ragged[0])) + tk.ones(3)
    helper(tk.ones(2, 3), flag)


def mutations(apply: Callable[[Any], Any]) -> None:
    x = tk.ones(3)
    x.float().unsqueeze_(0)
    x.sum(1)
    y = tk.ones(5)
    lift(y)
    y.sum(1)
    z = tk.ones(7)
    z.data = tk.ones(2, 2)
    z.sum(1)
    parts = [tk.ones(2)]
    fill(parts)
    tk.stack(parts) @ tk.ones(2, 2) + tk.ones(2, 2)
    others = [tk.ones(2)]
    apply(others).append(tk.ones(2))
    tk.cat(others) + tk.ones(4)
    seen: list[T] = [tk.ones(1)]
    apply(lambda: seen.append(tk.ones(2)))()
    tk.cat(seen) @ tk.ones(3)


def closures(apply: Callable[[Any], Any]) -> None:
    x = tk.ones(3)

    def read() -> T:
        return x + tk.ones(4)

    x = tk.ones(4)
    read()
    y = tk.ones(3)

    def write() -> None:
        nonlocal y
        y = tk.ones(4)

    apply(write)()
    y + tk.ones(4)


def expected_failures() -> None:
    try:
        x = tk.ones(2) + tk.ones(3)
    except RuntimeError:
        x = tk.ones(4)
    x + tk.ones(4)
    with contextlib.suppress(RuntimeError):
        tk.ones(2) @ tk.ones(3)


@tk.vmap
def each(x: Annotated[T, "d"]) -> Annotated[T, ""]:
    return x.sum()


def other_libraries(array: np.ndarray[Any, Any]) -> None:
    tk.from_numpy(array.reshape(2, 3).repeat(2, 0)).sum(1) + tk.ones(4)
    each(tk.ones(2, 3))


class Pair(NamedTuple):
    ids: Annotated[Tensor[Int64], "n"]
    values: Annotated[T, "n d"]


def two_records(a: Pair, b: Pair) -> Annotated[T, "k"]:
    return tk.cat([a.values, b.values]).sum(1) + tk.ones(5)


def other_names(pair: Pair, w: Annotated[T, "i o"]) -> T:
    return pair.values @ w


@dataclass
class Growing:
    keys: Annotated[T, "t d"]

    def add(self, key: Annotated[T, "1 d"]) -> None:
        self.keys = tk.cat([self.keys, key])


class Block(nn.Module):
    def __init__(self, i: Annotated[int, "i"], o: Annotated[int, "o"]) -> None:
        super().__init__()
        self.layer = nn.Linear(i, o)
        self.is_residual = i == o

    def forward(self, x: Annotated[T, "b i"]) -> Annotated[T, "b o"]:
        return x + self.layer(x) if self.is_residual else self.layer(x)


def composed(first: Block, second: Block, x: Annotated[T, "b n"]) -> T:
    return second(first(x))


class Base(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.head = nn.Linear(4, 10)
        self.state = tk.zeros(0)
        self.scale = tk.ones(9)

    def features(self, x: T) -> T:
        return x

    def forward(self, x: T) -> T:
        return self.head(self.features(x))

    def start(self, x: T) -> None:
        self.state = x

    def step(self) -> T:
        return self.state + tk.ones(3)


class Derived(Base):
    def __init__(self) -> None:
        super().__init__()
        self.scale = tk.ones(2)

    def features(self, x: T) -> T:
        return x[:, :4]


def through_base(model: Base) -> T:
    return model(tk.ones(2, 6)).sum(1) * model.scale


def surgery(apply: Callable[[Any], Any]) -> None:
    model = Base()
    model.head = nn.Linear(4, 2)
    model(tk.ones(4)) + tk.ones(2)
    model.start(tk.ones(3))
    model.step()
    layer = nn.Linear(2, 3)
    layer.weight = nn.Parameter(tk.ones(3, 5))
    layer(tk.ones(5))
    hooked = nn.Linear(2, 3)
    hooked.register_forward_hook(lambda module, inputs, output: output[:2])
    hooked(tk.ones(2)) + tk.ones(2)
    chain = nn.Sequential(nn.Linear(2, 3), nn.Linear(3, 4))
    chain[1] = nn.Linear(3, 5)
    chain.append(nn.Linear(5, 6))
    chain(tk.ones(2)) + tk.ones(6), chain[:1](tk.ones(2)) + tk.ones(3)
    F.linear(tk.ones(2), apply(chain[0]).weight)


def same(value: Any) -> Any:
    return value


of_globals()
compared(tk.ones(2, 3), tk.ones(4, 3)), ordered(tk.ones(2), tk.ones(2)), asserted(tk.ones(2, 2))
by_rank(tk.ones(3), tk.ones(2, 3)), halves(tk.ones(5)), clipped(tk.ones(4))
selected(tk.ones(2, 3), tk.ones(2)), shifted(tk.ones(1, 3), tk.ones(2, 3))
branches(True, 3, same), mutations(same), closures(same), expected_failures()  # type: ignore[func-returns-value]
other_libraries(np.ones(6, np.float32))
two_records(Pair(tk.arange(2), tk.ones(2, 3)), Pair(tk.arange(3), tk.ones(3, 3)))
other_names(Pair(tk.arange(2), tk.ones(2, 3)), tk.ones(3, 4))
growing = Growing(tk.ones(2, 3))
growing.add(tk.ones(1, 3))
growing.keys + tk.ones(3, 3)
composed(Block(2, 3), Block(3, 3), tk.ones(5, 2)), through_base(Derived())
surgery(same)


def attend(x: Annotated[T, "n d"], other: Annotated[T, "m d"] | None) -> Annotated[T, "n m"]:
    if other is None:
        return x @ x.T
    return x @ other.T


def resized(x: Annotated[T, "b c h w"], like: T) -> T:
    return F.interpolate(x, size=like.shape[2:], mode="bilinear") + like


def unless_unequal(x: Annotated[T, "n"], y: Annotated[T, "m"]) -> T:
    if (len(x) != len(y)) == 1:
        return x
    return x + y


attend(tk.ones(2, 3), None), resized(tk.ones(1, 1, 2, 2), tk.ones(1, 1, 3, 3))
unless_unequal(tk.ones(2), tk.ones(2))
