"""Tools around training."""

from tensorkit.utils import checkpoint as checkpoint
from tensorkit.utils import data as data
