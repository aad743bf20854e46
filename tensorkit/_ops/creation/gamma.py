"""Gamma draws that have a derivative in their shape parameter."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorkit._backends import sampling
from tensorkit._backends.routines import special
from tensorkit._core.flags import BATCHED
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Array
from tensorkit._dispatch.draws import Wanted, draw_sample, for_each_example
from tensorkit._dispatch.generator import Generator
from tensorkit._dispatch.kinds.pointwise import pointwise
from tensorkit._dtypes.limits import finfo
from tensorkit._dtypes.rules import FLOATING
from tensorkit._ops.creation.distributions import check_parameter

# Above this concentration the density loses digits, and an expansion about the normal has enough.
_NEARLY_NORMAL = 1e5
# The cube root of float64's epsilon, which is best for a central difference.
_STEP = 6e-6


@pointwise(FLOATING)
def _standard_gamma_grad(input: Array, output: Array) -> Array:
    """How a draw moves with its concentration, if its quantile stays: -(dF/da) / (dF/dx)."""
    shape, draw = input.astype(np.float64), output.astype(np.float64)
    excess = draw - shape
    by_expansion = 1 + (excess - (np.square(excess) / shape - 1) / 3) / (2 * shape)
    is_large, is_upper = shape > _NEARLY_NORMAL, excess > 3 * np.sqrt(shape)
    shape, draw = np.where(is_large, 1.0, shape), np.where(is_large, 1.0, draw)
    # Only a draw far above the mean needs the upper tail, which is slow. The tail that a draw does
    # not use is taken at the end where it is 0.
    lower, upper = np.where(is_upper, 0.0, draw), np.where(is_upper, draw, np.inf)

    def log_tail(at: Array) -> Array:
        return np.log(special("gammainc", at, lower) + special("gammaincc", at, upper))

    step = np.minimum(shape, np.sqrt(shape)) * _STEP
    above, below = log_tail(shape + step), log_tail(shape - step)
    log_density = (shape - 1) * np.log(draw) - draw - special("gammaln", shape)
    slope = np.absolute(above - below) / (2 * step) * np.exp((above + below) / 2 - log_density)
    return np.where(is_large, by_expansion, slope)


_standard_gamma_grad.derivative(input=None, output=None)


@pointwise(FLOATING)
def _reparameterised(input: Array, draws: Array) -> Array:
    return draws.copy()


_reparameterised.derivative(
    input=lambda input, draws: _standard_gamma_grad(input, draws),
)


def standard_gamma(input: Tensor[Any], generator: Generator | None = None) -> Tensor[Any]:
    """Draws of rate 1, one for each concentration, and never below the smallest normal number."""
    FLOATING.resolve([input.dtype])
    if input._key & BATCHED:
        draws = for_each_example(lambda whole: standard_gamma(whole, generator), input)
        return _reparameterised(input, draws)
    sampler = sampling.gamma(check_parameter(input, "concentrations"), finfo(input.dtype).tiny)
    draws = draw_sample(sampler, Wanted(tuple(input.shape), input.dtype, input.device), generator)
    return _reparameterised(input, draws)
