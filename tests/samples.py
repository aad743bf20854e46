"""The calls that each op is tested with: one line an op, or a share of a line.

A sample is the text of a call's arguments. `calls.py` spells it in every form that the op has, and
the suites run that on every dtype, against PyTorch and against the type checkers.

A sample may use `T` (the library), `np`, `math` and these tensors:

    x       (3, 4)     the first dtype       y      (3, 4)  the second dtype
    cube    (2, 3, 4)  the first dtype       z      (3, 4)  the second dtype
    point   ()         the first dtype       row    (4,)    the second dtype
    hollow  (0, 3)     the first dtype       mask   (3, 4)  bool
    picks   (3,)       int64: 2, 0, 2        index  (3, 4)  int64, from 0 to 2
    wave    (2, 3, 4)  the first dtype, and never NaN, infinite or huge
    matrix  (3, 3)     the first dtype: positive definite, and never wild

`first` and `second` are those two dtypes.
"""

SAMPLES: dict[str, list[str]] = {}


def given(names, *samples):
    for name in names.split():
        SAMPLES.setdefault(name, []).extend(samples)


SCALARS = ("True", "2", "0.5", "1j")
UNARY = ("x", "point", "hollow")
BINARY = ("x, y", "x, row")
SCALAR_SECOND = tuple(f"x, {scalar}" for scalar in SCALARS)
SCALAR_FIRST = tuple(f"{scalar}, x" for scalar in SCALARS)
ALONG_ONE_DIM = ("cube, 0", "cube, 1", "cube, -1", "point, 0", "hollow, 0", "hollow, 1")
REDUCTION = (*UNARY, *ALONG_ONE_DIM, "cube, 1, keepdim=True")
OVER_SEVERAL_DIMS = ("cube, (0, 2)", "cube, [-1, 1], keepdim=True")

given("abs acos acosh angle asin asinh atan atanh bitwise_not ceil conj conj_physical", *UNARY)
given("cos cosh deg2rad digamma erf erfc erfinv exp exp2 expm1 floor frac frexp i0 imag", *UNARY)
given("isfinite isinf isnan isneginf isposinf isreal lgamma log log10 log1p log2", *UNARY)
given("logical_not neg positive rad2deg real reciprocal relu rsqrt sgn sigmoid sign", *UNARY)
given("signbit sin sinc sinh sqrt square tan tanh trunc nn.functional.silu", *UNARY)
given("logit", *UNARY, "x, 0.125")
given("nan_to_num", *UNARY, "x, 1.0, posinf=2.0, neginf=-3.0")
given("round", *UNARY, "x, decimals=1", "x, decimals=-1")
given("nn.functional.gelu", *UNARY, "x, approximate='tanh'")
given("polygamma", "0, x", "1, x", "2, x")
given("mvlgamma", "x, 1", "x, 3")

given("add sub mul div true_divide floor_divide remainder", *BINARY, *SCALAR_SECOND, *SCALAR_FIRST)
given("pow float_power xlogy bitwise_and bitwise_or", *BINARY, *SCALAR_SECOND, *SCALAR_FIRST)
given("bitwise_xor bitwise_left_shift bitwise_right_shift", *BINARY, *SCALAR_SECOND, *SCALAR_FIRST)
given("eq ne lt le gt ge fmod copysign clamp_min clamp_max", *BINARY, *SCALAR_SECOND)
given("atan2 complex fmax fmin gcd heaviside hypot igamma igammac lcm ldexp logaddexp", *BINARY)
given("logaddexp2 logical_and logical_or logical_xor maximum minimum nextafter polar", *BINARY)
given("add sub", "x, y, alpha=2", "x, y, alpha=0.5", "x, 2, alpha=3")
given("div", "x, y, rounding_mode='floor'", "x, y, rounding_mode='trunc'")
given("isclose allclose", "x, y", "x, x", "x, y, rtol=0.5, atol=1.0, equal_nan=True")

given("addcmul addcdiv", "x, y, z", "x, y, row, value=2")
given("clamp", "x, y, z", "x, 1, 3", "x, 0.5", "x, max=2", "x, min=y", "x, max=row")
given("lerp", "x, y, z", "x, y, 0.25", "x, y, 1j")
given("masked_fill", *(f"x, mask, {scalar}" for scalar in SCALARS))
given("where", "mask, x, y", "mask, x, 2", "mask, 0.5, x", "mask, 1.0, 0", "x")

