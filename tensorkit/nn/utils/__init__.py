"""Functions on a model's parameters, with the names of `torch.nn.utils`."""

from tensorkit._errors import explain_missing_names as _explain_missing_names
from tensorkit.nn.utils import rnn
from tensorkit.nn.utils.clip_grad import (
    clip_grad_norm_,
    clip_grad_value_,
    clip_grads_with_norm_,
    get_total_norm,
)
from tensorkit.nn.utils.convert_parameters import parameters_to_vector, vector_to_parameters
from tensorkit.nn.utils.weight_norms import (
    remove_spectral_norm,
    remove_weight_norm,
    spectral_norm,
    weight_norm,
)

__all__ = [
    "clip_grad_norm_",
    "clip_grad_value_",
    "clip_grads_with_norm_",
    "get_total_norm",
    "parameters_to_vector",
    "remove_spectral_norm",
    "remove_weight_norm",
    "rnn",
    "spectral_norm",
    "vector_to_parameters",
    "weight_norm",
]

_explain_missing_names(__name__)
