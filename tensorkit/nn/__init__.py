"""Neural networks, with the names of `torch.nn`."""

from typing import TYPE_CHECKING

from tensorkit._errors import explain_missing_names as _explain_missing_names
from tensorkit.nn import functional as functional
from tensorkit.nn import init as init
from tensorkit.nn import modules as modules
from tensorkit.nn import parameter as parameter
from tensorkit.nn import utils as utils
from tensorkit.nn.modules import *  # noqa: F403  # The classes, which that package lists.
from tensorkit.nn.parameter import Buffer as Buffer
from tensorkit.nn.parameter import Parameter as Parameter

if not TYPE_CHECKING:
    __all__ = [*modules.__all__, "Buffer", "Parameter", "functional", "init", "utils"]

del TYPE_CHECKING
_explain_missing_names(__name__)
