"""The paths of matmul and einsum that only larger operands take."""

import numpy as np
import pytest

import tensorkit as tk
from tensorkit._kernels.native import products as native_products
from tensorkit._ops.linalg import products
from tests.outcomes import array_of


def _whole_numbers(*shape, limit=4):
    """Their products add up exactly, in any order."""
    return np.random.default_rng(len(shape)).integers(-limit, limit, shape)


@pytest.fixture
def products_made(monkeypatch, tiny_blocks):
    """The shape of each product that reaches BLAS by the full path."""
    shapes, real = [], products.matrix_product
    monkeypatch.setattr(
        products, "matrix_product", lambda a, b, shape: shapes.append(shape) or real(a, b, shape)
    )
    return shapes


@pytest.mark.parametrize("dtype", [tk.float32, tk.float16, tk.bfloat16, tk.int8, tk.int64])
@pytest.mark.parametrize(
    ("left", "right"),
    [((37, 1, 32, 32), (5, 32, 32)), ((32, 32), (3, 61, 32, 32)), ((400, 400), (400, 3))],
)
def test_large_products(left, right, dtype, set_threads):
    set_threads(3)
    a, b = _whole_numbers(*left), _whole_numbers(*right)
    result = tk.tensor(a).to(dtype) @ tk.tensor(b).to(dtype)
    assert result.is_contiguous()
    np.testing.assert_array_equal(array_of(result), array_of(tk.tensor(a @ b).to(dtype)))


def _laid_out(values, rng):
    """The same values by rows, by columns, with gaps, or backwards."""
    layout = rng.integers(4)
    if layout == 2:
        return np.repeat(values, 2, -1)[..., ::2]
    return [values, values.mT.copy().mT, None, values[..., ::-1, :].copy()[..., ::-1, :]][layout]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_native_products_of_any_size_and_layout(dtype, vector_bytes, set_threads):
    rng, sides = np.random.default_rng(0), [1, 2, 3, 4, 5, 16, 17, 50, 131, 300]
    for _ in range(150):
        rows, columns = rng.choice(sides, 2).tolist()
        depth = int(rng.choice([*sides, 700, 5000 if rows * columns < 1000 else 1]))
        batch = [3] * int(rows * columns * depth < 50_000 and rng.integers(2))
        a = _laid_out(rng.standard_normal((*batch, rows, depth)).astype(dtype), rng)
        b = _laid_out(rng.standard_normal((depth, columns)).astype(dtype), rng)
        bias = rng.standard_normal(columns).astype(dtype) if rng.integers(2) else None
        results = []
        for threads in (1, 3):
            set_threads(threads)
            results.append(native_products.product(a, b, (*batch, rows, columns), bias))
        expected = a.astype("float64") @ b + (0 if bias is None else bias)
        np.testing.assert_array_equal(*results)
        np.testing.assert_allclose(results[0], expected, 0, 20 * depth * np.finfo(dtype).eps)


@pytest.mark.parametrize("rows", [1, 7, 70])
@pytest.mark.parametrize("is_turned", [False, True])
def test_special_values_stay_in_their_rows_and_columns(rows, is_turned):
    a, b = np.ones((rows, 601), "float32"), np.ones((601, 601), "float32")
    b = b.T if is_turned else b
    a[-1, 0], b[-1, -1], b[0, 3], a[0, 5], b[5, 7] = np.inf, np.nan, -1, 0, np.inf
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal((tk.from_numpy(a) @ tk.from_numpy(b)).numpy(), a @ b)


def test_a_large_linear_layer_and_its_gradients():
    x, w, b = (tk.tensor(_whole_numbers(*s)).float() for s in [(3, 40, 70), (90, 70), (90,)])
    found = tk.func.vjp(tk.nn.functional.linear, x, w, b)
    expected = tk.func.vjp(lambda x, w, b: x @ w.T + b, x, w, b)
    assert found[0].equal(expected[0])
    assert all(map(tk.equal, found[1](found[0].sign()), expected[1](found[0].sign())))


