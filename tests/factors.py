"""What a factorisation determines: each of its vectors has an arbitrary sign or phase."""

import numpy as np

FACTORS = (("U", "S", "Vh"), ("U", "S", "V"), ("eigenvalues", "eigenvectors"))
_WITH_VECTORS = ("linalg.eig", "linalg.eigh", "linalg.svd", "svd")


def _adjoint(array):
    return array.swapaxes(-1, -2).conj()


def _gram(vectors):
    return _adjoint(vectors) @ vectors


def products_of(fields, arrays):
    """Of a result whose fields are among `FACTORS`, what any two right answers share."""
    wide = [array.astype(np.result_type(array, float)) for array in arrays]
    if fields[0] == "U":
        left, values, right = wide[0], wide[1], wide[2] if "V" in fields else _adjoint(wide[2])
        count = values.shape[-1]
        whole = (left[..., :count] * values[..., None, :]) @ _adjoint(right[..., :count])
        return values, whole, _gram(left), _gram(right)
    values, vectors = wide
    # Each term is a projection on one vector, which its phase leaves alone.
    whole = (vectors * values[..., None, :]) @ _adjoint(vectors)
    return values, whole, vectors @ _adjoint(vectors)


def determined(path, results):
    """Smooth functions of either library's results that ignore the signs and phases."""
    if path not in _WITH_VECTORS:
        return results
    if len(results) == 2:
        values, vectors = results
        return values, vectors[..., :, None, :] * vectors[..., None, :, :].conj()
    left, values, right = results
    count = values.shape[-1]
    left, right = left[..., :count], (right if path == "svd" else right.mH)[..., :count]
    return values, left[..., :, None, :] * right[..., None, :, :].conj(), left * left.conj()
