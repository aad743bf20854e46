"""Names for the places where a tensor can live."""

from __future__ import annotations

import re
import threading
from typing import Self, TypeAlias, final

from tensorkit._errors import ArgumentTypeError, DeviceError


@final
class device:
    """A place where tensors live: ``"cpu"``, ``"cuda"`` or a numbered GPU such as ``"cuda:1"``.

    As a ``with`` block, it is the default device there.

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

    def __enter__(self) -> Self:
        _default.outer = (*_default.outer, _default.device)
        set_default_device(self)
        return self

    def __exit__(self, *error: object) -> None:
        _default.device, _default.outer = _default.outer[-1], _default.outer[:-1]

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return device, (str(self),)


DeviceLike: TypeAlias = str | int | device
Device: TypeAlias = device
device.__module__ = "tensorkit"

CPU = device("cpu")


class _Default(threading.local):
    device = CPU
    # Those of the `with` blocks around the current one.
    outer: tuple[Device, ...] = ()


_default = _Default()
# The GPUs that any thread has made its default. Until there is one, factories need not ask.
DEFAULT_GPUS: set[Device] = set()


def set_default_device(device: DeviceLike | None) -> None:
    """Choose where this thread's new tensors go when a factory is given no ``device``.

    :param device: The device, or ``None`` for the CPU.

    >>> tk.set_default_device("cpu")
    """
    chosen = CPU if device is None else Device(device)
    if chosen != CPU:
        DEFAULT_GPUS.add(chosen)
    _default.device = CPU if chosen == CPU else chosen


def get_default_device() -> Device:
    """Where this thread's new tensors go when a factory is given no ``device``.

    >>> with tk.device("cpu"):
    ...     tk.get_default_device()
    device(type='cpu')
    """
    return _default.device
