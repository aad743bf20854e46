"""The ways in which a tensor holds its elements."""

import enum


class Layout(enum.Enum):
    """How a tensor holds its elements: ``tk.strided`` if it is dense, and otherwise ``tk.jagged``.

    >>> tk.nested.nested_tensor([[1], [2, 3]], layout=tk.jagged).layout
    tensorkit.jagged
    """

    strided = enum.auto()
    jagged = enum.auto()

    def __repr__(self) -> str:
        return f"tensorkit.{self.name}"

    __str__ = __repr__


strided, jagged = Layout.strided, Layout.jagged


class MemoryFormat(enum.Enum):
    """The order of a dense tensor's dimensions in memory, as an argument ``memory_format``.

    ``tk.contiguous_format`` is row-major. ``tk.channels_last`` puts dimension 1 of four innermost,
    and ``tk.channels_last_3d`` that of five. ``tk.preserve_format`` keeps the order of the input.

    >>> tk.ones(2, 3, 4, 5).contiguous(memory_format=tk.channels_last).stride()
    (60, 1, 15, 3)
    """

    contiguous_format = enum.auto()
    preserve_format = enum.auto()
    channels_last = enum.auto()
    channels_last_3d = enum.auto()

    def __repr__(self) -> str:
        return f"tensorkit.{self.name}"

    __str__ = __repr__


contiguous_format, preserve_format = MemoryFormat.contiguous_format, MemoryFormat.preserve_format
channels_last, channels_last_3d = MemoryFormat.channels_last, MemoryFormat.channels_last_3d
