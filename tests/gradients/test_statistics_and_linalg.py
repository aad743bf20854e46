"""Derivatives where the samples do not reach: zeros, ties, singular and oblong matrices."""

import math

import pytest

import tensorkit as tk
from tests.gradients.harness import STEP, inner, noise

INDEX = tk.tensor([0, 2, 0, 0, 2, 0])
ZEROS = [[2.0, 0.0, 3.0, 0.5, 4.0, 1.5], [0.0, 2.0, 0.0, 3.0, 0.0, 0.0]]


def _generic(*shape):
    return noise("point", shape, tk.float64, -1, 1).tolist()


def _hermitian(x):
    return x @ x.mH + tk.eye(3)


SMOOTH = {
    "prod": (lambda x: x.prod(1), ZEROS),
    "prod of all": (lambda x: x[:, :2].prod(), ZEROS),
    "cumprod": (lambda x: x.cumprod(1), ZEROS),
    "scatter prod": (lambda x: x[0, :3].scatter_reduce(0, INDEX, x[1], "prod"), ZEROS),
    "scatter prod alone": (
        lambda x: x[1, :3].scatter_reduce(0, INDEX, x[0], "prod", include_self=False),
        ZEROS,
    ),
    "scatter multiply": (lambda x: x[0].scatter(0, INDEX, x[1], reduce="multiply"), ZEROS),
    "cholesky": (lambda x: tk.linalg.cholesky(_hermitian(x)), _generic(2, 3, 3)),
    "upper cholesky": (lambda x: tk.linalg.cholesky(_hermitian(x), upper=True), _generic(3, 3)),
    "tall norm": (lambda x: tk.linalg.norm(x, 2), _generic(4, 2)),
    "wide norm": (lambda x: tk.linalg.norm(x, -2), _generic(2, 4)),
    "nuclear norm": (lambda x: x.norm("nuc", (2, 0)), _generic(3, 2, 4)),
    "odd irfft": (lambda x: tk.fft.irfft(x, 7, norm="forward"), _generic(2, 4)),
    "windows": (lambda x: x.unfold(0, 3, 1), _generic(5, 2)),
}
REAL_ONLY = {
    "singular det": (tk.det, [[1.0, 2.0, 0.0], [2.0, 4.0, 0.0], [1.0, 0.0, 3.0]]),
    "quantile by q": (lambda x: x[0].quantile(x[1, :2].sigmoid()), _generic(2, 5)),
}


@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, dtype) for name in SMOOTH for dtype in (tk.float64, tk.complex128)]
    + [(name, tk.float64) for name in REAL_ONLY],
)
def test_three_orders_and_vmap(name, dtype):
    function, values = (SMOOTH | REAL_ONLY)[name]
    x = tk.tensor(values, dtype=dtype)
    if dtype.is_complex:
        x = x * noise("phase", x.shape, dtype)

    def loss(x):
        result = function(x)
        return inner(noise("weight", result.shape, result.dtype, -1, 2), result)

    def along(f, v):
        return lambda x: inner(tk.func.grad(f)(x), v)

    batch = tk.stack([x, x * 1.25])
    looped = tk.stack([tk.func.grad(loss)(each) for each in batch])
    assert tk.allclose(tk.vmap(tk.func.grad(loss))(batch), looped)
    f = loss
    # A singular value is not smooth at zero, which shows in the third order.
    for order in range(2 if name == "singular det" else 3):
        v = noise(f"direction {order}", x.shape, dtype, -1, 1)
        expected = (f(x + STEP * v) - f(x - STEP * v)) / (2 * STEP)
        assert tk.allclose(tk.func.jvp(f, (x,), (v,))[1], expected, 1e-6, 1e-6), order
        f = along(f, v)
        assert tk.allclose(f(x), expected, 1e-6, 1e-6), order


def _largest(x, include_self):
    return x[:1].scatter_reduce(0, tk.tensor([0, 0, 0]), x[1:], "amax", include_self=include_self)


@pytest.mark.parametrize(
    ("function", "values", "expected"),
    [
        (tk.std, [0.1, 0.1, 0.1], [0, 0, 0]),
        (lambda x: x.var().add_(1), [1, 3], [-2, 2]),
        *[(lambda x, p=p: x.norm(p), [0, 0], [0, 0]) for p in (0, 0.5, 1, 2, 3, -1, math.inf)],
        (lambda x: x.norm(0.5), [0, 4], [0, 1]),
        (lambda x: x.norm(math.inf), [2, -2, 1], [0.5, -0.5, 0]),
        (lambda x: tk.cdist(x, x, compute_mode="use_mm_for_euclid_dist"), [[0], [3]], [[-2], [2]]),
        (tk.median, [2, 1, 2, 5], [0.5, 0, 0.5, 0]),
        (lambda x: x.cummax(0).values, [1, 3, 3, 2], [1, 1, 2, 0]),
        (lambda x: x.logcumsumexp(0), [0, 1000, -1000], [1, 2, 0]),
        (lambda x: _largest(x, True), [2, 2, 1, 0], [0.5, 0.5, 0, 0]),
        (lambda x: _largest(x, False), [2, 2, 1, 2], [0, 0.5, 0, 0.5]),
        (tk.det, [[0, 0], [0, 3]], [[3, 0], [0, 0]]),
    ],
)
def test_ties_and_zeros(function, values, expected):
    x = tk.tensor(values, dtype=tk.float64, requires_grad=True)
    function(x).sum().backward()
    assert tk.allclose(x.grad, tk.tensor(expected, dtype=tk.float64))


def test_a_singular_matrix_spoils_only_its_own_gradient():
    x = tk.stack([tk.eye(2), tk.zeros(2, 2)]).requires_grad_()
    x.slogdet().logabsdet.sum().backward()
    assert tk.equal(x.grad[0], tk.eye(2))
    assert x.grad[1].isnan().all()
