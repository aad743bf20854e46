"""What to use in place of a name of PyTorch's that tensorkit lacks."""

from __future__ import annotations

_ONLY_UNDER_RUN = "it changes nothing here, so delete it"
_DENSE = "there are no sparse tensors; use dense ones, or `scipy.sparse`"
_QUANTISED = "there are no quantised tensors; use `x.to(tk.int8)` and keep the scale yourself"
_NO_STORAGE = "there are no storage objects; use `x.data_ptr()`, `x.nbytes` or `x.view(tk.uint8)`"
_UNDERSCORE = "add `_` to the end of the name"
_ONE_DEVICE = 'the devices are "cpu" and "cuda"; ask `tk.cuda.is_available()` or `x.device`'

# By the start of a path under `torch`, where `*` stands for any letters. The longest match wins.
_ADVICE = {
    "accelerator mps xpu mtia cpu get_device_module": _ONE_DEVICE,
    "Tensor.is_mps Tensor.is_xpu Tensor.is_xla Tensor.is_meta Tensor.xpu": _ONE_DEVICE,
    "backends set_float32_matmul_precision get_float32_matmul_precision": _ONLY_UNDER_RUN,
    "use_deterministic_algorithms set_num_interop_threads _dynamo compiler": _ONLY_UNDER_RUN,
    "amp autocast cuda.amp cpu.amp GradScaler *autocast*": (
        "a dtype never changes unseen; convert the model and its inputs with `.bfloat16()`, which "
        "needs no scaling"
    ),
    "jit fx export onnx package": "call the Python code itself, or fuse it with `tk.compile`",
    "distributed nn.parallel nn.DataParallel utils.data.distributed utils.data.Distributed*": (
        "train in one process, or on Dask tensors from `tk.from_dask`"
    ),
    "nn.SyncBatchNorm": "use `tk.nn.BatchNorm2d` or its kin",
    "multiprocessing": "use Python's `multiprocessing`, which copies the tensors that it sends",
    "Tensor.share_memory_ Tensor.is_shared": (
        "give `tk.from_numpy` an array over `multiprocessing.shared_memory`"
    ),
    "profiler autograd.profiler utils.benchmark": "use `cProfile` or `timeit`",
    "hub utils.model_zoo": "download the file, and read it with `tk.load`",
    "utils.tensorboard": "use the package `tensorboardX`, and pass it `x.item()` or `x.numpy()`",
    "utils.dlpack to_dlpack": "use `tk.from_dlpack`, and pass other libraries the tensor itself",
    "utils.cpp_extension library ops": "write a `tk.autograd.Function`",
    "version": "use `tk.__version__`",
    "set_default_dtype set_default_tensor_type": (
        "the default is always float32, as static types rely on it; pass `dtype=`, or call "
        "`.double()` on the model"
    ),
    "autograd.Variable": "use the tensor itself, or `x.detach().requires_grad_()`",
    "autograd.gradgradcheck": "use `tk.autograd.gradcheck` on `tk.func.grad` of the function",
    "is_inference_mode_enabled": "use `not tk.is_grad_enabled()`",
    "default_generator": "use the result of `tk.manual_seed`",
    "cuda.get_rng_state* cuda.set_rng_state* cuda.seed* cuda.initial_seed": (
        "one generator serves every device; use `tk.get_rng_state` and `tk.set_rng_state`"
    ),
    "cuda.*memory* cuda.get_device_* cuda.Event cuda.Stream cuda.stream cuda.device": (
        "use CuPy's `cupy.cuda`, whose memory and streams tensors use"
    ),
    "cuda.is_bf16_supported": "bfloat16 works wherever `tk.cuda.is_available()`",
    "sparse* Tensor.*sparse* Tensor.to_dense Tensor.*coalesce* Tensor.*indices smm spmm": _DENSE,
    "optim.SparseAdam": "use `tk.optim.Adam`",
    "ao quantiz* dequantize q_* qint* quint* fake_quant* Tensor.q_* Tensor.*quantize*": _QUANTISED,
    "*Storage storage is_storage Tensor.storage* Tensor.untyped_storage": _NO_STORAGE,
    "Tensor.resize* Tensor.set_ resize_as_": "use `x.reshape`, or set `x.data` to another tensor",
    "Tensor.apply_ Tensor.map_ Tensor.map2_": "use tensor ops, or `tk.vmap`",
    "Tensor.register_post_accumulate_grad_hook": "use `x.register_hook`",
    "Tensor.put* put": "use `x.view(-1).index_put_`",
    "Tensor.index_reduce* index_reduce segment_reduce": "use `tk.scatter_reduce`",
    "Tensor.resolve_* resolve_*": "use `x.clone()`",
    "Tensor.is_same_size is_same_size": "compare `x.shape`",
    "Tensor.is_signed is_signed": "use `x.dtype.is_signed`",
    "Tensor.is_nonzero is_nonzero": "use `bool(x)`",
    "Tensor.msort msort": "use `x.sort(0).values`",
    "*_copy Tensor.narrow_copy": "take the view, and call `x.clone()` on it",
    "Tensor.cauchy_ Tensor.geometric_": "transform the draws of `x.uniform_`",
    "Tensor.hardshrink": "use `tk.where`",
    "asarray": "use `tk.as_tensor`",
    "scalar_tensor": "use `tk.tensor`",
    "frombuffer from_file": "use `tk.from_numpy` on `np.frombuffer` or `np.memmap`",
    "range": "use `tk.arange`, which leaves out the end",
    "fill": "use `tk.full_like`",
    "get_device": "use `x.get_device()`",
    "typename": "use `x.type()`",
    "empty_strided Tensor.new_empty_strided": "use `tk.empty` and `x.permute`",
    "cond while_loop": "use Python's `if` and `while`, or `tk.where`",
    "trapz": "use `tk.trapezoid`",
    "chain_matmul": "use `tk.linalg.multi_dot`",
    "symeig Tensor.symeig lobpcg": "use `tk.linalg.eigh`",
    "lu Tensor.lu lu_unpack": "use `tk.linalg.lu` or `tk.linalg.lu_factor`",
    "geqrf orgqr ormqr Tensor.geqrf Tensor.orgqr Tensor.ormqr": "use `tk.linalg.qr`",
    "triangular_solve Tensor.triangular_solve": "use `tk.linalg.solve_triangular`",
    "svd_lowrank": "use `tk.pca_lowrank` or `tk.linalg.svd`",
    "frobenius_norm nuclear_norm": "use `tk.linalg.matrix_norm`",
    "pdist nn.functional.pdist": "use `tk.cdist`",
    "signal": "use `tk.hann_window` and its kin, or `scipy.signal`",
    "quasirandom": "use `scipy.stats.qmc`",
    "special": "use `scipy.special`, which takes tensors but gives no gradient",
    "lstm* gru* rnn_*": "use `tk.nn.LSTM`, `tk.nn.GRU`, `tk.nn.RNN` or their cells",
    "nn.Lazy*": "use the layer without `Lazy`, and give it the size of its input",
    "nn.functional.upsample*": "use `tk.nn.functional.interpolate`",
    "nn.Upsampling*": "use `tk.nn.Upsample`",
    "nn.functional.multi_head_attention_forward": "use `tk.nn.MultiheadAttention`",
    "nn.attention": "call `tk.nn.functional.scaled_dot_product_attention`, which has one kernel",
    "nn.utils.clip_grad_norm": "use `tk.nn.utils.clip_grad_norm_`",
    "nn.utils.parametriz* nn.utils.prune": (
        "use `tk.nn.utils.weight_norm` or `tk.nn.utils.spectral_norm`, or compute the weight in "
        "`forward`"
    ),
    "nn.init.*normal nn.init.*uniform nn.init.constant nn.init.dirac nn.init.eye": _UNDERSCORE,
    "nn.init.orthogonal nn.init.sparse": _UNDERSCORE,
    "nn.Module.share_memory": "train in one process, and load data in a `DataLoader`'s workers",
    "nn.Module.ipu nn.Module.mtia nn.Module.xpu": _ONE_DEVICE,
    "optim.Adamax optim.NAdam optim.Adafactor optim.ASGD optim.Rprop optim.Muon": (
        "use `tk.optim.AdamW`, or derive your own from `tk.optim.Optimizer`"
    ),
    "optim.lr_scheduler": "use `tk.optim.lr_scheduler.LambdaLR` with that schedule",
    "testing.assert_allclose": "use `tk.testing.assert_close`",
    "testing.make_tensor": "use `tk.randn` or `tk.randint`",
}
# PyTorch has these in `torch` or on tensors too, sometimes with other arguments.
_ELSEWHERE = {
    "nn.functional": """
        adaptive_avg_pool1d adaptive_max_pool1d avg_pool1d batch_norm bilinear
        binary_cross_entropy_with_logits celu conv1d conv2d conv3d conv_transpose1d conv_transpose2d
        conv_transpose3d cosine_embedding_loss cosine_similarity ctc_loss dropout embedding
        embedding_bag group_norm instance_norm kl_div layer_norm margin_ranking_loss max_pool1d
        max_pool2d max_pool3d pairwise_distance pixel_shuffle pixel_unshuffle poisson_nll_loss prelu
        rms_norm selu threshold triplet_margin_loss""",
    "linalg": "cholesky eig lstsq lu_solve matrix_rank qr solve vander",
}
ADVICE = {
    f"torch.{start}": advice for starts, advice in _ADVICE.items() for start in starts.split()
} | {
    f"torch.{owner}{name}": f"use `tk.{module}.{name}`"
    for module, names in _ELSEWHERE.items()
    for name in names.split()
    for owner in ("", "Tensor.")
}


def advice_for(path: str) -> str:
    """For a path such as "torch.jit.script". It is empty if there is none."""
    from fnmatch import fnmatchcase

    parts = path.split(".")
    for length in range(len(parts), 1, -1):
        start = ".".join(parts[:length])
        if start in ADVICE:
            return ADVICE[start]
        for pattern, advice in ADVICE.items():
            if "*" in pattern and pattern.count(".") == length - 1 and fnmatchcase(start, pattern):
                return advice
    return ""
