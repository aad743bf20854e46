"""Linear algebra, with the names of `torch.linalg`."""

from tensorkit._api.build import FUNCTIONS as _FUNCTIONS
from tensorkit._errors import LinAlgError as LinAlgError

globals().update(_FUNCTIONS["linalg"])
__all__ = ["LinAlgError", *sorted(_FUNCTIONS["linalg"])]
