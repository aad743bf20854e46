"""The distributions' values, gradients and refusals against PyTorch's."""

import numpy as np
import pytest
import torch

import tensorkit as tk
from tests.outcomes import array_of

# Each draws the parameters of a distribution, whose batch shape is at most (2, 3).
REAL, POSITIVE, CHANCE = (-2, 2), (0.3, 4), (0.05, 0.95)
CASES = {
    "Normal": ("Normal", {"loc": (REAL, 3), "scale": (POSITIVE, 2, 1)}),
    "LogNormal": ("LogNormal", {"loc": (REAL, 3), "scale": (CHANCE, 2, 1)}),
    "Uniform": ("Uniform", {"low": ((-0.2, 0.4), 3), "high": ((0.5, 1.3), 2, 1)}),
    "Exponential": ("Exponential", {"rate": (POSITIVE, 2, 3)}),
    "Gamma": ("Gamma", {"concentration": (POSITIVE, 2, 3), "rate": (POSITIVE,)}),
    "Beta": ("Beta", {"concentration1": (POSITIVE, 3), "concentration0": (POSITIVE, 2, 1)}),
    "Beta below 1": ("Beta", {"concentration1": (CHANCE, 2, 3), "concentration0": (CHANCE,)}),
    "Dirichlet": ("Dirichlet", {"concentration": (POSITIVE, 2, 3, 4)}),
    "Poisson": ("Poisson", {"rate": (POSITIVE, 2, 3)}),
    "Bernoulli": ("Bernoulli", {"probs": (CHANCE, 2, 3)}),
    "Bernoulli by logits": ("Bernoulli", {"logits": (REAL, 2, 3)}),
    "Categorical": ("Categorical", {"probs": (POSITIVE, 2, 3, 4)}),
    "Categorical by logits": ("Categorical", {"logits": (REAL, 2, 1, 4)}),
    **{
        f"MultivariateNormal by {name}": (
            "MultivariateNormal",
            {"loc": (REAL, 3, 4), name: (CHANCE, *batch, 4, 4)},
        )
        for name, batch in [
            ("covariance_matrix", (2, 1)),
            ("precision_matrix", ()),
            ("scale_tril", (2, 3)),
        ]
    },
    "Independent": ("Independent", {"loc": (REAL, 2, 3, 4), "scale": (POSITIVE, 4)}),
}
ATTRIBUTES = """
    mean mode variance stddev probs logits covariance_matrix precision_matrix scale_tril entropy()
    perplexity() enumerate_support() enumerate_support(False) log_prob(value) log_prob(value[0])
    cdf(value) icdf(chance) expand((5,2,3)).log_prob(value[0]) expand((5,2,3)).variance
"""


def built(library, case, dtype="float64", seed=0):
    """The distribution and its leaves."""
    name, parameters = CASES[case]
    rng, leaves, given = np.random.default_rng(seed), [], {}
    for key, (ends, *shape) in parameters.items():
        leaf = library.tensor(np.array(rng.uniform(*ends, shape), dtype), requires_grad=True)
        leaves.append(leaf)
        if key.endswith("_matrix"):
            leaf = leaf @ leaf.mT + library.eye(4, dtype=leaf.dtype)
        given[key] = leaf.tril() if key == "scale_tril" else leaf
    module = library.distributions
    if name == "Independent":
        return module.Independent(module.Normal(**given), 1), leaves
    return getattr(module, name)(**given), leaves


def with_gradients(library, result, leaves):
    weights = np.random.default_rng(0).uniform(size=tuple(result.shape))
    total = (result * library.tensor(np.array(weights)))[result.isfinite()].sum()
    grads = [None] * len(leaves)
    if total.requires_grad:
        grads = library.autograd.grad(total, leaves, allow_unused=True)
    filled = [library.zeros_like(x) if g is None else g for x, g in zip(leaves, grads, strict=True)]
    return [array_of(x.detach()) for x in (result, *filled)]


def compare(actual, expected, label, tolerance=1e-9):
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance, err_msg=label, strict=True)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-9), ("float32", 1e-4)])
@pytest.mark.parametrize("case", CASES)
def test_values_and_gradients(case, dtype, tolerance):
    torch.manual_seed(0)
    value = array_of(built(torch, case, dtype)[0].sample((2,)))

    def answer(library, source):
        distribution, leaves = built(library, case, dtype)
        given = library.tensor(value)
        if distribution.has_rsample:
            leaves.append(given.requires_grad_())
        chance = library.tensor(np.array([0.01, 0.5, 0.9], dtype))
        try:
            result = eval(f"d.{source}", {"d": distribution, "value": given, "chance": chance})
        except (NotImplementedError, AttributeError):
            return []
        if source == "cdf(value)" and case == "Gamma":
            leaves = leaves[1:]  # `igamma` has no derivative in its first operand.
        return with_gradients(library, result, leaves)

    for source in ATTRIBUTES.split():
        if source == "mode" and case == "Beta below 1":  # PyTorch's gradient there is NaN.
            compare(answer(tk, source)[:1], answer(torch, source)[:1], source)
        else:
            compare(answer(tk, source), answer(torch, source), source, tolerance)


