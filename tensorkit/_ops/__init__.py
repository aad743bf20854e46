"""The op declarations, a file for each family. The reference lists them in this order."""

# isort: off
from tensorkit._ops import (  # noqa: F401  # Importing a family registers its ops.
    creation,
    ranges,
    conversion,
    basics,
    shape,
    joining,
    indexing,
    arithmetic,
    rounding,
    exponential,
    trigonometric,
    special,
    activation,
    complex_parts,
    comparison,
    logical,
    selection,
    sums,
    extrema,
    statistics,
    order_statistics,
    scan,
    products,
)
