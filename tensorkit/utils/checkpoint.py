"""Recomputing in the backward pass, with the names of `torch.utils.checkpoint`."""

from tensorkit._transforms.checkpoint import checkpoint, checkpoint_sequential

__all__ = ["checkpoint", "checkpoint_sequential"]
