"""Derivatives of a function at a point, with the names of `torch.autograd.functional`."""

from tensorkit._errors import explain_missing_names as _explain_missing_names
from tensorkit._transforms.functional import hessian, hvp, jacobian, jvp, vhp, vjp

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]

_explain_missing_names(__name__)
