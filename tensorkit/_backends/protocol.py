"""What a kind of array must provide for tensors to hold it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np

from tensorkit._backends.arrays import Array, Storage, span
from tensorkit._backends.devices import CPU, Device

if TYPE_CHECKING:
    from tensorkit._codegen.nests import Machine
    from tensorkit._codegen.planning import Launch

Transform: TypeAlias = Literal["fftn", "ifftn", "rfftn", "irfftn"]
Factorisation: TypeAlias = Literal["inv", "solve", "cholesky"]
Axes: TypeAlias = tuple[int, ...]


class Compiler(NamedTuple):
    machine: Machine
    # Gives a function that runs one planned kernel, given its arrays and then its scalars.
    prepare: Callable[[Launch], Callable[..., object]]


class Backend:
    """A method's default either serves any array that follows NumPy, or refuses the call."""

    # What it cannot do.

    # Whether its arrays are strided memory, which can be viewed and written to.
    is_strided: ClassVar[bool] = True
    # Whether kernels gain from cutting their work into blocks, for the cache and for our threads.
    works_in_blocks: ClassVar[bool] = False
    # Whether Python reads one element without waiting for a device.
    reads_cheaply: ClassVar[bool] = False

    def refusal(self, writes: bool = False) -> Exception:
        """The error for a call that it lacks."""
        return NotImplementedError(type(self).__name__)

    def check_storage(self, storage: Storage) -> None:
        """Refuse a dtype that it cannot hold."""

    # Its arrays and devices.

    def owns(self, array: object) -> bool:
        raise self.refusal()

    def device_of(self, array: Array) -> Device:
        return CPU

    def resolve(self, device: Device) -> Device:
        """The one object for a device that exists."""
        return CPU

    def select(self, device: Device) -> AbstractContextManager[object]:
        """Within this, kernels may work on that device's arrays."""
        return nullcontext()

    def placeholder(self, array: Array) -> str | None:
        """What to print instead of elements that are not at hand."""
        return None

    # Allocation and transfer.

    def empty(
        self, shape: Axes, storage: Storage, device: Device, sources: Sequence[Array] = ()
    ) -> Array:
        """`sources` are the arrays from which a loop will fill it."""
        raise self.refusal()

    def allocator(
        self, shape: Axes, storage: Storage, device: Device
    ) -> Callable[[Sequence[Array]], Array]:
        """`empty` as a function of the sources, for a loop that runs many times."""
        return partial(self.empty, shape, storage, device)

    def arange(self, count: int, device: Device) -> Array:
        """0, 1, ... `count` - 1, as int64."""
        raise self.refusal()

    def upload(self, array: Array, device: Device) -> Array:
        """One of its own arrays, from a host array or from one on another of its devices."""
        raise self.refusal()

    def download(self, array: Array) -> Array:
        """A host array of the same values."""
        raise self.refusal()

    # Memory, if it `is_strided`.

    def address_of(self, array: Array) -> int:
        raise self.refusal()

    def is_read_only(self, array: Array) -> bool:
        raise self.refusal()

    def read_only(self, array: Array) -> Array:
        """A view that refuses writes, as do its own views."""
        raise self.refusal()

    def as_strided(self, array: Array, shape: Sequence[int], strides: Sequence[int]) -> Array:
        raise self.refusal()

    def view_from(
        self, array: Array, offset: int, shape: Axes, strides: Axes, storage: Storage
    ) -> Array:
        """Any view of the memory around `array`, `offset` bytes from its first element."""
        raise self.refusal()

    # Generated loops.

    def can_compile(self) -> bool:
        return False

    def compiler(self) -> Compiler:
        """It imports the code generator, which is slow to load."""
        raise self.refusal()

    # Its own kernels.

    # What runs in place of these ufuncs. Each takes the operands and then `out`.
    ufuncs: ClassVar[Mapping[np.ufunc | None, Callable[..., Array]]] = {}

    def special(self, name: str, *operands: Array) -> Array:
        """The function of this name in `scipy.special`."""
        raise self.refusal()

    def fft(
        self, name: Transform, array: Array, lengths: Axes, axes: Axes, norm: str | None
    ) -> Array:
        """The function of this name in `scipy.fft`, for an array that is not empty."""
        raise self.refusal()

    def map_matrices(
        self, routine: Callable[..., tuple[Array, ...]], *stacks: Array
    ) -> tuple[Array, ...]:
        """`routine(*stacks)`, which treats each matrix alone. The stacks have one batch shape."""
        return routine(*stacks)

    def factorise(self, name: Factorisation, *arrays: Array) -> Array:
        """The function of this name in `np.linalg`. If it fails, it raises NumPy's error."""
        with self.linalg_errors():
            return getattr(np.linalg, name)(*arrays)

    def lu_factor(self, a: Array) -> tuple[Array, Array]:
        """`scipy.linalg.lu_factor` of each matrix. `a` has 3 dimensions and some size."""
        raise self.refusal()

    def solve_triangular(self, a: Array, b: Array, upper: bool, unit: bool) -> Array:
        """A new array of the solutions, for stacks of matrices as `lu_factor` takes."""
        raise self.refusal()

    def linalg_errors(self) -> AbstractContextManager[object]:
        """Within this, a failed factorisation raises NumPy's error."""
        return nullcontext()

    def fold(self, ufunc: np.ufunc, array: Array, axes: Axes) -> Array:
        """The sum, maximum or minimum over `axes`, which are kept. It is a new array."""
        raise self.refusal()

    def first_extreme(self, search: Callable[..., Array], array: Array, axis: int) -> Array:
        """`np.argmax` or `np.argmin`, with the axis kept. Of several NaNs it finds the first."""
        return search(array, axis=axis, keepdims=True)

    def scan(self, combine: Callable[[Array, Array], Array], array: Array, axis: int) -> Array:
        """An inclusive scan by an associative function."""
        # Each pass doubles how far back every element has looked.
        result, reach = array.copy(), 1
        while reach < array.shape[axis]:
            later = span(result, axis, reach, None)
            later[...] = combine(span(result, axis, None, -reach), later)
            reach *= 2
        return result

    def cumsum(self, array: Array, axis: int) -> Array:
        """It may overwrite `array`."""
        return array.cumsum(axis=axis, dtype=array.dtype)

    def where(self, mask: Array, a: Array, b: Array) -> Array:
        """For operands of one dtype."""
        return np.where(mask, a, b)

    def view_at(self, array: Array, steps: tuple[Any, ...]) -> Array:
        """The view at an index of ints, slices and None."""
        return array[(*steps, ...)]  # With an ellipsis, even one element is a view.

    def take(self, array: Array, indices: Sequence[Array], axis: int) -> Array:
        """A copy of the elements at `indices`, which stand for consecutive axes from `axis`.

        Its layout is open, and so is whether 0-dim indices leave an axis of length 1.
        """
        # A 0-dim index would give a view.
        return array[(slice(None),) * axis + tuple([np.atleast_1d(index) for index in indices])]

    def repeat_positions(self, counts: Array, total: int) -> Array:
        """Each position, as many times as its count says. The counts add up to `total`."""
        places = self.arange(total, self.device_of(counts))
        found = np.searchsorted(counts.cumsum(dtype=np.int64), places, side="right")
        return found.astype(counts.dtype, copy=False)

    def add_atomically(self, target: Array, indices: Sequence[Array], values: Array) -> bool:
        """`np.add.at` by atomic additions, if it has them and they lose nothing. Says if it did."""
        return False
