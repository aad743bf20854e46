"""Layers that compare vectors."""

from __future__ import annotations

from tensorkit import Tensor
from tensorkit.nn import functional as F
from tensorkit.nn.modules._types import R
from tensorkit.nn.modules.module import Module


class CosineSimilarity(Module):
    """:func:`nn.functional.cosine_similarity` as a layer.

    >>> tk.nn.CosineSimilarity()(tk.tensor([[3.0, 4.0]]), tk.tensor([[3.0, 0.0]]))
    tensor([0.6], dtype=float32)
    """

    def __init__(self, dim: int = 1, eps: float = 1e-8) -> None:
        super().__init__()
        self.dim, self.eps = dim, eps

    def forward(self, x1: Tensor[R], x2: Tensor[R]) -> Tensor[R]:
        return F.cosine_similarity(x1, x2, self.dim, self.eps)


class PairwiseDistance(Module):
    """:func:`nn.functional.pairwise_distance` as a layer.

    >>> tk.nn.PairwiseDistance()(tk.tensor([[3.0, 4.0]]), tk.tensor([[3.0, 0.0]]))
    tensor([4.], dtype=float32)
    """

    def __init__(self, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False) -> None:
        super().__init__()
        self.norm, self.eps, self.keepdim = p, eps, keepdim

    def forward(self, x1: Tensor[R], x2: Tensor[R]) -> Tensor[R]:
        return F.pairwise_distance(x1, x2, self.norm, self.eps, self.keepdim)
