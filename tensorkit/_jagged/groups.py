"""Runs a dense function on every row, by taking rows of equal length as one dense batch.

So each row gets exactly what the dense op gives, no row's values meet another's, and nothing is
padded. N values have at most sqrt(2N) + 1 distinct lengths, which bounds the loop.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tensorkit._backends.arrays import on_host
from tensorkit._backends.blocks import BLOCK, is_worth_threads, runs_of
from tensorkit._backends.devices import Device
from tensorkit._backends.placement import device_of, empty, moved, positions, working_on
from tensorkit._backends.threads import get_num_threads, parallel_map
from tensorkit._core.annotations import Array, Operands
from tensorkit._core.history import needs_care
from tensorkit._core.jagged import Packed, Rows, is_jagged, packed_of
from tensorkit._core.structural import structural
from tensorkit._core.tensor import Tensor, wrap
from tensorkit._ops.sums import sum as total

# For each group, an index into the first dimension. Together they name each position once.
Places: TypeAlias = Sequence[Any]
# From a dense batch of rows for each operand, to results whose first dimension is that batch.
OnBatch: TypeAlias = Callable[..., Sequence[Tensor[Any]]]


class Groups(NamedTuple):
    # Which rows each group has.
    members: Places
    # For each jagged operand, where those rows are among its values, as (rows, length).
    places: Sequence[Places]


def _groups(each: Sequence[Rows], device: Device) -> Groups:
    """The rows, grouped so that each operand has one length in a group."""
    lengths = np.stack([rows.lengths for rows in each])
    order = np.lexsort(lengths)
    lengths = lengths[:, order]
    changes = np.flatnonzero(np.diff(lengths).any(axis=0)) + 1
    spans = [slice(*pair) for pair in pairwise([0, *changes.tolist(), len(order)])]
    places = []
    with working_on(device):
        for rows, own in zip(each, lengths, strict=True):
            starts = moved(rows.offsets[order], device)
            # With no rows there is one group of none, from which the results get their dtypes.
            own = own if rows.count else np.ones(1, np.int64)
            steps = positions(int(own.max()), device)
            places.append([(steps[: own[s.start], None] + starts[s]).T for s in spans])
        members = moved(order, device)
        return Groups([members[span] for span in spans], places)


def _groups_of(each: Sequence[Rows], device: Device) -> Groups:
    first = each[0]
    if any(rows != first for rows in each):
        return _groups(each, device)
    if ("groups", device) not in first.cache:
        first.cache["groups", device] = _groups([first], device)
    members, places = first.cache["groups", device]
    return Groups(members, places * len(each))


def owners_of(rows: Rows, device: Device) -> Array:
    """For each of the values, the row that it is in."""
    if ("owners", device) not in rows.cache:
        owners = np.repeat(np.arange(rows.count), rows.lengths)
        rows.cache["owners", device] = moved(owners, device)
    return rows.cache["owners", device]


def _gathered(array: Array, index: Array) -> Array:
    """`array[index]`. Rows are interleaved in memory, which gives NumPy long inner loops."""
    # `take` is quicker, but it would first copy the whole of an array that has gaps.
    is_plain = on_host(array) and array.flags.c_contiguous
    found = array.take(index.T, 0, mode="clip") if is_plain else array[index.T]
    return found.swapaxes(0, 1) if index.ndim == 2 else found


def _room_for(piece: Array, index: Any, length: int) -> Array:
    rest = piece.shape[getattr(index, "ndim", 1) :]
    return empty((length, *rest), piece.dtype, device_of(piece))


@structural()
def _grouped(input: Array, places: Places) -> tuple[Array, ...]:
    return tuple([_gathered(input, index) for index in places])


@structural()
def _ungrouped(pieces: Operands, places: Places, length: int) -> Array:
    """The pieces in one new array. A place may also be a slice."""
    whole = _room_for(pieces[0], places[0], length)
    for piece, index in zip(pieces, places, strict=True):
        whole[index] = piece
    return whole


def _regrouped(
    grads: Sequence[Tensor[Any] | None], places: Places, input_shape: tuple[int, ...]
) -> Tensor[Any]:
    model = next(grad for grad in grads if grad is not None)
    pieces = [
        model.new_zeros((*index.shape, *input_shape[1:])) if grad is None else grad
        for grad, index in zip(grads, places, strict=True)
    ]
    return _ungrouped(tuple(pieces), places, input_shape[0])


def _piece_of(grad: Tensor[Any], places: Places, place: int) -> Tensor[Any]:
    index = places[place]
    return grad[index if isinstance(index, slice) else wrap(index)]


_grouped.derivative(input=_regrouped).batching(
    lambda input, places: [x.movedim(-1, 0) for x in _grouped.several(input.movedim(0, -1), places)]
)
_ungrouped.derivative(pieces=_piece_of).batching(
    lambda pieces, places, length: _ungrouped(
        tuple([piece.movedim(0, -1) for piece in pieces]), places, length
    ).movedim(-1, 0)
)


def joined(pieces: Sequence[Tensor[Any]]) -> Packed:
    """A copy of these rows. The derivative of `cat` would be quadratic in their number."""
    rows = Rows.of_lengths([len(piece) for piece in pieces])
    places = [slice(*pair) for pair in pairwise(rows.offsets.tolist())]
    return Packed(_ungrouped(tuple(pieces), places, rows.total), rows)


def _in_parallel(task: Callable[[Any], object], items: Sequence[Any], elements: int) -> None:
    shares = 4 * get_num_threads() if is_worth_threads(elements) else 1
    parallel_map(lambda run: [task(item) for item in run], runs_of(items, shares))


@structural()
def _streamed(
    input: Array, function: OnBatch, sources: Places, targets: Places, length: int
) -> tuple[Array, ...]:
    """`_ungrouped` of `function` of `_grouped`, on blocks that stay in the cache."""
    width, jobs = math.prod(input.shape[1:]), []
    for source, target in zip(sources, targets, strict=True):
        count = max(source.shape[0], 1)
        step = max(BLOCK // max(source.shape[1] * width, 1), 1) if on_host(input) else count
        jobs += [(source[i : i + step], target[i : i + step]) for i in range(0, count, step)]
    wholes: list[Array] = []

    def run(job: tuple[Array, Array]) -> None:
        pieces = [result._data for result in function(wrap(_gathered(input, job[0])))]
        if not wholes:
            wholes.extend([_room_for(piece, job[1], length) for piece in pieces])
        for whole, piece in zip(wholes, pieces, strict=True):
            whole[job[1]] = piece

    run(jobs[0])
    _in_parallel(run, jobs[1:], input.size if on_host(input) else 0)
    return tuple(wholes)


def _moved(tensor: Tensor[Any], source: int, destination: int) -> Tensor[Any]:
    return tensor if source == destination else tensor.movedim(source, destination)


def by_rows(
    function: OnBatch, operands: Sequence[Tensor[Any]], model: Packed | None
) -> list[Tensor[Any]]:
    """The results for every row: jagged as `model` is, which is the first jagged operand, or dense.

    A dense operand must have the batch as its first dimension.
    """
    packs = [packed_of(operand) for operand in operands if is_jagged(operand)]
    groups = _groups_of([packed.rows for packed in packs], packs[0].values.device)
    dims = [packed_of(operand).dim if is_jagged(operand) else 1 for operand in operands]
    targets = groups.members if model is None else groups.places[0]
    length = packs[0].rows.count if model is None else model.rows.total

    def on_group(*batches: Tensor[Any]) -> list[Tensor[Any]]:
        results = function(*[_moved(x, 1, dim) for x, dim in zip(batches, dims, strict=True)])
        return [x if model is None else _moved(x, model.dim, 1) for x in results]

    remaining = iter(zip(packs, groups.places, strict=True))
    sources = []
    for operand in operands:
        if is_jagged(operand):
            packed, places = next(remaining)
            sources.append((_moved(packed.values, packed.dim - 1, 0), places))
        else:
            sources.append((operand, groups.members))
    if len(sources) == 1 and not needs_care(sources[0][0]._key):
        wholes = list(_streamed.several(sources[0][0], on_group, sources[0][1], targets, length))
    else:
        found = map(on_group, *[_grouped.several(*source) for source in sources])
        wholes = [_ungrouped(pieces, targets, length) for pieces in zip(*found, strict=True)]
    return wholes if model is None else [model.holding(_moved(x, 0, model.dim - 1)) for x in wholes]


@structural()
def _repeated(input: Array, rows: Rows) -> Array:
    owners = owners_of(rows, device_of(input))
    if not on_host(input):
        return input[owners]
    source = np.ascontiguousarray(input)
    result = _room_for(source, owners, rows.total)
    step = max(BLOCK // max(math.prod(source.shape[1:]), 1), 1)
    spans = [slice(start, start + step) for start in range(0, rows.total, step)]
    _in_parallel(
        lambda span: source.take(owners[span], 0, result[span], "clip"), spans, result.size
    )
    return result


_repeated.derivative(
    input=lambda grad, rows: by_rows(
        lambda batch: [total(batch, (1,))], [Packed(grad, rows).tensor()], None
    )[0]
).batching(lambda input, rows: _repeated(input.movedim(0, -1), rows).movedim(-1, 0))


def repeated(dense: Tensor[Any], model: Packed) -> Tensor[Any]:
    """From a tensor with one entry for each row, to one that has it for each of the values."""
    return _moved(_repeated(dense.squeeze(model.dim), model.rows), 0, model.dim - 1)
