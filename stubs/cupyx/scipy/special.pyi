# Reached by name, with the names of scipy.special.
import numpy as np

def __getattr__(name: str) -> np.ufunc: ...
