"""Linear algebra, with the names of `torch.linalg`."""

from tensorkit._api.build import FUNCTIONS as _FUNCTIONS
from tensorkit._errors import LinAlgError as LinAlgError
from tensorkit._errors import explain_missing_names as _explain_missing_names

globals().update(_FUNCTIONS["linalg"])
__all__ = ["LinAlgError", *sorted(_FUNCTIONS["linalg"])]

_explain_missing_names(__name__)
