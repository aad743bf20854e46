"""A whole program on jagged tensors gives PyTorch's results."""

import numpy as np
import torch

import tensorkit as tk

LENGTHS, FEATURES, HIDDEN = (3, 7, 1, 5), 6, 4


def _pooling(T):
    F, rng = T.nn.functional, np.random.default_rng(7)
    shapes = [(HIDDEN, FEATURES), (HIDDEN,), (len(LENGTHS), 1, HIDDEN)]
    shapes += [(length, FEATURES) for length in LENGTHS]
    leaves = [T.tensor(rng.standard_normal(s, np.float32), requires_grad=True) for s in shapes]
    weight, bias, shift, *rows = leaves
    hidden = F.linear(T.nested.as_nested_tensor(rows, layout=T.jagged), weight)
    hidden = F.silu(hidden + bias + shift)
    # PyTorch cannot differentiate a ragged mean, so this goes through padding.
    padded = T.nested.to_padded_tensor(hidden, 0.0, (len(LENGTHS), max(LENGTHS), HIDDEN))
    loss = F.mse_loss(padded.sum(1) / hidden.offsets().diff()[:, None], T.ones(4, HIDDEN))
    loss.backward()
    with T.no_grad():
        doubled = T.nested.nested_tensor_from_jagged(hidden.values() * 2, hidden.offsets())
        ids = T.nested.nested_tensor([T.arange(n) for n in LENGTHS], layout=T.jagged)
        ragged = [hidden, F.softmax(hidden, dim=1), doubled + hidden, ids / 50]
        dense = [loss, padded, hidden.mean(1), hidden.sum(1), hidden.offsets(), hidden.unbind()[1]]
    return [*dense, *(x.values() for x in ragged), *(leaf.grad for leaf in leaves)]


def test_pooling():
    for ours, theirs in zip(_pooling(tk), _pooling(torch), strict=True):
        np.testing.assert_allclose(ours.detach(), theirs.detach(), 1e-5, 1e-6, strict=True)
