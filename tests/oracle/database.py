"""PyTorch's OpInfo database, imported without its warnings about optional packages."""

import warnings

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    from torch.testing._internal.common_methods_invocations import op_db

__all__ = ["op_db"]
