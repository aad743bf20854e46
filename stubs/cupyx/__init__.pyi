from contextlib import AbstractContextManager
from typing import Any

from numpy.typing import DTypeLike, NDArray

def empty_pinned(shape: tuple[int, ...], dtype: DTypeLike = ...) -> NDArray[Any]: ...
def errstate(*, linalg: str) -> AbstractContextManager[None]: ...
