"""Special functions, with the names of `torch.special`."""

from tensorkit._api.build import FUNCTIONS as _FUNCTIONS

globals().update(_FUNCTIONS["special"])
__all__ = sorted(_FUNCTIONS["special"])
