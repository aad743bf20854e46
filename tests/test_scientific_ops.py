"""Scientific ops where the samples do not reach: failures, repeated values, large batches."""

import math

import numpy as np
import pytest
import scipy.linalg

import tensorkit as tk
from tensorkit import linalg
from tests.gradients.harness import noise


def _identity_sides(x):
    return tk.eye(x.shape[-1], dtype=x.dtype, device=x.device)


@pytest.mark.parametrize(
    ("function", "fault"),
    [
        (linalg.inv, 0),
        (linalg.cholesky, -1),
        (linalg.cholesky, math.nan),
        (linalg.lu_factor, 0),
        (tk.cholesky_inverse, 0),
        (lambda x: linalg.solve(x, _identity_sides(x)), 0),
        (lambda x: linalg.matrix_power(x, -1), 0),
        (lambda x: linalg.inv_ex(x, check_errors=True), 0),
        (lambda x: linalg.cholesky_ex(x, check_errors=True), 0),
        (lambda x: linalg.lstsq(x, x), math.inf),
        (linalg.eigvals, math.inf),
        *[(f, math.nan) for f in (linalg.svd, linalg.pinv, linalg.cond, linalg.eig, linalg.eigh)],
    ],
)
def test_a_failure_names_the_first_matrix_at_fault(function, fault, device, capfd):
    x = tk.eye(3).repeat(2, 3, 1, 1)
    x[1, 1:, 2, 2] = fault
    x = x.to(device.name)
    with pytest.raises(linalg.LinAlgError, match=r"batch element 4, at index \(1, 1\)$"):
        function(x)
    with pytest.raises(linalg.LinAlgError, match=r"batch element 1$"):
        function(x[1])
    with pytest.raises(linalg.LinAlgError, match=r"^(?!.*batch)"):
        function(x[1, 1])
    assert capfd.readouterr() == ("", "")


def _squares(x):
    return x.abs().square().sum()


# Each with its gradient at twice the identity, as a multiple of the identity.
REPEATED = {
    "svd": (lambda x: _squares(linalg.svd(x).S), 4),
    "older svd": (lambda x: _squares(x.svd().S), 4),
    "svdvals": (lambda x: _squares(linalg.svdvals(x)), 4),
    "eigh": (lambda x: _squares(linalg.eigh(x).eigenvalues), 4),
    "eigvalsh": (lambda x: _squares(linalg.eigvalsh(x)), 4),
    "eig": (lambda x: _squares(linalg.eig(x).eigenvalues), 4),
    "eigvals": (lambda x: _squares(linalg.eigvals(x)), 4),
    "nuclear norm": (lambda x: linalg.matrix_norm(x, "nuc"), 1),
    "cond": (lambda x: linalg.cond(x, "nuc"), 0),
    "pinv": (lambda x: linalg.pinv(x).trace().real, -0.25),
    "lstsq": (lambda x: linalg.lstsq(x, _identity_sides(x)).solution.trace().real, -0.25),
    "matrix_exp": (lambda x: x.matrix_exp().trace().real, math.exp(2)),
}


@pytest.mark.parametrize("dtype", [tk.float64, tk.complex128])
@pytest.mark.parametrize("name", REPEATED)
def test_gradients_are_right_where_values_repeat(name, dtype):
    (function, slope), identity = REPEATED[name], tk.eye(3, dtype=dtype)
    for _ in range(8):  # The later calls have plans.
        x = (2 * identity).requires_grad_()
        function(x).backward()
        assert tk.allclose(x.grad, slope * identity)
    assert tk.func.jvp(function, (2 * identity,), (identity,))[1].item() == pytest.approx(3 * slope)
    batch = tk.vmap(tk.func.grad(function))(2 * identity.expand(2, 3, 3))
    assert tk.allclose(batch, slope * identity)


