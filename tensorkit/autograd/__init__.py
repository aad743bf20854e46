"""Gradients, with the names of `torch.autograd`."""

from tensorkit._autograd.anomalies import detect_anomaly, set_detect_anomaly
from tensorkit._autograd.backward import backward_of_several as backward
from tensorkit._autograd.backward import grad
from tensorkit._autograd.modes import enable_grad, inference_mode, no_grad, set_grad_enabled
from tensorkit._errors import explain_missing_names as _explain_missing_names
from tensorkit._transforms.gradcheck import gradcheck
from tensorkit.autograd import forward_ad, function, functional
from tensorkit.autograd.function import Function, FunctionCtx

__all__ = [
    "Function", "FunctionCtx", "backward", "detect_anomaly", "enable_grad", "forward_ad",
    "function", "functional", "grad", "gradcheck", "inference_mode", "no_grad",
    "set_detect_anomaly", "set_grad_enabled",
]  # fmt: skip

_explain_missing_names(__name__)
