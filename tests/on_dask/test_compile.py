"""`tk.compile` on Dask tensors, against the same function on the CPU."""

import copy

import pytest

import tensorkit as tk
from tensorkit._backends import generated
from tensorkit._backends.devices import CPU
from tests.on_dask.harness import computing_forbidden, is_lazy, lazy


def operands():
    return tk.arange(16.0).reshape(4, 4) / 8, tk.tensor([4.0, 3, 2, 1]), tk.tensor([1.0, 2, 3, 5])


def tasks(tensor):
    return len(tensor.__dask_graph__())


def test_a_chain_and_its_gradient_are_one_task_for_each_block():
    if not generated.can_run_on(CPU):
        pytest.skip("generated loops are off")
    x = lazy(operands()[0]).requires_grad_()
    seed = x.detach()
    with computing_forbidden():
        y = tk.compile(lambda x: (x.sin() * x + 2).tanh() * 0.25)(x)
        (grad,) = tk.autograd.grad(y, x, seed)
    assert tasks(y) == tasks(grad) == tasks(x) + 4


@pytest.mark.parametrize(
    "function",
    [
        lambda x, row, plain: [(x * row).sin() * plain + 2.5],
        lambda x, row, plain: [x * 5.0, x * 7.0, (x * 2).sum(0) * row],
        lambda x, row, plain: [x * plain.sum(), x * plain.softmax(0)],
        lambda x, row, plain: [x * (plain * 2)[:, None]],
        lambda x, row, plain: [small := plain * 2, x + small],
        lambda x, row, plain: [small := row * 2, x + small],
        lambda x, row, plain: [(x * 2).compute() + 1, (x * 3).persist() + 1],
        lambda x, row, plain: [copy.copy((x * 2).detach()) * row],
        lambda x, row, plain: [tk.from_dask((x.detach() * 2).to_dask()).compute() * plain],
    ],
)
def test_values_and_gradients(function):
    def outcome(function, x, row, plain):
        leaves = [each.requires_grad_() for each in (x, row, plain)]
        results = function(*leaves)
        loss = sum(result.square().sum() for result in results)
        return [*results, *tk.autograd.grad(loss, leaves, materialize_grads=True)]

    def on_dask(function):
        x, row, plain = operands()
        return outcome(function, lazy(x, ((1, 3), (2, 2))), lazy(row, 3), plain)

    actual = on_dask(tk.compile(function))
    assert list(map(is_lazy, actual)) == list(map(is_lazy, on_dask(function)))
    for found, expected in zip(actual, outcome(function, *operands()), strict=True):
        assert found.shape == expected.shape
        assert found.compute().allclose(expected, 1e-4, 1e-4)
