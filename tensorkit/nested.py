"""Jagged tensors, whose rows differ in length, with the names of `torch.nested`."""

from tensorkit._errors import explain_missing_names as _explain_missing_names
from tensorkit._jagged.construction import (
    as_nested_tensor,
    nested_tensor,
    nested_tensor_from_jagged,
    to_padded_tensor,
)

__all__ = ["as_nested_tensor", "nested_tensor", "nested_tensor_from_jagged", "to_padded_tensor"]

_explain_missing_names(__name__)
