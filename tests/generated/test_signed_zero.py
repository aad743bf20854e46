"""A zero has one sign, whatever the size and layout, in a generated loop and compiled.

The edge cases "signed-zero" say which sign is PyTorch's.
"""

import itertools
import math

import numpy as np
import pytest

import tensorkit as tk
from tensorkit._dispatch.kinds.pointwise import Pointwise
from tensorkit._dispatch.op import REGISTRY
from tests.generated.conftest import numpy_alone

_SPECIAL = (0.0, -0.0, 1.0, -1.0, math.inf, -math.inf, math.nan)
_LARGE = 70_001  # More than a block, and with a tail in every loop.
_DTYPES = [
    "float32",
    *(pytest.param(name, marks=pytest.mark.thorough) for name in ("float64", "half", "bfloat16")),
]


def _with_expressions():
    for path, op in REGISTRY.items():
        if isinstance(op, Pointwise) and op.scalar_form and not path.startswith("bitwise"):
            is_predicate = path.startswith(("is", "logical")) or len(path) == 2 or path == "signbit"
            if not is_predicate and path not in ("polygamma", "mvlgamma"):
                yield f"tk.{path}({', '.join('xyz'[: len(op.operands)])})"


# Private ops with an expression, scalar operands, and ops that have no expression.
_POINTWISE = (
    *_with_expressions(), "x.round()", "F.silu(x)", "F.elu(x)", "F.leaky_relu(x)",
    "F.leaky_relu(x, 0.0)", "F.prelu(x, x.new_zeros(1))", "x.where(x > y, y)", "x.double()",
    "x.masked_fill(y > 0, -0.0)", "x.clamp(0)", "x.clamp(max=0)", "x.clamp(-0.0, 0.0)",
    "x.clamp(0, 1)", "x.clamp(max=y)", "x.clamp_min(-0.0)", "x.clone().relu_()", "x ** 0.5",
    "x.clone().clamp_(y)", "x.maximum(x.new_zeros(()))", "x.clamp(x.new_zeros(()))", "x % y",
    "x // y", "x.fmod(y)", "x.polygamma(1)", "x.mvlgamma(2)",
)  # fmt: skip
_ALONG = (
    "x.amax(d)", "x.amin(d)", "x.aminmax(dim=d).max", "x.max(d).values", "x.sum(d)",
    "x.nansum(d)", "x.mean(d)", "x.prod(d)", "x.cumsum(d)", "x.cummax(d).values", "x.norm(dim=d)",
    "x.cummin(d).values", "x.logcumsumexp(d)", "x.logsumexp(d)", "x.log_softmax(d)",
    "tk.var_mean(x, d)[1]", "x.median(d).values",
)  # fmt: skip


def _zeros(tensor):
    """1 for 0.0, -1 for -0.0, and 0 for anything else."""
    array = tensor.double().numpy()
    return np.where(array == 0, np.copysign(1, array), 0)


def _function(source):
    return lambda **names: eval(source, {"tk": tk, "F": tk.nn.functional, **names})


def _spaced(tensor):
    return tk.stack([tensor, tensor], -1)[..., 0]


@pytest.mark.parametrize("dtype", _DTYPES)
@pytest.mark.parametrize("source", _POINTWISE)
def test_pointwise(source, dtype):
    names = [name for name in "xyz" if name in compile(source, "", "eval").co_names]
    columns = np.array(list(itertools.product(_SPECIAL, repeat=len(names)))).T

    def run(function, length, start=0, layout=tk.clone):
        parts = [tk.tensor(np.resize(column[start:], length)) for column in columns]
        tensors = [layout(part.to(getattr(tk, dtype))) for part in parts]
        return _zeros(function(**dict(zip(names, tensors, strict=True))))

    f, count = _function(source), columns.shape[1]
    expected = np.concatenate([run(f, 1, start) for start in range(count)])
    found = {"middling": run(f, 1003), "strided": run(f, 1003, 0, _spaced), "large": run(f, _LARGE)}
    found["compiled"] = run(tk.compile(f), _LARGE)
    with numpy_alone():
        found["in blocks"] = run(f, _LARGE)
    for way, signs in found.items():
        np.testing.assert_array_equal(signs, np.resize(expected, len(signs)), way)


def _lanes(length):
    """Each of these values everywhere, and each again in one place, which moves."""
    pairs = itertools.product((0.0, -0.0, 1.0, -1.0), (0.0, -0.0), {0, length // 2, length - 1})
    return np.array([np.where(np.arange(length) == at, one, rest) for rest, one, at in pairs])


@pytest.mark.parametrize("dtype", _DTYPES)
@pytest.mark.parametrize("source", _ALONG)
@pytest.mark.parametrize("length", [3, pytest.param(70, marks=pytest.mark.thorough)])
def test_along_a_dimension(source, length, dtype):
    f, lanes = _function(source), tk.tensor(_lanes(length)).to(getattr(tk, dtype))
    expected = np.stack([_zeros(f(x=lane, d=0)) for lane in lanes])
    for copies in (1, _LARGE // lanes.numel()):
        x, wanted = lanes.repeat(copies, 1), np.concatenate([expected] * copies)
        across = x.T.contiguous()
        with numpy_alone():
            found = [f(x=x, d=1), f(x=_spaced(x), d=1), f(x=across, d=0).t()]
        found += [f(x=x, d=1), f(x=across, d=0).t(), tk.compile(f)(x=x, d=1)]
        for way, result in enumerate(found):
            signs = _zeros(result)
            np.testing.assert_array_equal(signs, wanted, f"way {way} on {copies} copies")


@pytest.mark.parametrize("length", [2, 33, 4099, 300_001])
def test_one_zero_decides_a_whole_extreme(length):
    for place in (0, length // 2, length - 1):
        x = tk.full((length,), -0.0)
        assert not x.sum().signbit() and x.max().signbit()
        x[place] = 0.0
        with numpy_alone():
            found = [x.max(), x.min(), (-x).max(), (-x).min()]
        found += [x.max(), x.min(), (-x).max(), (-x).min()]
        assert _zeros(tk.stack(found)).tolist() == [1, -1] * 4
