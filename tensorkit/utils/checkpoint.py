"""Recomputing in the backward pass, with the names of `torch.utils.checkpoint`."""

from tensorkit._errors import explain_missing_names as _explain_missing_names
from tensorkit._transforms.checkpoint import checkpoint, checkpoint_sequential

__all__ = ["checkpoint", "checkpoint_sequential"]

_explain_missing_names(__name__)
