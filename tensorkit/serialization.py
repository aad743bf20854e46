"""What checkpoints may hold beyond plain data, with the names of `torch.serialization`."""

from tensorkit._errors import explain_missing_names as _explain_missing_names
from tensorkit._files.checkpoints.allowed import (
    add_safe_globals,
    clear_safe_globals,
    get_safe_globals,
    safe_globals,
)

__all__ = ["add_safe_globals", "clear_safe_globals", "get_safe_globals", "safe_globals"]

_explain_missing_names(__name__)
