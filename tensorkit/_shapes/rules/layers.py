"""Linear layers, embeddings, norms and attention."""

from __future__ import annotations

from tensorkit._shapes.checks import (
    Dims,
    agree,
    broadcast,
    expands_to,
    expect,
    last,
    listed,
    of_rank,
    reduced,
    require,
    same,
)
from tensorkit._shapes.shape import Shape
from tensorkit._shapes.sizes import UNKNOWN, Dim, is_firm


def linear(input: Shape, weight: Shape, bias: Shape | None) -> Shape:
    require(weight.rank != 0 and weight.least_rank <= 2, "needs a matrix or a vector for weight")
    batch, (features,) = last(input, 1)
    agree(weight[-1], features, "needs {} input features, not {}")
    return expands_to(bias, Shape(*batch, *weight[:-1]), "the bias")


def embedding(input: Shape, weight: Shape) -> Shape:
    return Shape(*input, of_rank(weight, 2, "a weight")[1])


def one_hot(input: Shape, num_classes: Dim) -> Shape:
    return Shape(*input, UNKNOWN if num_classes == -1 else num_classes)


def prelu(input: Shape, weight: Shape) -> Shape:
    require(weight.least_rank < 2, "needs a vector for weight")
    if weight.numel != 1 and is_firm(weight.numel) and not input.variadic:
        agree(weight.numel, input[1] if input.ndim > 1 else 1, "has {} slopes for {} channels")
    return input


def layer_norm(
    input: Shape, normalized_shape: Dims, weight: Shape | None, bias: Shape | None = None
) -> Shape:
    if normalized_shape is UNKNOWN:
        return input
    sizes = listed(normalized_shape)
    require(bool(sizes), "needs at least one size to normalise")
    ends = last(input, len(sizes))[1]
    same(Shape(*ends), Shape(*sizes), f"needs a shape that ends in {Shape(*sizes)}")
    expect(weight, *sizes, what="a weight")
    expect(bias, *sizes, what="a bias")
    return input


def batch_norm(
    input: Shape,
    running_mean: Shape | None,
    running_var: Shape | None,
    weight: Shape | None,
    bias: Shape | None,
    training: bool = False,
) -> Shape:
    if input.rank == 1 and (input[0] == 0 or not is_firm(input[0])):  # (0,) passes as it is.
        return input
    last(input, 2)
    is_lone = not input.variadic and input.replace(1).numel == 1
    require(not (training is True and is_lone), "needs several values in each channel to train")
    for vector in (running_mean, running_var, weight, bias):
        if vector is not None:
            agree(vector.numel, input[1], "needs {} channels, not {}")
    return input


def cosine_similarity(x1: Shape, x2: Shape, dim: Dim) -> Shape:
    return reduced(broadcast(x1, x2), (dim,))


def attention(
    query: Shape, key: Shape, value: Shape, attn_mask: Shape | None, enable_gqa: bool
) -> Shape:
    (asking, (rows, width)), (keyed, (columns, depth)) = last(query, 2), last(key, 2)
    valued, (count, features) = last(value, 2)
    agree(width, depth, "compares queries of size {} with keys of size {}")
    columns = agree(columns, count, "has {} keys and {} values")
    if enable_gqa:  # Their heads are repeated to match the queries'.
        heads = last(query, 3)[1][0]
        keyed, valued = [Shape(*last(x, 3)[0], heads) for x in (key, value)]
    batch = broadcast(asking, keyed)
    expands_to(attn_mask, Shape(*batch, rows, columns), "the mask")
    return Shape(*broadcast(batch, valued), rows, features)
