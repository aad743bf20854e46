"""Mistakes of shape in ops, functions and the flow of control."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated, NamedTuple, Optional, TypeAlias, TypeVar

import tensorkit as tk
import tensorkit.nn.functional as nn
from tensorkit import Bool, Float32, Floating, Int64, Tensor
from tensorkit.utils.checkpoint import checkpoint

F = TypeVar("F", bound=Floating)
T: TypeAlias = Tensor[Float32]
Rows = Annotated[Tensor[F], "n d"]
Image: TypeAlias = 'Annotated[T, "3 h w"]'

WEIGHT = tk.zeros(3, 4)
WEIGHT + tk.ones(3)  # error: add cannot broadcast 4 with 3; shapes (3, 4) and (3,)  [shape]
WEIGHT + tk.ones(3)  # type: ignore[shape]


def dense(x: Annotated[T, "*batch i"], w: Annotated[T, "o i"]) -> Annotated[T, "*batch o"]:
    x @ w  # error: shapes (*batch, i) and (o, i)
    return x @ w.T


def ops(
    x: Annotated[T, "b n d"], y: Annotated[T, "b m d"], labels: Annotated[Tensor[Int64], "b"]
) -> None:
    x + y  # error: cannot broadcast n with m
    x - x.mean(-1)  # error: sub
    x.sum(3)  # error: has no dimension 3
    tk.einsum("bnd,bnd->bn", x, y)  # error: einsum
    tk.cat([x, y], 2)  # error: cat
    tk.stack([x, y])  # error: stack
    x.view(len(x), x.size(2))  # error: view
    x[0, 0, 0, 0]  # error: got 4 indices
    x[labels] + y  # error: cannot broadcast n with m
    x[x.sum(0) > 0]  # error: mask
    x[:] = y  # error: assignment
    x[:, :1] += x  # error: in place
    x.shape[3]  # error: the shape (b, n, d) has no dimension 3
    _rows, _columns = x.shape  # error: cannot unpack the shape (b, n, d) into 2 sizes
    nn.cross_entropy(x[0], labels)  # error: cross_entropy
    nn.conv2d(tk.ones(1, 3, 8, 8), tk.ones(4, 2, 3, 3))  # error: needs 2 input channels, not 3
    nn.max_pool2d(tk.ones(1, 3, 2, 2), 3)  # error: cannot fit a window
    _q, _k = tk.ones(2, 9).split(3, 1)  # error: cannot unpack 3 tensors into 2 names
    x.max(1).values @ x.min(2).indices.float()  # error: matmul
    WEIGHT @ WEIGHT  # error: matmul


def heads(x: Annotated[T, "b t d"], h: Annotated[int, "h"]) -> Annotated[T, "b h t d//h"]:
    b, t, d = x.shape
    x = x.view(b, t, h, d // h)
    return x  # error: the result of heads must have shape (b, h, t, d//h), got (b, t, h, d//h)


def swapped(x: Annotated[T, "a b"]) -> Annotated[T, "b a"]:
    return x  # error: must have shape (b, a), got (a, b)


def calls(x: Rows[Float32], image: Image, w: Optional[Annotated[T, "k n"]]) -> None:  # noqa: UP045
    dense(x, x.T)  # error: argument w of dense must have shape (o, i) with i = d, got (d, n)
    dense(w=x, x=image)  # error: argument w of dense
    partial(dense, x)(x.T)  # error: argument w of dense
    dense(x, x) + x  # error: cannot broadcast n with d
    heads(tk.ones(2, 3, 8), 4) @ tk.ones(3)  # error: shapes (2, 4, 3, 2) and (3,)
    if w is not None:
        x @ w  # error: matmul
    _y: Annotated[T, "d n"] = x  # error: _y must have shape (d, n), got (n, d)


def unknown_sizes(x: T, path: str) -> None:
    x.view(-1, 6) @ tk.ones(5, 2)  # error: matmul
    b, t, _ = x.shape
    x.view(b, t, 2, -1).transpose(1, 4)  # error: has no dimension 4
    loaded: Annotated[T, "k 3"] = tk.load(path)
    loaded.view(len(loaded), -1) + tk.ones(4)  # error: cannot broadcast 3 with 4


def flow(x: Annotated[T, "n d"], w: Annotated[T, "d k"], flag: bool, count: int) -> None:
    y = x if flag else 2 * x
    y @ x  # error: matmul
    if flag:
        z = x @ w
    else:
        z = x.exp() @ w
        z @ w  # error: matmul
    z + x  # error: cannot broadcast k with d
    for _ in range(count):
        y = y + x
    y @ y  # error: matmul
    for _ in range(2):
        y = y @ w  # error: matmul
    state = x
    while flag:
        state = state.T + x  # error: add
    rows = [row @ w for row in x]
    tk.stack(rows) + x  # error: cannot broadcast k with d
    parts = []
    for row in x:
        parts.append(row)
    tk.stack(parts) @ w.T  # error: matmul
    first, second = pair = x, w
    first + pair[1], second  # error: add
    table = {"x": x, "w": w}
    table["w"] @ table["x"]  # error: matmul


def in_place() -> None:
    x = tk.ones(3)
    y = x
    y.unsqueeze_(1)
    x @ tk.ones(3, 2)  # error: shapes (3, 1) and (3, 2)


def closures(x: Annotated[T, "n d"]) -> None:
    def gram() -> T:
        return x @ x  # error: matmul

    def scale(v: T) -> T:
        return v * x

    gram()
    scale(x.T)  # error: (in scale, line
    (lambda: x + x.T)()  # error: add


def after_checks(x: Annotated[T, "n d"], y: Annotated[T, "m d"], h: int) -> None:
    assert x.size(1) % h == 0 and len(x) <= 1024
    if len(y) > 4096:
        raise ValueError
    x + y  # error: cannot broadcast n with m


def pieces(x: Annotated[T, "n d"]) -> tuple[Annotated[T, "n"], list[Annotated[T, "d"]]]:
    return x.sum(1), [x[0], x[:, 0]]  # error: item 1 of item 1 of the result of pieces


def rows_of(x: Annotated[T, "n d"]) -> Iterator[Annotated[T, "d"]]:
    yield x[:, 0]  # error: what rows_of yields must have shape (d,)


@dataclass
class Batch:
    images: Annotated[T, "n 64"]
    mask: Annotated[Tensor[Bool], "n"]

    def hidden(self) -> T:
        return self.images * self.mask  # error: cannot broadcast 64 with n


class Weights(NamedTuple):
    up: Annotated[T, "d h"]
    down: Annotated[T, "h d"]


def records(weights: Weights, x: Annotated[T, "b d"]) -> None:
    x @ weights.down  # error: matmul
    up, _ = weights
    Weights(up, up)  # error: field down of Weights must have shape (h, d)
    batch = Batch(tk.ones(5, 64), mask=tk.ones(5) > 0)
    batch.images + tk.ones(4, 1)  # error: cannot broadcast 5 with 4


def malformed(
    a: Annotated[T, "n, d"],  # error: at character 2: separate sizes with spaces, not commas
    b: Annotated[T, "*a *b"],  # error: only one
    c: Annotated[int, "the number of steps, at most"],
) -> None: ...


def conditions(x: Annotated[T, "n d"], w: Annotated[T, "d e"]) -> None:
    if x.sum(-1) > 0:  # error: a condition needs a tensor of one element; shape (n,)
        return
    if len(x) == 0 or x.sum() > 0:
        return
    if x.size(1) == 0:
        return
    x @ w.T  # error: contracts d with e


def cached(x: Annotated[T, "n"], past: Annotated[T, "m"] | None) -> Annotated[T, "m+n"]:
    if past is not None:
        return past  # error: must have shape (m+n,), got (m,)
    return x


def checkpointed(x: Annotated[T, "n d"]) -> None:
    checkpoint(dense, x, x.T, use_reentrant=False)  # error: argument w of dense
