"""Amendments for products and linear algebra."""

import torch

from tests.oracle.amendments.registry import HALVES, amends, converted


@amends("round once", "matmul mm bmm mv dot vdot addmm baddbmm")
def _widened(run, *args, **kwargs):
    dtypes = {arg.dtype for arg in args if torch.is_tensor(arg)}
    if len(dtypes) > 1 or not dtypes <= HALVES.keys():
        return run(*args, **kwargs)
    return run(*converted(HALVES, args), **kwargs).to(*dtypes)


@amends("refusal by dtype", "matmul mm bmm mv dot vdot addmm baddbmm")
def _one_number_dtype(run, *args, **kwargs):
    result = run(*args, **kwargs)
    if result.dtype is torch.bool or len({a.dtype for a in args if torch.is_tensor(a)}) > 1:
        raise NotImplementedError
    return result
