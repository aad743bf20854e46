"""Dual tensors, with the names of `torch.autograd.forward_ad`."""

from tensorkit._errors import explain_missing_names as _explain_missing_names
from tensorkit._transforms.forward_ad import dual_level, make_dual, unpack_dual

__all__ = ["dual_level", "make_dual", "unpack_dual"]

_explain_missing_names(__name__)
