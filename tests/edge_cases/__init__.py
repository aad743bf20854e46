"""Edge cases, a file for each group of ops. `registry.py` says how to write them."""

import importlib
import pkgutil

from tests.edge_cases.elementwise import ZERO_DIM_PROMOTION as ZERO_DIM_PROMOTION
from tests.edge_cases.registry import EDGE_CASES as EDGE_CASES

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
