"""What the checks of every op cannot reach in the gradients of `nn.functional`."""

import math

import pytest

import tensorkit as tk
from tests.gradients.harness import noise

F = tk.nn.functional


def _table(name, *shape):
    return noise(name, shape, tk.float64, -1, 1)


@pytest.mark.parametrize("dtype", [tk.float16, tk.float64, tk.complex64])
def test_embedding_withholds_and_shares_gradients(dtype):
    def gradient(indices, **options):
        def loss(weight):
            return F.embedding(indices, weight, **options).real.sum()

        return tk.func.grad(loss)(tk.ones(3, 1, dtype=dtype)).flatten()

    indices = tk.tensor([[0, 0, 2], [1, 2, 2]])
    assert gradient(indices, padding_idx=0).tolist() == [0, 1, 3]
    assert gradient(indices, padding_idx=-1).tolist() == [2, 1, 0]
    each = tk.vmap(gradient)(indices, padding_idx=1, scale_grad_by_freq=True)
    assert each.tolist() == [[1, 0, 1], [0, 0, 1]]


def test_max_norm_shortens_a_leaf_outside_the_graph():
    weight = tk.tensor([[3.0, 4.0], [6.0, 8.0]], requires_grad=True)
    F.embedding(tk.tensor([0]), weight, max_norm=1.0).sum().backward()
    assert tk.allclose(weight.detach(), tk.tensor([[0.6, 0.8], [6.0, 8.0]]))
    assert weight.is_leaf and weight.grad.tolist() == [[1, 1], [0, 0]]


def test_running_statistics_stay_outside_the_graph():
    x, mean, var = _table("x", 4, 2).requires_grad_(), tk.zeros(2), tk.ones(2)
    results = [F.batch_norm(x, mean, var, training=training) for training in (False, True)]
    assert not mean.requires_grad and not var.requires_grad and mean.any()
    results[0].sum().backward()  # With the statistics as they were before the update.
    assert tk.allclose(x.grad, tk.full_like(x, (1 + 1e-5) ** -0.5))


@pytest.mark.parametrize("targets", [[0, -100], [-100, -100]])
def test_an_ignored_target_has_no_gradient(targets):
    logs = tk.tensor([[-1.0, -2.0], [-math.inf, 0.0]], requires_grad=True)
    weight = tk.ones(2, requires_grad=True)
    F.nll_loss(logs, tk.tensor(targets), weight).backward()
    assert logs.grad.tolist() == [[-1 * (targets[0] == 0), 0], [0, 0]]
    assert weight.grad.tolist() == [0, 0]


def test_labels_are_mapped_and_checked():
    scores, labels = _table("scores", 3, 4), tk.tensor([3, -100, 0])
    losses = tk.vmap(F.cross_entropy)(scores, labels, reduction="sum")
    assert tk.allclose(losses, F.cross_entropy(scores, labels, reduction="none"))
    assert tk.vmap(F.one_hot)(tk.tensor([1, 0]), num_classes=2).tolist() == [[0, 1], [1, 0]]
    with pytest.raises(IndexError, match="from 0 to 1"):
        tk.vmap(F.one_hot)(tk.tensor([0, 2]), num_classes=2)
    with pytest.raises(tk.TensorkitError, match="vmap"):
        tk.vmap(F.one_hot)(tk.tensor([0, 2]))


@pytest.mark.parametrize("inplace", [False, True])
def test_dropout_passes_the_gradient_of_what_it_keeps(inplace):
    x = tk.ones(200, requires_grad=True)
    y = F.dropout(x.clone(), 0.75, inplace=inplace)
    y.sum().backward()
    assert tk.equal(x.grad, y.detach()) and set(x.grad.tolist()) == {0, 4}


def test_a_blind_query_has_no_gradient():
    query, key = (_table(name, 2, 3).requires_grad_() for name in "qk")
    mask = tk.tensor([[True, True], [False, False]])
    F.scaled_dot_product_attention(query, key, key, mask).sum().backward()
    assert query.grad[0].all() and not query.grad[1].any() and key.grad.isfinite().all()


def test_pooling_favours_the_first_maximum_and_skips_empty_windows():
    def gradient(x, *options):
        return tk.func.grad(lambda x: F.max_pool1d(x, *options).sum())(x).tolist()

    assert gradient(tk.ones(1, 4), 2) == [[1, 0, 1, 0]]
    assert gradient(tk.ones(1, 1), 2, 1, 1, 2) == [[0]]


def test_the_gradients_of_a_convolution_in_many_blocks():
    x, weight = _table("x", 20, 8, 64, 64), _table("weight", 4, 4, 3, 3)
    y, pull = tk.func.vjp(lambda x, w: F.conv2d(x, w, padding=1, groups=2), x, weight)
    seed = _table("seed", *y.shape)
    # The convolution is linear in each, so either's product with its gradient is the loss.
    for primal, gradient in zip((x, weight), pull(seed), strict=True):
        assert tk.allclose((primal * gradient).sum(), (y * seed).sum(), 1e-10)


@pytest.mark.parametrize("convolve", [F.conv2d, F.conv_transpose2d])
@pytest.mark.parametrize("in_dims", [(0, None), (None, 0), (0, 0)])
@pytest.mark.parametrize("size", [0, 1])
def test_convolutions_of_the_smallest_batches(convolve, in_dims, size):
    operands = _table("x", 1, 2, 4, 4), _table("weight", 2, 2, 3, 3)
    pairs = zip(operands, in_dims, strict=True)
    batch = [x if dim is None else x.expand(size, *x.shape) for x, dim in pairs]
    gradient = tk.func.grad(lambda x, w: convolve(x, w).square().sum(), (0, 1))
    for each, one in zip(tk.vmap(gradient, in_dims)(*batch), gradient(*operands), strict=True):
        assert each.shape == (size, *one.shape) and tk.allclose(each, one)
