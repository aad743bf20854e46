"""Draws, their gradients, extreme parameters and subclasses. The oracle suite has the values."""

import copy
import doctest
import math
import pickle
from operator import attrgetter

import numpy as np
import pytest
from scipy import special, stats

import tensorkit as tk
from tensorkit.distributions import (
    Bernoulli,
    Beta,
    Categorical,
    Dirichlet,
    Distribution,
    Exponential,
    Gamma,
    Independent,
    LogNormal,
    MultivariateNormal,
    Normal,
    Poisson,
    Uniform,
    constraints,
    kl,
    kl_divergence,
    register_kl,
)
from tensorkit.distributions.utils import broadcast_all

COUNT = 4000
SPREAD = [[2.0, 0.6], [0.6, 1.0]]
EVERY = {
    "Normal": lambda x: Normal(x, 2),
    "LogNormal": lambda x: LogNormal(0, x),
    "Uniform": lambda x: Uniform(x, 3),
    "Exponential": Exponential,
    "Gamma": lambda x: Gamma(x, 2),
    "Beta": lambda x: Beta(x, 2),
    "Dirichlet": Dirichlet,
    "Poisson": Poisson,
    "Bernoulli": Bernoulli,
    "Categorical": lambda x: Categorical(logits=x),
    "MultivariateNormal": lambda x: MultivariateNormal(x, scale_tril=x.diag_embed()),
    "Independent": lambda x: Independent(Gamma(x, 1), 1),
}


@pytest.fixture(autouse=True)
def _seeded():
    tk.manual_seed(0)


def double(value):
    return tk.tensor(value, dtype=tk.float64, requires_grad=True)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (Normal(1.0, 2.0), stats.norm(1, 2)),
        (LogNormal(1.0, 0.5), stats.lognorm(0.5, scale=math.e)),
        (Uniform(-1.0, 3.0), stats.uniform(-1, 4)),
        (Exponential(4.0), stats.expon(scale=0.25)),
        (Gamma(0.2, 3.0), stats.gamma(0.2, scale=1 / 3)),
        (Gamma(50.0, 1.0), stats.gamma(50)),
        (Beta(0.5, 3.0), stats.beta(0.5, 3)),
    ],
    ids=lambda x: type(x).__name__,
)
def test_continuous_draws_and_densities(ours, theirs):
    draws = ours.sample((COUNT,))
    assert stats.kstest(draws.numpy(), theirs.cdf).pvalue > 1e-3
    np.testing.assert_allclose(
        ours.log_prob(draws), theirs.logpdf(draws.double().numpy()), 1e-4, 1e-4
    )
    found = [x.item() for x in (ours.mean, ours.variance, ours.entropy())]
    assert found == pytest.approx([theirs.mean(), theirs.var(), theirs.entropy()], 1e-4)


def test_discrete_draws():
    for d, chances in [
        (Bernoulli(logits=tk.tensor([0.0, math.log(3)])), [[0.5, 0.5], [0.25, 0.75]]),
        (Categorical(tk.tensor([[1, 1, 2], [6, 3, 1]])), [[0.25, 0.25, 0.5], [0.6, 0.3, 0.1]]),
        (Poisson(tk.tensor([1.0])), [[1 / math.e, 1 / math.e, 1 - 2 / math.e]]),
    ]:
        for column, row in zip(d.sample((COUNT,)).T, chances, strict=True):
            counts = column.long().clamp(max=2).bincount().numpy()
            assert stats.chisquare(counts, np.array(row) * COUNT).pvalue > 1e-3


def test_vector_draws():
    draws = Dirichlet(tk.tensor([0.5, 2.0, 4.0])).sample((COUNT,))
    for column, own in zip(draws.T, [0.5, 2, 4], strict=True):
        assert stats.kstest(column.numpy(), stats.beta(own, 6.5 - own).cdf).pvalue > 1e-3
    spreads = tk.tensor([SPREAD, [[1.0, -0.9], [-0.9, 1.0]]])
    draws = MultivariateNormal(tk.tensor([1.0, -1.0]), spreads).sample((COUNT,))
    for vectors, spread in zip(draws.unbind(1), spreads, strict=True):
        np.testing.assert_allclose(vectors.mean(0), [1, -1], atol=0.08)
        np.testing.assert_allclose(np.cov(vectors.numpy().T), spread, atol=0.15)


def test_tiny_concentrations_give_the_corners():
    draws = Beta(1e-4, 3e-4).sample((COUNT,))
    assert ((draws > 0.01) & (draws < 0.99)).sum() < 10
    assert draws.mean().item() == pytest.approx(0.25, abs=0.03)
    for d in (Beta(1e-4, 3e-4), Gamma(1e-4, 2.0), Dirichlet(tk.full((3,), 1e-4))):
        assert d.log_prob(d.sample((100,))).isfinite().all()


