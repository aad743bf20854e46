"""The Kullback-Leibler divergence, and its formula for each pair of distributions."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import product
from typing import Any, TypeVar

import tensorkit as tk
from tensorkit import DType, Floating, Tensor
from tensorkit._errors import ArgumentTypeError, ArgumentValueError, UnsupportedError
from tensorkit.distributions._shared import LOG_TWO_PI, sum_last, weighted
from tensorkit.distributions.bernoulli import Bernoulli
from tensorkit.distributions.beta import Beta
from tensorkit.distributions.categorical import Categorical
from tensorkit.distributions.dirichlet import Dirichlet
from tensorkit.distributions.distribution import Distribution
from tensorkit.distributions.exponential import Exponential
from tensorkit.distributions.gamma import Gamma
from tensorkit.distributions.independent import Independent
from tensorkit.distributions.log_normal import LogNormal
from tensorkit.distributions.multivariate_normal import MultivariateNormal
from tensorkit.distributions.normal import Normal
from tensorkit.distributions.poisson import Poisson
from tensorkit.distributions.uniform import Uniform

__all__ = ["kl_divergence", "register_kl"]

F = TypeVar("F", bound=Floating)
_Formula = TypeVar("_Formula", bound=Callable[[Any, Any], Tensor[Any]])
# With `Any` for these, a distribution that is made within the call would lose its dtype.
_P = TypeVar("_P", bound=DType)
_Q = TypeVar("_Q", bound=DType)
_FORMULAS: dict[tuple[type, type], Callable[[Any, Any], Tensor[Any]]] = {}
_EULER = 0.5772156649015329


def register_kl(type_p: type, type_q: type) -> Callable[[_Formula], _Formula]:
    """A decorator that gives :func:`distributions.kl_divergence` a formula for two classes.

    It serves their subclasses too. Of several formulas, the one nearest to the class of ``p`` is
    used, and then the one nearest to that of ``q``.

    >>> class Point(tk.distributions.Distribution): ...
    >>> @tk.distributions.register_kl(Point, Point)
    ... def between_points(p, q):
    ...     return tk.tensor(0.0)
    >>> tk.distributions.kl_divergence(Point(), Point())
    tensor(0., dtype=float32)
    """
    for given in (type_p, type_q):
        if not (isinstance(given, type) and issubclass(given, Distribution)):
            raise ArgumentTypeError(
                f"needs subclasses of Distribution, got {given!r}", "register_kl"
            )

    def register(formula: _Formula) -> _Formula:
        _FORMULAS[type_p, type_q] = formula
        return formula

    return register


def kl_divergence(p: Distribution[F, _P], q: Distribution[F, _Q]) -> Tensor[F]:
    r"""The Kullback-Leibler divergence of each member of ``p`` from that of ``q``.

    .. math:: \mathrm{KL}(p \| q) = \int p(x) \ln \frac{p(x)}{q(x)} dx

    A pair that has no formula raises ``NotImplementedError``.

    >>> Normal = tk.distributions.Normal
    >>> tk.distributions.kl_divergence(Normal(1.0, 1.0), Normal(0.0, 1.0))
    tensor(0.5, dtype=float32)
    """
    for pair in product(type(p).__mro__, type(q).__mro__):
        if pair in _FORMULAS:
            return _FORMULAS[pair](p, q)
    raise UnsupportedError(
        f"has no formula for {type(p).__name__} and {type(q).__name__}; add one with register_kl",
        "kl_divergence",
    )


def _check_sizes(what: str, p: int, q: int) -> None:
    if p != q:
        raise ArgumentValueError(f"needs as many {what} in each, got {p} and {q}", "kl_divergence")


@register_kl(Normal, Normal)
@register_kl(LogNormal, LogNormal)
def _normals(p: Normal[F] | LogNormal[F], q: Normal[F] | LogNormal[F]) -> Tensor[F]:
    ratio, shift = p.scale / q.scale, (p.loc - q.loc) / q.scale
    return (ratio.square() + shift.square() - 1) / 2 - ratio.log()


@register_kl(MultivariateNormal, MultivariateNormal)
def _multivariate_normals(p: MultivariateNormal[F], q: MultivariateNormal[F]) -> Tensor[F]:
    _check_sizes("variables", p.event_shape[0], q.event_shape[0])
    shift = q._squared_distance(p.loc - q.loc)
    first, second = (x._unbroadcasted_scale_tril.to(shift.dtype) for x in (p, q))
    trace = tk.linalg.solve_triangular(second, first, upper=False).square().sum((-2, -1))
    return (trace + shift - p.event_shape[0]) / 2 + q._log_volume() - p._log_volume()


@register_kl(Bernoulli, Bernoulli)
def _bernoullis(p: Bernoulli[F], q: Bernoulli[F]) -> Tensor[F]:
    ones, zeros = p.probs, p._complement()
    divergence = p._mean_log_prob(ones, zeros) - q._mean_log_prob(ones, zeros)
    if q._given == "logits":
        return divergence
    is_impossible = ((q.probs == 0) & (ones != 0)) | ((q.probs == 1) & (zeros != 0))
    return divergence.masked_fill(is_impossible, math.inf)


@register_kl(Categorical, Categorical)
def _categoricals(p: Categorical[F], q: Categorical[F]) -> Tensor[F]:
    _check_sizes("categories", p.param_shape[-1], q.param_shape[-1])
    terms = weighted(p.probs, p.logits) - weighted(p.probs, q.logits)
    if q._given == "probs":  # Its logits are clamped.
        terms = terms.masked_fill((q.probs == 0) & (p.probs != 0), math.inf)
    return terms.sum(-1)


@register_kl(Dirichlet, Dirichlet)
def _dirichlets(p: Dirichlet[F], q: Dirichlet[F]) -> Tensor[F]:
    _check_sizes("categories", p.event_shape[0], q.event_shape[0])
    terms = (p.concentration - q.concentration) * p._mean_of_logs()
    return terms.sum(-1) + q._log_beta() - p._log_beta()


@register_kl(Beta, Beta)
def _betas(p: Beta[F], q: Beta[F]) -> Tensor[F]:
    return _dirichlets(p._dirichlet, q._dirichlet)


@register_kl(Exponential, Exponential)
def _exponentials(p: Exponential[F], q: Exponential[F]) -> Tensor[F]:
    ratio = q.rate / p.rate
    return ratio - 1 - ratio.log()


@register_kl(Gamma, Gamma)
def _gammas(p: Gamma[F], q: Gamma[F]) -> Tensor[F]:
    first, second, ratio = p.concentration, q.concentration, q.rate / p.rate
    shapes = second.lgamma() - first.lgamma() + (first - second) * first.digamma()
    return shapes - second * ratio.log() + first * (ratio - 1)


@register_kl(Poisson, Poisson)
def _poissons(p: Poisson[F], q: Poisson[F]) -> Tensor[F]:
    return p.rate.xlogy(p.rate) - p.rate.xlogy(q.rate) + q.rate - p.rate


@register_kl(Independent, Independent)
def _independents(p: Independent[F, Any], q: Independent[F, Any]) -> Tensor[F]:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise UnsupportedError("needs the same reinterpreted_batch_ndims in each", "kl_divergence")
    return sum_last(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)


# The rest are a cross entropy less the entropy of `p`, or are infinite where `q` lacks support.


@register_kl(Exponential, Beta)
@register_kl(Exponential, Uniform)
@register_kl(Gamma, Beta)
@register_kl(Gamma, Uniform)
@register_kl(Normal, Beta)
@register_kl(Normal, Exponential)
@register_kl(Normal, Gamma)
@register_kl(Normal, Uniform)
@register_kl(Poisson, Bernoulli)
def _infinite(p: Distribution[F], q: Distribution[F]) -> Tensor[F]:
    return tk.full_like(p.mean + q.mean, math.inf)


def _within(p: Distribution[F], low: float, high: float, divergence: Tensor[F]) -> Tensor[F]:
    if not isinstance(p, Uniform):
        return divergence
    return divergence.masked_fill((p.low < low) | (p.high > high), math.inf)


def _mean_log_between(low: Tensor[F], high: Tensor[F]) -> Tensor[F]:
    is_inside = low >= 0  # The others are masked later, and must not spoil the gradients.
    low, high = low.where(is_inside, 1), high.where(is_inside, 2)
    return (high.xlogy(high) - low.xlogy(low)) / (high - low) - 1


def _mean_log(p: Beta[F] | Exponential[F] | Uniform[F]) -> Tensor[F]:
    if isinstance(p, Beta):
        return p._dirichlet._mean_of_logs()[..., 0]
    if isinstance(p, Exponential):
        return -_EULER - p.rate.log()
    return _mean_log_between(p.low, p.high)


@register_kl(Beta, Normal)
@register_kl(Exponential, Normal)
@register_kl(Gamma, Normal)
@register_kl(Uniform, Normal)
def _from_normal(p: Distribution[F], q: Normal[F]) -> Tensor[F]:
    spread = (p.variance + (p.mean - q.loc).square()) / q.variance
    return (spread + LOG_TWO_PI) / 2 + q.scale.log() - p.entropy()


@register_kl(Beta, Exponential)
@register_kl(Gamma, Exponential)
@register_kl(Uniform, Exponential)
def _from_exponential(p: Distribution[F], q: Exponential[F]) -> Tensor[F]:
    return _within(p, 0, math.inf, q.rate * p.mean - q.rate.log() - p.entropy())


@register_kl(Beta, Gamma)
@register_kl(Exponential, Gamma)
@register_kl(Uniform, Gamma)
def _from_gamma(p: Beta[F] | Exponential[F] | Uniform[F], q: Gamma[F]) -> Tensor[F]:
    constant = q.concentration.lgamma() - q.concentration * q.rate.log()
    cross_entropy = constant - (q.concentration - 1) * _mean_log(p) + q.rate * p.mean
    return _within(p, 0, math.inf, cross_entropy - p.entropy())


@register_kl(Uniform, Beta)
def _from_beta(p: Uniform[F], q: Beta[F]) -> Tensor[F]:
    ones = (q.concentration1 - 1) * _mean_log(p)
    zeros = (q.concentration0 - 1) * _mean_log_between(1 - p.high, 1 - p.low)
    return _within(p, 0, 1, q._dirichlet._log_beta() - ones - zeros - p.entropy())


@register_kl(Beta, Uniform)
@register_kl(Uniform, Uniform)
def _from_uniform(p: Beta[F] | Uniform[F], q: Uniform[F]) -> Tensor[F]:
    if isinstance(p, Beta):
        is_outside = (q.low > 0) | (q.high < 1)
    else:
        is_outside = (q.low > p.low) | (q.high < p.high)
    return (q.entropy() - p.entropy()).masked_fill(is_outside, math.inf)


@register_kl(Bernoulli, Poisson)
def _from_poisson(p: Bernoulli[F], q: Poisson[F]) -> Tensor[F]:
    return q.rate - p.probs.xlogy(q.rate) - p.entropy()
