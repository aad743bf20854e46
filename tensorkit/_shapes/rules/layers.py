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
from tensorkit._shapes.rules.images import share
from tensorkit._shapes.rules.windows import image
from tensorkit._shapes.shape import ANY, Shape
from tensorkit._shapes.sizes import UNKNOWN, Dim, is_firm, less


def linear(input: Shape, weight: Shape, bias: Shape | None) -> Shape:
    require(weight.rank != 0 and weight.least_rank <= 2, "needs a matrix or a vector for weight")
    batch, (features,) = last(input, 1)
    agree(weight[-1], features, "needs {} input features, not {}")
    return expands_to(bias, Shape(*batch, *weight[:-1]), "the bias")


def bilinear(input1: Shape, input2: Shape, weight: Shape, bias: Shape | None) -> Shape:
    (batch, (first,)), (other, (second,)) = last(input1, 1), last(input2, 1)
    features, rows, columns = of_rank(weight, 3, "a weight")
    agree(rows, first, "needs {} features in input1, not {}")
    agree(columns, second, "needs {} features in input2, not {}")
    expect(bias, features, what="a bias")
    return Shape(*same(batch, other, "needs inputs with the same leading sizes"), features)


def embedding(input: Shape, weight: Shape) -> Shape:
    return Shape(*input, of_rank(weight, 2, "a weight")[1])


def embedding_bag(
    input: Shape,
    weight: Shape,
    offsets: Shape | None,
    per_sample_weights: Shape | None,
    include_last_offset: bool,
    padding_idx: Dim | None,
) -> Shape:
    if per_sample_weights is not None:
        same(input, per_sample_weights, "needs per_sample_weights with the shape of the input")
    rows, width = of_rank(weight, 2, "a weight")
    is_outside = padding_idx is not None and (
        less(rows - 1, padding_idx) or less(padding_idx, -rows)
    )
    require(padding_idx == 0 or not is_outside, f"has no row {padding_idx} for padding_idx")
    if offsets == ANY and input.rank != 1:  # An unknown argument may be None.
        return Shape(UNKNOWN, width)
    if offsets is None:
        return Shape(of_rank(input, 2, "offsets, or an input")[0], width)
    of_rank(input, 1, "no offsets, or an input")
    return Shape(of_rank(offsets, 1, "offsets")[0] - (1 if include_last_offset else 0), width)


def dropout1d(input: Shape) -> Shape:
    image(input, 1)
    return input


def glu(input: Shape, dim: Dim) -> Shape:
    return input.replace(dim, share(input[dim], 2))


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
    return _with_channels(input, running_mean, running_var, weight, bias)


def _with_channels(input: Shape, *vectors: Shape | None) -> Shape:
    last(input, 2)
    for vector in vectors:
        if vector is not None:
            agree(vector.numel, input[1], "needs {} channels, not {}")
    return input


def instance_norm(
    input: Shape,
    running_mean: Shape | None,
    running_var: Shape | None,
    weight: Shape | None,
    bias: Shape | None,
    use_input_stats: bool,
) -> Shape:
    is_lone = use_input_stats is True and input[2:].numel == 1
    require(not is_lone, "needs several values in each channel of an example")
    return _with_channels(input, running_mean, running_var, weight, bias)


def group_norm(input: Shape, num_groups: Dim, weight: Shape | None, bias: Shape | None) -> Shape:
    share(_with_channels(input, weight, bias)[1], num_groups)
    is_lone = isinstance(num_groups, int) and input.numel == num_groups
    require(not is_lone, "needs several values in a group")
    return input


def local_response_norm(input: Shape, size: Dim) -> Shape:
    last(input, 3)
    require(not less(size, 1), "needs a positive size")
    return input


def pairwise_distance(x1: Shape, x2: Shape, keepdim: bool) -> Shape:
    return reduced(broadcast(x1, x2), (-1,), keepdim)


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
