"""Neural-network functions, with the names of `torch.nn.functional`."""

from tensorkit._api.build import FUNCTIONS as _FUNCTIONS
from tensorkit._errors import explain_missing_names as _explain_missing_names

globals().update(_FUNCTIONS["nn.functional"])
__all__ = sorted(_FUNCTIONS["nn.functional"])

_explain_missing_names(__name__)
