"""Function transforms, with the names of `torch.func`."""

from tensorkit._errors import explain_missing_names as _explain_missing_names
from tensorkit._transforms.batching import vmap
from tensorkit._transforms.derivatives import (
    grad,
    grad_and_value,
    hessian,
    jacfwd,
    jacrev,
    jvp,
    vjp,
)
from tensorkit._transforms.modules import functional_call, stack_module_state

__all__ = [
    "functional_call",
    "grad",
    "grad_and_value",
    "hessian",
    "jacfwd",
    "jacrev",
    "jvp",
    "stack_module_state",
    "vjp",
    "vmap",
]

_explain_missing_names(__name__)
