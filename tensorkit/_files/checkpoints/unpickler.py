"""Runs the binary opcodes of a pickle, in time and memory that follow its length."""

from __future__ import annotations

import dataclasses
import pickle
import struct
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

from tensorkit._files.loader import MAX_DEPTH

_BYTE, _SHORT, _INT, _LONG = map(struct.Struct, ("<B", "<H", "<I", "<Q"))
_NUMBERS = {
    pickle.BININT1: _BYTE,
    pickle.BININT2: _SHORT,
    pickle.BININT: struct.Struct("<i"),
    pickle.BINFLOAT: struct.Struct(">d"),
}
_CONSTANTS = {pickle.NONE: None, pickle.NEWTRUE: True, pickle.NEWFALSE: False}
_EMPTY: dict[bytes, Callable[[], object]] = {
    pickle.EMPTY_TUPLE: tuple,
    pickle.EMPTY_LIST: list,
    pickle.EMPTY_DICT: dict,
    pickle.EMPTY_SET: set,
}
_GETS = {pickle.BINGET: _BYTE, pickle.LONG_BINGET: _INT}
_PUTS = {pickle.BINPUT: _BYTE, pickle.LONG_BINPUT: _INT}
_TUPLES = {pickle.TUPLE1: 1, pickle.TUPLE2: 2, pickle.TUPLE3: 3}
# These give the length of what follows. Python 2 wrote the last two strings.
_STRINGS = {
    pickle.BINUNICODE: _INT,
    pickle.SHORT_BINUNICODE: _BYTE,
    pickle.BINUNICODE8: _LONG,
    pickle.SHORT_BINSTRING: _BYTE,
    pickle.BINSTRING: _INT,
}
_BYTES = {pickle.SHORT_BINBYTES: _BYTE, pickle.BINBYTES: _INT, pickle.BINBYTES8: _LONG}
_SKIPS = {pickle.PROTO: 1, pickle.FRAME: 8}
# These take all that was pushed since the last mark.
_MARKED = {pickle.TUPLE, pickle.APPENDS, pickle.SETITEMS, pickle.ADDITEMS, pickle.FROZENSET}
_MARKED.add(pickle.POP_MARK)
_LONGEST_NAME = 1000
_MOST_COLLISIONS = 300


def _fields(record: Any) -> tuple[object, ...]:
    return tuple([getattr(record, field.name, None) for field in dataclasses.fields(record)])


class Stream(Protocol):
    def read(self, count: int, /) -> bytes: ...
    def tell(self) -> int: ...


