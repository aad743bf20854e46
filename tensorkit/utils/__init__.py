"""Tools around training."""

from tensorkit.utils import data as data