@pytest.mark.parametrize("concentration", [0.05, 1.0, 7.5, 3e3, 9e4, 2e5])
def test_a_gamma_draw_keeps_its_quantile(concentration):
    leaf, step = double([concentration] * 200), concentration**0.5 * 1e-5
    draws = Gamma(leaf, 1).rsample()
    draws.sum().backward()
    chances = special.gammainc(concentration, draws.detach().numpy())
    above, below = (special.gammaincinv(concentration + x, chances) for x in (step, -step))
    np.testing.assert_allclose(leaf.grad, (above - below) / (2 * step), 1e-5)


@pytest.mark.thorough
@pytest.mark.parametrize("name", [x for x in EVERY if EVERY[x](tk.ones(2)).has_rsample])
def test_draws_have_the_gradient_of_the_moments(name):
    leaf, weights = double([0.4, 0.7]), tk.tensor([1.0, 3.0])
    d = EVERY[name](leaf)
    draws = d.rsample((5 * COUNT,))
    estimate = (draws + draws.square() / 8).mean(0)
    exact = d.mean + (d.variance + d.mean.square()) / 8
    found, expected = (
        tk.autograd.grad((x * weights).sum(), leaf, retain_graph=True)[0] for x in (estimate, exact)
    )
    np.testing.assert_allclose(found, expected, 0.05, 0.03)


@pytest.mark.parametrize("name", ["Normal", "Gamma", "Dirichlet", "MultivariateNormal"])
def test_draws_in_forward_mode(name):
    def draw(x):
        tk.manual_seed(1)
        return EVERY[name](x).rsample((2,))

    x = double([0.4, 0.7]).detach()
    np.testing.assert_allclose(tk.func.jvp(draw, (x,), (x,))[1], tk.func.jacrev(draw)(x) @ x)


@pytest.mark.parametrize("name", EVERY)
def test_seeds_shapes_dtypes_and_copies(name, device):
    for dtype in (tk.float32, tk.float64, tk.bfloat16):
        d = EVERY[name](tk.tensor([0.4, 0.7], dtype=dtype, device=device.name))
        tk.manual_seed(3)
        draws = d.sample((50,))
        tk.manual_seed(3)
        assert tk.equal(copy.deepcopy(d).sample((50,)), draws)
        assert draws.dtype is (tk.int64 if name == "Categorical" else dtype)
        assert d.log_prob(draws).dtype is d.mean.dtype is dtype
        assert d.log_prob(draws).isfinite().all()
        larger = d.expand((3, *d.batch_shape))
        assert larger.log_prob(larger.sample((0,))).shape == (0, 3, *d.batch_shape)
    if device.name == "cpu":
        assert repr(pickle.loads(pickle.dumps(d))) == repr(d)


@pytest.mark.thorough
@pytest.mark.parametrize("name", EVERY)
def test_log_prob_under_transforms(name):
    rows = tk.tensor([[0.4, 0.7], [0.3, 0.2]])
    value = EVERY[name](rows[0]).sample()

    def log_prob(row):
        return EVERY[name](row).log_prob(value).sum()

    slope = tk.func.grad(log_prob)
    assert tk.allclose(tk.vmap(slope)(rows), tk.stack([slope(row) for row in rows]))
    assert tk.allclose(tk.compile(log_prob)(rows[1]), log_prob(rows[1]))
    with pytest.raises(ValueError, match="to satisfy"):
        tk.vmap(log_prob)(tk.tensor([[0.4, 0.7], [math.nan, 0.2]]))


@pytest.mark.thorough
@pytest.mark.parametrize("name", EVERY)
def test_draws_under_vmap(name):
    def total(row):
        d = EVERY[name](row)
        return (d.rsample if d.has_rsample else d.sample)((COUNT,)).double().mean(0)

    rows = tk.tensor([[0.1, 0.9], [0.1, 0.9], [0.9, 0.1]])
    means = tk.vmap(total, randomness="different")(rows)
    assert not tk.equal(means[0], means[1])
    np.testing.assert_allclose(means, tk.stack([total(row) for row in rows]), 0.15, 0.1)
    if name in ("Gamma", "Beta"):
        slope = tk.func.grad(lambda row: total(row).sum())
        slopes = tk.vmap(slope, randomness="different")(rows)
        np.testing.assert_allclose(slopes, tk.stack([slope(row) for row in rows]), 0.25)


def test_infinite_logits():
    logits = double([-math.inf, 40.0, math.inf])
    coin = Bernoulli(logits=logits)
    assert coin.log_prob(tk.tensor([0, 1, 1])).tolist() == pytest.approx(
        [0, -math.exp(-40), 0], 1e-6, 0
    )
    assert coin.log_prob(tk.tensor([1, 0, 0])).tolist() == [-math.inf, -40, -math.inf]
    assert kl_divergence(Bernoulli(0.5), Bernoulli(logits=40.0)).item() == pytest.approx(
        20 - math.log(2)
    )
    masked = Categorical(logits=logits.clamp(max=0))
    for d in (coin, masked):
        (grad,) = tk.autograd.grad((d.entropy() + kl_divergence(d, d)).sum(), logits)
        assert grad.isfinite().all()
    assert masked.entropy().item() == pytest.approx(math.log(2))
    assert kl_divergence(Categorical(tk.ones(3).double()), masked) == math.inf


