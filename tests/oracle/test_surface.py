"""Each op has the names, forms and parameters that it has in PyTorch."""

import inspect
import re
from functools import reduce

import pytest
import torch

import tensorkit as tk
from tensorkit._api.forms import entries_of
from tensorkit._dispatch.op import REGISTRY
from tests.inputs import Case, Scope
from tests.oracle.database import op_db
from tests.samples import SAMPLES

_FUNCTIONAL = """
    adaptive_avg_pool2d avg_pool2d batch_norm binary_cross_entropy_with_logits conv1d conv2d
    conv_transpose2d cosine_similarity cross_entropy dropout elu embedding gelu l1_loss layer_norm
    leaky_relu linear log_softmax logsigmoid max_pool1d max_pool2d mse_loss nll_loss normalize
    one_hot pad prelu relu rms_norm scaled_dot_product_attention sigmoid silu softmax softplus tanh
    adaptive_avg_pool1d adaptive_avg_pool3d adaptive_max_pool1d adaptive_max_pool2d affine_grid
    avg_pool1d avg_pool3d bilinear binary_cross_entropy celu conv3d conv_transpose1d fold glu
    conv_transpose3d cosine_embedding_loss ctc_loss dropout1d dropout2d dropout3d embedding_bag
    gaussian_nll_loss grid_sample group_norm gumbel_softmax hardsigmoid hardswish hardtanh
    huber_loss instance_norm interpolate kl_div margin_ranking_loss max_pool3d mish
    pairwise_distance pixel_shuffle pixel_unshuffle poisson_nll_loss relu6 selu smooth_l1_loss
    softmin softshrink softsign threshold triplet_margin_loss unfold
"""
_SPECIAL = """
    bessel_j0 bessel_j1 digamma entr erf erfc erfcx erfinv exp2 expit expm1 gammainc gammaincc
    gammaln i0 i0e i1 i1e log1p log_ndtr log_softmax logit logsumexp multigammaln ndtr ndtri
    polygamma sinc softmax xlog1py xlogy zeta
"""
_LINALG = """
    cholesky_ex cond diagonal eig eigh eigvals eigvalsh inv_ex lstsq lu lu_factor lu_solve matmul
    matrix_exp matrix_norm matrix_power matrix_rank multi_dot pinv qr solve_triangular svd svdvals
    vander vecdot
"""
FAMILIES = {
    "functional": " ".join(f"nn.functional.{name}" for name in _FUNCTIONAL.split()),
    "unary": """
        abs acos acosh angle asin asinh atan atanh bitwise_not ceil conj conj_physical cos cosh
        deg2rad digamma erf erfc erfinv exp exp2 expm1 floor frac i0 imag isfinite isinf isnan
        isneginf isposinf isreal lgamma log log10 log1p log2 logical_not logit nan_to_num neg
        positive rad2deg real reciprocal relu round rsqrt sgn sigmoid sign signbit sin sinc sinh
        sqrt square tan tanh trunc nn.functional.silu nn.functional.gelu""",
    "binary": """
        add atan2 bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor complex
        copysign div eq float_power floor_divide fmax fmin fmod gcd ge gt heaviside hypot igamma
        igammac isclose lcm ldexp le logaddexp logaddexp2 logical_and logical_or logical_xor lt
        maximum minimum mul ne nextafter polar pow remainder sub true_divide xlogy""",
    "pointwise": """
        addcdiv addcmul clamp clamp_max clamp_min frexp lerp masked_fill mvlgamma polygamma
        where""",
    "reduction": """
        all amax amin aminmax any argmax argmin count_nonzero dist logsumexp max mean median min
        mode nanmean nanmedian nanquantile nansum norm prod quantile std std_mean sum unique
        unique_consecutive var var_mean allclose equal linalg.vector_norm""",
    "index": """
        __getitem__ __setitem__ argwhere gather index_add index_copy index_fill index_put
        index_select masked_scatter masked_select nonzero scatter scatter_add scatter_reduce
        select_scatter slice_scatter take take_along_dim""",
    "sort": "argsort bincount bucketize diff isin kthvalue searchsorted sort topk",
    "scan": "cummax cummin cumprod cumsum log_softmax logcumsumexp softmax",
    "linalg": """
        addmm baddbmm bmm cdist dot einsum matmul mm mv outer tensordot trace vdot linalg.cholesky
        linalg.cross linalg.det linalg.inv linalg.norm linalg.slogdet linalg.solve""",
    "more_linalg": " ".join(f"linalg.{name}" for name in _LINALG.split()),
    "more_fft": "fft.hfft fft.ihfft fft.irfftn fft.rfftn",
    "more": """
        addbmm addmv addr as_strided bartlett_window blackman_window block_diag cartesian_prod
        cholesky_inverse cholesky_solve combinations corrcoef cov cumulative_trapezoid diagflat
        diagonal_scatter exponential_ fill_diagonal_ fliplr flipud gradient histc histogram inner
        istft kaiser_window kron log_normal_ logdet matrix_exp matrix_power pca_lowrank pinverse
        random_ ravel renorm rot90 rsub stft svd trapezoid tril_indices triu_indices
        unravel_index""",
    "shape": """
        H T adjoint atleast_1d atleast_2d atleast_3d broadcast_shapes broadcast_tensors broadcast_to
        cat column_stack diag diag_embed diagonal dstack expand expand_as flatten flip hstack mH mT
        meshgrid movedim narrow permute repeat repeat_interleave reshape reshape_as roll squeeze
        stack sum_to_size swapaxes t tile transpose tril triu unflatten unfold unsqueeze view
        view_as view_as_complex view_as_real vstack""",
    "split": """
        chunk dsplit hsplit select split split_with_sizes tensor_split unbind unsafe_chunk
        unsafe_split unsafe_split_with_sizes vsplit""",
    "random": """
        Generator bernoulli manual_seed multinomial normal normal_ poisson rand rand_like randint
        randint_like randn randn_like randperm uniform_""",
    "fft": """
        fft.fft fft.fft2 fft.fftfreq fft.fftn fft.fftshift fft.ifft fft.ifft2 fft.ifftn
        fft.ifftshift fft.irfft fft.irfft2 fft.rfft fft.rfft2 fft.rfftfreq""",
    "special": " ".join(f"special.{name}" for name in _SPECIAL.split()),
    "window": "hamming_window hann_window",
    "creation": """
        arange as_tensor empty empty_like eye from_numpy full full_like linspace logspace new_empty
        new_full new_ones new_tensor new_zeros ones ones_like tensor zeros zeros_like""",
    "basics": """
        bfloat16 bool byte can_cast cdouble cfloat chalf char clone contiguous copy_ cpu cuda detach
        detach_ device dim double dtype element_size fill_ finfo float get_num_threads half iinfo
        int is_complex is_contiguous is_floating_point is_tensor item long ndim numel numpy
        promote_types result_type set_num_threads shape short size stride to tolist type_as
        zero_""",
}

