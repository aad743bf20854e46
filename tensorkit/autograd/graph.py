"""What hooks return, with the name of `torch.autograd.graph`."""

from tensorkit._core.graph import RemovableHandle
from tensorkit._errors import explain_missing_names as _explain_missing_names

__all__ = ["RemovableHandle"]

_explain_missing_names(__name__)
