"""Attention, the norms and cross entropy against their definitions, on odd shapes and layouts."""

import tracemalloc
from functools import partial

import numpy as np
import pytest

import tensorkit as tk
from tests.native.twins import compare, random_tensor

F = tk.nn.functional
pytestmark = pytest.mark.usefixtures("vector_bytes")


def _draws(count):
    for seed in range(count):
        rng = np.random.default_rng(seed)
        yield rng, partial(random_tensor, rng, dtype=["float32", "float64"][seed % 3 == 2])


def test_attention():
    for rng, draw in _draws(24):
        queries, keys = rng.choice([1, 5, 17, 97, 300, 530], 2).tolist()
        depth, features = rng.choice([1, 3, 16, 37], 2).tolist()
        batch = [(), (2,), (2, 2)][rng.integers(3 if queries * keys < 9000 else 1)]
        shared = batch[1:] if rng.random() < 0.3 else batch
        tensors = [draw((*batch, queries, depth)), draw((*shared, keys, depth))]
        tensors.append(draw((*shared, keys, features)))
        mask = draw([(keys,), (queries, 1), (*batch, queries, keys)][rng.integers(3)])
        mask = [None, mask > 0.5, mask, mask.masked_fill(mask < 0, -np.inf)][rng.integers(4)]
        options = {"attn_mask": mask, "is_causal": bool(rng.integers(2))}
        compare(partial(F.scaled_dot_product_attention, **options), *tensors, ulps=256)


@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf, -1e30, 1e30])
def test_attention_with_a_special_value_in_its_mask(special):
    _, draw = next(_draws(1))
    mask = draw((7, 300))
    mask[2], mask[4, 280], mask[5, :256] = special, special, special
    attend = partial(F.scaled_dot_product_attention, attn_mask=mask)
    compare(attend, draw((7, 4)), draw((300, 4)), draw((300, 3)))


def test_attention_holds_no_weights_for_its_backward_pass():
    x = tk.ones(1, 2048, 8, requires_grad=True)
    tracemalloc.start()
    try:
        F.scaled_dot_product_attention(x, x, x, is_causal=True).sum().backward()
        assert tracemalloc.get_traced_memory()[1] < 4e6  # The weights would take 17 MB.
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("specials", [0, 1])
def test_norms_of_rows(specials):
    for rng, draw in _draws(9):
        shape = [(7,), (3, 11), (1100,), (32,)][rng.integers(4)]
        x = draw((*rng.choice([1, 3, 23], 2), *shape), specials=specials).contiguous()
        compare(lambda x, w, b: F.layer_norm(x, w.shape, w, b), x, draw(shape), draw(shape))
        compare(lambda x, w: F.rms_norm(x, w.shape, w), x, draw(shape))
        compare(partial(F.layer_norm, normalized_shape=shape), x)


def _tracking(norm, x, weight, bias):
    running = [tk.ones_like(weight.detach()) for _ in range(2)]
    return tk.cat([each.flatten() for each in (norm(x, *running, weight, bias, True), *running)])


@pytest.mark.parametrize("specials", [0, 1])
def test_norms_of_channels(specials):
    for rng, draw in _draws(9):
        sides = [(4,), (5, 7), (1100,), (2, 3, 3)][rng.integers(4)]
        x = draw((rng.choice([1, 3]), 6, *sides), specials=specials).contiguous()
        for norm in (F.batch_norm, F.instance_norm):
            compare(partial(_tracking, norm), x, draw((6,)), draw((6,)))
        compare(lambda x, w, b: F.group_norm(x, 2, w, b), x, draw((6,)), draw((6,)))
        compare(partial(F.group_norm, num_groups=6), x)


@pytest.mark.parametrize("dtype", [tk.float32, tk.float64])
def test_a_norm_keeps_its_digits_beside_a_large_mean(dtype):
    x = (tk.arange(64, dtype=dtype) % 2 + 0.25 / tk.finfo(dtype).eps).view(1, 1, 64)
    for result in (F.layer_norm(x, (64,), eps=0), F.group_norm(x, 1, eps=0)):
        assert result.flatten().tolist() == [-1, 1] * 32


@pytest.mark.parametrize("specials", [0, 2])
def test_cross_entropy(specials):
    for rng, draw in _draws(12):
        rows, classes = rng.choice([1, 5, 70]), rng.choice([1, 3, 16, 33, 2100])
        labels = tk.tensor(rng.integers(classes, size=2 * rows))[::2]
        options = [{}, {"label_smoothing": 0.2}, {"ignore_index": 0}][rng.integers(3)]
        loss = partial(F.cross_entropy, target=labels, reduction="none", **options)
        compare(loss, draw((rows, classes), specials=specials) * 30)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True),
        lambda x: F.layer_norm(x, (5,), x[0, 0], x[0, 1]),
        lambda x: F.batch_norm(x, None, None, x[0, :, 0], None, True),
        lambda x: F.cross_entropy(x[0], tk.tensor([4, 0, 1]), label_smoothing=0.1),
    ],
)
def test_gradients_of_gradients_and_batches_of_them(function):
    x = random_tensor(np.random.default_rng(0), (2, 3, 5), "float64").contiguous()
    compare(function, x, order=2, ulps=1024)
    by_rows = tk.autograd.functional.jacobian(function, x)
    for jacobian in (tk.func.jacrev, tk.func.jacfwd):
        tk.testing.assert_close(jacobian(function)(x), by_rows)
