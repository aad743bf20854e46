from typing import assert_type

import tensorkit as tk
from tensorkit import Complex64, Complex128, Float32, Float64, Int32, Int64, Tensor

x, z = tk.eye(3), tk.eye(3, dtype=tk.complex128)
assert_type(tk.linalg.eig(x).eigenvalues, Tensor[Complex64])
values, vectors = tk.linalg.eigh(z)
assert_type(values, Tensor[Float64])
assert_type(vectors, Tensor[Complex128])
U, S, Vh = tk.linalg.svd(z)
assert_type(S, Tensor[Float64])
assert_type(Vh, Tensor[Complex128])
assert_type(tk.linalg.lstsq(z, z).rank, Tensor[Int64])
assert_type(tk.linalg.cholesky_ex(x).info, Tensor[Int32])
assert_type(tk.linalg.lu_solve(*tk.linalg.lu_factor(x), x), Tensor[Float32])
spectrum = tk.stft(x, 2, 1, window=tk.hann_window(2).double(), return_complex=True)
assert_type(spectrum, Tensor[Complex128])
assert_type(tk.istft(spectrum, 2, 1), Tensor[Float64])
assert_type(tk.gradient(x, spacing=[x[0]], dim=0), tuple[Tensor[Float32], ...])
assert_type(tk.linalg.pinv(x, rtol=x[0, 0], hermitian=True), Tensor[Float32])
assert_type(tk.linalg.matrix_rank(z, atol=x[0, 0], rtol=0.1), Tensor[Int64])

tk.linalg.svd(x.long())  # error
tk.linalg.lstsq(x, z)  # error
tk.istft(x, 2)  # error
