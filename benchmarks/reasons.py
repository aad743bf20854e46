"""Why the slowest large ops are slow. The performance page prints those of the ten worst."""

_BY_OPS = {
    "as_strided as_strided_": "It checks its bounds and makes its view in Python.",
    "view_as_complex view_as_real t_ transpose_ swapaxes_ squeeze_ unsqueeze_ detach_ ravel": (
        "It touches no element, and its view is made in Python."
    ),
    "is_tensor is_nested is_leaf is_contiguous dim stride size element_size grad_fn "
    "requires_grad_ contiguous positive": (
        "It touches no element. A call of a Python function costs more than all of PyTorch's."
    ),
    "from_numpy as_tensor numpy": "It shares memory, which it notes in Python.",
    "unbind": "It makes a thousand views in Python.",
    "trace nn.functional.nll_loss": "It reads a thousand elements, in several calls of NumPy.",
    "nn.functional.grid_sample": "It lists the four taps of each point before it reads a pixel.",
    "linalg.lstsq": "It finds singular values in 64 bits, where PyTorch's default is a QR in 32.",
    "linalg.qr cholesky_inverse": "LAPACK has one thread, and does not skip the zeros.",
    "special.bessel_j0 special.bessel_j1": "It has no vector loop, and calls SciPy.",
    "gather scatter scatter_add index_add": "It checks and copies the indices first.",
}
REASONS = {op: reason for ops, reason in _BY_OPS.items() for op in ops.split()}