@pytest.mark.parametrize("function", [linalg.svd, linalg.eig, linalg.eigh])
def test_a_loss_may_not_depend_on_a_phase(function):
    x = noise("matrix", (3, 3), tk.complex128).requires_grad_()
    with pytest.raises(RuntimeError, match="phase"):
        function(x)[-1].imag.sum().backward()


@pytest.mark.parametrize("dtype", [tk.float64, tk.complex128])
@pytest.mark.parametrize("shape", [(2, 4, 4), (70, 4, 4), (70, 3, 5), (70, 5, 3)])
def test_lu_of_few_and_of_many_matrices(shape, dtype, device):
    x = noise("matrices", shape, dtype, -1, 1)
    packed, pivots = (part.cpu().numpy() for part in linalg.lu_factor(x.to(device.name)))
    for place, matrix in enumerate(x.numpy()):
        expected, swaps = scipy.linalg.lu_factor(matrix)
        np.testing.assert_allclose(packed[place], expected, atol=1e-12)
        assert pivots[place].tolist() == (swaps + 1).tolist()
    P, L, U = linalg.lu(x.to(device.name))
    assert tk.allclose((P @ L @ U).cpu(), x)
    _, L, U = linalg.lu(x.to(device.name), pivot=False)
    assert tk.allclose((L @ U).cpu(), x)


@pytest.mark.parametrize("unit", [False, True])
@pytest.mark.parametrize("upper", [False, True])
def test_many_triangular_systems(upper, unit):
    a, b = noise("a", (30, 3, 3), tk.complex128), noise("b", (30, 3, 2), tk.complex128)
    triangle = a.triu(int(unit)) if upper else a.tril(-int(unit))
    found = linalg.solve_triangular(a, b, upper=upper, unitriangular=unit)
    assert tk.allclose((triangle + unit * tk.eye(3)) @ found, b)


def test_an_unread_triangle_of_a_failed_batch_changes_nothing():
    good = tk.tensor([[4, 2j], [99, 10]])
    found, info = linalg.cholesky_ex(tk.stack([good, -good]), upper=True)
    assert info.tolist() == [0, 1]
    assert found[0].tolist() == [[2, 1j], [0, 3]]


def test_matrix_exp_scales_each_matrix_by_itself():
    x = noise("x", (4, 5, 5), tk.float64, -1, 1) * tk.tensor([1e-9, 0.3, 4, 60])[:, None, None]
    np.testing.assert_allclose(x.matrix_exp().numpy(), scipy.linalg.expm(x.numpy()), rtol=1e-10)


@pytest.mark.parametrize("dtype", [tk.float64, tk.complex128])
@pytest.mark.parametrize("shape", [(2, 30, 8), (8, 30)])
def test_pca_lowrank_recovers_a_matrix_of_low_rank(shape, dtype):
    x = noise("left", (*shape[:-1], 3), dtype) @ noise("right", (3, shape[-1]), dtype)
    x = x.requires_grad_()
    centred = x - x.mean(-2, keepdim=True)
    U, S, V = tk.pca_lowrank(x, q=3)
    assert tk.allclose(U * S.unsqueeze(-2) @ V.mH, centred)
    assert tk.allclose(S, linalg.svdvals(centred)[..., :3])
    assert tk.allclose(tk.autograd.grad(S.square().sum(), x)[0], 2 * centred)


def test_as_strided_stays_within_what_it_was_given():
    lent = tk.from_numpy(np.arange(10)[2:6])
    assert lent.as_strided((2,), (3,), 0).tolist() == [2, 5]
    for size, stride, offset in [(5, 1, 0), (1, 1, 4), (3, 2**55, 0), (2, 2**62, 0)]:
        with pytest.raises(tk.TensorkitError, match=r"would reach|below 2"):
            lent[1:].as_strided((size,), (stride,), offset)
    with pytest.raises(tk.TensorkitError, match="another example"):
        tk.vmap(lambda row: row.as_strided((3,), (1,)))(tk.ones(4, 2))
    frozen = np.arange(4)
    frozen.flags.writeable = False
    with pytest.raises(tk.TensorkitError, match="read-only"):
        tk.from_numpy(frozen).as_strided((2,), (1,), 1).zero_()


