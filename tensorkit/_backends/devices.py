"""Names for the places where a tensor can live."""

from __future__ import annotations

import re
from typing import TypeAlias, final

from tensorkit._errors import ArgumentTypeError, DeviceError


@final
class device:
    """A place where tensors live: ``"cpu"``, ``"cuda"`` or a numbered GPU such as ``"cuda:1"``.

    >>> tk.device("cuda", 1)
    device(type='cuda', index=1)
    """

    __slots__ = ("_index", "_type")
    _type: str
    _index: int | None

    def __init__(self, type: DeviceLike, index: int | None = None) -> None:
        if isinstance(type, bool) or not isinstance(type, str | int | device):
            raise ArgumentTypeError(f'must be a name such as "cpu", got {type!r}', "device")
        text = f"cuda:{type}" if isinstance(type, int) else str(type)
        if index is not None:
            text += f":{index}"
        match = re.fullmatch(r"(cpu)(?::0)?|(cuda)(?::([0-9]+))?", text)
        if match is None:
            raise DeviceError(f'knows "cpu", "cuda" and "cuda:N", got {text!r}', "device")
        self._type = match[1] or match[2]
        self._index = None if match[3] is None else int(match[3])

    @property
    def type(self) -> str:
        return self._type

    @property
    def index(self) -> int | None:
        return self._index

    def __str__(self) -> str:
        return self._type if self._index is None else f"{self._type}:{self._index}"

    def __repr__(self) -> str:
        index = "" if self._index is None else f", index={self._index}"
        return f"device(type={self._type!r}{index})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return device, (str(self),)


DeviceLike: TypeAlias = str | int | device
Device: TypeAlias = device
device.__module__ = "tensorkit"

CPU = device("cpu")
