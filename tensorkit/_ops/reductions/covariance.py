"""Covariances and correlations between the rows of a matrix."""

from __future__ import annotations

from typing import Annotated, overload

from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Of, Operand, Result
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.op import shape_rule
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.rules import TO_FLOAT
from tensorkit._dtypes.terms import COMPLEX_TO_REAL
from tensorkit._errors import OpError, warn
from tensorkit._ops.pointwise.complex_parts import complex as from_parts
from tensorkit._ops.precision import to_dtype, to_opmath
from tensorkit._ops.requirements import require_all
from tensorkit._shapes.rules import reductions as reduction_shapes

_COVARIANCE = TO_FLOAT._replace(each=d.Number)
_WEIGHTED = _COVARIANCE._replace(common=d.Floating, among=(1,))


def _as_weights(name: str, given: Operand, rows: Operand) -> Operand:
    if given.ndim > 1 or given.numel() != rows.shape[1]:
        raise OpError(f"needs {rows.shape[1]} {name} in a vector, got shape {tuple(given.shape)}")
    require_all(given >= 0, f"needs {name} that are not negative")
    return to_dtype(given, COMPLEX_TO_REAL.compute(rows.dtype)).reshape(rows.shape[1])


def _covariance(
    input: Operand, correction: int, fweights: Operand | None, aweights: Operand | None
) -> Operand:
    if input.ndim > 2:
        raise OpError(f"needs at most 2 dimensions, got shape {tuple(input.shape)}")
    rows = input if input.ndim == 2 else input.reshape(1, input.numel())
    counts = None if fweights is None else _as_weights("fweights", fweights, rows)
    importance = None if aweights is None else _as_weights("aweights", aweights, rows)
    weights = (
        counts if importance is None else importance if counts is None else importance * counts
    )
    if weights is None:
        if rows.shape[1] <= correction:
            warn(f"cov has {rows.shape[1]} observations, which leave no degrees of freedom")
        gaps = rows - rows.mean(1, keepdim=True)
        return gaps.matmul(gaps.mH).div(max(rows.shape[1] - correction, 0)).squeeze()
    total = weights.sum()
    if weights.numel():
        require_all(total != 0, "needs weights that do not add up to 0")
    gaps = rows - (rows * weights).sum(1, keepdim=True) / total
    lost = 1 if importance is None or not correction else (weights * importance).sum() / total
    freedom = (total - correction * lost).clamp_min(0)
    return gaps.matmul((gaps * weights).mH).div(freedom).squeeze()


@overload
def cov(
    input: Operand,
    *,
    correction: int = 1,
    fweights: Of[d.Integer] | None = None,
    aweights: None = None,
) -> Annotated[Tensor[Result], _COVARIANCE]: ...
@overload
def cov(
    input: Operand, *, correction: int = 1, fweights: Of[d.Integer] | None = None, aweights: Operand
) -> Annotated[Tensor[Result], _WEIGHTED]: ...
@shape_rule(reduction_shapes.cov)
@composite(None)
def cov(
    input: Operand,
    *,
    correction: int = 1,
    fweights: Of[d.Integer] | None = None,
    aweights: Operand | None = None,
) -> Tensor[Result]:
    r"""The covariance of each pair of variables. For one variable, the result is 0-dim.

    .. math:: y_{ij} = \frac{1}{N - \text{correction}}
        \sum_n (x_{in} - \bar{x}_i) \, \overline{(x_{jn} - \bar{x}_j)}

    :param input: A row for each variable and a column for each observation, or one such row.
    :param fweights: How many times each observation was made.
    :param aweights: The relative importance of each observation.

    >>> tk.cov(tk.tensor([[0, 1, 2], [4, 2, 0]]))
    tensor([[ 1., -2.],
            [-2.,  4.]], dtype=float32)
    """
    if aweights is None:
        dtype = _COVARIANCE.resolve([input.dtype]).compute
    else:
        dtype = _WEIGHTED.resolve([input.dtype, aweights.dtype]).compute
    return to_dtype(_covariance(to_opmath(input, dtype), correction, fweights, aweights), dtype)


@shape_rule(reduction_shapes.cov)
@composite(_COVARIANCE)
def corrcoef(input: Operand) -> Tensor[Result]:
    r"""Pearson's correlation of each pair of variables, from their :func:`cov`.

    .. math:: y_{ij} = \frac{c_{ij}}{\sqrt{c_{ii} \, c_{jj}}}

    :param input: A row for each variable and a column for each observation, or one such row.

    >>> tk.corrcoef(tk.tensor([[0, 1, 2], [4, 2, 0]]))
    tensor([[ 1., -1.],
            [-1.,  1.]], dtype=float32)
    """
    dtype = _COVARIANCE.resolve([input.dtype]).compute
    found = _covariance(to_opmath(input, dtype), 1, None, None)
    if not found.ndim:
        return to_dtype(found / found, dtype)
    spread = found.diagonal().real.sqrt()
    found = found / spread.unsqueeze(1) / spread
    if dtype.is_complex:
        return to_dtype(from_parts(found.real.clamp(-1, 1), found.imag.clamp(-1, 1)), dtype)
    return to_dtype(found.clamp(-1, 1), dtype)
