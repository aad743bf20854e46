"""Amendments for products and linear algebra."""

import math

import torch

from tests.oracle.amendments.registry import HALVES, amends, converted, mapped, meant

_PRODUCTS = "matmul mm bmm mv dot vdot addmm baddbmm tensordot cross linalg.cross"
_PRODUCTS += " addbmm addmv inner"
_FACTORISATIONS = "det slogdet inverse linalg.det linalg.slogdet linalg.inv linalg.solve"
_SYSTEMS = "linalg.solve_triangular linalg.lu_solve linalg.lstsq cholesky_solve"
_DECOMPOSITIONS = """
    linalg.cholesky_ex linalg.inv_ex linalg.eigh linalg.eigvalsh linalg.svd linalg.svdvals svd
    linalg.qr linalg.lu linalg.lu_factor linalg.cond linalg.matrix_exp matrix_exp logdet
    cholesky_inverse linalg.pinv pinverse linalg.matrix_rank
"""


def _dtypes(args):
    items = args[0] if isinstance(args[0], list | tuple) else args
    return {item.dtype for item in items if torch.is_tensor(item)}


def _rounded(result, dtype):
    def change(part):
        if not (part.is_complex() or part.is_floating_point()):
            return part
        complex_dtype = torch.promote_types(dtype, torch.complex32)
        return part.to(complex_dtype if part.is_complex() else dtype.to_real())

    return mapped(change, result)


def _through(wider, run, args, kwargs):
    """Compute in a wider dtype and round once, if the tensors share one that `wider` lists."""
    dtype, *others = _dtypes(args) or [None]
    if others or dtype not in wider:
        return run(*args, **kwargs)
    result = run(*mapped(lambda tensor: tensor.to(wider[dtype]), args), **kwargs)
    return _rounded(result, dtype)


@amends("round once", f"{_PRODUCTS} trace cdist linalg.vecdot linalg.vander renorm")
def _in_32_bits(run, *args, **kwargs):
    return _through(HALVES, run, args, kwargs)


_DOUBLES = {
    dtype: torch.promote_types(dtype, torch.float64) for dtype in (*HALVES, *HALVES.values())
}


@amends("factorisations", f"{_FACTORISATIONS} linalg.cholesky")
def _in_double(run, *args, **kwargs):
    return _through(_DOUBLES, run, args, kwargs)


@amends("factorisations", "linalg.norm linalg.matrix_norm")
def _singular_values_in_double(run, input, *args, dtype=None, **kwargs):
    order = args[0] if args else kwargs.get("ord")
    if order not in (2, -2, "nuc") or input.ndim < 2:
        return run(input, *args, dtype=dtype, **kwargs)
    torch.linalg.vector_norm(input.new_ones(1), dtype=dtype)  # Refuses the same dtypes.
    return _through(_DOUBLES, run, (input.to(dtype or input.dtype), *args), kwargs)


@amends("factorisations", f"{_DECOMPOSITIONS} {_SYSTEMS} linalg.eig linalg.eigvals pca_lowrank")
def _decomposed_in_double(run, input, *args, **kwargs):
    if input.dtype not in _DOUBLES:
        return run(input, *args, **kwargs)
    wide = converted({input.dtype: _DOUBLES[input.dtype]}, (input, *args))
    return _rounded(run(*wide, **kwargs), input.dtype)


@amends("factorisations", "linalg.pinv linalg.matrix_rank")
def _tolerance_of_the_input(run, input, *args, **kwargs):
    """Computing in double precision does not lower the default tolerance."""
    is_default = not args and all(kwargs.get(name) is None for name in ("rcond", "tol", "rtol"))
    if is_default and input.dtype in _DOUBLES and kwargs.get("atol") is None:
        epsilon = torch.finfo(torch.float32).eps
        kwargs = kwargs | {"rtol": epsilon * max(input.shape[-2:], default=0)}
    return run(input, *args, **kwargs)


@amends("refusal by dtype", _SYSTEMS)
def _one_dtype(run, input, *args, **kwargs):
    if input.dtype is not [item for item in args if torch.is_tensor(item)][-1].dtype:
        raise meant(NotImplementedError())
    return run(input, *args, **kwargs)


@amends("refusal by dtype", "linalg.lu")
def _never_exact(run, A, **kwargs):
    run(A.new_ones(1, 1))
    return run(A, **kwargs)


@amends("round once", "linalg.multi_dot")
def _chain_in_32_bits(run, tensors):
    dtype, *others = _dtypes([tensors]) or [None]
    if others or dtype not in HALVES:
        return run(tensors)
    return run([tensor.to(HALVES[dtype]) for tensor in tensors]).to(dtype)


@amends("round once", "matrix_power linalg.matrix_power")
def _power_rounded_once(run, input, n):
    return _through(_DOUBLES if n < 0 else HALVES, run, (input, n), {})


@amends("factorisations", "slogdet linalg.slogdet")
def _sign_of_nan(run, input):
    sign, log = result = run(input)
    return type(result)([sign.masked_fill(log.isnan(), math.nan), log])


@amends("refusal by dtype", f"{_PRODUCTS} cdist matrix_power linalg.matrix_power linalg.multi_dot")
def _one_number_dtype(run, *args, **kwargs):
    result = run(*args, **kwargs)
    if result.dtype is torch.bool or len(_dtypes(args)) > 1:
        raise meant(NotImplementedError())
    return result


@amends("NaN distance", "cdist")
def _nan_as_in_the_norm(run, x1, x2, p=2.0, *args, **kwargs):
    result = run(x1, x2, p, *args, **kwargs)
    if p not in (0, math.inf) or not (x1.isnan().any() or x2.isnan().any()):
        return result
    return torch.linalg.vector_norm(x1.unsqueeze(-2) - x2.unsqueeze(-3), p, -1)


@amends("einsum dtype", "einsum")
def _einsum_keeps_its_dtype(run, equation, *operands):
    operands = operands[0] if isinstance(operands[0], list | tuple) else operands
    dtype, *others = _dtypes(operands)
    if others or dtype is torch.bool:
        raise meant(NotImplementedError())
    wide = [operand.to(HALVES.get(dtype, dtype)) for operand in operands]
    result = run(equation, *wide)
    is_view = result.untyped_storage().data_ptr() == wide[0].untyped_storage().data_ptr()
    return run(equation, *operands) if is_view and result.numel() else result.to(dtype)
