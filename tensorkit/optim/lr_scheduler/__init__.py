"""Schedules for an optimiser's learning rates."""

from tensorkit._errors import explain_missing_names as _explain_missing_names
from tensorkit.optim.lr_scheduler._base import LRScheduler
from tensorkit.optim.lr_scheduler._control import LambdaLR, ReduceLROnPlateau, SequentialLR
from tensorkit.optim.lr_scheduler._cycles import (
    CosineAnnealingLR,
    CosineAnnealingWarmRestarts,
    OneCycleLR,
)
from tensorkit.optim.lr_scheduler._factors import (
    ConstantLR,
    ExponentialLR,
    LinearLR,
    MultiStepLR,
    StepLR,
)

__all__ = [
    "ConstantLR",
    "CosineAnnealingLR",
    "CosineAnnealingWarmRestarts",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "OneCycleLR",
    "ReduceLROnPlateau",
    "SequentialLR",
    "StepLR",
]

# Many programs still derive from its old name.
_LRScheduler = LRScheduler

_explain_missing_names(__name__)
