"""The ops of `tensorkit` itself. Their signatures are in the generated stub."""

import tensorkit._api.einops_backend
import tensorkit._api.torch_function  # noqa: F401  # Importing it completes `Tensor`.
from tensorkit._api.build import FUNCTIONS as _FUNCTIONS

globals().update(_FUNCTIONS[""])
__all__ = sorted(_FUNCTIONS[""])
