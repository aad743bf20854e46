"""`save` and `load`. The formats are imported on first use, as `zipfile` and `json` are slow to."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import IO, Any, Literal, TypeAlias, TypedDict, TypeVar, Unpack, overload

from tensorkit._backends.devices import Device, DeviceLike
from tensorkit._core.tensor import AnyE, Tensor
from tensorkit._dispatch.parameters import as_dtype, wrong_type
from tensorkit._dtypes.classes import AnyDType, DType
from tensorkit._errors import ArgumentTypeError, ArgumentValueError, TensorkitError, with_subject

_Schema = TypeVar("_Schema")
File: TypeAlias = str | os.PathLike[str] | IO[bytes] | io.BufferedIOBase | io.RawIOBase
MapLocation: TypeAlias = (
    DeviceLike
    | Mapping[str, str | Device]
    | Callable[[Tensor[Any], str], Tensor[Any] | None]
    | None
)


def _is_path(f: object, method: str) -> bool:
    """Whether it is a path, as opposed to a file object."""
    if isinstance(f, str | os.PathLike):
        return True
    if isinstance(f, io.TextIOBase):
        raise ArgumentTypeError(f'needs a binary file; open it with "{method[0]}b"')
    if not hasattr(f, method):
        raise wrong_type("f", "a path or a binary file object", f)
    return False


def save(obj: object, f: File) -> None:
    """Write a tensor or a checkpoint. A path's file is replaced all at once or not at all.

    :param obj: Tensors and plain values in dicts, lists, tuples and sets, or a module. What
        :func:`load` could not read back is refused before anything is written.
    :param f: A path, or a binary file object. A name that ends in ``.safetensors`` or ``.npz``
        takes a tensor or a dict of them, and one in ``.npy`` a tensor. All else is written in
        PyTorch's format.

    >>> import io
    >>> tk.save({"model": {"weight": tk.ones(2)}, "step": 3}, io.BytesIO())
    """
    from pathlib import Path

    from tensorkit._files import atomic, formats
    from tensorkit._files.checkpoints.writer import Checkpoint

    file: Any = f  # `_is_path` tells which it is.
    try:
        if _is_path(f, "write"):
            atomic.replace(Path(file), formats.writer(obj, Path(file).name))
        else:
            Checkpoint(obj).write_in_place(file)
    except (TensorkitError, MemoryError) as error:
        raise with_subject(error, "save") from None


class _Options(TypedDict, total=False):
    weights_only: bool | None
    mmap: bool | None
    device: DeviceLike | None


@overload
def load(
    f: File,
    map_location: MapLocation = None,
    *,
    into: type[_Schema],
    strict: bool = True,
    **options: Unpack[_Options],
) -> _Schema: ...
@overload
def load(
    f: File,
    map_location: MapLocation = None,
    *,
    dtype: AnyE,
    named: Literal[False],
    **options: Unpack[_Options],
) -> Tensor[AnyE]: ...
@overload
def load(
    f: File,
    map_location: MapLocation = None,
    *,
    dtype: AnyE,
    named: Literal[True],
    names: Iterable[str] | None = None,
    **options: Unpack[_Options],
) -> dict[str, Tensor[AnyE]]: ...
@overload
def load(
    f: File,
    map_location: MapLocation = None,
    *,
    dtype: AnyE,
    named: None = None,
    names: Iterable[str],
    **options: Unpack[_Options],
) -> dict[str, Tensor[AnyE]]: ...
@overload
def load(
    f: File,
    map_location: MapLocation = None,
    *,
    dtype: AnyE,
    named: None = None,
    names: None = None,
    **options: Unpack[_Options],
) -> Tensor[AnyE] | dict[str, Tensor[AnyE]]: ...
@overload
def load(
    f: File,
    map_location: MapLocation = None,
    *,
    dtype: None = None,
    named: Literal[False],
    **options: Unpack[_Options],
) -> Tensor[DType]: ...
@overload
def load(
    f: File,
    map_location: MapLocation = None,
    *,
    dtype: None = None,
    named: Literal[True],
    names: Iterable[str] | None = None,
    **options: Unpack[_Options],
) -> dict[str, Tensor[DType]]: ...
@overload
def load(
    f: File,
    map_location: MapLocation = None,
    *,
    dtype: None = None,
    named: None = None,
    names: Iterable[str] | None = None,
    **options: Unpack[_Options],
) -> Any: ...
def load(
    f: File,
    map_location: MapLocation = None,
    *,
    dtype: AnyDType | None = None,
    named: bool | None = None,
    names: Iterable[str] | None = None,
    into: type[Any] | None = None,
    strict: bool = True,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    device: DeviceLike | None = None,
) -> Any:
    """Read a checkpoint, safetensors, ``.npy``, ``.npz`` or an index of shards.

    It never runs code from the file, whatever the options.

    :param f: A path, or a binary file object. Its contents, not its name, tell the format.
    :param map_location: Where to put the tensors: a device, a dict from saved devices to new
        ones, or a function of a CPU tensor and its saved device that gives it moved, or None. By
        default, where they were saved from.
    :param dtype: What every tensor must be. It is checked, not converted, and types the result.
        The file must hold one tensor or a dict of them.
    :param named: Whether the file must hold a dict of tensors (true) or one tensor (false), which
        types the result.
    :param names: The keys to take from the file's dict. The other tensors are not read.
    :param into: A ``TypedDict`` or dataclass of typed tensors and plain values, which may nest.
        The result is one of those, with each key, type, dtype and annotated shape checked.
    :param strict: Whether a key for which ``into`` has no field is an error, or is left unread.
    :param weights_only: If false, modules of classes that are already imported are rebuilt too.
    :param mmap: Whether to map the file, so that each page is read when it is first used. Writes
        to the tensors never reach the file.
    :param device: The same as a device for ``map_location``.

    >>> import io
    >>> file = io.BytesIO()
    >>> tk.save({"weight": tk.ones(2), "step": 3}, file)
    >>> _ = file.seek(0)
    >>> tk.load(file)
    {'weight': tensor([1., 1.], dtype=float32), 'step': 3}
    """
    from pathlib import Path

    from tensorkit._files import formats, schemas, selection
    from tensorkit._files.loader import Loader
    from tensorkit._files.source import Source

    file: Any = f  # `_is_path` tells which it is.
    try:
        wanted = None if dtype is None else as_dtype("dtype", dtype)
        if device is not None and map_location is not None:
            raise ArgumentValueError("takes device or map_location, and not both")
        if into is not None and any(option is not None for option in (dtype, named, names)):
            raise ArgumentValueError(
                "takes into without dtype, named or names, as it says all three"
            )
        place = map_location if device is None else device
        with Loader(place, bool(mmap), weights_only is None or bool(weights_only)) as loader:
            if _is_path(f, "read"):
                source = loader.open(Path(file))
            else:
                name = getattr(f, "name", None)
                source = Source(f, name if isinstance(name, str) else "the file", loader.maps)
            contents = formats.read(source, loader)
            if into is not None:
                complete, scope = partial(loader.complete, source=source), sys._getframe(1).f_locals
                return schemas.Builder(source.name, complete, strict, scope).build(into, contents)
            if names is not None:
                contents = selection.chosen(contents, names, source.name)
            loader.complete(contents, source)
        if wanted is not None or named is not None:
            selection.check_flat(contents, wanted, named, source.name)
        return contents
    except (TensorkitError, MemoryError) as error:
        raise with_subject(error, "load") from None