given("sum nansum mean nanmean amax amin all any", *REDUCTION, *OVER_SEVERAL_DIMS)
given("var std var_mean std_mean", *REDUCTION, *OVER_SEVERAL_DIMS, "x, 0, correction=0", "x, False")
given("prod argmax argmin max min median nanmedian mode", *REDUCTION)
given("sum nansum mean nanmean prod", "x, dtype=second", "x, 1, dtype=second")
given("max min equal", "x, y")
given("logsumexp", *ALONG_ONE_DIM, *OVER_SEVERAL_DIMS)
given("count_nonzero", *UNARY, *ALONG_ONE_DIM, "cube, (0, 2)")
given("aminmax", *UNARY, "cube, dim=1", "cube, dim=-1, keepdim=True")
given("norm linalg.vector_norm", *UNARY, "x, 1, 0", "x, 0", "x, math.inf, 1, True", "x, -math.inf")
given("norm linalg.vector_norm", "cube, 3, (0, 2)", "x, 2, dtype=second")
given("dist", "x, y", "x, row, 1", "x, y, math.inf")
given("quantile nanquantile", "x, 0.5", "cube, 0.3, 1, True", "x, 0.4, 1, interpolation='nearest'")
given("unique unique_consecutive", *UNARY, "x, return_inverse=True, return_counts=True", "x, dim=1")
given("cumsum cumprod cummax cummin logcumsumexp softmax log_softmax", *ALONG_ONE_DIM)
given("cumsum cumprod softmax log_softmax", "x, 1, dtype=second")

given("matmul mm", "x, y.T", "hollow, y")
given("matmul mv", "x, row")
given("matmul", "cube, y.T", "x[0], cube.transpose(1, 2)", "x, y[:2, :, None]")
given("matmul bmm", "cube, y.T.expand(2, 4, 3)")
given("dot vdot outer", "x[1], row")
given("addmm", "x, y[:, 1:], z", "point, y, z.T, beta=0, alpha=2", "x, y[:, 1:], z, beta=0.5")
given("baddbmm", "cube, y[:, 1:].expand(2, 3, 3), z.expand(2, 3, 4), beta=2, alpha=3")
given("einsum", "'ij,kj', x, y", "'...j,j,kj->k...', [cube, row, z]", "'ii->i', x[:, 1:]")
given("tensordot", "cube, y", "x, y, ([0], [0])")
given("trace", "x[1:]", "hollow")
given("cross", "x, y")
given("linalg.cross", "x[:, 1:], y[:1, 1:]")
given("cdist", "cube, y", "x, y, 1", "x, y, compute_mode='use_mm_for_euclid_dist'")
given("det linalg.det slogdet linalg.slogdet inverse linalg.inv", "matrix", "hollow[:, :0]")
given("linalg.solve", "matrix, row[1:]", "matrix, y.T, left=False", "matrix[None], y")
given("linalg.cholesky", "matrix", "matrix.expand(2, 3, 3), upper=True")
given("linalg.norm", "cube", "x, 1", "x, 3, 1", "cube, -math.inf, (2, 0), True", "matrix, 2")
given("linalg.norm", "matrix, 'nuc', dtype=second")

# Only the dtypes, shapes and refusals of these are PyTorch's. test_random.py covers their values.
RANDOM: set[str] = set()


def seeded(names, *samples):
    """A new generator always has the same seed, so every form of an op draws the same values."""
    RANDOM.update(names.split())
    given(names, *(f"{sample}, generator=T.Generator()" for sample in samples))


seeded("rand randn", "2, 3", "(), dtype=first")
seeded("rand_like randn_like", "x", "x, dtype=second")
seeded("randint", "5, (2,)", "-3, 200, size=[2, 1], dtype=first", "2, (3,), dtype=first")
seeded("randint_like", "x, 2", "x, 1, high=9, dtype=second")
seeded("randperm", "4", "3, dtype=first")
seeded("uniform_ normal_", "x", "x, -1, 2.5")
seeded("normal", "x", "x, row.new_ones(4)", "0.5, x.new_ones(2)", "0, 2, (3,), dtype=first")
seeded("bernoulli poisson", "x", "x.new_ones(2)")
seeded("bernoulli bernoulli_", "cube, 0.25")
seeded("bernoulli_", "cube", "x, row.new_ones(4)")
seeded("multinomial", "x, 1", "x.new_ones(3), 2", "x.new_ones(2, 3), 4, True")

