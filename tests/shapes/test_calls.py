"""Every spelling of a call brings its arguments to the op's rule."""

import re
import warnings

import pytest

import tensorkit as tk
from tensorkit._dispatch.op import REGISTRY
from tests.calls import FIXED_TENSORS, calls_of
from tests.inputs import SHAPES, Case, Scope
from tests.samples import NEEDS_GPU
from tests.shapes.interpreting import HEADER, interpret
from tests.shapes.test_rules import DEPEND_ON_VALUES

_CONVERSIONS = {"bool": ".bool()", "int64": ".long()", None: ""}
_START = f"{HEADER}T = tk\n" + "".join(
    f"{name} = tk.ones({shape}){_CONVERSIONS[FIXED_TENSORS.get(name)]}\n"
    for name, shape in SHAPES.items()
)


def _shown(source):
    """What `reveal_type` should add, if the call runs and gives tensors."""
    for dtype in ("float32", "int64", "complex64"):
        try:
            with warnings.catch_warnings(action="ignore"):
                result = Scope(tk, Case(dtype, dtype)).run(source)
        except tk.TensorkitError:
            continue
        parts = result if isinstance(result, tuple) else (result,)
        if parts and all(isinstance(part, tk.Tensor) for part in parts):
            shapes = ", ".join([str(tuple(part.shape)) for part in parts])
            return f"with shape{'s' * (parts is result)} {shapes}"
    return None


# Other libraries' arrays, and sizes that depend on ranks or dtypes.
_UNFORESEEN = r"np\.|numpy|from_dlpack|gelsd|view\((dtype=)?(first|second)"


@pytest.mark.thorough
@pytest.mark.parametrize("path", sorted(REGISTRY.keys() - DEPEND_ON_VALUES - set(NEEDS_GPU)))
def test_each_form_has_the_shape_that_runs(path):
    calls = [x for x in calls_of(path) if not (x.is_statement or re.search(_UNFORESEEN, x.source))]
    known = {x.source: shown for x in calls if (shown := _shown(x.source))}
    for source, shown in known.items():  # One at a time, as some change a shape in place.
        errors, shapes = interpret(f"{_START}reveal_type({source})")
        assert (errors, list(shapes.values())) == ({}, [shown]), source
