"""Layers that merge and split dimensions."""

from __future__ import annotations

from collections.abc import Sequence

from tensorkit import Tensor
from tensorkit._errors import ArgumentTypeError
from tensorkit.nn.modules._layers import options
from tensorkit.nn.modules._types import T
from tensorkit.nn.modules.module import Stateless


class Flatten(Stateless):
    """Merges a range of dimensions, by :func:`flatten`. By default it keeps only the batch.

    >>> tk.nn.Flatten()(tk.ones(2, 3, 4)).shape
    tensorkit.Size([2, 12])
    """

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: Tensor[T]) -> Tensor[T]:
        return input.flatten(self.start_dim, self.end_dim)

    def extra_repr(self) -> str:
        return options(self, "start_dim", "end_dim")


class Unflatten(Stateless):
    """Splits one dimension into several, by :func:`unflatten`.

    >>> tk.nn.Unflatten(1, (3, -1))(tk.ones(2, 12)).shape
    tensorkit.Size([2, 3, 4])
    """

    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        super().__init__()
        if not isinstance(unflattened_size, tuple | list):
            raise ArgumentTypeError(f"needs a tuple of sizes, got {unflattened_size}", "Unflatten")
        self.dim = dim
        self.unflattened_size: Sequence[int] = unflattened_size

    def forward(self, input: Tensor[T]) -> Tensor[T]:
        return input.unflatten(self.dim, self.unflattened_size)

    def extra_repr(self) -> str:
        return options(self, "dim", "unflattened_size")