given("tensor as_tensor", "[True]", "[[1, 2]]", "[1, 2.5]", "1j", "[]", "x", "[1, 0], dtype=first")
given("tensor as_tensor from_numpy", "np.ones(2, np.int16)", "np.ones((1, 2), np.float64)")
given("empty", "0, 3", "(0,), dtype=first")
given("zeros ones", "2", "2, 3", "(), dtype=first", "[2, 1], dtype=first")
given("full", *(f"(2,), {scalar}{more}" for scalar in SCALARS for more in ("", ", dtype=first")))
given("eye", "2", "3, 2, dtype=first", "2, 3")
given("arange", "3", "1, 2, 0.25", "5, 0, -2", "4, dtype=first")
given("linspace logspace", "0, 2, 3", "0, 1j, 2", "1, 2, 1", "0, 2, 3, dtype=first")
given("empty_like", "hollow", "hollow, dtype=second")
given("zeros_like ones_like", "x", "x, dtype=second")
given("full_like", "x, 2", "x, 0.5, dtype=second")
given("new_empty", "x, 0", "x, (0, 2), dtype=second")
given("new_zeros new_ones", "x, 2, 1", "x, (2,), dtype=second")
given("new_full", "x, (2,), 3", "x, (2,), 1, dtype=second")
given("new_tensor", "x, [1, 0]", "x, [1, 0], dtype=second")

given("bool byte char short int long half bfloat16 float double chalf cfloat cdouble", "x")
given("clone contiguous cpu cuda detach detach_ dim element_size is_complex is_contiguous", "x")
given("is_floating_point is_tensor numel numpy tolist zero_ t T flatten squeeze", "x")
given("item", "point")
given("size stride", "x", "x, -1")
given("to", "x, second", "x, y", "x, 'cpu'", "x, 'cpu', second", "x, dtype=second, copy=True")
given("type_as copy_ expand_as", "x, y")
given("fill_", *SCALAR_SECOND)
given("has_dtype", "x, second")
given("expect", "x, first")
given("promote_types can_cast", "first, second")
given("result_type", "x, y", *SCALAR_SECOND)

given("reshape view", "x, (2, -1)", "point, (1, 1)")
given("flatten", "cube, 1", "cube, 0, 1", "point")
given("squeeze unsqueeze", "x[None], 0", "x, -1")
given("permute", "cube, (2, 0, 1)")
given("transpose", "cube, 0, -1", "point, 0, 0")
given("expand broadcast_to", "x, (2, 3, 4)", "point, (2,)")
given("view", "x, second", "x[:, :2], dtype=first")
given("view_as reshape_as", "x, y[None]")
given("unflatten", "cube, -1, (2, -1)")
given("movedim", "cube, 0, -1", "cube, (0, 2), (1, 0)", "point, 0, -1")
given("swapaxes swapaxes_ transpose_", "cube, 0, -1")
given("squeeze_ unsqueeze_", "x[:1], 0")
given("t_ H mT mH adjoint view_as_real", "x", "point")
given("view_as_complex", "x[:, 2:].contiguous()")
given("broadcast_shapes", "(2, 1), [3], 1")
given("broadcast_tensors", "x, row", "point, mask, cube", "point, mask, x, cube")
given("atleast_1d atleast_2d atleast_3d", "point", "x[0], mask", "[x]", "point, mask, x")
given("sum_to_size", "cube, (3, 1)", "x, 3, 4")
given("meshgrid", "x[0], row", "[x[0], point, x[:, 0]], indexing='xy'")
given("vstack hstack dstack column_stack", "[x, y]", "(x[0], x[1])", "[point, point]")
given("select", "cube, 1, -1", "x[0], 0, 2")
given("narrow", "cube, -1, 1, 2")
given("unfold", "cube, -1, 2, 1", "point, 0, 1, 1")
given("unbind", "x", "x, -1")
given("split unsafe_split chunk unsafe_chunk tensor_split", "x, 2", "cube, 3, dim=-1")
given("split split_with_sizes unsafe_split_with_sizes tensor_split", "x, [1, 0, 3], 1")
given("vsplit hsplit dsplit", "cube, 1", "cube, [1, 3]")
given("flip", "cube, (0, -1)", "point, [0]", "x, (1,)")
given("roll", "x, 5", "cube, (1, -1), (0, 2)")
given("repeat tile", "x, (2, 1, 2)", "point, (2,)")
given("repeat_interleave", "x, 2", "x, 2, 0", "cube, picks, dim=1", "picks")
given("diagonal", "x", "cube, -1, 2, 0")
given("diag", "x, 1", "x[0], -1")
given("diag_embed", "x", "x, 1, 2, 0")
given("tril triu", "x", "cube, -1")
given("fft.fft fft.ifft fft.rfft fft.irfft", "wave, 4", "wave, dim=1, norm='ortho'")
given("fft.fft2 fft.ifft2 fft.rfft2 fft.irfft2", "wave, norm='ortho'", "wave, (2, 4), (2, 0)")
given("fft.fftn fft.ifftn", "wave, norm='ortho'", "wave, (4, -1), norm='forward'")
given("fft.fftshift fft.ifftshift", "cube", "x, 0")
given("fft.fftfreq fft.rfftfreq", "5", "4, 0.1, dtype=first")
given("hamming_window hann_window", "5", "1", "4, False, dtype=first")
given("hamming_window", "3, True, 0.6, 0.4")
given("__getitem__", "x, 1", "cube, (..., None, slice(1, None, 2))", "x, (-1, 0)", "point, ()")
given("__setitem__", "x, 1, row", "x, (slice(None), 0), 1")

