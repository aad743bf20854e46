"""The entries of PyTorch's OpInfo database for our ops, and their samples in our terms."""

import numpy as np
import torch

import tensorkit as tk
from tensorkit._dispatch.op import REGISTRY
from tests.oracle.database import op_db
from tests.outcomes import array_of, name_of

_RENAMED = {"fill": "fill_"}
_LOOK_UPS = ("nn.functional.embedding", "nn.functional.embedding_bag")
INFOS = [info for info in op_db if _RENAMED.get(info.name, info.name) in REGISTRY]
# These reach into the memory around a view, which `ours` does not carry over. See the edge cases.
INFOS = [info for info in INFOS if info.full_name != "as_strided.partial_views"]

# The difference "storage options". Neither library is given these.
_STORAGE_OPTIONS = ("memory_format", "layout", "pin_memory", "requires_grad")


def path_of(info):
    return _RENAMED.get(info.name, info.name)


def _without_complex_infinities(value):
    """The difference "complex infinities"."""
    if isinstance(value, torch.Tensor) and value.is_complex() and value.cdouble().isinf().any():
        return value.cdouble().masked_fill(value.cdouble().isinf(), 1).to(value.dtype)
    return value


def arguments_of(info, sample):
    args = (sample.input, *sample.args)
    if info.name == "polygamma" and len(args) == 1:
        args += (int(info.variant_test_name[-1]),)
    if info.name in ("add", "sub", "rsub", "pow", "float_power", "logaddexp"):
        args = tuple(map(_without_complex_infinities, args))
    if info.full_name == "linalg.pinv.singular":  # It gives the factors of a matrix of low rank.
        product = (args[0] @ args[1].mT).detach()
        args = (product.requires_grad_(args[0].requires_grad),)
    if info.name in ("polygamma", "einsum", *_LOOK_UPS) or (
        info.name == "where" and args[1].dtype is torch.bool
    ):
        args = (args[1], args[0], *args[2:])  # The database puts the input first.
    kwargs = {k: v for k, v in sample.kwargs.items() if k not in _STORAGE_OPTIONS}
    if kwargs.get("aweights") is not None and args[0].dtype in (torch.float64, torch.complex128):
        weights = kwargs["aweights"]  # The difference "exact sums".
        if weights.is_floating_point():
            kwargs["aweights"] = weights.detach().double().requires_grad_(weights.requires_grad)
    return args, kwargs


def ours(value):
    """The same argument for tensorkit. A tensor keeps its strides."""
    if isinstance(value, torch.Tensor):
        dtype = getattr(tk, name_of(value.dtype))
        if dtype in (tk.bfloat16, tk.complex32):
            return tk.from_numpy(array_of(value)).to(dtype)
        length = value.untyped_storage().nbytes() // value.itemsize
        memory = array_of(value.detach().as_strided((length,), (1,), 0))[value.storage_offset() :]
        strides = [step * value.itemsize for step in value.stride()]
        return tk.from_numpy(np.lib.stride_tricks.as_strided(memory, value.shape, strides))
    if isinstance(value, torch.dtype):
        return getattr(tk, name_of(value))
    if isinstance(value, dict):
        return {key: ours(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(ours, value))
    return str(value) if isinstance(value, torch.device) else value


def _shown(value):
    if isinstance(value, torch.Tensor):
        return f"{name_of(value.dtype)}{list(value.shape)}"
    if isinstance(value, list | tuple):  # PyTorch can crash as it prints a tensor.
        return f"[{', '.join(map(_shown, value[:8]))}]"
    return repr(value)[:60]


def drops_at_random(path, kwargs):
    if path.startswith("nn.functional.dropout"):
        return kwargs.get("training", True) and 0 < kwargs.get("p", 0.5) < 1
    return kwargs.get("dropout_p", 0) > 0


def label_of(path, args, kwargs):
    label = ", ".join([*map(_shown, args), *(f"{k}={_shown(v)}" for k, v in kwargs.items())])
    return f"{path}({label})"
