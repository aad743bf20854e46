"""Neural-network functions, with the names of `torch.nn.functional`."""

from tensorkit._api.build import FUNCTIONS as _FUNCTIONS

globals().update(_FUNCTIONS["nn.functional"])
__all__ = sorted(_FUNCTIONS["nn.functional"])
