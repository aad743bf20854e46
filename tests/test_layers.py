"""What recorded answers cannot show about `nn.functional`: blocks, memory, chance and warnings."""

import tracemalloc

import numpy as np
import pytest
import threadpoolctl

import tensorkit as tk
from tensorkit._backends import generated
from tensorkit._kernels import attention, convolution, sliding

F = tk.nn.functional


def _normal(*shape):
    return tk.from_numpy(np.random.default_rng(shape).standard_normal(shape))


_IMAGE, _HEADS = _normal(3, 4, 7, 9), _normal(2, 3, 7, 4)
_CALLS = {
    "conv2d": lambda: F.conv2d(_IMAGE, _normal(6, 2, 3, 2), _normal(6), (2, 1), (5, 3), (1, 2), 2),
    "conv1d": lambda: F.conv1d(_IMAGE[0], _normal(2, 7, 4), padding="same"),
    "transposed": lambda: F.conv_transpose2d(_IMAGE, _normal(4, 3, 3, 2), None, 2, 2, 1, 2, 3),
    "max_pool2d": lambda: F.max_pool2d(_IMAGE, 3, 2, 1),
    "avg_pool2d": lambda: F.avg_pool2d(_IMAGE, 3, 2, 1),
    "causal": lambda: F.scaled_dot_product_attention(_HEADS, _HEADS[0], _HEADS, is_causal=True),
    "few keys": lambda: F.scaled_dot_product_attention(
        _HEADS * 999, _HEADS[..., :3, :], _HEADS[..., :3, :], _normal(3), is_causal=True
    ),
    "masked": lambda: F.scaled_dot_product_attention(
        _HEADS, _HEADS, _HEADS, _normal(2, 1, 7, 7) > 1
    ),
}


@pytest.mark.parametrize("size", [1, 2, 5, 150])
@pytest.mark.parametrize("name", _CALLS)
def test_blocks_give_what_the_whole_gives(name, size, monkeypatch, set_threads):
    whole, blas = _CALLS[name](), threadpoolctl.threadpool_info()
    monkeypatch.setattr(generated, "is_enabled", False)
    monkeypatch.setattr(sliding, "BLOCK", size)
    for module, fewest in ((attention, "_FEWEST_QUERIES"), (convolution, "_FEWEST_WINDOWS")):
        monkeypatch.setattr(module, "_BUDGET", size)
        monkeypatch.setattr(module, fewest, size)
    set_threads(2)
    np.testing.assert_allclose(_CALLS[name](), whole, rtol=1e-10, atol=1e-10)
    assert threadpoolctl.threadpool_info() == blas


@pytest.mark.parametrize(
    "call",
    [
        lambda: F.conv2d(tk.ones(1, 1, 300, 300), tk.ones(1, 1, 15, 15)),
        lambda: F.conv_transpose2d(tk.ones(1, 1, 300, 300), tk.ones(1, 1, 13, 13)),
        lambda: F.scaled_dot_product_attention(*[tk.ones(4096, 2)] * 3),
    ],
)
def test_extra_memory_is_bounded(call, set_threads):
    """Each would take 60 MB in one piece."""
    set_threads(2)
    tracemalloc.start()
    try:
        call()
        assert tracemalloc.get_traced_memory()[1] < 12e6
    finally:
        tracemalloc.stop()


def test_dropout_keeps_the_mean_and_follows_the_seed(device):
    def dropped():
        tk.manual_seed(0)
        return F.dropout(tk.ones(10_000, device=device.name), 0.75)

    assert dropped().cpu().unique().tolist() == [0, 4]
    assert abs(dropped().mean().item() - 1) < 0.07  # Four standard errors.
    assert tk.equal(dropped(), dropped())


def test_a_loss_warns_the_line_that_makes_it_broadcast():
    with pytest.warns(UserWarning, match=r"shape \(2, 1\) against a target") as caught:
        assert F.mse_loss(tk.tensor([[1.0], [3.0]]), tk.tensor([1.0, 3.0])).item() == 2
    assert caught[0].filename == __file__


def test_a_refused_batch_norm_updates_nothing():
    mean, variance = tk.zeros(2), tk.ones(1).expand(2)
    with pytest.raises(tk.TensorkitError, match="share memory"):
        F.batch_norm(tk.ones(3, 2), mean, variance, training=True)
    assert mean.tolist() == [0, 0]


def test_half_precision_layers_mix_no_dtypes_under_strict_promotion():
    x, labels = tk.ones(2, 2).half(), tk.tensor([0, 1])
    with tk.promotion("strict"):
        results = [
            F.batch_norm(x, tk.zeros(2), tk.ones(2), x[0], x[0], training=True),
            F.cross_entropy(x, labels, x[0], label_smoothing=0.5),
            F.avg_pool2d(x[None], 2, ceil_mode=True),
            F.embedding(labels, x.clone(), max_norm=1.0),
            F.scaled_dot_product_attention(x, x, x, x > 0, 0.5),
            F.embedding_bag(labels[None], x, mode="mean"),
            F.group_norm(x, 1, tk.ones(2)),
            F.interpolate(x[None, None], 3, mode="bicubic"),
            F.grid_sample(x[None, None], x[None, None], padding_mode="reflection"),
            F.ctc_loss(x, labels[1:], [2], [1]),
            F.gumbel_softmax(x, hard=True),
        ]
    assert {result.dtype for result in results} == {tk.float16}


