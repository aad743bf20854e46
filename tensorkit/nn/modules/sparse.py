"""Tables of vectors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar, overload

import tensorkit as tk
from tensorkit import Float32, Floating, Inexact, Int32, Int64, Tensor
from tensorkit._errors import ArgumentValueError, OutOfRangeError
from tensorkit.nn import functional as F
from tensorkit.nn.modules._layers import add_parameters, listed, options
from tensorkit.nn.modules._types import D, Device, Indices, R
from tensorkit.nn.modules.module import Module
from tensorkit.nn.parameter import Parameter

_Given = TypeVar("_Given", bound=Inexact)
_GivenReal = TypeVar("_GivenReal", bound=Floating)


class _Table(Module, Generic[D]):
    weight: Parameter[D]

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None,
        max_norm: float | None,
        norm_type: float,
        scale_grad_by_freq: bool,
        sparse: bool,
        weight: Tensor | None,
        freeze: bool,
        device: Device,
        dtype: D | None,
    ) -> None:
        super().__init__()
        shape = self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        if padding_idx is not None and not -num_embeddings <= padding_idx < num_embeddings:
            wanted = f"needs a padding_idx within its {num_embeddings} rows, got {padding_idx}"
            raise OutOfRangeError(wanted, self._get_name())
        self.padding_idx = None if padding_idx is None else padding_idx % num_embeddings
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        if weight is None:
            add_parameters(self, device, dtype, weight=shape)
            self.weight.requires_grad = not freeze
            self.reset_parameters()
        elif weight.shape != shape:
            wanted = f"needs a weight of shape {shape}, got {tuple(weight.shape)}"
            raise ArgumentValueError(wanted, self._get_name())
        else:
            self.weight = Parameter(weight.to(device, dtype), not freeze)

    def reset_parameters(self) -> None:
        with tk.no_grad():
            self.weight.normal_()
            if self.padding_idx is not None:
                self.weight[self.padding_idx].zero_()

    def _norm_options(self) -> str:
        return options(self, max_norm=None, norm_type=2, scale_grad_by_freq=False)


def _rows_and_width(embeddings: Tensor) -> tuple[int, int]:
    if embeddings.ndim != 2:
        wanted = f"needs a matrix, got shape {tuple(embeddings.shape)}"
        raise ArgumentValueError(wanted, "from_pretrained")
    return embeddings.shape[0], embeddings.shape[1]


class Embedding(_Table[D]):
    """Looks up a learnt vector for each index, by :func:`nn.functional.embedding`.

    The vectors start standard normal, but for that of ``padding_idx``, which stays zero.

    >>> tk.nn.Embedding(10, 4)(tk.tensor([[1, 2, 9]])).shape
    tensorkit.Size([1, 3, 4])
    """

    @overload
    def __init__(
        self, num_embeddings: int, embedding_dim: int, padding_idx: int | None = None,
        max_norm: float | None = None, norm_type: float = 2.0, scale_grad_by_freq: bool = False,
        sparse: bool = False, _weight: Tensor | None = None, _freeze: bool = False,
        device: Device = None, *, dtype: D,
    ) -> None: ...  # fmt: skip
    @overload
    def __init__(
        self: Embedding[Float32], num_embeddings: int, embedding_dim: int,
        padding_idx: int | None = None, max_norm: float | None = None, norm_type: float = 2.0,
        scale_grad_by_freq: bool = False, sparse: bool = False, _weight: None = None,
        _freeze: bool = False, device: Device = None, dtype: None = None,
    ) -> None: ...  # fmt: skip
    @overload
    def __init__(
        self, num_embeddings: int, embedding_dim: int, padding_idx: int | None = None,
        max_norm: float | None = None, norm_type: float = 2.0, scale_grad_by_freq: bool = False,
        sparse: bool = False, *, _weight: Tensor[D], _freeze: bool = False, device: Device = None,
        dtype: None = None,
    ) -> None: ...  # fmt: skip
    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: Device = None,
        dtype: D | None = None,
    ) -> None:
        lookup = padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse
        super().__init__(num_embeddings, embedding_dim, *lookup, _weight, _freeze, device, dtype)

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor[_Given],
        freeze: bool = True,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
    ) -> Embedding[_Given]:
        """A layer over the memory of a matrix, with its dtype."""
        lookup = padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse
        make: Callable[..., Embedding[_Given]] = cls  # type: ignore[assignment]  # Of any dtype.
        return make(*_rows_and_width(embeddings), *lookup, _weight=embeddings, _freeze=freeze)

    def forward(self, input: Indices) -> Tensor[D]:
        lookup = self.max_norm, self.norm_type, self.scale_grad_by_freq, self.sparse
        return F.embedding(input, self.weight, self.padding_idx, *lookup)

    def extra_repr(self) -> str:
        rest = options(self, padding_idx=None), self._norm_options(), options(self, sparse=False)
        return listed(self.num_embeddings, self.embedding_dim, *rest)


class EmbeddingBag(_Table[R]):
    """Looks up bags of vectors and reduces each, by :func:`nn.functional.embedding_bag`.

    >>> tk.nn.EmbeddingBag(10, 4)(tk.tensor([1, 2, 9]), offsets=tk.tensor([0, 2])).shape
    tensorkit.Size([2, 4])
    """

    @overload
    def __init__(
        self, num_embeddings: int, embedding_dim: int, max_norm: float | None = None,
        norm_type: float = 2.0, scale_grad_by_freq: bool = False, mode: str = "mean",
        sparse: bool = False, _weight: Tensor | None = None, include_last_offset: bool = False,
        padding_idx: int | None = None, device: Device = None, *, dtype: R,
    ) -> None: ...  # fmt: skip
    @overload
    def __init__(
        self: EmbeddingBag[Float32], num_embeddings: int, embedding_dim: int,
        max_norm: float | None = None, norm_type: float = 2.0, scale_grad_by_freq: bool = False,
        mode: str = "mean", sparse: bool = False, _weight: None = None,
        include_last_offset: bool = False, padding_idx: int | None = None, device: Device = None,
        dtype: None = None,
    ) -> None: ...  # fmt: skip
    @overload
    def __init__(
        self, num_embeddings: int, embedding_dim: int, max_norm: float | None = None,
        norm_type: float = 2.0, scale_grad_by_freq: bool = False, mode: str = "mean",
        sparse: bool = False, *, _weight: Tensor[R], include_last_offset: bool = False,
        padding_idx: int | None = None, device: Device = None, dtype: None = None,
    ) -> None: ...  # fmt: skip
    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        _weight: Tensor | None = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: Device = None,
        dtype: R | None = None,
    ) -> None:
        lookup = padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse
        super().__init__(num_embeddings, embedding_dim, *lookup, _weight, False, device, dtype)
        self.mode: Any = mode
        self.include_last_offset = include_last_offset

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor[_GivenReal],
        freeze: bool = True,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
    ) -> EmbeddingBag[_GivenReal]:
        """A layer over the memory of a matrix, with its dtype."""
        lookup = max_norm, norm_type, scale_grad_by_freq, mode, sparse
        make: Callable[..., EmbeddingBag[_GivenReal]] = cls  # type: ignore[assignment]  # Likewise.
        bags = embeddings, include_last_offset, padding_idx
        return make(*_rows_and_width(embeddings), *lookup, *bags).requires_grad_(not freeze)

    def forward(
        self,
        input: Indices,
        offsets: Tensor[Int64] | Tensor[Int32] | None = None,
        per_sample_weights: Tensor[R] | None = None,
    ) -> Tensor[R]:
        lookup = self.max_norm, self.norm_type, self.scale_grad_by_freq, self.mode, self.sparse
        bags = per_sample_weights, self.include_last_offset, self.padding_idx
        return F.embedding_bag(input, self.weight, offsets, *lookup, *bags)

    def extra_repr(self) -> str:
        rest = self._norm_options(), f"mode={self.mode!r}", options(self, padding_idx=None)
        return listed(self.num_embeddings, self.embedding_dim, *rest)