def test_the_normal_tail():
    chance = Normal(0.0, 1.0).cdf(tk.tensor(-10.0))
    assert chance.item() == pytest.approx(7.619853e-24, 1e-6, 0)
    assert Normal(0.0, 1.0).icdf(chance).item() == pytest.approx(-10)


def test_checks_name_the_cause_and_can_be_turned_off(monkeypatch):
    with pytest.raises(
        ValueError, match=r"Normal needs scale to satisfy GreaterThan\(lower_bound=0"
    ):
        Normal(0, -1)
    with pytest.raises(TypeError, match=r"sample_shape such as \(3,\), got 5"):
        Normal(0, 1).sample(5)
    assert Normal(0, -1, validate_args=False).expand((2,)).log_prob(0.0).isnan().all()
    monkeypatch.setattr(Distribution, "_validate_args", True)
    Distribution.set_default_validate_args(False)
    assert Exponential(1).log_prob(tk.tensor(-1.0)) == 1
    with pytest.raises(ValueError, match="rate"):
        Exponential(0, validate_args=True)


@pytest.mark.parametrize(
    "path",
    [f"distributions.{name}" for name in tk.distributions.__all__ if name != "utils"]
    + [f"distributions.utils.{name}" for name in tk.distributions.utils.__all__]
    + ["array_api", "array_api.fft", "array_api.linalg", "array_api.special"],
)
def test_the_example(path):
    docstring = attrgetter(path)(tk).__doc__
    test = doctest.DocTestParser().get_doctest(docstring, {"tk": tk}, path, None, 0)
    outcome = doctest.DocTestRunner().run(test)
    assert outcome.attempted and not outcome.failed


def test_repr():
    assert repr(Normal(0, 1)) == "Normal(loc: 0.0, scale: 1.0)"
    assert repr(Independent(Poisson(tk.ones(2)), 1)) == (
        "Independent(Poisson(rate: tensorkit.Size([2])), 1)"
    )


def test_a_subclass_of_the_base(monkeypatch):
    class Laplace(Distribution):
        arg_constraints = {"scale": constraints.positive}  # noqa: RUF012
        support, has_rsample = constraints.real, True

        def __init__(self, scale):
            (self.scale,) = broadcast_all(scale)
            super().__init__(self.scale.shape)

        def rsample(self, sample_shape=()):
            waits = Exponential(1.0).sample((2, *self._extended_shape(sample_shape)))
            return (waits[0] - waits[1]) * self.scale

        def log_prob(self, value):
            self._validate_sample(value)
            return -value.abs() / self.scale - (2 * self.scale).log()

    d = Laplace(double([1.0, 2.0]))
    assert d.rsample().requires_grad and not d.sample().requires_grad
    assert Independent(d, 1).log_prob(d.sample((3,))).shape == (3,)
    for call in (lambda: Laplace(0), lambda: d.log_prob(tk.tensor(math.nan))):
        with pytest.raises(ValueError, match="Laplace needs"):
            call()
    for call in (d.entropy, lambda: kl_divergence(d, d)):
        with pytest.raises(NotImplementedError, match="Laplace"):
            call()
    monkeypatch.setattr(kl, "_FORMULAS", dict(kl._FORMULAS))
    register_kl(Laplace, Distribution)(lambda p, q: "any")
    register_kl(Laplace, Laplace)(lambda p, q: "nearest")
    assert (kl_divergence(d, d), kl_divergence(d, Normal(0, 1))) == ("nearest", "any")


def test_a_subclass_with_its_own_constructor_expands_by_its_own_method():
    class Unit(Normal):
        def __init__(self, loc):
            super().__init__(loc, 1.0)

    class Expanding(Unit):
        def expand(self, batch_shape, _instance=None):
            return super().expand(batch_shape, self._get_checked_instance(Expanding, _instance))

    assert kl_divergence(Unit(1.0), Normal(0, 1)) == 0.5
    with pytest.raises(NotImplementedError, match="its own expand"):
        Unit(0.0).expand((2,))
    larger = Expanding(0.0).expand((2,))
    assert (type(larger), larger.sample().shape) == (Expanding, (2,))


@pytest.mark.parametrize(
    ("constraint", "inside", "outside"),
    [
        (constraints.half_open_interval(0, 1), 0.0, 1.0),
        (constraints.less_than(0), -1.0, 0.0),
        (constraints.positive_integer, 1.0, 1.5),
        (constraints.nonnegative_integer, 0.0, math.inf),
        (constraints.one_hot, [0, 1], [1, 1]),
        (constraints.square, SPREAD, [[1.0, 2.0]]),
        (constraints.symmetric, SPREAD, [[1.0, 0.0], [1.0, 1.0]]),
        (constraints.lower_triangular, [[-1.0, 0.0], [1.0, 1.0]], SPREAD),
        (constraints.positive_definite, SPREAD, [[1.0, 0.0], [0.0, 0.0]]),
        (constraints.positive_semidefinite, [[1.0, 0.0], [0.0, 0.0]], [[-1.0]]),
    ],
)
def test_constraints(constraint, inside, outside):
    assert [constraint.check(tk.tensor(x)).tolist() for x in (inside, outside)] == [True, False]
