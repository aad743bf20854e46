"""Amendments for `nn.functional`."""

import math
from functools import partial, reduce

import torch

from tests.oracle.amendments.registry import HALVES, amends, converted, lacks_kernel, meant

_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
_CONVOLUTIONS = "conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d"


def _paths(names):
    return " ".join(f"nn.functional.{name}" for name in names.split())


def _tensors(args, kwargs):
    return [value for value in (*args, *kwargs.values()) if torch.is_tensor(value)]


@amends("missing kernel", _paths(f"avg_pool1d avg_pool2d avg_pool3d {_CONVOLUTIONS} pad"))
def _through_int64(run, *args, **kwargs):
    try:
        return run(*args, **kwargs)
    except RuntimeError as error:
        names = ["Byte", "Char", "Short", "Int"] + ["Bool"] * ("_pad" in str(error))
        if not lacks_kernel(error, *names) or len({t.dtype for t in _tensors(args, kwargs)}) > 1:
            raise
    wider = {args[0].dtype: torch.int64}
    return run(*converted(wider, args), **converted(wider, kwargs)).to(args[0].dtype)


@amends("missing kernel", _paths("fold unfold"))
def _integers_through_float64(run, input, *args, **kwargs):
    if input.dtype not in _INTEGERS:
        return run(input, *args, **kwargs)
    # Halves of 32 bits add up exactly.
    high, low = (
        run(x.double(), *args, **kwargs) for x in (input.long() >> 32, input.long() % 2**32)
    )
    return ((high.long() << 32) + low.long()).to(input.dtype)


@amends("missing kernel", _paths("avg_pool3d interpolate affine_grid ctc_loss"))
def _halves_through_float32(run, input, *args, **kwargs):
    try:
        return run(input, *args, **kwargs)
    except RuntimeError as error:
        if not lacks_kernel(error, "Half", "BFloat16"):
            raise
    return run(input.float(), *args, **kwargs).to(input.dtype)


@amends("missing kernel", _paths("max_pool1d"))
def _integers_with_indices(run, input, *args, return_indices=False, **kwargs):
    if input.dtype not in _INTEGERS or return_indices:
        return run(input, *args, return_indices=return_indices, **kwargs)
    return run(input, *args, return_indices=True, **kwargs)[0]


@amends("layer parameters", _paths("layer_norm batch_norm scaled_dot_product_attention"))
@amends("layer parameters", _paths("group_norm instance_norm"))
def _any_floating_parameters(run, *args, **kwargs):
    try:
        return run(*args, **kwargs)
    except RuntimeError as error:
        is_about_them = "mixed dtype" in str(error) or "attn_mask dtype" in str(error)
        if not is_about_them or not all(t.is_floating_point() for t in _tensors(args, kwargs)):
            raise
    dtype = args[0].dtype
    changes = dict.fromkeys(_FLOATS, HALVES.get(dtype, dtype))
    return run(*converted(changes, args), **converted(changes, kwargs)).to(dtype)


@amends("causal mask", _paths("scaled_dot_product_attention"))
def _both_masks(run, query, key, *args, **kwargs):
    mask = kwargs.get("attn_mask")
    if mask is not None and kwargs.get("is_causal"):
        past = torch.ones(query.shape[-2], key.shape[-2], dtype=torch.bool).tril()
        mask = mask.where(past, False if mask.dtype is torch.bool else -math.inf)
        kwargs |= {"attn_mask": mask, "is_causal": False}
    return run(query, key, *args, **kwargs)


@amends("round once", _paths(f"linear bilinear {_CONVOLUTIONS} prelu nll_loss"))
@amends("round once", _paths("scaled_dot_product_attention adaptive_avg_pool2d normalize"))
@amends("round once", _paths("mse_loss l1_loss cosine_similarity cross_entropy log_softmax"))
@amends("round once", _paths("binary_cross_entropy_with_logits layer_norm rms_norm"))
@amends("round once", _paths("adaptive_avg_pool1d adaptive_avg_pool3d fold"))
@amends("round once", _paths("group_norm local_response_norm interpolate grid_sample affine_grid"))
@amends("round once", _paths("smooth_l1_loss huber_loss binary_cross_entropy kl_div"))
@amends("round once", _paths("hinge_embedding_loss softsign tanhshrink"))
def _in_the_results_width(run, *args, **kwargs):
    dtype = run(*args, **kwargs).dtype
    if kwargs.get("dtype"):
        args, kwargs = (args[0].to(dtype), *args[1:]), kwargs | {"dtype": None}
    wide = HALVES.get(dtype, dtype)
    changes = dict.fromkeys(_FLOATS, wide.to_real()) if dtype not in _INTEGERS else {}
    changes[torch.complex32] = torch.complex64
    return run(*converted(changes, args), **converted(changes, kwargs)).to(dtype)


@amends("large variances", _paths("batch_norm"))
def _variance_in_float64(
    run, input, running_mean, running_var, weight=None, bias=None, training=False, *args, **kwargs
):
    result = run(input, running_mean, running_var, weight, bias, training, *args, **kwargs)
    if not training or not input.numel():
        return result
    variance = input.double().var((0, *range(2, input.ndim)), correction=0, keepdim=True)
    wide = converted(dict.fromkeys(_FLOATS, torch.float64), (input, None, None, weight, bias))
    right = run(*wide, True, *args, **kwargs).masked_fill(variance.isinf(), math.nan)
    return right.to(result.dtype).where(variance > torch.finfo(input.dtype).max, result)


