"""Derivatives and composites that run as one loop give what their separate ops give."""

import numpy as np
import pytest

import tensorkit as tk
from tests.generated.conftest import noted_runs, numpy_alone

F = tk.nn.functional
# With the number of generated routines that a call and its backward pass may take.
SOURCES = {
    "F.gelu(x)": 2, "F.silu(x.half())": 7, "x / row": 2, "x.softmax(0)": 2, "x.var(1)": 2,
    "x.amax(-1)": 2, "x.norm(dim=0)": 2, "tk.atan2(x, y)": 2, "F.leaky_relu(x, 0.3)": 2,
    "x.clamp(y, row)": 2, "F.mse_loss(x, y)": 2, "F.huber_loss(x, y, 'none', 0.5)": 2,
    "F.binary_cross_entropy_with_logits(x, y, row.detach())": 2, "F.normalize(x)": 2,
    "F.smooth_l1_loss(x, x.detach() / 2)": 3, "F.mse_loss(x, x)": 3, "F.dropout(x, 0.3)": 3,
}  # fmt: skip


def _leaves(place="cpu"):
    values = np.random.default_rng(0).standard_normal((2, 203, 203)).astype(np.float32)
    parts = {"x": values[0].T, "y": values[1], "row": values[1, 0] + 3}
    return {name: tk.tensor(part).to(place).requires_grad_() for name, part in parts.items()}


def _with_gradients(source, place):
    leaves = _leaves(place)
    tk.manual_seed(0)
    result = eval(source, {"tk": tk, "F": F} | leaves)
    seed = tk.from_numpy(
        np.cos(np.arange(result.numel())).astype(result.detach().cpu().numpy().dtype)
    )
    result.backward(seed.reshape(result.shape).to(place))
    return [
        x if x is None else x.detach().cpu() for x in (result, *[x.grad for x in leaves.values()])
    ]


@pytest.mark.parametrize("source", SOURCES)
def test_few_loops_give_the_same(source, place, loops, monkeypatch):
    with numpy_alone():
        expected = _with_gradients(source, "cpu")
    runs = noted_runs(monkeypatch)
    first = _with_gradients(source, place)
    assert 0 < len(runs) <= SOURCES[source]
    for actual, wanted in zip(first, expected, strict=True):
        scale = 0 if wanted is None else wanted.abs().max().item()
        tolerance = 2e-3 if "half" in source else 1e-5
        tk.testing.assert_close(actual, wanted, rtol=tolerance, atol=tolerance * scale / 10)
    for _ in range(7):  # By now it has plans.
        again = _with_gradients(source, place)
    tk.testing.assert_close(again, first, rtol=0, atol=0)


def test_options_are_not_mixed_up():
    x = tk.full((40_000,), -1.0, requires_grad=True)
    for slope in (0.5, 0.25, 2, 0.0):
        assert set(tk.autograd.grad(F.leaky_relu(x, slope).sum(), x)[0].tolist()) == {slope}


def test_a_fused_loss_has_a_second_derivative():
    x, y, _ = _leaves().values()
    (slope,) = tk.autograd.grad(F.mse_loss(x, y, reduction="sum"), x, create_graph=True)
    assert tk.autograd.grad(slope.sum(), y)[0].unique().tolist() == [-2]
    value, tangent = tk.func.jvp(lambda x: F.mse_loss(x, y), (x,), (x - y,))
    assert tangent.item() == pytest.approx(2 * value.item(), rel=1e-5)


def test_a_fused_loss_still_warns_and_refuses():
    x, y, row = _leaves().values()
    for _ in range(2):
        with pytest.warns(UserWarning, match="broadcasts"):
            F.mse_loss(x, row)
    with pytest.raises(ValueError, match="positive delta"):
        F.huber_loss(x, y, delta=0)


def test_a_write_matters_only_where_it_does_in_pytorch(loops):
    """The fused loss keeps its operands. Op by op, only their difference is kept."""
    x, y = _leaves()["x"], tk.zeros(203, 203)
    absolute, squared = F.l1_loss(x, y), F.mse_loss(x, y)
    y += 1
    absolute.backward()
    with pytest.raises(tk.TensorkitError, match="changed in place"):
        squared.backward()