@pytest.mark.parametrize(
    ("left", "right"), [((9, 8), (5, 8, 2)), ((3, 1, 9, 8), (4, 8, 2)), ((4, 3, 2, 8), (3, 8, 9))]
)
def test_a_broadcast_factor_gets_no_gradient_for_each_example(left, right, products_made):
    a, b = (tk.tensor(_whole_numbers(*x)).float().requires_grad_() for x in (left, right))
    expected = tk.autograd.grad((a[..., None] * b[..., None, :, :]).sum(-2).square().sum(), (a, b))
    assert all(map(tk.equal, tk.autograd.grad((a @ b).square().sum(), (a, b)), expected))
    assert max(map(np.prod, products_made)) <= max(a.numel(), b.numel(), (a @ b).numel())


def test_integers_beyond_float64_stay_exact():
    a = _whole_numbers(70, 70, limit=2**28)
    np.testing.assert_array_equal((tk.tensor(a) @ tk.tensor(a)).numpy(), a @ a)


def test_a_batch_against_one_matrix_is_one_product(products_made):
    tk.ones(2, 3, 4, 5) @ tk.ones(5, 6)
    tk.ones(4, 5) @ tk.ones(2, 3, 5, 1)
    assert products_made == [(24, 6), (6, 4)]


def test_einsum_keeps_intermediate_results_small(products_made):
    matrix = tk.ones(50, 50)
    assert tk.einsum("ij,jk,k->i", matrix, matrix, tk.ones(50)).tolist() == [2500] * 50
    assert products_made == [(50, 1), (50, 1)]


def test_einsum_against_numpy():
    rng, sizes = np.random.default_rng(0), dict(zip("abcde", (2, 3, 1, 4, 2), strict=True))
    for _ in range(200):
        terms = ["".join(rng.choice([*sizes], rng.integers(4))) for _ in range(rng.integers(1, 5))]
        letters = rng.permutation(sorted(set("".join(terms))))
        equation = f"{','.join(terms)}->{''.join(letters[: rng.integers(4)])}"
        arrays = [rng.integers(-4, 4, [sizes[letter] for letter in term]) for term in terms]
        result = tk.einsum(equation, *map(tk.tensor, arrays)).numpy()
        np.testing.assert_array_equal(result, np.einsum(equation, *arrays), equation, strict=True)


@pytest.mark.parametrize("op", [tk.linalg.inv, tk.linalg.cholesky, lambda a: tk.linalg.solve(a, a)])
def test_a_failed_factorisation_raises_on_every_device(op, device):
    with pytest.raises(tk.linalg.LinAlgError):
        op(tk.zeros(3, 2, 2, device=device.name))


def test_small_products_are_row_major_from_the_table_too():
    batch = tk.ones(4, 3, 2, 2).permute(3, 2, 1, 0)
    assert all((batch @ batch.mT).is_contiguous() for _ in range(2))


def _distances(x, y):
    return (x.double().unsqueeze(-2) - y.double().unsqueeze(-3)).square().sum(-1).sqrt()


@pytest.mark.parametrize(
    ("dtype", "offset"), [(tk.float32, 0), (tk.float32, 1e4), (tk.float64, 1e9), (tk.float64, 0)]
)
def test_cdist_keeps_the_distances_of_close_points(dtype, offset, device):
    tk.manual_seed(0)
    y = (tk.randn(3, 30, 4, dtype=dtype) + offset).to(device.name)
    x = tk.cat([y[0], y[1] + 1e-3]).expand(2, 1, 60, 4)
    assert tk.cdist(x, y).double().allclose(_distances(x, y), 500 * tk.finfo(dtype).eps, 0)


def test_cdist_of_close_points_under_transforms():
    tk.manual_seed(0)
    x, y = tk.randn(2, 3, 2) + 1e3, tk.randn(4, 30, 2) + 1e3
    for transform in (
        lambda f: tk.vmap(f, (0, None))(x, y),
        lambda f: tk.vmap(f, (None, 0))(x, y),
        lambda f: tk.func.grad(lambda x: f(x[:, None], y).mean() * 6)(x),
        lambda f: tk.func.jvp(lambda y: f(x[0], y), (y,), (y.sin(),))[1],
        lambda f: tk.compile(f)(x[0], y),
    ):
        assert transform(tk.cdist).double().allclose(transform(_distances).double(), 1e-3, 1e-3)


def test_cdist_of_points_whose_squared_lengths_overflow():
    x = tk.tensor([[1e20, float(i)] for i in range(30)])
    assert tk.cdist(x, x)[0].tolist() == list(range(30))