# PyTorch on the CPU has no answer for these. test_devices.py covers them.
NEEDS_GPU = {"cuda"}

given("cat stack", "[x, y]", "(x, y, z), 1", "[x], dim=-1", "[x, row]", "[point, point]")
given("cat", "[hollow, x[:, 1:]]", "[x.new_zeros(0), y], 1")

given("__getitem__", "x, picks", "cube, (0, slice(None), picks)", "x, mask", "x, ([0, 2], [-1])")
given("__getitem__", "cube, ([[0], [1]], slice(None), picks)", "x, True", "x, ([0, 3], 0)")
given("__setitem__", "x, mask, 0.5", "x, ([2, 0], slice(None)), row", "x, 0, 1j")
given("gather", "x, 1, index", "x, 0, index[:2, :3]", "x, 0, index - 1", "point, 0, picks[1]")
given("take_along_dim", "x, index[:1], 0", "x, picks")
given("index_select", "cube, 1, picks", "x, 1, picks.int()", "cube, 0, picks", "x, 1, picks[0]")
given("take", "x, index", "cube, -picks")
given("masked_select", "x, mask", "cube, mask[0]")
given("argwhere nonzero", *UNARY)
given("nonzero", "x, as_tuple=True")
given("scatter", "x, 1, index[:, :2], y", "x, 0, index, 2", "x, 0, index, 1j")
given("scatter_add", "x, 1, index, y", "x, 0, index[:2], y")
given("scatter_reduce", *(f"x, 0, index, y, '{how}'" for how in ("prod", "mean", "amax")))
given(
    "scatter_reduce", *(f"x, 1, index, y, '{how}', include_self=False" for how in ("sum", "amin"))
)
given("index_add", "x, 0, picks, y", "x, 1, picks, y[:, 1:], alpha=2")
given("index_copy", "x, 0, picks[:2], y[1:]", "x, 1, picks[1:], y")
given("index_fill", "x, 1, -picks, 2", "x, 0, picks, 1j")
given("index_put", "x, (picks[:2],), row", "x, (picks, picks), row[1:], True", "x, (mask,), row[0]")
given("masked_scatter", "x, mask, y", "x, mask, row")
given("select_scatter", "x, row, 0, -1")
given("slice_scatter", "x, y[:, :2], 1, 1, step=2")
given("sort argsort", *UNARY, "cube, 1, True")
given("topk", "x, 2", "cube, 2, 1, False", "x, 5", "point, 1")
given("kthvalue", "x, 2", "cube, 1, 0, True", "point, 1")
given("searchsorted", "picks.cumsum(0).to(first), y", "index.cumsum(1).to(first), y, right=True")
given("searchsorted", "picks.cumsum(0).to(first), 2.5, out_int32=True")
given("bucketize", "x, picks.cumsum(0).to(second)", "2, picks.cumsum(0).to(first), right=True")
given("isin", "x, row", "x, 2, invert=True", "2, x")
given("bincount", "picks.to(first)", "x[1]", "picks, x[0, 1:], 5")
given("diff", "x", "cube, 2, 1", "x, prepend=y", "x, append=y, dim=0", "x, prepend=y, append=z")
given("from_dlpack", "np.ones(2, np.int16)", "x")