# The difference "typed checks".
PYTORCHS_OPS = [path for path in REGISTRY if path not in ("has_dtype", "expect")]
# The difference "absolute_".
_OTHER_FORMS = {"absolute": {"absolute_()"}}


def _find(root, path):
    return reduce(lambda owner, name: getattr(owner, name, None), path.split("."), root)


def _forms(library, path):
    module, _, name = path.rpartition(".")
    found = {f"{p}()" for p in (path, f"{path}_") if inspect.isroutine(_find(library, p))}
    if not module:
        found |= {f".{n}" for n in (name, f"{name}_") if hasattr(library.Tensor, n)}
    return found


@pytest.mark.parametrize("family", FAMILIES)
def test_every_name_of_the_family_exists(family):
    for path in FAMILIES[family].split():
        assert _find(tk, path) or _find(tk.Tensor, path), path


def _schemas(name):
    return torch._C._jit_get_schemas_for_operator(f"aten::{name}")


@pytest.mark.parametrize("path", PYTORCHS_OPS)
def test_forms(path):
    for name in (path, *REGISTRY[path].public.aliases):
        assert _forms(tk, name) ^ _forms(torch, name) == _OTHER_FORMS.get(name, set())


@pytest.mark.parametrize("path", [p for p in PYTORCHS_OPS if inspect.isroutine(_find(tk, p))])
def test_out(path):
    def takes_out(sample):
        scope = Scope(torch, Case())
        for out in (torch.empty(0), *[tuple(map(torch.empty, [0] * n)) for n in (2, 3, 4)]):
            scope["out"] = out
            try:
                scope.run(f"T.{path}({sample}, out=out)")
            except TypeError:
                continue
            except (RuntimeError, IndexError):
                pass
            return True
        return False

    ours = any(entry.takes_out for entry in entries_of(REGISTRY[path]))
    assert ours == any(map(takes_out, SAMPLES[path]))


