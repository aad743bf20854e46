"""The two ways in which a tensor holds its elements."""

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
