"""Optimisers, and schedules for their learning rates."""

from tensorkit._errors import explain_missing_names as _explain_missing_names
from tensorkit.optim import lr_scheduler
from tensorkit.optim._adam import Adam, AdamW, RAdam
from tensorkit.optim._adaptive import Adadelta, Adagrad, RMSprop
from tensorkit.optim._lbfgs import LBFGS
from tensorkit.optim._sgd import SGD
from tensorkit.optim.optimizer import Optimizer

__all__ = [
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Optimizer",
    "RAdam",
    "RMSprop",
    "lr_scheduler",
]

_explain_missing_names(__name__)
