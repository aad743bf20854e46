"""The difference "summation order": how far two right answers to a sum of products may lie apart.

Terms cancel, so the error goes by the sum of their sizes, which is the same op on absolute values.
"""

import torch

from tests.oracle.amendments.registry import HALVES, function_of
from tests.outcomes import Values

# The worst case is one unit of rounding for each term, and the samples have up to hundreds.
_UNITS = 4
SUMS_OF_PRODUCTS = {
    *("matmul", "mm", "bmm", "mv", "dot", "vdot", "addmm", "baddbmm", "einsum", "tensordot"),
    *("addbmm", "addmv", "addr", "inner"),
    *("trace", "cross", "linalg.cross", "linalg.multi_dot", "linalg.vecdot"),
    *(f"nn.functional.conv{kind}{sides}d" for kind in ("", "_transpose") for sides in (1, 2, 3)),
    *("nn.functional.linear", "nn.functional.bilinear"),
    "nn.functional.scaled_dot_product_attention",
}


def _size(value):
    if torch.is_tensor(value):
        return value.cdouble().abs().nan_to_num(0, 0)
    if isinstance(value, list | tuple) and all(map(torch.is_tensor, value)):
        return type(value)(map(_size, value))
    return value


def _slack(path, expected, unit, args, kwargs):
    sizes = [_size(arg) for arg in args]
    if path.endswith("cross"):
        return unit * (sizes[0].max() * sizes[1].max()).item()
    if path.endswith("interpolate"):  # The sizes of the 16 cubic weights add up to at most this.
        return unit * 1.375**2 * sizes[0].max().item()
    if path == "cdist":  # By a matrix product, this is the error of the squared distance.
        first, second = (points.square().sum(-1, keepdim=True) for points in sizes[:2])
        error = unit * (first + second.mT).numpy()
        return error / (expected.array.astype(float) + error**0.5 + 1e-300)
    if path.endswith("attention"):  # A score's absolute error is its weight's relative error.
        query, key, value = sizes[:3]
        if not key.numel():
            return 0
        score = (query.norm(dim=-1).max() * key.norm(dim=-1).max()).item()
        score *= kwargs.get("scale") or query.shape[-1] ** -0.5
        return unit * (1 + score) * value.max().item()
    kwargs = {name: _size(value) for name, value in kwargs.items()}
    factors = {name: abs(kwargs[name]) for name in ("alpha", "beta") if name in kwargs}
    return unit * function_of(torch, path)(*sizes, **kwargs | factors).numpy()


def with_slack(path, expected, args, kwargs):
    """PyTorch's answer, with that much added to its tolerance."""
    order = args[2] if len(args) > 2 else kwargs.get("p", 2)
    applies = path in SUMS_OF_PRODUCTS or (path == "cdist" and order == 2)
    applies |= path == "nn.functional.interpolate" and kwargs.get("mode") == "bicubic"
    if not applies or not isinstance(expected, Values) or not expected.array.size:
        return expected
    dtype = getattr(torch, expected.dtype)
    if not (dtype.is_floating_point or dtype.is_complex):
        return expected
    unit = _UNITS * torch.finfo(HALVES.get(dtype, dtype)).eps
    return expected._replace(slack=_slack(path, expected, unit, args, kwargs))
