"""Optimisers, datasets and loaders keep the types of what they are given."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, assert_type

import tensorkit as tk
from tensorkit import Bool, Float16, Float32, Int64, Tensor, nn, optim
from tensorkit.optim import lr_scheduler
from tensorkit.utils import data
from tensorkit.utils.data import DataLoader


class Halves(data.Dataset[tuple[Tensor[Float16], int]]):
    def __getitem__(self, index: int) -> tuple[Tensor[Float16], int]:
        return tk.ones(2, dtype=tk.float16), index


class Words(data.IterableDataset[str]):
    def __iter__(self) -> Iterator[str]:
        yield "word"


class Example(NamedTuple):
    tokens: Tensor[Int64]
    mask: Tensor[Bool]


class Own(optim.Optimizer):
    def step(self, closure: Callable[[], float] | None = None) -> float | None:
        return closure() if closure else None


def optimizers(model: nn.Linear[Float32], loss: Callable[[], Tensor[Float32]]) -> None:
    optimizer = optim.AdamW(model.named_parameters(), lr=tk.tensor(0.1))
    assert_type(optimizer.step(loss), Tensor[Float32])
    assert_type(optim.LBFGS(model.parameters()).step(loss), Tensor[Float32])
    optim.SGD([{"params": model.parameters(), "lr": 0.1}], momentum=0.9).step()
    assert_type(lr_scheduler.LambdaLR(optimizer, lambda step: 1 / step).get_last_lr(), list[float])
    lr_scheduler.ReduceLROnPlateau(optimizer).step(loss())
    lr_scheduler.ReduceLROnPlateau(optimizer).step()  # error
    optim.LBFGS(model.parameters()).step()  # error
    optim.Adam(model.parameters(), momentum=0.9)  # error


def tokenize(words: list[str]) -> Example:
    return Example(tk.arange(len(words)), tk.ones(len(words), dtype=tk.bool))


def loaders(x: Tensor[Float32], y: Tensor[Int64], examples: list[Example]) -> None:
    rows = data.TensorDataset(x, y)
    assert_type(rows[0], tuple[Tensor[Float32], Tensor[Int64]])
    seen, _ = data.random_split(rows, [0.8, 0.2])
    for images, labels in DataLoader(seen, batch_size=8, shuffle=True, num_workers=2):
        assert_type(images, Tensor[Float32])
        assert_type(labels, Tensor[Int64])
    assert_type(DataLoader(Halves(), 4), DataLoader[tuple[Tensor[Float16], Tensor[Int64]]])
    assert_type(DataLoader(examples, 4), DataLoader[Example])
    assert_type(DataLoader(Words(), 4, collate_fn=tokenize), DataLoader[Example])
    assert_type(DataLoader(Words(), 4), DataLoader[Any])
    assert_type(DataLoader(Halves(), None), DataLoader[Any])
    DataLoader(rows, batchsize=8)  # error
