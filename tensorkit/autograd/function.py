"""Custom functions, with the names of `torch.autograd.function`."""

from tensorkit._errors import explain_missing_names as _explain_missing_names
from tensorkit._transforms.custom.context import FunctionCtx
from tensorkit._transforms.custom.function import Function
from tensorkit._transforms.custom.node import once_differentiable

__all__ = ["Function", "FunctionCtx", "once_differentiable"]

_explain_missing_names(__name__)
