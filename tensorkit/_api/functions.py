"""The ops of `tensorkit` itself. Their signatures are in the generated stub."""

from tensorkit._api.build import FUNCTIONS as _FUNCTIONS

globals().update(_FUNCTIONS[""])
__all__ = sorted(_FUNCTIONS[""])
