"""Large calls for the ops whose test samples do not grow with their tensors, or grow oddly.

They are written as in `tests/samples.py`, and may also use the size `n` and `values(*shape)`.
"""

_SYMMETRIC = "(m := values(n, 32, 32)) + m.mT + 40 * T.eye(32)"
_BY_OPS = {
    "zeros ones empty rand randn": "n, n + 1",
    "eye arange randperm fft.fftfreq fft.rfftfreq hamming_window hann_window": "n",
    "bartlett_window blackman_window kaiser_window": "n",
    "tril_indices triu_indices": "n, n + 1",
    "unravel_index": "index, (n, 2)",
    "as_strided as_strided_": "x.clone(), (n, n), (1, n)",
    "combinations": "values(n)",
    "cov corrcoef": "x",
    "addbmm": "x, values(2, n, n), values(2, n, n + 1)",
    "linalg.lstsq": "values(n, 32), values(n, 2)",
    "linalg.eig linalg.eigvals linalg.svd linalg.svdvals svd": "values(n, 32, 32)",
    "linalg.eigh linalg.eigvalsh linalg.cond linalg.matrix_rank linalg.pinv pinverse": _SYMMETRIC,
    "linalg.lu linalg.lu_factor linalg.qr": "matrix",
    "cholesky_solve": "x, matrix",
    "linalg.lu_solve": "matrix, T.arange(1, n + 1, dtype=T.int32), y",
    "linalg.vander": "values(n) / 4, N=8",
    "stft": "values(n), 16, 8, window=T.hann_window(16), return_complex=True",
    "istft": "T.view_as_complex(values(9, n, 2)), 16, 8, window=T.hann_window(16)",
    "full": "(n, n + 1), 0.5",
    "linspace logspace": "0, 2, n",
    "randint": "100, (n, n + 1)",
    "new_zeros new_ones new_empty": "x, n, n + 1",
    "new_full": "x, (n, n + 1), 3",
    "new_tensor": "x, np.ones((n, n + 1), np.float32)",
    "tensor as_tensor from_numpy from_dlpack": "np.ones((n, n + 1), np.float32)",
    "empty_like": "x",
    "expand broadcast_to": "x, (2, n, n + 1)",
    "sum_to_size": "cube, (n, 1)",
    "unflatten": "x, -1, (1, -1)",
    "view_as_complex": "values(n, 2)",
    "atleast_1d atleast_2d atleast_3d": "x",
    "squeeze_ unsqueeze_": "x[None], 0",
    "split unsafe_split": "x, n // 4",
    "split_with_sizes unsafe_split_with_sizes": "x, [1, n // 2, n - n // 2], 1",
    "prod": "x / 1000 + 1",
    "dot vdot": "x.flatten(), y.flatten()",
    "bmm": "cube, cube.mT",
    "baddbmm": "cube, cube[:, :, 1:], cube, beta=2, alpha=3",
    "cross linalg.cross": "values(n, 3), values(n, 3).flip(0)",
    "bincount": "index.flatten()",
    "index_copy": "x, 0, T.arange(n).flip(0), y",
    "index_put": "x, (T.arange(n).flip(0),), y",
    "scatter": "x, 1, y.argsort(1), y",
    "slice_scatter": "x, y[:, 1::2], 1, 1, step=2",
    "fft.fft fft.ifft fft.rfft fft.irfft fft.hfft fft.ihfft": "x",
    "__getitem__": "x, picks",
    "__setitem__": "x, (slice(None), slice(1, None)), y[:, 1:]",
}
_BY_LAYERS = {
    "prelu": "cube, x[:, 3]",
    "layer_norm": "x, (n + 1,), row, y[0]",
    "rms_norm": "x, (n + 1,), row",
    "linear": "x, y, z[:, 0]",
    "dropout": "x, 0.25",
    "dropout1d": "cube, 0.25",
    "dropout2d": "cube[None], 0.25",
    "dropout3d": "cube[None], 0.25",
    "gumbel_softmax": "x",
    "glu": "values(n, 2 * n)",
    "conv3d conv_transpose3d": "values(2, 16, n, n, n), values(16, 16, 3, 3, 3)",
    "fold": "values(4, 36, n * n), (n + 2, n + 2), 3",
    "pixel_shuffle pixel_unshuffle": "values(4, 16, 2 * n, 2 * n), 2",
    "interpolate": "values(4, 16, n, n), scale_factor=2, mode='bilinear'",
    "grid_sample": "values(4, 16, n, n), values(4, n, n, 2) / 3, align_corners=True",
    "affine_grid": "values(4, 2, 3), (4, 1, n, n), True",
    "ctc_loss": "values(50, n, 30).log_softmax(2), T.arange(1, 9).repeat(n, 1), [50] * n, [8] * n",
    "conv1d conv_transpose1d": "values(8, 32, n), values(32, 32, 3)",
    "conv2d conv_transpose2d": "values(8, 32, n, n), values(32, 32, 3, 3)",
    "scaled_dot_product_attention": "cube, wave, wave, is_causal=True",
}

LARGE_SAMPLES = {name: sample for names, sample in _BY_OPS.items() for name in names.split()} | {
    f"nn.functional.{name}": sample
    for names, sample in _BY_LAYERS.items()
    for name in names.split()
}