@amends("round once", _paths("batch_norm instance_norm"))
def _statistics_in_float32(run, *args, **kwargs):
    if args[0].dtype not in HALVES:
        return run(*args, **kwargs)
    wide = converted(HALVES, args)
    result = run(*wide, **converted(HALVES, kwargs))
    for running, updated in zip(args[1:3], wide[1:3], strict=True):
        if running is not None and not updated.to(running.dtype).allclose(running, 0, 0, True):
            running.copy_(updated)
    return result.to(args[0].dtype)


@amends("refusal by dtype", _paths(f"linear bilinear {_CONVOLUTIONS}"))
def _never_bool(run, input, *args, **kwargs):
    result = run(input, *args, **kwargs)
    if input.dtype is torch.bool:
        raise meant(NotImplementedError())
    return result


@amends("refusal by dtype", _paths("dropout adaptive_avg_pool2d layer_norm batch_norm softmax"))
@amends("refusal by dtype", _paths("log_softmax scaled_dot_product_attention"))
@amends("refusal by dtype", _paths("dropout1d dropout2d dropout3d softmin local_response_norm"))
@amends("refusal by dtype", _paths("adaptive_avg_pool1d adaptive_avg_pool3d soft_margin_loss"))
@amends("refusal by dtype", _paths("hinge_embedding_loss"))
def _always_floating(run, input, *args, **kwargs):
    dtype = kwargs.get("dtype") or input.dtype
    if not dtype.is_floating_point:
        raise meant(RuntimeError())
    return run(input, *args, **kwargs)


@amends("loss dtypes", _paths("mse_loss l1_loss"))
def _inexact_errors(run, input, target, *args, weight=None, **kwargs):
    if weight is not None and (weight.is_floating_point() or weight.is_complex()):
        is_allowed = all(tensor.is_floating_point() for tensor in (input, target, weight))
    else:
        is_allowed = run(input, target).is_floating_point()  # As for a plain mean.
    if not is_allowed:
        raise meant(RuntimeError())
    input, target = converted({torch.bool: torch.uint8}, (input, target))
    return run(input, target, *args, weight=weight, **kwargs)


@amends("loss dtypes", _paths("cross_entropy"))
def _floating_class_weights(run, input, target, weight=None, *args, **kwargs):
    if weight is not None and not weight.is_floating_point():
        raise meant(RuntimeError())
    return run(input, target, weight, *args, **kwargs)


@amends("loss dtypes", _paths("binary_cross_entropy_with_logits"))
def _floating_probabilities(run, input, target, *args, **kwargs):
    if not target.is_floating_point():
        raise meant(RuntimeError())
    return run(input, target, *args, **kwargs)


def _promoted_first(count, takes, run, *args, **kwargs):
    """The first `count` arguments go to one inexact dtype, which `takes` must allow."""
    operands = [x for x in args[:count] if torch.is_tensor(x)]
    ranked = [x for x in operands if x.ndim] or operands
    dtype = reduce(torch.promote_types, [x.dtype for x in ranked])
    if (
        "float" in takes
        and isinstance(args[count - 1], float)
        and dtype in (torch.bool, *_INTEGERS)
    ):
        dtype = torch.float32
    kind = "complex" if dtype.is_complex else "float" if dtype.is_floating_point else "exact"
    if kind not in takes:
        raise meant(RuntimeError())
    dtype = torch.float32 if kind == "exact" else dtype
    wide = [x.to(HALVES.get(dtype, dtype)) if torch.is_tensor(x) else x for x in args[:count]]
    return run(*wide, *args[count:], **kwargs).to(dtype.to_real())


for _name, _count, _takes in [
    ("pairwise_distance", 2, "exact float complex"),
    ("triplet_margin_loss", 3, "exact float complex"),
    ("margin_ranking_loss", 3, "exact float"),
    ("cosine_embedding_loss", 2, "exact float"),
    ("poisson_nll_loss", 2, "exact float"),
    ("gaussian_nll_loss", 3, "float"),
]:
    amends("loss dtypes", _paths(_name))(partial(_promoted_first, _count, _takes))


@amends(
    "loss dtypes", _paths("hinge_embedding_loss cosine_embedding_loss huber_loss smooth_l1_loss")
)
def _never_complex(run, *args, **kwargs):
    if any(tensor.is_complex() for tensor in _tensors(args, kwargs)):
        raise meant(RuntimeError())
    return run(*args, **kwargs)


@amends("soft margin", _paths("soft_margin_loss"))
def _without_overflow(run, input, target, reduction="mean"):
    dtype = run(input, target, reduction=reduction).dtype
    losses = -torch.nn.functional.logsigmoid(input.double() * target.double())
    return {"none": losses, "mean": losses.mean(), "sum": losses.sum()}[reduction].to(dtype)


@amends("round once", _paths("softsign"))
def _integers_as_floats(run, input):
    return run(input.float() if input.dtype in _INTEGERS else input)


@amends("missing kernel", _paths("softmin"))
def _converted_before_negation(run, input, *args, **kwargs):
    return run(input.to(kwargs.get("dtype") or input.dtype), *args, **kwargs)


@amends("round once", _paths("embedding_bag"))
def _pooled_in_float32(run, input, weight, *args, **kwargs):
    dtype = run(input, weight.clone(), *args, **kwargs).dtype
    table, (args, kwargs) = converted(HALVES, weight), converted(HALVES, (args, kwargs))
    if dtype in HALVES and kwargs.get("max_norm"):  # The shortened rows are stored, and then read.
        run(input, table, *args, **kwargs)
        table, kwargs = weight.copy_(table).float(), kwargs | {"max_norm": None}
    return run(input, table, *args, **kwargs).to(dtype)
