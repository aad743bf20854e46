"""The base class of `Tensor`. `_api` fills it from the op declarations; its stub is generated."""

from typing import Generic, TypeVar

_D = TypeVar("_D")


class TensorMethods(Generic[_D]):
    __slots__ = ()
