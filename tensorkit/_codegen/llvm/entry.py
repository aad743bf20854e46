"""The LLVM function through which Python calls a kernel. It is the body of a built-in function.

    start(team, *arguments)

The built-in is bound to a bytes object that `site_of` makes. `team` is one that `team_of` makes.
It converts the arguments, and runs the kernel without the GIL. It gives None, or the two cells of
the kernel's status if the first is set.
"""

from __future__ import annotations

import struct

ENTRY_SOURCE = r"""
; The kernel, its number of arguments, and the size of the layout. That and the formats follow.
%Site = type { ptr, i64, i64, [0 x i8] }
; The number of threads, and the relay's `lead` and board.
%Team = type { i32, ptr, ptr }

@nothing = private constant [1 x i8] zeroinitializer
@two_cells = private constant [3 x i8] c"LL\00"

declare ptr @PyBytes_AsString(ptr)
declare double @PyFloat_AsDouble(ptr)
declare i64 @PyLong_AsLongLong(ptr)
declare i32 @PyObject_IsTrue(ptr)
declare ptr @PyErr_Occurred()
declare i32 @PyErr_BadArgument()
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare ptr @Py_BuildValue(ptr, ...)

define ptr @start(ptr %bound, ptr %objects, i64 %given) nounwind {
open:
  %status = alloca [2 x i64]
  %cells = alloca i64, i64 %given
  %site = call ptr @PyBytes_AsString(ptr %bound)
  %head = load { ptr, i64, i64 }, ptr %site
  %kernel = extractvalue { ptr, i64, i64 } %head, 0
  %count = extractvalue { ptr, i64, i64 } %head, 1
  %size = extractvalue { ptr, i64, i64 } %head, 2
  %layout = getelementptr %Site, ptr %site, i64 0, i32 3
  %formats = getelementptr i8, ptr %layout, i64 %size
  %arguments = getelementptr ptr, ptr %objects, i64 1
  %needed = add i64 %count, 1
  %is_right = icmp eq i64 %given, %needed
  br i1 %is_right, label %next, label %miscounted
miscounted:
  call i32 @PyErr_BadArgument()
  br label %failed
failed:
  ret ptr null
next:
  %place = phi i64 [0, %open], [%following, %array], [%following, %converted]
  %is_done = icmp eq i64 %place, %count
  br i1 %is_done, label %gather, label %convert
convert:
  %following = add i64 %place, 1
  %cell = getelementptr i64, ptr %cells, i64 %place
  %object_at = getelementptr ptr, ptr %arguments, i64 %place
  %object = load ptr, ptr %object_at
  %format_at = getelementptr i8, ptr %formats, i64 %place
  %format = load i8, ptr %format_at
  ; The letters d, q and ?.
  switch i8 %format, label %array [i8 100, label %real  i8 113, label %whole  i8 63, label %truth]
array:
  store ptr %object, ptr %cell
  br label %next
real:
  %as_double = call double @PyFloat_AsDouble(ptr %object)
  store double %as_double, ptr %cell
  br label %converted
whole:
  %as_integer = call i64 @PyLong_AsLongLong(ptr %object)
  store i64 %as_integer, ptr %cell
  br label %converted
truth:
  %is_true = call i32 @PyObject_IsTrue(ptr %object)
  %as_flag = zext i32 %is_true to i64
  store i64 %as_flag, ptr %cell
  br label %converted
converted:
  %error = call ptr @PyErr_Occurred()
  %is_sound = icmp eq ptr %error, null
  br i1 %is_sound, label %next, label %failed
gather:
  %team_object = load ptr, ptr %objects
  %team_at = call ptr @PyBytes_AsString(ptr %team_object)
  %is_bytes = icmp ne ptr %team_at, null
  br i1 %is_bytes, label %run, label %failed
run:
  %team = load %Team, ptr %team_at
  %threads = extractvalue %Team %team, 0
  store [2 x i64] zeroinitializer, ptr %status
  %has_layout = icmp ne i64 %size, 0
  %first = select i1 %has_layout, ptr %layout, ptr %status
  %thread = call ptr @PyEval_SaveThread()
  %is_shared = icmp sgt i32 %threads, 1
  br i1 %is_shared, label %shared, label %alone
alone:
  call void %kernel(ptr %first, ptr %cells, ptr null, i64 0)
  br label %close
shared:
  %lead = extractvalue %Team %team, 1
  %board = extractvalue %Team %team, 2
  call void %lead(ptr %board, ptr %kernel, ptr %first, ptr %cells, i32 %threads)
  br label %close
close:
  call void @PyEval_RestoreThread(ptr %thread)
  %outcome = load [2 x i64], ptr %status
  %code = extractvalue [2 x i64] %outcome, 0
  %value = extractvalue [2 x i64] %outcome, 1
  %is_set = icmp ne i64 %code, 0
  %form = select i1 %is_set, ptr @two_cells, ptr @nothing
  %result = call ptr (ptr, ...) @Py_BuildValue(ptr %form, i64 %code, i64 %value)
  ret ptr %result
}
"""


def site_of(kernel: int, formats: str, layout: bytes) -> bytes:
    """`formats` has a letter for each argument: `struct`'s d, q or ?, or Q for the object itself.

    The kernel's first parameter is the layout or, if that is empty, its status.
    """
    return struct.pack("Pqq", kernel, len(formats), len(layout)) + layout + formats.encode()


def team_of(threads: int, lead: int = 0, board: int = 0) -> bytes:
    return struct.pack("iPP", threads, lead, board)


def packed(formats: str, *cells: object) -> bytes:
    """The arguments as `start` lays them out, given each object's address."""
    return struct.pack(f"={formats.replace('?', '?7x')}", *cells)
