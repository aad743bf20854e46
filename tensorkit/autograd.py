"""Gradients, with the names of `torch.autograd`."""

from tensorkit._autograd.backward import grad
from tensorkit._transforms.function import Function, FunctionCtx
from tensorkit._transforms.gradcheck import gradcheck

__all__ = ["Function", "FunctionCtx", "grad", "gradcheck"]
