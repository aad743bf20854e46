"""Sequences of different lengths, padded or packed, with the names of `torch.nn.utils.rnn`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Generic, NamedTuple, Self, TypeAlias

from typing_extensions import TypeVar

import tensorkit as tk
from tensorkit import DType, Int64, Integer, Tensor, TensorOf
from tensorkit._errors import ArgumentValueError
from tensorkit._errors import explain_missing_names as _explain_missing_names

__all__ = [
    "PackedSequence",
    "pack_padded_sequence",
    "pack_sequence",
    "pad_packed_sequence",
    "pad_sequence",
    "unpack_sequence",
    "unpad_sequence",
]

_D = TypeVar("_D", bound=DType, default=Any)
_Lengths: TypeAlias = TensorOf[Integer] | Sequence[int]


class _PackedFields(NamedTuple, Generic[_D]):
    data: Tensor[_D]
    batch_sizes: Tensor[Int64]
    sorted_indices: Tensor[Int64] | None
    unsorted_indices: Tensor[Int64] | None


class PackedSequence(_PackedFields[_D]):
    """Sequences without their padding, longest first, which the recurrent layers take.

    ``data`` has the first step of every sequence, then the second of each that has one, and so on.
    ``batch_sizes`` counts the rows of each step.

    >>> packed = tk.nn.utils.rnn.pack_sequence([tk.tensor([1, 2]), tk.tensor([3])])
    >>> packed.data.tolist(), packed.batch_sizes.tolist()
    ([1, 3, 2], [2, 1])
    """

    __slots__ = ()

    def __new__(
        cls,
        data: Tensor[_D],
        batch_sizes: Tensor[Int64],
        sorted_indices: Tensor[Int64] | None = None,
        unsorted_indices: Tensor[Int64] | None = None,
    ) -> Self:
        if unsorted_indices is None and sorted_indices is not None:
            unsorted_indices = sorted_indices.argsort()
        return cls._make([data, batch_sizes, sorted_indices, unsorted_indices])

    def to(self, *args: Any, **kwargs: Any) -> PackedSequence:
        """With its data converted by :func:`to`. ``batch_sizes`` stays on the CPU."""
        data = self.data.to(*args, **kwargs)
        order = None if self.sorted_indices is None else self.sorted_indices.to(data.device)
        return PackedSequence(data, self.batch_sizes, order)

    def cpu(self) -> PackedSequence[_D]:
        """With its data on the CPU."""
        return self.to("cpu")

    def cuda(self, device: tk.device | str | int | None = None) -> PackedSequence[_D]:
        """With its data on a GPU."""
        return self.to("cuda" if device is None else device)

    @property
    def is_cuda(self) -> bool:
        return self.data.is_cuda


def _as_lengths(lengths: _Lengths) -> Tensor[Int64]:
    given: Any = lengths
    counts: Tensor[Int64] = tk.as_tensor(given).to("cpu", tk.int64)
    return counts


def _present(counts: Tensor[Int64], room: int) -> Tensor[tk.Bool]:
    """For each count, a row that is True that many times."""
    return tk.arange(room) < counts.unsqueeze(1)


def pack_padded_sequence(
    input: Tensor[_D], lengths: _Lengths, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence[_D]:
    """Pack a padded batch of shape ``(L, N, ...)``, or ``(N, L, ...)`` with ``batch_first``.

    :param lengths: The length of each sequence.
    :param enforce_sorted: Whether the longest must come first. If not, they are sorted here, and
        results come back in the given order.

    >>> padded = tk.tensor([[1, 2], [3, 0]])
    >>> tk.nn.utils.rnn.pack_padded_sequence(padded, [2, 1], batch_first=True).data
    tensor([1, 3, 2], dtype=int64)
    """
    counts, order = _as_lengths(lengths), None
    by_step = input.transpose(0, 1) if batch_first else input
    if by_step.ndim < 2 or counts.shape != by_step.shape[1:2] or not len(counts):
        found = f"{counts.numel()} for shape {tuple(input.shape)}"
        raise ArgumentValueError(f"needs a length for each sequence, got {found}", "packing")
    shortest, longest = int(counts.min()), int(counts.max())
    if shortest < 1 or longest > len(by_step):
        wanted = f"needs lengths from 1 to {len(by_step)}, got {shortest} to {longest}"
        raise ArgumentValueError(wanted, "packing")
    if not enforce_sorted:
        counts, order = counts.sort(descending=True, stable=True)
        order = order.to(input.device)
        by_step = by_step.index_select(1, order)
    elif (counts.diff() > 0).any():
        raise ArgumentValueError("needs the longest first; pass enforce_sorted=False", "packing")
    present = _present(counts, longest).T
    return PackedSequence(by_step[:longest][present.to(input.device)], present.sum(1), order)


def pad_packed_sequence(
    sequence: PackedSequence[_D],
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor[_D], Tensor[Int64]]:
    """The padded batch and its lengths, which undoes :func:`nn.utils.rnn.pack_padded_sequence`.

    :param total_length: The length to pad to. By default, that of the longest.

    >>> packed = tk.nn.utils.rnn.pack_sequence([tk.tensor([1, 2]), tk.tensor([3])])
    >>> [x.tolist() for x in tk.nn.utils.rnn.pad_packed_sequence(packed, batch_first=True)]
    [[[1, 2], [3, 0]], [2, 1]]
    """
    data, sizes, _, order = sequence
    longest, batch = len(sizes), int(sizes[0])
    if total_length is not None and total_length < longest:
        wanted = f"needs a total_length of at least {longest}, got {total_length}"
        raise ArgumentValueError(wanted, "pad_packed_sequence")
    present = _present(sizes, batch)
    padded = data.new_full((total_length or longest, batch, *data.shape[1:]), padding_value)
    padded = padded.index_put(present.to(data.device).nonzero(as_tuple=True), data)
    lengths = present.sum(0)
    if order is not None:
        padded, lengths = padded.index_select(1, order), lengths[order.cpu()]
    return padded.transpose(0, 1) if batch_first else padded, lengths


def pad_sequence(
    sequences: Iterable[Tensor[_D]],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor[_D]:
    """Stack tensors whose first dimensions differ, as ``(L, N, ...)`` or else ``(N, L, ...)``.

    :param padding_side: ``"right"`` or ``"left"``.

    >>> tk.nn.utils.rnn.pad_sequence([tk.tensor([1, 2]), tk.tensor([3])], batch_first=True)
    tensor([[1, 2],
            [3, 0]], dtype=int64)
    """
    rows = list(sequences)
    if padding_side not in ("left", "right"):
        wanted = f"needs 'left' or 'right' as padding_side, got {padding_side!r}"
        raise ArgumentValueError(wanted, "pad_sequence")
    if len({row.shape[1:] for row in rows}) != 1 or not all(row.ndim for row in rows):
        found = sorted({tuple(row.shape) for row in rows})[:8]
        wanted = f"needs tensors that differ only in their first dimension, got shapes {found}"
        raise ArgumentValueError(wanted, "pad_sequence")
    first, longest = rows[0], max(map(len, rows))
    padding = first.new_full((longest, *first.shape[1:]), padding_value)
    order = 1 if padding_side == "right" else -1
    parts = [part for row in rows for part in (row.to(first), padding[len(row) :])[::order]]
    padded = tk.cat(parts).unflatten(0, (len(rows), longest))
    return padded if batch_first else padded.transpose(0, 1).contiguous()


def unpad_sequence(
    padded_sequences: Tensor[_D], lengths: _Lengths, batch_first: bool = False
) -> list[Tensor[_D]]:
    """The sequences of a padded batch, each cut to its length.

    >>> tk.nn.utils.rnn.unpad_sequence(tk.tensor([[1, 2], [3, 0]]), [2, 1], batch_first=True)
    [tensor([1, 2], dtype=int64), tensor([3], dtype=int64)]
    """
    rows, counts = padded_sequences.unbind(0 if batch_first else 1), _as_lengths(lengths).tolist()
    if len(rows) != len(counts):
        wanted = f"needs a length for each of {len(rows)} sequences, got {len(counts)}"
        raise ArgumentValueError(wanted, "unpad_sequence")
    return [row[:count].clone() for row, count in zip(rows, counts, strict=True)]


def pack_sequence(
    sequences: Sequence[Tensor[_D]], enforce_sorted: bool = True
) -> PackedSequence[_D]:
    """Pack a list of tensors, as :func:`nn.utils.rnn.pack_padded_sequence` packs a batch.

    >>> tk.nn.utils.rnn.pack_sequence([tk.tensor([1, 2]), tk.tensor([3])]).data
    tensor([1, 3, 2], dtype=int64)
    """
    lengths = [len(sequence) for sequence in sequences]
    return pack_padded_sequence(pad_sequence(sequences), lengths, enforce_sorted=enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence[_D]) -> list[Tensor[_D]]:
    """The list of tensors that were packed.

    >>> rnn = tk.nn.utils.rnn
    >>> rnn.unpack_sequence(rnn.pack_sequence([tk.tensor([1, 2]), tk.tensor([3])]))
    [tensor([1, 2], dtype=int64), tensor([3], dtype=int64)]
    """
    return unpad_sequence(*pad_packed_sequence(packed_sequences))


_explain_missing_names(__name__)
