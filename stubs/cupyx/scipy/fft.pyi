from collections.abc import Sequence

from cupy import ndarray

def fftn(
    x: ndarray,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = None,
) -> ndarray: ...
def ifftn(
    x: ndarray,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = None,
) -> ndarray: ...
def irfftn(
    x: ndarray,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = None,
) -> ndarray: ...
def rfftn(
    x: ndarray,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = None,
) -> ndarray: ...
