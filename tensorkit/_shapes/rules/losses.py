"""Loss functions."""

from __future__ import annotations

from collections.abc import Sequence

from tensorkit._shapes.checks import (
    Dims,
    agree,
    broadcast,
    expands_to,
    expect,
    last,
    of_rank,
    reduced,
    require,
    same,
    shapes_differ,
)
from tensorkit._shapes.shape import ANY, SCALAR, Shape
from tensorkit._shapes.sizes import differ, known, less


def reduce_losses(
    losses: Shape, reduction: str, size_average: bool | None = None, reduce: bool | None = None
) -> Shape:
    """The two older options decide, if either is given."""
    if size_average is None and reduce is None:
        return losses if known(reduction) == "none" else SCALAR
    known(size_average)
    return losses if known(reduce) is False else SCALAR


def of_errors(
    input: Shape,
    target: Shape,
    size_average: bool | None,
    reduce: bool | None,
    reduction: str,
    weight: Shape | None = None,
) -> Shape:
    if weight is not None:
        same(weight, input, "needs a weight with the shape of the input")
    return reduce_losses(broadcast(input, target), reduction, size_average, reduce)


def huber_loss(input: Shape, target: Shape, reduction: str, weight: Shape | None) -> Shape:
    return of_errors(input, target, None, None, reduction, weight)


def gaussian_nll_loss(input: Shape, target: Shape, var: Shape | float, reduction: str) -> Shape:
    if isinstance(var, Shape) and var.rank is not None and input.rank is not None:
        lined_up = Shape(*var, 1) if var.rank < input.rank else var
        require(lined_up.rank == input.rank, "needs a var with the input's rank, or one less")
        expands_to(lined_up, input, "var")
        shared = sum(map(differ, lined_up.sizes[: var.rank], input.sizes))
        require(shared <= (var.rank == input.rank), "can share var along one dimension at most")
    return reduce_losses(broadcast(input, target), reduction)


def soft_margin_loss(
    input: Shape, target: Shape, size_average: bool | None, reduce: bool | None, reduction: str
) -> Shape:
    return reduce_losses(expands_to(target, input, "the target"), reduction, size_average, reduce)


def _of_one_rank(*shapes: Shape) -> Shape:
    require(len({shape.rank for shape in shapes} - {None}) < 2, "needs tensors of one rank")
    return broadcast(*shapes)


def margin_ranking_loss(
    input1: Shape,
    input2: Shape,
    target: Shape,
    size_average: bool | None,
    reduce: bool | None,
    reduction: str,
) -> Shape:
    return reduce_losses(_of_one_rank(input1, input2, target), reduction, size_average, reduce)


def cosine_embedding_loss(
    input1: Shape,
    input2: Shape,
    target: Shape,
    size_average: bool | None,
    reduce: bool | None,
    reduction: str,
) -> Shape:
    require(target.least_rank < 2, "needs a target of at most 1 dimension")
    losses = _of_one_rank(last(_of_one_rank(input1, input2), 1)[0], target)
    return reduce_losses(losses, reduction, size_average, reduce)


def triplet_margin_loss(
    anchor: Shape,
    positive: Shape,
    negative: Shape,
    swap: bool,
    size_average: bool | None,
    reduce: bool | None,
    reduction: str,
) -> Shape:
    pairs = [(anchor, positive), (anchor, negative), *[(positive, negative)] * (swap is True)]
    losses = broadcast(*[reduced(_of_one_rank(*pair), (-1,)) for pair in pairs])
    return reduce_losses(losses, reduction, size_average, reduce)


def ctc_loss(
    log_probs: Shape,
    targets: Shape,
    input_lengths: Shape | Dims,
    target_lengths: Shape | Dims,
    reduction: str,
) -> Shape:
    last(log_probs, 2)
    require(log_probs.least_rank < 4, "needs log_probs of 2 or 3 dimensions")
    last(targets, 1)
    if targets.rank not in (1, None):
        rows, _ = of_rank(targets, 2, "a vector of targets, or a tensor")
        agree(log_probs[1:-1].numel, rows, "needs {} rows of targets, not {}")
    for lengths, most in ((input_lengths, log_probs[0]), (target_lengths, targets[-1])):
        if isinstance(lengths, Shape):
            agree(log_probs[1:-1].numel, lengths.numel, "needs {} lengths, not {}")
        elif isinstance(lengths, Sequence):
            agree(log_probs[1:-1].numel, len(lengths), "needs {} lengths, not {}")
            require(not any(less(most, n) for n in lengths), f"needs lengths of at most {most}")
    if targets.rank == 1 and isinstance(target_lengths, Sequence):
        agree(targets[0], sum(target_lengths), "has {} targets, but their lengths add up to {}")
    return reduce_losses(log_probs[1:-1], reduction)


def binary_cross_entropy(
    input: Shape,
    target: Shape,
    weight: Shape | None,
    size_average: bool | None,
    reduce: bool | None,
    reduction: str,
    pos_weight: Shape | None = None,
) -> Shape:
    losses = same(input, target, "needs a target with the shape of the input")
    expands_to(pos_weight, expands_to(weight, losses, "the weight"), "pos_weight")
    return reduce_losses(losses, reduction, size_average, reduce)


def _examples(input: Shape, weight: Shape | None) -> Shape:
    """The input without its dimension of classes."""
    last(input, 1)
    if input.rank != 1 and input.least_rank < 2:
        return ANY
    axis = 0 if input.rank == 1 else 1
    expect(weight, input[axis], what="a weight")
    return input.replace(axis)


def _labels(input: Shape, target: Shape, weight: Shape | None) -> Shape:
    examples = _examples(input, weight)
    if not examples.least_rank and not shapes_differ(target, Shape(1)):
        return examples
    return same(examples, target, f"needs a target of shape {examples}")


def nll_loss(
    input: Shape,
    target: Shape,
    weight: Shape | None,
    size_average: bool | None,
    reduce: bool | None,
    reduction: str,
) -> Shape:
    return reduce_losses(_labels(input, target, weight), reduction, size_average, reduce)


def cross_entropy(
    input: Shape,
    target: Shape,
    weight: Shape | None,
    size_average: bool | None,
    reduce: bool | None,
    reduction: str,
) -> Shape:
    """A target with the shape of the input holds probabilities."""
    has_labels = shapes_differ(input, target)
    losses = _labels(input, target, weight) if has_labels else _examples(input, weight)
    return reduce_losses(losses, reduction, size_average, reduce)
