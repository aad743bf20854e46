"""Edge cases of decompositions, spectrograms, statistics and strided views."""

from tests.edge_cases.registry import kind

kind(
    "decompositions",
    """
(*T.linalg.svd(T.ones(2, 0, 3))[:2], T.linalg.svdvals(T.ones(0, 2, 3)), *T.linalg.eigh(T.ones(2, 0, 0)))
(*T.linalg.qr(T.ones(2, 0), "complete"), *T.linalg.qr(T.ones(0, 3)), T.linalg.qr(T.eye(2), "r").Q)
T.linalg.lu(T.ones(2, 0)).P, T.linalg.lu(T.tensor([[1.0, 2], [2, 4]])).U, T.linalg.pinv(T.ones(2, 0))
T.linalg.lu_factor(T.tensor([[1.0, 2], [2, 4]]))
T.linalg.svdvals(T.stack([T.eye(2), T.full((2, 2), inf)])), T.linalg.pinv(T.full((2, 2), inf))
T.linalg.svdvals(T.full((2, 2), nan))
T.linalg.eig(T.full((2, 2), inf))
T.linalg.eigvalsh(T.full((2, 2), nan)), T.linalg.matrix_exp(T.tensor([[0, inf], [0, 0]]))
T.linalg.eigvalsh(T.eye(3) + T.full((3, 3), nan).triu(1))
T.linalg.eigvalsh(T.tensor([[2, 9j], [1j, 2]])), T.linalg.eigvalsh(T.tensor([[2, 9j], [1j, 2]]), "U")
T.linalg.inv_ex(T.stack([T.eye(2), T.tensor([[1.0, 2], [2, 4]])]))
T.linalg.cholesky_ex(T.stack([T.eye(2), -T.eye(2), T.tensor([[1, nan], [nan, 1]])])).info
T.linalg.cond(T.zeros(2, 2)), T.linalg.cond(T.ones(2, 2), 1), T.linalg.cond(T.ones(0, 0))
T.linalg.solve_triangular(T.tensor([[1.0, nan], [1, 0]]), T.tensor([[1.0], [2]]), upper=False)
T.linalg.matrix_rank(T.eye(3) * T.tensor([1, 1e-3, 1e-9])), T.linalg.matrix_rank(T.zeros(2, 0))
T.linalg.matrix_rank(T.eye(2) * T.tensor([1, 1e-9]), atol=T.tensor([0, 1e-12, 2]))
T.linalg.lstsq(T.ones(4, 2).double(), T.arange(4.0).double(), driver="gelsd")[:3]
T.linalg.lstsq(T.eye(3, 2)[None], T.arange(6.0).view(2, 3, 1), driver="gelss")
T.linalg.matrix_exp(T.tensor([[[-30, 1], [0, -31]], [[0, 1e-9], [0, 0]]]).double()).log()
T.logdet(-T.eye(1)), T.logdet(T.zeros(2, 2)), T.logdet(T.tensor([[2j]]))
T.linalg.multi_dot([T.tensor([[1, 1], [1, 0]])] * 70)
""",
)
kind(
    "spectrograms",
    """
x = T.arange(40.0).double().sin(); T.stft(x, 8, 3, 5, T.hann_window(5).double().round(), pad_mode="constant", return_complex=True)
x = T.arange(20.0).double().sin(); T.stft(x, 8, 3, 4, center=False, return_complex=True, align_to_window=True)
x = T.arange(20.0).double().sin(); T.stft(x * 1j, 6, 2, normalized=True)
T.stft(T.ones(8), 4)
T.stft(T.ones(3), 4, center=False, return_complex=True)
T.istft(T.ones(5, 4).cfloat(), 8, 8, window=T.hann_window(8))
w = T.blackman_window(16, dtype=T.float64); x = T.arange(150.0).double().view(2, 75).square().sin(); s = T.stft(x, 16, 5, window=w, return_complex=True); T.istft(s * T.linspace(1, 0, 9, dtype=T.float64)[:, None], 16, 5, window=w, length=75)
w = T.kaiser_window(16, dtype=T.float64); x = T.arange(90.0).double().square().cos(); p = T.stft(x, 16, 4, window=w, return_complex=True).abs().square(); T.trapezoid(p.mean(-1), T.fft.rfftfreq(16, dtype=T.float64)), T.corrcoef(p.log10()), T.histc(x, 4, -1, 1)
""",
)
kind(
    "samples",
    """
T.histc(T.zeros(4), 3), T.histc(T.zeros(0), 2), T.histc(T.tensor([1.0, 2, 4]), 3, 1, 1)
T.histc(T.tensor([1, nan]), 2)
(*T.histogram(T.arange(11.0) / 10, 10), *T.histogram(T.zeros(2), 2), *T.histogram(T.zeros(0), 2))
T.histogram(T.tensor([0, 1, 1, 2, 3, nan]), T.tensor([0.0, 1, 1, 2]))
t = T.tensor([0, 1, 3]) + 2**60; T.trapezoid(T.ones(3), t), T.gradient(t)[0]
T.gradient(T.tensor([0.0, 1, 9, 16]).double(), spacing=[T.tensor([0, 1, 3, 4]).double()], edge_order=2)
T.cov(T.ones(2, 3), fweights=T.tensor([1, -1, 1]))
T.tril_indices(10**6, 1, 2 - 10**6), T.triu_indices(1, 10**9, 10**9 - 2), T.tril_indices(5, 0)
T.combinations(T.arange(2), 3), T.combinations(T.arange(2), 2, True)
""",
)
kind(
    "strides",
    """
x = T.arange(10); x[4:6].as_strided((3,), (2,)), x[4:6].as_strided((2,), (9,), 0)
x = T.arange(10); x[4:6].detach().as_strided((2,), (1,), 1), x.as_strided((0, 9), (99, 99))
T.arange(10)[4:6].as_strided((7,), (1,))
T.arange(10).as_strided((), (), 10)
T.arange(10).as_strided((2,), (-1,), 5)
T.ones(0).as_strided((1,), (1,))
T.ones(()).expand(9).as_strided((2,), (1,))
x = T.zeros(6); x[:2].as_strided((2,), (2,), 3).add_(1); x
z = T.tensor([1 + 2j, 3 + 4j]); z.imag.as_strided((3,), (1,)), z.conj().as_strided((2,), (0,), 1)
x = T.arange(6.0, requires_grad=True); T.autograd.grad(x.as_strided((2, 3), (2, 1)).square().sum(), x)
x = T.arange(3.0, requires_grad=True); T.autograd.grad(x.expand(2, 3).as_strided((2,), (2,)).sum(), x)
x = T.arange(6.0, requires_grad=True); y = x * 1; y.as_strided((2,), (3,), 1).mul_(5); T.autograd.grad(y.sum(), x)
""",
)
