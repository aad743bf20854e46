"""The base class of the distributions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, Self

import tensorkit as tk
from tensorkit import Size, Tensor
from tensorkit._errors import ArgumentTypeError, ArgumentValueError, UnsupportedError
from tensorkit.distributions._shared import F, V, holds
from tensorkit.distributions.constraints import Constraint, is_dependent
from tensorkit.distributions.utils import lazy_property


class Distribution(Generic[F, V]):
    """A batch of distributions, typed by the dtype of its parameters and that of its samples.

    A sample has the shape ``sample_shape + batch_shape + event_shape``. A subclass sets its
    parameters, names their sets in ``arg_constraints`` and its samples' in ``support``, and then
    calls this constructor. It defines those methods that it has: ``rsample`` or ``sample``,
    ``log_prob``, ``entropy``, ``cdf``, ``icdf``, ``enumerate_support`` and ``expand``, and the
    properties ``mean``, ``variance`` and ``mode``. The others raise ``NotImplementedError``.

    :param batch_shape: The shape over which the parameters vary.
    :param event_shape: The shape of one draw from one member of the batch.
    :param validate_args: Whether to check parameters and samples. By default they are checked,
        unless ``Distribution.set_default_validate_args(False)`` was called or Python has ``-O``.

    >>> class Point(tk.distributions.Distribution):
    ...     def rsample(self, sample_shape=()):
    ...         return tk.ones(self._extended_shape(sample_shape))
    >>> Point(batch_shape=(2,)).sample((1,))
    tensor([[1., 1.]], dtype=float32)
    """

    has_rsample = False
    has_enumerate_support = False
    arg_constraints: Mapping[str, Constraint] = {}
    _validate_args = __debug__

    def __init__(
        self,
        batch_shape: Sequence[int] = (),
        event_shape: Sequence[int] = (),
        validate_args: bool | None = None,
    ) -> None:
        self._batch_shape, self._event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args:
            for name, constraint in self.arg_constraints.items():
                is_lazy = isinstance(getattr(type(self), name, None), lazy_property)
                if not is_dependent(constraint) and (name in vars(self) or not is_lazy):
                    self._require(name, getattr(self, name), constraint)
        super().__init__()

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Turn the checks on or off for the distributions that were not given `validate_args`."""
        if value not in (True, False):
            raise ArgumentValueError(f"needs a bool, got {value!r}", "set_default_validate_args")
        Distribution._validate_args = value

    @property
    def batch_shape(self) -> Size:
        """The shape over which the parameters vary."""
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        """The shape of one draw from one member of the batch."""
        return self._event_shape

    if TYPE_CHECKING:  # Only `Any` lets a subclass give either a constraint or a property.
        support: Any
    else:

        @property
        def support(self) -> Constraint:
            """The set that samples lie in."""
            raise self._lack("support")

    @property
    def mean(self) -> Tensor[F]:
        """The expected value."""
        raise self._lack("mean")

    @property
    def mode(self) -> Tensor[V]:
        """The most likely value."""
        raise self._lack("mode")

    @property
    def variance(self) -> Tensor[F]:
        """The variance of each element of an event."""
        raise self._lack("variance")

    @property
    def stddev(self) -> Tensor[F]:
        """The standard deviation of each element of an event."""
        return self.variance.sqrt()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor[V]:
        """Draws that have no gradient."""
        with tk.no_grad():
            return self.rsample(sample_shape).detach()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor[V]:
        """Draws through which gradients reach the parameters, if `has_rsample` is true."""
        raise self._lack("rsample")

    def log_prob(self, value: Tensor[V]) -> Tensor[F]:
        """The logarithm of the density, or of the mass, at each event of `value`."""
        raise self._lack("log_prob")

    def cdf(self, value: Tensor[V]) -> Tensor[F]:
        """The chance of a draw that is at most `value`."""
        raise self._lack("cdf")

    def icdf(self, value: Tensor[F]) -> Tensor[V]:
        """The inverse of `cdf`."""
        raise self._lack("icdf")

    def entropy(self) -> Tensor[F]:
        """The entropy of each member of the batch, in nats."""
        raise self._lack("entropy")

    def perplexity(self) -> Tensor[F]:
        """The exponential of the entropy."""
        return self.entropy().exp()

    def enumerate_support(self, expand: bool = True) -> Tensor[V]:
        """Every possible value, along the first dimension. `expand` repeats them for the batch."""
        raise self._lack("enumerate_support")

    def expand(self, batch_shape: Sequence[int], _instance: Self | None = None) -> Self:
        """The same distribution over a larger batch, whose parameters are views of its own."""
        raise self._lack("expand")

    def __repr__(self) -> str:
        given = {name: vars(self)[name] for name in self.arg_constraints if name in vars(self)}
        fields = [
            f"{name}: {x.shape if isinstance(x, Tensor) and x.numel() != 1 else x}"
            for name, x in given.items()
        ]
        return f"{type(self).__name__}({', '.join(fields)})"

    def _lack(self, name: str) -> UnsupportedError:
        return UnsupportedError(f"has no {name}", type(self).__name__)

    def _require(self, name: str, value: Tensor[Any], constraint: Constraint) -> None:
        is_inside = constraint.check(value)
        if not holds(tk.as_tensor(is_inside)):
            raise ArgumentValueError(
                f"needs {name} to satisfy {constraint}, got {value!r}", type(self).__name__
            )

    def _extended_shape(self, sample_shape: Sequence[int] = ()) -> Size:
        if not isinstance(sample_shape, Sequence):
            raise ArgumentTypeError(
                f"needs a sample_shape such as (3,), got {sample_shape!r}", type(self).__name__
            )
        return Size((*sample_shape, *self._batch_shape, *self._event_shape))

    def _validate_sample(self, value: Tensor[Any]) -> None:
        subject, event = type(self).__name__, self._event_shape
        if not isinstance(value, Tensor):
            raise ArgumentValueError(
                f"needs a tensor as value, got {type(value).__name__}", subject
            )
        shape, whole = value.shape, self._batch_shape + event
        pairs = zip(shape[::-1], whole[::-1], strict=False)
        if shape[len(shape) - len(event) :] != event or any(1 != a != b != 1 for a, b in pairs):
            raise ArgumentValueError(
                f"needs a value that fits the batch shape {tuple(self._batch_shape)} and the event "
                f"shape {tuple(event)}, got shape {tuple(shape)}",
                subject,
            )
        try:
            support = self.support
        except NotImplementedError:
            return
        self._require("value", value, support)

    def _checked(self, value: Any) -> Tensor[F]:
        if self._validate_args:
            self._validate_sample(value)
        checked: Tensor[F] = value
        return checked

    def _get_checked_instance(self, cls: type, _instance: Self | None = None) -> Self:
        """A blank instance for `expand` to fill, which only `cls` is known to do completely."""
        if _instance is not None:
            return _instance
        if type(self).__init__ is not cls.__init__:  # type: ignore[misc]
            raise UnsupportedError(
                "has its own __init__, so needs its own expand", type(self).__name__
            )
        return self.__new__(type(self))

    def _expanded(
        self, cls: type[Distribution[Any, Any]], batch_shape: Sequence[int], instance: Self | None
    ) -> Self:
        """`expand`, for a class whose parameters are the tensors in its `arg_constraints`."""
        new = self._get_checked_instance(cls, instance)
        for name, value in vars(self).items():
            if name in cls.arg_constraints:
                event = value.shape[value.ndim - cls.arg_constraints[name].event_dim :]
                vars(new)[name] = value.expand((*batch_shape, *event))
            elif name.startswith("_"):
                vars(new).setdefault(name, value)
        new._batch_shape = Size(batch_shape)
        return new
