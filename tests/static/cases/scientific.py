"""Special functions, distributions and the array API keep the dtype in the type."""

from collections.abc import Sequence
from typing import TypeVar, assert_type

import tensorkit as tk
from tensorkit import Bool, Complex128, Float32, Float64, Floating, Int64, Tensor
from tensorkit import array_api as xp
from tensorkit.distributions import (
    Bernoulli,
    Categorical,
    Distribution,
    Gamma,
    Independent,
    MultivariateNormal,
    kl_divergence,
)
from tensorkit.distributions.normal import Normal

F = TypeVar("F", bound=Floating)


def special(d: Tensor[Float64], i: Tensor[Int64], z: Tensor[Complex128]) -> None:
    assert_type(tk.special.expit(i), Tensor[Float32])
    assert_type(tk.special.zeta(2, d), Tensor[Float64])
    tk.special.ndtr(z)  # error


def evidence(mean: Tensor[F], data: Tensor[F]) -> Tensor[F]:
    posterior = Independent(Normal(mean, 1.0), 1)
    prior = Independent(Normal(0.0, tk.ones_like(mean)), 1)
    return Bernoulli(logits=posterior.rsample()).log_prob(data) - kl_divergence(posterior, prior)


def distributions(f: Tensor[Float32], d: Tensor[Float64], i: Tensor[Int64]) -> None:
    assert_type(Normal(0, 1), Normal[Float32])
    assert_type(Gamma(2.0, d).expand((3,)).rsample((2,)), Tensor[Float64])
    assert_type(Categorical(i).probs, Tensor[Float32])
    assert_type(Bernoulli(d).logits, Tensor[Float64])
    policy = Independent(Categorical(logits=d), 1)
    assert_type(policy.sample(), Tensor[Int64])
    assert_type(policy.log_prob(i), Tensor[Float64])
    assert_type(MultivariateNormal(d, scale_tril=d).covariance_matrix, Tensor[Float64])
    assert_type(kl_divergence(Normal(d, 1), Gamma(d, 1)), Tensor[Float64])
    Normal(f, d)  # error
    Normal(f, 1).log_prob(d)  # error
    kl_divergence(Normal(f, 1), Normal(d, 1))  # error


class Point(Distribution[F]):
    support = tk.distributions.constraints.real

    def __init__(self, place: Tensor[F]) -> None:
        self.place = place
        super().__init__(place.shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor[F]:
        return self.place.expand(self._extended_shape(sample_shape))


assert_type(Point(tk.ones(1)).sample(), Tensor[Float32])


def standardise(x: Tensor[F]) -> Tensor[F]:
    return xp.maximum((x - xp.mean(x, axis=0, keepdims=True)) / xp.std(x), 0.0)


def array_api(d: Tensor[Float64], i: Tensor[Int64], z: Tensor[Complex128]) -> None:
    assert_type(xp.sum(i > 0, axis=0), Tensor[Int64])
    assert_type(xp.cumulative_sum(i, dtype=xp.float64), Tensor[Float64])
    assert_type(xp.zeros((2, 3)), Tensor[Float32])
    assert_type(xp.arange(3), Tensor[Int64])
    assert_type(xp.less(0, d), Tensor[Bool])
    assert_type(xp.floor_divide(i, d), Tensor[Float64])
    assert_type(xp.unique_counts(d).values, Tensor[Float64])
    assert_type(xp.linalg.svd(z).S, Tensor[Float64])
    assert_type(xp.linalg.vector_norm(z), Tensor[Float64])
    assert_type(xp.fft.irfft(xp.fft.rfft(d)), Tensor[Float64])
    xp.var(i)  # error
