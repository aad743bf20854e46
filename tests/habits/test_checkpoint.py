"""`checkpoint` gives the gradients of a plain call, and keeps none of its tensors."""

import weakref

import pytest

import tensorkit as tk
from tensorkit.nn import functional as F
from tensorkit.testing import assert_close
from tensorkit.utils.checkpoint import checkpoint, checkpoint_sequential


def plain(function, *args, **kwargs):
    return function(*args, **kwargs)


def closes_over_weights(call, x, w):
    return call(lambda data: (data * w).sin(), x.detach())


def one_input_follows_from_another(call, x, w):
    hidden = (x * w).exp()
    hidden.register_hook(lambda grad: grad * 2)
    return call(lambda h: (h * w).tanh() * h, hidden) + hidden


def returns_a_nest(call, x, w):
    def block(x, *, scale):
        y = (x * w).sin()
        return {"a": [x.cos() * scale, x], "b": (y, y[:1], x[1:], x.argmax(), None, x * x)}

    result = call(block, x, scale=3)
    return result["a"][0] * result["a"][1] + result["b"][0] + result["b"][1] + result["b"][2].sum()


def draws(call, x, w):
    return call(lambda x: F.dropout(x.repeat(9) * w[0], 0.5), x) * tk.rand(27)


def is_nested(call, x, w):
    return call(lambda x: call(lambda y: (y * w).sin(), x.exp()).cos(), x)


def writes_to_its_argument(call, x, w):
    return call(lambda y: y.mul_(w).sin(), x * 2)


def has_its_result_written_to(call, x, w):
    return call(lambda x: x.sin() * w, x).mul_(w)


@pytest.mark.parametrize(
    "program",
    [
        closes_over_weights, one_input_follows_from_another, returns_a_nest, draws, is_nested,
        writes_to_its_argument, has_its_result_written_to,
    ],
)  # fmt: skip
def test_first_and_second_derivatives(program):
    def outcome(call):
        tk.manual_seed(0)
        x, w = (tk.randn(3, dtype=tk.float64, requires_grad=True) for _ in range(2))
        program(call, x, w).sum().backward()
        (first,) = tk.autograd.grad(program(call, x, w).square().sum(), w, create_graph=True)
        return x.grad, w.grad, first, tk.autograd.grad(first.sum(), w), tk.rand(1)

    expected = outcome(plain)
    for _ in range(6):  # With plans too.
        assert_close(outcome(checkpoint), expected)


def test_transforms():
    def loss(call):
        return lambda x: call(lambda y: y.sin() * x, x).sum()

    x = tk.rand(2, 3)
    for transform in (
        tk.func.grad,
        tk.func.hessian,
        lambda f: tk.vmap(tk.func.grad(f)),
        tk.compile,
    ):
        assert_close(transform(loss(checkpoint))(x), transform(loss(plain))(x))


def test_nothing_within_is_kept():
    arrays = []

    def block(x):
        hidden = x.exp()
        arrays.append(weakref.ref(hidden._data))
        return hidden.sin()

    result = checkpoint(block, tk.ones(2, requires_grad=True), use_reentrant=False).sum()
    assert [array() for array in arrays] == [None]
    result.backward(retain_graph=True)
    result.backward()
    assert [array() for array in arrays] == [None] * 3
    with pytest.raises(RuntimeError, match="checkpoint a second time"):
        result.backward()


def test_a_second_run_that_would_differ_is_refused():
    x = tk.ones(2, requires_grad=True) * 1
    result = checkpoint(tk.exp, x)
    x += 1
    with pytest.raises(RuntimeError, match="changed in place"):
        result.sum().backward()
    weights = [tk.ones(2, requires_grad=True) for _ in range(2)]
    result = checkpoint(lambda: weights.pop().sin())
    with pytest.raises(RuntimeError, match="must do the same each time"):
        result.sum().backward()


def test_sequential():
    model = tk.nn.Sequential(*[tk.nn.Linear(2, 2) for _ in range(5)])
    x, weights = tk.ones(1, 2), list(model.parameters())
    expected = tk.autograd.grad(model(x).sum(), weights)
    assert_close(tk.autograd.grad(checkpoint_sequential(model, 2, x).sum(), weights), expected)
