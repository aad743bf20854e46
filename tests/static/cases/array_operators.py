"""What checkers refuse with no plugin, where NumPy's stubs let them."""

import numpy as np
from numpy.typing import NDArray

from tensorkit import Float32, Tensor


def refusals(x: Tensor[Float32], array: NDArray[np.float64]) -> None:
    x + array  # error
    array * x  # error
    array += x  # error
