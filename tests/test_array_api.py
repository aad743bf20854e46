"""The array API against NumPy's, and SciPy and scikit-learn on our tensors."""

import array
import math

import numpy as np
import pytest

import tensorkit as tk
from tensorkit import array_api
from tests.programs import output_of

ARRAYS = {
    "x": np.array([[0.5, -2.0, 3.0], [1.5, 3.0, -0.25]]),
    "v": np.array([1.0, 2.0, 4.0], np.float32),
    "m": np.array([[2.0, 1.0], [0.5, 3.0]]),
    "i": np.array([2, -1, 0, 2], np.int8),
    "z": np.array([1.5 + 2j, -3j, 1.5 + 2j, 0]),
    "wild": np.array([math.nan, -math.inf, -0.0, 2.5]),
}
CALLS = """
    asarray(memoryview(b"ab")); asarray([x, x + 1]); asarray([x[0, 0], 0.1]); astype(x, xp.int16)
    arange(3, 1); arange(5, 0, -2); eye(2, 3, k=1, dtype=xp.int8); full((2,), 3); meshgrid(v, v[1:])
    linspace(0, 1, 4, endpoint=False, dtype=xp.float64); tril(x, k=1); ones(2, dtype=xp.bool)
    maximum(0, x); minimum(i, 1); less(1, i); greater(i, 300); atan2(1, x); logical_or(True, i > 0)
    sign(wild); sign(z); round(z); conj(z); bitwise_invert(i); clip(i, -1000, 1); clip(x, max=v)
    sum(x, axis=()); sum(i); prod(x, axis=0, keepdims=True); max(x, axis=(0, 1)); min(x, axis=1)
    var(x); std(x, axis=1, correction=1); mean(x, keepdims=True); any(xp.astype(i, xp.uint8))
    all(x, axis=()); count_nonzero(i, keepdims=True); argmax(x > 1, axis=1); argmin(x)
    cumulative_sum(x, axis=-1, include_initial=True); cumulative_prod(i); diff(x, n=2, append=x)
    concat([x, v], axis=None); stack([v, x[0]], axis=1); unstack(x, axis=1); expand_dims(v, (0, -1))
    squeeze(x[:1], 0); flip(x); moveaxis(x, 0, 1); permute_dims(x, (1, 0)); reshape(x, (-1,))
    repeat(x, abs(i[:3]), axis=1); roll(x, 1, axis=(0, 1)); tile(v, (2, 1)); broadcast_arrays(x, v)
    take(x, i, axis=1); take_along_axis(x, i[None], axis=1); nonzero(x > 1); sort(x, axis=0)
    argsort(i); searchsorted(v, x, side="right"); unique_all(i); unique_all(z); unique_counts(x)
    matmul(x, v); vecdot(z, z); vecdot(x, v); tensordot(m, x, axes=1); matrix_transpose(x)
    linalg.cross(x, v); linalg.outer(v, x[0]); linalg.trace(x, offset=1); linalg.diagonal(x)
    linalg.solve(xp.stack([m, m + 1]), m); linalg.vector_norm(x, axis=()); linalg.matrix_norm(x)
    fft.rfft(x, n=4, axis=0); fft.hfft(z); fft.ifftn(x, axes=(1,)); fft.fftshift(x, axes=1)
"""


def calls():
    return [call.strip() for line in CALLS.split("\n") for call in line.split(";") if call]


@pytest.mark.parametrize("call", calls())
def test_as_numpy(call):
    tensors = {name: tk.tensor(x, requires_grad=name in "xm") for name, x in ARRAYS.items()}
    ours = eval(f"xp.{call}", {"xp": array_api, **tensors})
    theirs = eval(f"xp.{call}", {"xp": np, **ARRAYS})
    pairs = zip(ours, theirs, strict=True) if isinstance(ours, tuple) else [(ours, theirs)]
    for actual, expected in pairs:
        np.testing.assert_allclose(actual.detach().numpy(), expected, 1e-12, 1e-12, strict=True)
        if actual.dtype is tk.float64 and any(name in call for name in ("(x", "[x", " x)")):
            assert actual.requires_grad


def test_where_the_standard_is_not_numpy():
    xp, inf = array_api, math.inf
    assert xp.floor_divide(xp.asarray([inf, 1.0, 7.0]), xp.asarray([2, -inf, 2])).tolist() == [
        inf,
        0,
        3,
    ]
    zeros = xp.remainder(xp.asarray([-0.0, 0.0]), xp.asarray([2.0, -2.0]))
    assert xp.signbit(zeros).tolist() == [False, True]
    assert xp.expm1(xp.asarray(complex(-inf, inf))) == -1
    assert xp.mean(xp.arange(4)) == 1.5 and xp.isnan(math.nan)
    assert xp.argsort(xp.asarray([1, 2, 1]), descending=True).tolist() == [1, 0, 2]
    assert xp.clip(xp.asarray([0, 9]), 0.5, inf).tolist() == [1, 9]