def test_histograms_of_extreme_values():
    wide = tk.tensor([-3e38, 0, 3e38])
    assert wide.histc(3).tolist() == wide.histogram(3).hist.tolist() == [1, 1, 1]
    assert tk.full((2,), 1e10).histc(3).tolist() == [0, 2, 0]


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_the_gradient_of_singular_vectors_holds_at_any_scale(scale):
    slope = tk.func.grad(lambda a: tk.linalg.svd(a, full_matrices=False).U[0, 0].square())
    a = tk.tensor([[3.0, 1.0], [0.5, -1.0], [2.0, 4.0]])
    assert tk.allclose(slope(a * scale) * scale, slope(a), atol=1e-5)


def test_a_defective_matrix_is_named_as_the_cause():
    batch = tk.stack([tk.eye(3), tk.ones(2).diag(1)]).requires_grad_()
    with pytest.raises(tk.linalg.LinAlgError, match="independent eigenvectors in batch element 1"):
        tk.linalg.eigvals(batch).real.sum().backward()


def test_the_zeroth_power_stays_in_the_graph():
    a = tk.full((2, 2), tk.nan, requires_grad=True)
    (identity := a.matrix_power(0)).sum().backward()
    assert identity.tolist() == [[1, 0], [0, 1]]
    assert a.grad.tolist() == [[0, 0], [0, 0]]


@pytest.mark.parametrize("dtype", [tk.float32, tk.complex64])
def test_large_systems_in_their_own_precision(dtype):
    tk.manual_seed(0)
    count = 131
    a = tk.eye(count, dtype=dtype) + tk.randn(2, count, count, dtype=dtype) / 50
    a, b = a[:, tk.randperm(count)], tk.randn(2, count, 3, dtype=dtype)

    def results(a, b):
        factor, (q, r) = linalg.cholesky(a @ a.mH), linalg.qr(a[..., 1:])
        found = [a.inverse(), a.det(), *linalg.slogdet(a), linalg.solve(a, b), a.matrix_exp()]
        found += [linalg.lu_solve(*linalg.lu_factor(a), b), tk.cholesky_solve(b, factor)]
        return [*found, tk.cholesky_inverse(factor), q @ r, q.mH @ q, a[0].det()]

    wide = tk.promote_types(dtype, tk.float64)
    for found, exact in zip(results(a, b), results(a.to(wide), b.to(wide)), strict=True):
        assert found.itemsize * 2 == exact.itemsize
        assert tk.allclose(found.to(exact.dtype), exact, 1e-4, 1e-5)
    assert np.allclose(a.to(wide).det().numpy(), np.linalg.det(a.to(wide).numpy()))
    a[1, 5] = 0
    assert (a.det()[1].item(), a.slogdet().logabsdet[1].item()) == (0, -np.inf)
    with pytest.raises(linalg.LinAlgError, match="batch element 1"):
        a.inverse()


def test_long_windows_and_integrals_follow_their_formulas():
    count = 40_001
    for name in ("hamming", "hanning", "bartlett", "blackman"):
        window = getattr(tk, f"{name.replace('hanning', 'hann')}_window")(count, periodic=False)
        assert np.allclose(window.numpy(), getattr(np, name)(count), 1e-6, 1e-12)
    assert np.allclose(tk.fft.fftfreq(count, 0.3).numpy(), np.fft.fftfreq(count, 0.3), 1e-6, 0)
    heights = tk.linspace(0, 1, count)
    assert tk.trapezoid(heights, dx=2).item() == pytest.approx(count - 1)
    assert tk.trapezoid(heights, heights).item() == pytest.approx(0.5)


def test_complex_may_read_its_own_target():
    z = tk.full((200_000,), 1 + 2j)
    assert (tk.complex(tk.zeros(len(z)), z.real, out=z) == 1j).all()
