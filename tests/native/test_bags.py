"""Weighted sums of rows, and sums over alignments, against their NumPy twins."""

import numpy as np
import pytest

import tensorkit as tk
from tensorkit.nn import functional as F
from tests.native.twins import compare, random_tensor

pytestmark = pytest.mark.usefixtures("vector_bytes")


@pytest.mark.parametrize(("width", "dtype"), [(8, "float64"), (37, "float32")])
def test_embedding_bag(width, dtype):
    rng = np.random.default_rng(width)
    indices, offsets = tk.tensor(rng.integers(50, size=700)), tk.tensor([0, 0, 1, 9, 26, 700])
    table, shares = random_tensor(rng, (50, width), dtype, 2), random_tensor(rng, (700,), dtype)

    def pooled(table, shares):
        return F.embedding_bag(indices, table, offsets, mode="sum", per_sample_weights=shares)

    compare(pooled, table, shares)


def test_resizing():
    image = random_tensor(np.random.default_rng(0), (2, 3, 19, 23))
    compare(lambda x: F.interpolate(x, (41, 23), mode="bicubic"), image)


@pytest.mark.parametrize("longest", [0, 1, 6])
def test_ctc(longest):
    rng = np.random.default_rng(longest)
    labels, scores = tk.tensor(rng.integers(1, 3, (3, 6))), random_tensor(rng, (9, 3, 4), "float64")
    scores[2, 1, 1] = -tk.inf

    def loss(x):
        return F.ctc_loss(x, labels, [9, 7, 2], [longest, longest // 2, longest], 0, "none", True)

    compare(loss, scores)