class Unpickler:
    """It makes plain data itself. All else is up to a subclass."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._work = 0
        # How many keys of each hash a container has got. It is held, so no other takes its id.
        self._hashes: Counter[tuple[int, int]] = Counter()
        self._containers: dict[int, object] = {}
        self._heights: Counter[int] = Counter()
        self._enclosed: set[int] = set()
        # Equal strings are one object, so that comparing two keys never takes their length.
        self._texts: dict[str | bytes, str | bytes] = {}

    def find(self, module: str, name: str) -> object:
        raise NotImplementedError

    def call(self, function: object, arguments: tuple[Any, ...]) -> object:
        raise NotImplementedError

    def new(self, cls: object, arguments: tuple[Any, ...]) -> object:
        raise NotImplementedError

    def build(self, instance: object, state: Any) -> None:
        raise NotImplementedError

    def storage(self, identity: object) -> object:
        raise NotImplementedError

    def charge(self, steps: int) -> None:
        """Count work on something that the memo can supply again for two bytes."""
        self._work += steps
        if self._work > 16 * self._stream.tell() + (1 << 16):
            raise ValueError("it repeats its contents far beyond its own length")

    def _check_key(self, key: object, container: object) -> None:
        """Hashing recurses without a limit, and a file can choose keys of one hash."""
        if type(key) is str or (type(key) is int and -(1 << 60) < key < 1 << 60):
            return
        level = [key]
        for _ in range(MAX_DEPTH):
            nested = [part for part in level if isinstance(part, tuple | frozenset)]
            nested += [_fields(part) for part in level if dataclasses.is_dataclass(type(part))]
            self.charge(sum(map(len, nested)))
            if not (level := [item for part in nested for item in part]):
                break
        else:
            raise ValueError(f"it has a key nested over {MAX_DEPTH} deep")
        self._containers[id(container)] = container
        slot = id(container), hash(key)
        self._hashes[slot] += 1
        if self._hashes[slot] > _MOST_COLLISIONS:
            raise ValueError("its keys are chosen to collide")

    def _check_chain(self, outer: object, inner: object) -> None:
        """Before 3.14, freeing a long chain of these overflows the C stack, so none may be made."""
        height = max(self._heights[id(outer)], self._heights[id(inner)] + 1)
        if id(outer) in self._enclosed or height > MAX_DEPTH:
            raise ValueError(f"its defaultdicts form a cycle, or are nested over {MAX_DEPTH} deep")
        self._heights[id(outer)] = height
        self._enclosed.add(id(inner))
        self._containers |= {id(outer): outer, id(inner): inner}

    def set_items(self, target: Any, items: Iterable[Sequence[object]]) -> Any:
        if not isinstance(target, dict):
            raise TypeError(f"it sets an item of a {type(target).__name__}")
        for key, value in items:
            self._check_key(key, target)
            if isinstance(value, defaultdict) and isinstance(target, defaultdict):
                self._check_chain(target, value)
            target[key] = value
        return target

    def add_items(self, target: object, items: Iterable[object]) -> set[object]:
        if not isinstance(target, set):
            raise TypeError(f"it adds an item to a {type(target).__name__}")
        for item in items:
            self._check_key(item, target)
            target.add(item)
        return target

    def _exactly(self, count: int) -> bytes:
        data = self._stream.read(count)
        if len(data) < count:
            raise EOFError("its pickle ends early")
        return data

    def _sized(self, length: struct.Struct) -> bytes:
        return self._exactly(*length.unpack(self._exactly(length.size)))

    def _line(self) -> str:
        line = bytearray()
        while (byte := self._exactly(1)) != b"\n":
            line += byte
            if len(line) > _LONGEST_NAME:
                raise ValueError("it has a name without an end")
        return line.decode()

    def load(self) -> object:
        read, texts = self._stream.read, self._texts
        stack: list[Any] = []
        marks: list[list[Any]] = []
        memo: dict[int, object] = {}
        while (code := read(1)) != pickle.STOP:
            if field := _NUMBERS.get(code):
                stack += field.unpack(read(field.size))
            elif field := _PUTS.get(code):
                memo[field.unpack(read(field.size))[0]] = stack[-1]
            elif field := _GETS.get(code):
                stack.append(memo[field.unpack(read(field.size))[0]])
            elif field := _STRINGS.get(code):
                text = self._sized(field).decode("utf-8", "surrogatepass")
                stack.append(texts.setdefault(text, text))
            elif code == pickle.MARK:
                marks.append(stack)
                stack = []
            elif code in _CONSTANTS:
                stack.append(_CONSTANTS[code])
            elif code in _EMPTY:
                stack.append(_EMPTY[code]())
            elif count := _TUPLES.get(code):
                stack[-count:] = [(stack[-count], *stack[len(stack) - count + 1 :])]
            elif code == pickle.MEMOIZE:
                memo[len(memo)] = stack[-1]
            elif code in _MARKED:
                items, stack = stack, marks.pop()
                self._use_marked(code, items, stack)
            else:
                self._step(code, stack)
        if marks or len(stack) != 1:
            raise ValueError("its pickle does not end with one value")
        return stack[0]

    def _use_marked(self, code: bytes, items: list[Any], stack: list[Any]) -> None:
        match code:
            case pickle.TUPLE:
                stack.append(tuple(items))
            case pickle.APPENDS:
                list.extend(stack[-1], items)
            case pickle.SETITEMS:
                self.set_items(stack[-1], zip(items[::2], items[1::2], strict=True))
            case pickle.ADDITEMS:
                self.add_items(stack[-1], items)
            case pickle.FROZENSET:
                stack.append(frozenset(self.add_items(set(), items)))

    def _step(self, code: bytes, stack: list[Any]) -> None:
        match code:
            case pickle.REDUCE | pickle.NEWOBJ:
                arguments, function = stack.pop(), stack.pop()
                if type(arguments) is not tuple:
                    raise TypeError("it makes a call without a tuple of arguments")
                self.charge(len(arguments))
                stack.append(
                    (self.call if code == pickle.REDUCE else self.new)(function, arguments)
                )
            case pickle.BINPERSID:
                stack.append(self.storage(stack.pop()))
            case pickle.GLOBAL:
                stack.append(self.find(self._line(), self._line()))
            case pickle.STACK_GLOBAL:
                name, module = stack.pop(), stack.pop()
                if not all(type(x) is str and len(x) <= _LONGEST_NAME for x in (module, name)):
                    raise TypeError("it has a global without a name")
                stack.append(self.find(module, name))
            case pickle.BUILD:
                state = stack.pop()
                self.build(stack[-1], state)
            case pickle.APPEND:
                list.append(stack[-2], stack.pop())
            case pickle.SETITEM:
                value, key = stack.pop(), stack.pop()
                self.set_items(stack[-1], [(key, value)])
            case pickle.LONG1:
                stack.append(int.from_bytes(self._sized(_BYTE), "little", signed=True))
            case pickle.BYTEARRAY8:
                stack.append(bytearray(self._sized(_LONG)))
            case pickle.POP:
                stack.pop()
            case _ if code in _BYTES:
                data = self._sized(_BYTES[code])
                stack.append(self._texts.setdefault(data, data))
            case _ if code in _SKIPS:
                self._exactly(_SKIPS[code])
            case _:
                raise ValueError(
                    f"its pickle has the opcode {code!r}" if code else "its pickle ends early"
                )
