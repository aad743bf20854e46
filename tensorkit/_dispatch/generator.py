"""The sources of random numbers.

A generator is a seed and a count of the calls that it has served. Each call takes one count, and
derives its own streams from the pair, so threads share nothing but that count.
"""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self, final

import numpy as np

from tensorkit._backends.devices import CPU, Device, DeviceLike
from tensorkit._backends.placement import resolve_device, to_device
from tensorkit._backends.sampling import Key
from tensorkit._core.exclusive import exclusively
from tensorkit._core.flags import RECORDING, state
from tensorkit._core.tensor import Tensor, wrap
from tensorkit._dispatch.parameters import as_tensor, as_unbounded_int
from tensorkit._dispatch.workers import Workers
from tensorkit._dtypes.classes import UInt8, uint8
from tensorkit._errors import ArgumentValueError, DTypeError, TensorkitError, with_subject

_FIRST_SEED = 67280421310721  # PyTorch's.
_STATE = struct.Struct("<QQ")


@final
class Generator:
    """A source of random numbers, for the ``generator`` argument of an op.

    ``manual_seed(n)`` restarts it from a seed, ``seed()`` restarts it from the system's entropy,
    and ``initial_seed()`` is the seed. ``get_state()`` and ``set_state(state)`` save and restore
    its position. A new one always has the same seed. Threads may share one.

    :param device: What its ``device`` attribute reports. Any generator serves any device.

    >>> first, second = tk.Generator().manual_seed(7), tk.Generator().manual_seed(7)
    >>> tk.equal(tk.rand(3, generator=first), tk.rand(3, generator=second))
    True
    """

    def __init__(self, device: DeviceLike = "cpu") -> None:
        try:
            self._device = resolve_device(device)
        except TensorkitError as error:
            raise with_subject(error, "Generator") from None
        self._next = Key(_FIRST_SEED, 0)
        if state.mode & RECORDING:
            state.tape.give_up("it makes a generator")

    @property
    def device(self) -> Device:
        """The device that it was made for."""
        return self._device

    def manual_seed(self, seed: int) -> Self:
        """Restart from a seed of 64 bits. A negative one wraps around."""
        try:
            number = as_unbounded_int("seed", seed)
        except TensorkitError as error:
            raise with_subject(error, "manual_seed") from None
        if not -(2**63) <= number < 2**64:
            raise ArgumentValueError("needs a seed from -2**63 to 2**64 - 1", "manual_seed")
        return self._move_to(Key(number % 2**64, 0))

    def seed(self) -> int:
        """Restart from a seed that the system makes up, and return it."""
        seed = int.from_bytes(os.urandom(8))
        self.manual_seed(seed)
        return seed

    def initial_seed(self) -> int:
        """The seed that it last started from."""
        return self._position().seed

    def get_state(self) -> Tensor[UInt8]:
        """Its seed and position, as bytes on the CPU."""
        return wrap(np.frombuffer(_STATE.pack(*self._position()), np.uint8).copy())

    def set_state(self, new_state: Tensor[UInt8]) -> Self:
        """Go back to a state from `get_state`."""
        try:
            saved = as_tensor("new_state", new_state)
            if saved.dtype is not uint8:
                raise DTypeError(f"needs a uint8 tensor from get_state, got {saved.dtype._name}")
            if saved.shape != (_STATE.size,):
                raise ArgumentValueError(
                    f"needs the {_STATE.size} bytes from get_state, got shape {tuple(saved.shape)}"
                )
        except TensorkitError as error:
            raise with_subject(error, "set_state") from None
        return self._move_to(Key(*_STATE.unpack(to_device(saved._data, CPU).tobytes())))

    def _move_to(self, key: Key) -> Self:
        if state.mode & RECORDING:
            state.tape.give_up("it seeds or rewinds a generator")
        exclusively(setattr, self, "_next", key)
        if self is DEFAULT:
            _workers.restart()
        return self

    def _position(self) -> Key:
        if self is DEFAULT and _workers.is_unseeded_child:
            _workers.follow_loader()
        return self._next

    def _advance(self) -> Key:
        """Take the next key. Call it `exclusively`."""
        seed, call = key = self._position()
        self._next = tuple.__new__(Key, (seed, (call + 1) % 2**64))  # Quicker than `Key`.
        return key


Generator.__module__ = "tensorkit"


def _seed_child(seed: int) -> Workers:
    """It runs after the child has imported the main module, which may seed every child alike."""
    manual_seed(seed)
    return _workers


DEFAULT = Generator()
DEFAULT._next = Key(int.from_bytes(os.urandom(8)), 0)
_workers = Workers(DEFAULT, _seed_child)


def manual_seed(seed: int) -> Generator:
    """Seed the generator that ops use by default, on every device, and return it.

    Until then, each process has a seed of its own. A worker that is forked, or started by
    ``multiprocessing``, gets another seed that follows from this one.

    >>> tk.manual_seed(7).initial_seed()
    7
    """
    return DEFAULT.manual_seed(seed)


def seed() -> int:
    """Seed the default generator from the system's entropy, and return the seed.

    >>> tk.seed() == tk.initial_seed()
    True
    """
    return DEFAULT.seed()


def initial_seed() -> int:
    """The seed that the default generator last started from.

    >>> _ = tk.manual_seed(7)
    >>> tk.initial_seed()
    7
    """
    return DEFAULT.initial_seed()


def get_rng_state() -> Tensor[UInt8]:
    """The position of the default generator, which serves every device.

    >>> tk.get_rng_state().dtype
    tensorkit.uint8
    """
    return DEFAULT.get_state()


def set_rng_state(new_state: Tensor[UInt8]) -> None:
    """Take the default generator back to an earlier position.

    :param new_state: A result of :func:`get_rng_state`.

    >>> state, first = tk.get_rng_state(), tk.rand(3)
    >>> tk.set_rng_state(state)
    >>> tk.equal(tk.rand(3), first)
    True
    """
    try:
        DEFAULT.set_state(new_state)
    except TensorkitError as error:
        raise with_subject(error, "set_rng_state") from None


@contextmanager
def fork_rng(devices: object = None, enabled: bool = True) -> Iterator[None]:
    """After a ``with`` block, put the default generator back where it was.

    :param devices: It has no effect, as one generator serves every device.
    :param enabled: If it is false, the generator stays where the block leaves it.

    >>> with tk.random.fork_rng():
    ...     first = tk.rand(3)
    >>> tk.equal(tk.rand(3), first)
    True
    """
    position = DEFAULT._position()
    try:
        yield
    finally:
        if enabled:
            DEFAULT._move_to(position)
