"""Takes what the caller asked for from a file's contents, and checks it."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice

from tensorkit._core.tensor import Tensor
from tensorkit._dtypes.classes import DType
from tensorkit._errors import ArgumentTypeError, DTypeError, FileError


def kind_of(value: object) -> str:
    return "a tensor" if isinstance(value, Tensor) else f"a value of type {type(value).__name__}"


def missing(name: str, keys: Iterable[object], file: str) -> FileError:
    known = [key[:200] for key in islice(keys, 10_000) if isinstance(key, str)]
    if close := get_close_matches(name, known, 1):
        return FileError(f"found no {name!r} in {file}; did you mean {close[0]!r}?")
    shown = ", ".join([*map(repr, known[:5]), *["..."] * (len(known) > 5)])
    return FileError(f"found no {name!r} in {file}" + f", which has {shown}" * bool(shown))


def chosen(contents: object, names: Iterable[str], file: str) -> dict[object, object]:
    if isinstance(names, str) or not isinstance(names, Iterable):
        raise ArgumentTypeError(f"needs a list of names, got {names!r}")
    if not isinstance(contents, dict):
        raise FileError(f"got names=, but {file} holds {kind_of(contents)} and no dict")
    result: dict[object, object] = OrderedDict() if type(contents) is OrderedDict else {}
    for name in names:
        if name not in contents:
            raise missing(str(name), contents, file)
        result[name] = contents[name]
    if type(contents) is OrderedDict:
        vars(result).update(vars(contents))  # A state dict's `_metadata`.
    return result


def check_flat(contents: object, dtype: DType | None, named: bool | None, file: str) -> None:
    """Make sure of the type that these options promise."""
    is_dict = isinstance(contents, dict)
    if named is not None and named != is_dict:
        holds = "a dict" if is_dict else f"{kind_of(contents)} with no name"
        raise FileError(f"got named={named}, but {file} holds {holds}")
    for name, value in contents.items() if isinstance(contents, dict) else [("", contents)]:
        if not isinstance(name, str):
            raise FileError(f"needs names for keys, but one in {file} is {kind_of(name)}")
        label = f"{name!r} in {file}" if is_dict else file
        if not isinstance(value, Tensor):
            raise FileError(
                f"needs only tensors for dtype= and named=, but {label} is {kind_of(value)}; "
                "describe the file with into="
            )
        if dtype is not None and value.dtype is not dtype:
            raise DTypeError(
                f"wanted {dtype._name}, but {label} holds {value.dtype._name}; "
                "load it without dtype= and convert with .to()"
            )
