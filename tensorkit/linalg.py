"""Linear algebra, with the names of `torch.linalg`."""

from tensorkit._api.build import FUNCTIONS as _FUNCTIONS

globals().update(_FUNCTIONS["linalg"])
__all__ = sorted(_FUNCTIONS["linalg"])
