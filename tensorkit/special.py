"""Special functions, with the names of `torch.special`."""

from tensorkit._api.build import FUNCTIONS as _FUNCTIONS
from tensorkit._errors import explain_missing_names as _explain_missing_names

globals().update(_FUNCTIONS["special"])
__all__ = sorted(_FUNCTIONS["special"])

_explain_missing_names(__name__)
