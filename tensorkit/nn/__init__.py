"""Neural-network building blocks."""

from tensorkit.nn import functional

__all__ = ["functional"]
