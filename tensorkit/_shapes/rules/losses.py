"""Loss functions."""

from __future__ import annotations

from tensorkit._shapes.checks import broadcast, expands_to, expect, last, same, shapes_differ
from tensorkit._shapes.shape import ANY, SCALAR, Shape
from tensorkit._shapes.sizes import known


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
