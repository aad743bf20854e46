"""The small questions that PyTorch's programs ask of a tensor, most of them about its memory."""

from __future__ import annotations

from tensorkit._backends.layout import bounds
from tensorkit._backends.ownership import is_shared, owner_of
from tensorkit._backends.placement import device_of
from tensorkit._backends.registry import backend_of
from tensorkit._core.flags import JAGGED, ON_GPU
from tensorkit._core.graph import is_leaf
from tensorkit._core.record import TensorRecord, mirror_of, readable, values_of


def storage_bounds(tensor: TensorRecord, of_base: bool = False) -> tuple[int, int]:
    """The addresses between which the memory of a tensor that is not empty lies.

    That is a whole allocation, unless another library has it too: then only what the base spans.
    """
    is_own = tensor._base is None or mirror_of(tensor) is not mirror_of(tensor._base)
    array = tensor._data if is_own else readable(tensor._base)
    return bounds(array if of_base or mirror_of(tensor) or is_shared(array) else owner_of(array))


class Storage(TensorRecord):
    """A base of `Tensor`, whose methods these are."""

    __slots__ = ()

    def ndimension(self) -> int:
        """As :func:`dim`.

        >>> tk.zeros(2, 3).ndimension()
        2
        """
        return self._data.ndim

    def nelement(self) -> int:
        """As :func:`numel`.

        >>> tk.zeros(2, 3).nelement()
        6
        """
        return _dense(self)._data.size

    @property
    def itemsize(self) -> int:
        """As :func:`element_size`.

        >>> tk.zeros(2, 3).itemsize
        4
        """
        return _dense(self)._data.itemsize

    @property
    def nbytes(self) -> int:
        """The number of elements times the bytes in each, even where they share memory.

        >>> tk.zeros(2, 3).nbytes
        24
        """
        return self.nelement() * self.itemsize

    def storage_offset(self) -> int:
        """How many elements into its memory a view starts.

        >>> tk.zeros(2, 3)[1].storage_offset()
        3
        """
        array = values_of(self, "storage_offset")
        if not array.size:
            return 0
        return (backend_of(array).address_of(array) - storage_bounds(self)[0]) // array.itemsize

    def data_ptr(self) -> int:
        """The address of the first element, for telling whether tensors share memory.

        >>> x = tk.zeros(2, 3)
        >>> x.T.data_ptr() == x.data_ptr()
        True
        """
        array = values_of(self, "data_ptr")
        return backend_of(array).address_of(array) if array.size else 0

    def get_device(self) -> int:
        """The index of its GPU, or -1 on the CPU.

        >>> tk.zeros(2).get_device()
        -1
        """
        return device_of(_dense(self)._data).index or 0 if self._key & ON_GPU else -1

    @property
    def is_cpu(self) -> bool:
        """Whether the elements are in the CPU's memory.

        >>> tk.zeros(2).is_cpu
        True
        """
        return not self._key & ON_GPU

    @property
    def retains_grad(self) -> bool:
        """Whether :func:`retain_grad` has been called on it, and it is no leaf.

        >>> tk.ones(2, requires_grad=True).retains_grad
        False
        """
        dense = _dense(self)
        return dense._history is not None and dense._history.retains_grad and not is_leaf(dense)

    @property
    def is_sparse(self) -> bool:
        """Always false, as there are no sparse tensors. Optimisers that users write ask.

        >>> tk.zeros(2).is_sparse
        False
        """
        return False


def _dense(tensor: TensorRecord) -> TensorRecord:
    values: TensorRecord = getattr(tensor._data, "values") if tensor._key & JAGGED else tensor  # noqa: B009
    return values
