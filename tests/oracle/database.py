"""PyTorch's databases of ops and modules, imported without warnings about optional packages."""

import warnings

import torch

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    from torch.testing._internal.common_methods_invocations import op_db
    from torch.testing._internal.common_modules import module_db

# The databases seed each sample. Seeding the absent GPUs too would take most of the tests' time.
torch.manual_seed = torch.default_generator.manual_seed

__all__ = ["module_db", "op_db"]
