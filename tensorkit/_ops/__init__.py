"""The op declarations: a package for each group, and in it a file for each family.

Importing a family registers its ops. The reference lists them in this order.
"""

# isort: off
# ruff: noqa: F401
from tensorkit._ops.creation import (
    factories,
    ranges,
    conversion,
    basics,
    random,
    distributions,
    windows,
    coordinates,
)
from tensorkit._ops.shape import (
    views,
    in_place,
    broadcasting,
    joining,
    splitting,
    rearranging,
    diagonals,
    combining,
    strides,
)
from tensorkit._ops.indexing import brackets, gathering, scattering, sorting, searching
from tensorkit._ops.pointwise import (
    arithmetic,
    rounding,
    exponential,
    trigonometric,
    special,
    bessel,
    probability,
    activation,
    complex_parts,
    comparison,
    logical,
    selection,
)
from tensorkit._ops.reductions import (
    sums,
    extrema,
    statistics,
    order_statistics,
    scan,
    covariance,
    histograms,
    calculus,
)
from tensorkit._ops.linalg import (
    products,
    contractions,
    matrices,
    triangular,
    factors,
    spectra,
    least_squares,
    powers,
    geometry,
    fourier,
    spectrograms,
)
from tensorkit._ops.nn import (
    layers,
    bags,
    layer_activation,
    hard_activation,
    normalization,
    padding,
    pooling,
    adaptive_pooling,
    convolution,
    patches,
    resampling,
    attention,
    losses,
    classification_losses,
    likelihood_losses,
    margin_losses,
    alignment_loss,
)
