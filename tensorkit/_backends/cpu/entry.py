"""Makes a kernel a built-in function. Through ctypes, a call would take three times as long."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from ctypes import PYFUNCTYPE, c_char_p, c_int, c_void_p, py_object
from functools import cache
from typing import TypeAlias

from tensorkit._backends import caches
from tensorkit._backends.cpu.machine_code import Function, address_of_function, functions_of
from tensorkit._codegen.llvm.entry import ENTRY_SOURCE, site_of

# Takes a team from `relay.py`, and then the kernel's arguments. Gives its status, if that is set.
Start: TypeAlias = Callable[..., tuple[int, int] | None]

_FASTCALL = 0x80


class _MethodDef(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("body", c_void_p), ("flags", c_int), ("doc", c_char_p))


class _Site(bytes):
    code: tuple[Function, Function]


_new_builtin = PYFUNCTYPE(py_object, ctypes.POINTER(_MethodDef), py_object, c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)
_keep_for_ever = PYFUNCTYPE(None, py_object)(("Py_IncRef", ctypes.pythonapi))


@cache
def _definition_at(address: int) -> _MethodDef:
    definition = _MethodDef(b"start", address, _FASTCALL, None)
    _keep_for_ever(definition)  # A built-in reads it until it is freed, which may be during exit.
    return definition


@cache
def _entry() -> Function:
    return functions_of(ENTRY_SOURCE, start=())[0]


caches.register(_entry.cache_clear)


def starter_of(kernel: Function, formats: str, layout: bytes = b"") -> Start:
    body = _entry()
    site = _Site(site_of(address_of_function(kernel), formats, layout))
    site.code = body, kernel
    start: Start = _new_builtin(_definition_at(address_of_function(body)), site, None)
    return start
