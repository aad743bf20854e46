"""A module trains on lazy data, which each step reads once."""

import copy

import dask.array as da
import numpy as np
import pytest

import tensorkit as tk
import tensorkit.nn.functional as F
from tensorkit import nn, optim

ROWS = np.random.default_rng(0).normal(size=(12, 4))


@pytest.fixture
def reads():
    return []


@pytest.fixture
def lazy_rows(reads):
    def read(block):
        reads.append(len(block))
        return block

    array = da.from_array(ROWS, (5, 4)).map_blocks(read, meta=np.empty((0, 0)), name="read")
    return tk.from_dask(array, dtype=tk.float64)


class Signs(optim.Optimizer):
    def __init__(self, params):
        super().__init__(params, {})

    def step(self, closure=None):
        loss = closure and closure()
        for param in self.param_groups[0]["params"]:
            param.data -= 0.01 * param.grad.sign()
        return loss


def trained(model, rows, make, style):
    optimizer, losses = make(model.parameters()), []

    def closure():
        optimizer.zero_grad(set_to_none=style != "accumulate")
        for part in rows.split(6) if style == "accumulate" else [rows]:
            loss = F.mse_loss(model(part[:, :3]), part[:, 3:])
            loss.backward()
        if style == "clip":
            nn.utils.clip_grad_norm_(model.parameters(), 0.1)
            nn.utils.clip_grad_value_(model.parameters(), 0.02)
        return loss

    for _ in range(2):
        if style in ("closure", "clip"):
            losses.append(optimizer.step(closure).item())
        else:
            closure()
            optimizer.step()
    return tk.cat([tk.tensor(losses, dtype=tk.float64), *(x.flatten() for x in model.parameters())])


def network():
    tk.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 5), nn.LayerNorm(5), nn.Tanh(), nn.Linear(5, 1)).double()


@pytest.mark.parametrize(
    ("make", "style"),
    [
        (optim.AdamW, "plain"),
        (optim.SGD, "accumulate"),
        (optim.Adam, "clip"),
        (Signs, "plain"),
        (Signs, "closure"),
        (lambda params: optim.LBFGS(params, max_iter=1), "closure"),
    ],
)
def test_a_step_reads_each_block_once(make, style, lazy_rows, reads):
    expected = trained(network(), tk.from_numpy(ROWS), make, style)
    assert tk.allclose(trained(network(), lazy_rows, make, style), expected, 1e-9, 1e-12)
    assert sorted(reads) == [2, 2, 5, 5, 5, 5]


def test_batch_norm_is_refused_and_keeps_its_statistics(lazy_rows, reads):
    layer = nn.BatchNorm1d(4).double()
    before = repr(copy.deepcopy(layer.state_dict()))
    with pytest.raises(tk.TensorkitError, match=r"batch_norm .* Dask tensor; call \.compute"):
        layer(lazy_rows)
    assert repr(layer.state_dict()) == before and not reads


def test_a_classifier_has_the_loss_and_gradients_of_eager_rows(lazy_rows):
    model = nn.Sequential(nn.Linear(4, 3), nn.Dropout()).double().eval()
    criterion, labels = nn.CrossEntropyLoss(tk.arange(1.0, 4).double()), tk.arange(12) % 3
    labels[5] = -100
    losses = [criterion(model(rows), labels) for rows in (lazy_rows, tk.tensor(ROWS))]
    lazy, eager = (tk.autograd.grad(loss, model[0].weight)[0] for loss in losses)
    assert losses[0].item() == pytest.approx(losses[1].item())
    assert lazy.compute().allclose(eager)
    with pytest.raises(IndexError, match="needs each target to be a class"):
        criterion(model(lazy_rows), labels + 1).item()
    with pytest.raises(NotImplementedError, match="cannot draw for a Dask tensor"):
        model.train()(lazy_rows)