@pytest.mark.parametrize(
    "call",
    [
        "F.layer_norm(x, (3,))",
        "F.rms_norm(x, (3,))",
        "F.batch_norm(x, None, None, training=True)",
        "F.one_hot(index)",
        "x.scatter(0, index, x)",
        "x.scatter_reduce(0, index, x, 'amax')",
        "x.index_add(0, index[:, 0], x)",
        "x.masked_scatter(x > 0, x)",
    ],
)
def test_a_transposed_input_gives_a_contiguous_result_as_in_pytorch(call):
    names = {"F": F, "x": tk.ones(3, 2).T, "index": tk.ones(3, 2).long().T}
    assert eval(call, names).is_contiguous()


_NORMS = {
    "layer_norm": lambda x: F.layer_norm(x, x.shape[1:]),
    "batch_norm": lambda x: F.batch_norm(x.T, None, None, training=True).T,
}


@pytest.mark.parametrize("name", _NORMS)
@pytest.mark.parametrize("rows", [2, 1100])
@pytest.mark.parametrize("size", [1e20, 1e33])
def test_a_norm_is_right_where_the_variance_overflows_float32(name, rows, size, device):
    x, weights = (_normal(rows, 64) * size).float().to(device.name), _normal(64).to(device.name)
    found = []
    for leaf in (x.clone().requires_grad_(), x.double().requires_grad_()):
        result = _NORMS[name](leaf).double()
        found.append([result, tk.autograd.grad((result * weights).sum(), leaf)[0].double() * size])
    for actual, expected in zip(*found, strict=True):
        assert actual.allclose(expected, 1e-5, 1e-5)


@pytest.mark.parametrize("name", _NORMS)
@pytest.mark.parametrize("rows", [2, 1100])
def test_a_norm_is_nan_where_the_variance_overflows_float64(name, rows):
    assert _NORMS[name](_normal(rows, 64) * 1e200).isnan().all()


@pytest.mark.parametrize(
    ("name", "shape", "sides"),
    [
        ("dropout1d", (40, 50, 3), 1), ("dropout1d", (2000, 3), 1),
        ("dropout2d", (40, 50, 2, 3), 2), ("dropout3d", (40, 50, 2, 1, 3), 3),
        ("dropout3d", (2000, 2, 1, 3), 3),
    ],
)  # fmt: skip
def test_dropout_by_channels_keeps_or_drops_each_whole(name, shape, sides):
    tk.manual_seed(0)
    x = tk.ones(shape, requires_grad=True)
    y = getattr(F, name)(x, 0.75)
    channels = y.detach().flatten(-sides)
    assert channels.amin(-1).equal(channels.amax(-1))
    assert channels.unique().tolist() == [0, 4]
    assert (channels == 0).float().mean().item() == pytest.approx(0.75, abs=0.04)
    assert tk.autograd.grad(y.sum(), x)[0].equal(y)


def test_gumbel_softmax_draws_classes_by_their_probabilities():
    chances, found = tk.tensor([0.0, 0.1, 0.3, 0.6]), []
    logits = chances.log().expand(5000, 4).clone().requires_grad_()
    for hard in (True, False):
        tk.manual_seed(0)
        draws = F.gumbel_softmax(logits, 0.5, hard)
        found.append((draws.detach(), tk.autograd.grad(draws[:, 1].sum(), logits)[0]))
    (one_hot, through_hard), (soft, through_soft) = found
    assert one_hot.equal(F.one_hot(soft.argmax(1), 4).float())
    assert one_hot.mean(0).allclose(chances, atol=0.025)
    assert through_hard.equal(through_soft)
    assert through_soft.any()


def test_the_gradient_of_ctc_has_derivatives_at_uneven_lengths():
    def loss(scores):
        return F.ctc_loss(scores.log_softmax(2), tk.tensor([[1, 1], [2, 0]]), [5, 3], [2, 1])

    scores = _normal(5, 2, 3).double().requires_grad_()
    assert tk.autograd.gradcheck(tk.func.grad(loss), (scores,))


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_a_batch_is_resized_and_sampled_as_each_image_is(mode):
    """One small image takes the kernel for few terms, and the batch takes SciPy's."""
    images, grids = _normal(300, 2, 3, 4).double(), _normal(300, 2, 3, 2).double()
    resized, sampled = F.interpolate(images, (5, 7), mode=mode), F.grid_sample(images, grids, mode)
    for one in (slice(1), slice(299, None)):
        assert resized[one].allclose(F.interpolate(images[one], (5, 7), mode=mode), 0, 1e-13)
        assert sampled[one].allclose(F.grid_sample(images[one], grids[one], mode), 0, 1e-13)