def test_aliases():
    for info in op_db:
        if info.name in REGISTRY and "." not in info.name:
            theirs = {alias.name for alias in info.aliases if "." not in alias.name}
            ours = set(REGISTRY[info.name].public.aliases)
            assert theirs - REGISTRY.keys() <= ours, info.name


def test_operators():
    binary = "add sub mul truediv floordiv mod pow and or xor lshift rshift"
    names = [f"__{kind}{name}__" for name in binary.split() for kind in ("", "r", "i")]
    names += [
        f"__{name}__"
        for name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "pos", "abs", "invert", "matmul")
    ]
    ours = {e.name for op in REGISTRY.values() for e in entries_of(op) if op.public.operator}
    assert {name for name in ours if name.startswith("__")} == set(names)
    assert all(hasattr(torch.Tensor, name) for name in names)


# The difference "storage options", `out`, which has a test of its own, and an internal flag.
_NOT_COMPARED = {
    "memory_format",
    "layout",
    "pin_memory",
    "requires_grad",
    "names",
    "out",
    "implicit",
}


def _documented(path):
    """The names in the signature that opens the docstring, if there is one."""
    owner = _find(torch, path) if inspect.isroutine(_find(torch, path)) else None
    docstring = (owner or _find(torch.Tensor, path)).__doc__ or ""
    match = re.match(r"\s*[\w.]+\((.*?)\) ->", docstring, re.DOTALL)
    names = re.findall(r"(?:^|,)\s*(\w+)", match[1]) if match else []
    return names if owner else ["input", *names]


def _pytorchs_signatures(path):
    yield _documented(path)
    function = _find(torch, f"{path}_with_indices") or _find(torch, path)  # As for `max_pool2d`.
    if inspect.isfunction(function):
        yield list(inspect.signature(function).parameters)
    if inspect.isfunction(method := _find(torch.Tensor, path)):
        yield ["input", *list(inspect.signature(method).parameters)[1:]]
    for schema in _schemas(path.removeprefix("nn.functional.").replace(".", "_")):
        if not any(a.is_out or "Dimname" in str(a.type) for a in schema.arguments):
            yield ["input" if a.name == "self" else a.name for a in schema.arguments]


@pytest.mark.parametrize("path", [path for path in PYTORCHS_OPS if not path.startswith("__")])
def test_parameter_names(path):
    """Ours are those of one of PyTorch's overloads, or else of all of them together."""
    # PyTorch's schemas leave out the `requires_grad` that all its factories have.
    ours = [p.name for p in REGISTRY[path].parameters if p.name not in _NOT_COMPARED]
    theirs = [[n for n in names if n not in _NOT_COMPARED] for names in _pytorchs_signatures(path)]
    if path == "split":  # PyTorch's function and method have different names for one argument.
        assert ours.pop() in inspect.signature(torch.Tensor.split).parameters
    theirs = [[n + "_" * (n == "from") for n in names] for names in theirs]  # A keyword in Python.
    if path in ("from_numpy", "from_dlpack"):  # Ours also check a dtype, for the static type.
        assert ours.pop() == "dtype"
    if path == "einsum":  # PyTorch's `*operands` has no keyword.
        ours.pop()
    # The docstrings of `linalg` call the input `A` where no overload does.
    assert ours in theirs or set(ours) in (set().union(*theirs), set().union(*theirs[1:]))
