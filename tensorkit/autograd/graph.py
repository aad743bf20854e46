"""What hooks return, with the name of `torch.autograd.graph`."""

from tensorkit._core.graph import RemovableHandle

__all__ = ["RemovableHandle"]