def test_the_namespace():
    xp = tk.ones(1).__array_namespace__(api_version="2025.12")
    info = xp.__array_namespace_info__()
    assert xp is array_api and info.default_device() in info.devices()
    assert info.default_dtypes()["real floating"] is xp.asarray(1.0).dtype
    assert list(info.dtypes(kind=("bool", "real floating"))) == ["bool", "float32", "float64"]
    assert xp.isdtype(tk.bfloat16, "numeric") and not xp.isdtype(xp.bool, "integral")
    assert xp.result_type(1.0, xp.int8, tk.ones(1).half()) is tk.float16
    assert xp.can_cast(xp.uint8, xp.int16) and not xp.can_cast(xp.float64, xp.float32)
    assert (xp.finfo(xp.complex64).dtype, xp.iinfo(xp.arange(1)).bits) == (xp.float32, 64)


def test_storage_dtypes():
    xp, x = array_api, array_api.asarray(np.array([1, 65535], np.uint16))
    assert xp.isdtype(x.dtype, "unsigned integer") and xp.iinfo(x).max == 65535
    assert xp.astype(x, xp.int32).tolist() == [1, 65535] and xp.sum(x) == 65536
    assert xp.result_type(x, x) is xp.uint16 and xp.result_type(x, 1.0) is xp.float32


def test_copies():
    xp, buffer, x = array_api, array.array("d", [1, 2]), tk.zeros(2, 2)
    xp.asarray(buffer, copy=False)[0] = 5
    xp.asarray(buffer, copy=True)[1] = 5
    assert buffer.tolist() == [5, 2]
    for copied in (
        xp.astype(x, x.dtype),
        xp.reshape(x, (4,), copy=True),
        xp.from_dlpack(x, copy=True),
    ):
        copied += 1
    assert xp.asarray(x) is x and not x.any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("asarray([1], copy=False)", "cannot share the memory of a list"),
        ("asarray(x, dtype=xp.int8, copy=False)", "cannot change the dtype"),
        ("reshape(x.T, (6,), copy=False)", "needs a copy"),
        ("take(x, x[0] / 2, axis=0)", "needs an integer tensor"),
        ("squeeze(x, 0)", "needs axes of length 1"),
        ("cumulative_sum(x)", "needs an axis"),
        ("vecdot(x, x[:, :1])", "vectors of one length"),
        ("isdtype(x.dtype, 'float')", "knows the kinds"),
        ("ones(1).__array_namespace__(api_version='1999.12')", "knows the versions"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(tk.TensorkitError, match=message):
        eval(f"xp.{call}", {"xp": array_api, "x": tk.ones(2, 3)})


_SCIPY_AND_SKLEARN = """
import numpy as np, sklearn, tensorkit as tk
from scipy import fft, special, stats
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge

sklearn.set_config(array_api_dispatch=True)
rng = np.random.default_rng(0)
X, y = rng.normal(size=(30, 4)), rng.normal(size=30)
calls = [
    lambda X, y: stats.describe(X).skewness,
    lambda X, y: stats.zscore(X),
    lambda X, y: stats.ttest_ind(X[:, 0], y).pvalue,
    lambda X, y: stats.pearsonr(X[:, 0], y).statistic,
    lambda X, y: stats.entropy(X * X),
    lambda X, y: special.logsumexp(X, axis=1),
    lambda X, y: special.erf(X * 1j),
    lambda X, y: fft.irfft(fft.rfft(X)),
    lambda X, y: PCA(2, svd_solver="full").fit_transform(X),
    lambda X, y: PCA(2, svd_solver="covariance_eigh").fit(X).explained_variance_,
    lambda X, y: Ridge(solver="svd").fit(X, y).predict(X),
]
for call in calls:
    result = call(tk.tensor(X), tk.tensor(y))
    assert isinstance(result, tk.Tensor), type(result)
    np.testing.assert_allclose(result.numpy(), call(X, y), 1e-9, 1e-12, strict=True)
x = tk.tensor(y, requires_grad=True)
assert tk.autograd.gradcheck(lambda x: special.log_ndtr(stats.skew(x)), (x,))
print(len(calls))
"""


def test_scipy_and_scikit_learn_compute_on_tensors():
    assert output_of(_SCIPY_AND_SKLEARN, SCIPY_ARRAY_API="1") == "11"


def test_can_cast_answers_for_the_wide_unsigned_dtypes():
    xp = tk.array_api
    assert xp.can_cast(xp.uint8, xp.uint16)
    assert xp.can_cast(xp.uint32, xp.int64)
    assert not xp.can_cast(xp.uint64, xp.int64)
    assert not xp.can_cast(xp.int8, xp.uint64)
    assert not xp.can_cast(xp.float32, xp.uint32)