@pytest.mark.parametrize("case", CASES)
def test_shapes_and_supports(case):
    def facts(library):
        d = built(library, case)[0]
        draws = [d.sample(shape) for shape in [(), (5,), (1, 2)]]
        return (
            [(tuple(x.shape), str(x.dtype).split(".")[1], x.requires_grad) for x in draws],
            (tuple(d.batch_shape), tuple(d.event_shape), d.has_rsample, d.has_enumerate_support),
            (d.support.is_discrete, d.support.event_dim, sorted(d.arg_constraints)),
        )

    assert facts(tk) == facts(torch)


@pytest.mark.parametrize("first", CASES)
def test_every_divergence(first):
    def answer(library, second):
        (p, leaves), (q, more) = built(library, first), built(library, second, seed=1)
        try:
            result = library.distributions.kl_divergence(p, q)
        except NotImplementedError:
            return []
        result = result.expand(library.broadcast_shapes(p.batch_shape, q.batch_shape))
        return with_gradients(library, result, leaves + more)

    for second in CASES:
        actual, expected = answer(tk, second), answer(torch, second)
        # Beside an infinite divergence, PyTorch's gradients may be NaN. Ours must not be.
        actual[1:] = [
            np.where(np.isnan(theirs) & np.isfinite(ours), np.nan, ours)
            for ours, theirs in zip(actual[1:], expected[1:], strict=True)
        ]
        compare(actual, expected, second)


@pytest.mark.parametrize(
    "source",
    [
        "Bernoulli(T.tensor([0.0, 1.0, 1e-12])).log_prob(T.tensor([[0.0], [1.0]]))",
        "Bernoulli(T.tensor([0.0, 1.0])).entropy()",
        "Bernoulli(T.tensor([0.2, 0.5, 0.7])).mode",
        "Bernoulli(logits=T.tensor([-200.0, 200.0])).log_prob(T.tensor([[0.0], [1.0]]))",
        "Bernoulli(0.3, validate_args=False).log_prob(T.tensor(0.25))",
        "Categorical(T.tensor([0, 1, 3])).log_prob(T.arange(3))",
        "Categorical(logits=T.tensor([-T.inf, 0.0, 1.0])).entropy()",
        "Categorical(logits=T.tensor([-T.inf, 0.0, 1.0])).log_prob(T.arange(3.0))",
        "kl_divergence(Bernoulli(T.tensor([0, 0.5, 1, 1])), Bernoulli(T.tensor([0.0, 0, 0, 1])))",
        "kl_divergence(Categorical(T.eye(2)), Categorical(T.tensor([[[0.0, 1.0]], [[1.0, 1.0]]])))",
        "Poisson(0.0).log_prob(T.tensor([0.0, 1.0]))",
        "Uniform(0, 1).log_prob(T.tensor([0.0, 1.0]))",
        "Uniform(0, 1, validate_args=False).log_prob(T.tensor([-1.0, 2.0]))",
        "Gamma(T.tensor([0.5, 1.0, 2.0]), 1).log_prob(T.tensor(0.0))",
        "Beta(T.tensor([0.5, 1.0, 2.0]), 1).log_prob(T.tensor([[0.0], [1.0]]))",
        "Normal(0, 1).icdf(T.tensor([0.0, 1.0]))",
        "Normal(0, 1).log_prob(T.tensor([1.0], dtype=T.float64))",
        "Normal(T.tensor([0, 1]), 2).log_prob(T.tensor([1]))",
        "Normal(0, 0)",
        "Normal(T.nan, 1)",
        "Normal([0.0], 1)",
        "Normal(T.zeros(3), 1).log_prob(T.zeros(2))",
        "Normal(0, 1).log_prob(0.5)",
        "Uniform(1, 1)",
        "Bernoulli()",
        "Bernoulli(0.5, 0.0)",
        "Bernoulli(1.5)",
        "Bernoulli(0.5).log_prob(T.tensor(0.5))",
        "Categorical(T.tensor(1.0))",
        "Categorical(T.zeros(2))",
        "Categorical(T.tensor([-1.0, 2.0]))",
        "Categorical(T.ones(2)).log_prob(T.tensor(2))",
        "Poisson(1.0).log_prob(T.tensor(0.5))",
        "LogNormal(0, 1).log_prob(T.tensor(0.0))",
        "Dirichlet(T.ones(2)).log_prob(T.ones(2))",
        "Dirichlet(T.ones(2)).log_prob(T.ones(1))",
        "MultivariateNormal(T.zeros(2))",
        "MultivariateNormal(T.zeros(2), T.ones(2, 2))",
        "MultivariateNormal(T.zeros(2), T.ones(2, 2).tril())",
        "MultivariateNormal(T.zeros(2), scale_tril=T.ones(2, 2))",
        "Independent(Normal(0, 1), 1)",
    ],
)
def test_extremes_and_refusals(source):
    def answer(library):
        try:
            return [array_of(eval(source, {"T": library, **vars(library.distributions)}))]
        except ValueError:
            return []

    compare(answer(tk), answer(torch), source, 1e-6)
