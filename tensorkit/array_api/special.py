"""Special functions by SciPy's names. SciPy looks here before it converts tensors for NumPy.

>>> tk.array_api.special.gammainc(1, tk.tensor([1.0]))
tensor([0.6321], dtype=float32)
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorkit as tk
from tensorkit import Tensor
from tensorkit.array_api._dtypes import result_type
from tensorkit.array_api._types import standing_for

# The ops whose arguments and values are SciPy's.
_OPS = {
    name: name
    for name in (
        "entr", "erf", "erfc", "erfcx", "erfinv", "expit", "gammainc", "gammaincc", "gammaln", "i0",
        "i0e", "i1", "i1e", "log_ndtr", "logit", "ndtr", "ndtri", "psi", "xlog1py", "xlogy",
    )
} | {"j0": "bessel_j0", "j1": "bessel_j1"}  # fmt: skip


def _for_scipy(name: str, op: Callable[..., Tensor[Any]]) -> Any:
    def function(*operands: Any) -> Tensor[Any]:
        dtype = result_type(*operands, 1.0)
        device = next((x.device for x in operands if isinstance(x, Tensor)), None)
        tensors = [tk.as_tensor(x, dtype, device) for x in operands]
        if not dtype.is_complex:
            return op(*tensors)
        import scipy.special  # The ops are real.

        return tk.as_tensor(getattr(scipy.special, name)(*[x.numpy() for x in tensors]))

    return standing_for(op, name, function)


globals().update({name: _for_scipy(name, getattr(tk.special, op)) for name, op in _OPS.items()})
__all__ = sorted(_OPS)
