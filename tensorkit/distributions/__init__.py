"""Probability distributions, with the names of `torch.distributions`."""

from tensorkit._errors import explain_missing_names as _explain_missing_names
from tensorkit.distributions import constraints, utils
from tensorkit.distributions.bernoulli import Bernoulli
from tensorkit.distributions.beta import Beta
from tensorkit.distributions.categorical import Categorical
from tensorkit.distributions.dirichlet import Dirichlet
from tensorkit.distributions.distribution import Distribution
from tensorkit.distributions.exponential import Exponential
from tensorkit.distributions.gamma import Gamma
from tensorkit.distributions.independent import Independent
from tensorkit.distributions.kl import kl_divergence, register_kl
from tensorkit.distributions.log_normal import LogNormal
from tensorkit.distributions.multivariate_normal import MultivariateNormal
from tensorkit.distributions.normal import Normal
from tensorkit.distributions.poisson import Poisson
from tensorkit.distributions.uniform import Uniform

__all__ = [
    "Bernoulli",
    "Beta",
    "Categorical",
    "Dirichlet",
    "Distribution",
    "Exponential",
    "Gamma",
    "Independent",
    "LogNormal",
    "MultivariateNormal",
    "Normal",
    "Poisson",
    "Uniform",
    "constraints",
    "kl_divergence",
    "register_kl",
    "utils",
]

_explain_missing_names(__name__)
