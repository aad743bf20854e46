"""PyTorch's databases of ops and modules, imported without warnings about optional packages."""

import warnings

import torch

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    from torch.testing._internal import common_utils
    from torch.testing._internal.common_methods_invocations import op_db
    from torch.testing._internal.common_modules import module_db

# The databases seed each sample. Seeding the absent GPUs too would take most of the tests' time.
torch.manual_seed = torch.default_generator.manual_seed
# So would their search of the stack for a `unittest` case, which never finds one here.
common_utils.extract_test_fn = lambda: None

__all__ = ["module_db", "op_db"]
