"""The sets that parameters and samples must lie in.

Each has ``check(value)``, which gives a bool for each event, and the attributes ``event_dim`` and
``is_discrete``. A distribution names them in ``arg_constraints`` and ``support``.

>>> tk.distributions.constraints.interval(0, 2).check(tk.tensor([1, 3]))
tensor([ True, False], dtype=bool)
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import tensorkit as tk
from tensorkit import Bool, Tensor
from tensorkit._errors import ArgumentValueError, UnsupportedError
from tensorkit._errors import explain_missing_names as _explain_missing_names

__all__ = [
    "Constraint",
    "boolean",
    "dependent",
    "dependent_property",
    "greater_than",
    "greater_than_eq",
    "half_open_interval",
    "independent",
    "integer_interval",
    "interval",
    "is_dependent",
    "less_than",
    "lower_cholesky",
    "lower_triangular",
    "nonnegative",
    "nonnegative_integer",
    "one_hot",
    "positive",
    "positive_definite",
    "positive_integer",
    "positive_semidefinite",
    "real",
    "real_vector",
    "simplex",
    "square",
    "symmetric",
    "unit_interval",
]

_Bound: TypeAlias = float | Tensor[Any]


class Constraint:
    """A set of values, each of which takes up the last `event_dim` dimensions of a tensor."""

    is_discrete = False
    event_dim = 0

    def check(self, value: Tensor[Any]) -> Tensor[Bool]:
        """Whether each event of `value` is in the set."""
        raise UnsupportedError("does not define check", type(self).__name__)

    def __repr__(self) -> str:
        fields = [f"{name}={x}" for name, x in vars(self).items() if not hasattr(Constraint, name)]
        return f"{type(self).__name__.lstrip('_')}({', '.join(fields)})"


class _Dependent(Constraint):
    """Stands for a set that other parameters decide, and so cannot be checked alone."""

    def __init__(self, *, is_discrete: bool = False, event_dim: int = 0) -> None:
        self.is_discrete, self.event_dim = is_discrete, event_dim

    def __call__(self, *, is_discrete: bool = False, event_dim: int = 0) -> _Dependent:
        return _Dependent(is_discrete=is_discrete, event_dim=event_dim)

    def check(self, value: Tensor[Any]) -> Tensor[Bool]:
        raise ArgumentValueError("cannot be checked apart from its distribution", "dependent")


class _DependentProperty(_Dependent):
    """Decorates a method that gives an instance's constraint. On the class, it is `dependent`."""

    def __init__(
        self,
        method: Callable[[Any], Constraint] | None = None,
        *,
        is_discrete: bool = False,
        event_dim: int = 0,
    ) -> None:
        super().__init__(is_discrete=is_discrete, event_dim=event_dim)
        self._method = method

    # With options, the decorator is called once more.
    def __call__(self, method: Callable[[Any], Constraint]) -> _DependentProperty:  # type: ignore[override]
        return _DependentProperty(method, is_discrete=self.is_discrete, event_dim=self.event_dim)

    def __get__(self, instance: object, owner: type | None = None) -> Constraint:
        return self if instance is None or self._method is None else self._method(instance)


def is_dependent(constraint: Constraint) -> bool:
    """Whether other parameters decide the set."""
    return isinstance(constraint, _Dependent)


class _Independent(Constraint):
    """Takes more of the last dimensions as one event."""

    def __init__(self, base_constraint: Constraint, reinterpreted_batch_ndims: int) -> None:
        self.base_constraint = base_constraint
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        self.is_discrete = base_constraint.is_discrete
        self.event_dim = base_constraint.event_dim + reinterpreted_batch_ndims

    def check(self, value: Tensor[Any]) -> Tensor[Bool]:
        if value.ndim < self.event_dim:
            complaint = f"needs at least {self.event_dim} dimensions, got {value.ndim}"
            raise ArgumentValueError(complaint, "independent")
        found, count = self.base_constraint.check(value), self.reinterpreted_batch_ndims
        return found.all(tuple(range(-count, 0))) if count else found


class _Real(Constraint):
    def check(self, value: Tensor[Any]) -> Tensor[Bool]:
        return value == value


class _Boolean(Constraint):
    is_discrete = True

    def check(self, value: Tensor[Any]) -> Tensor[Bool]:
        return (value == 0) | (value == 1)


class _GreaterThan(Constraint):
    def __init__(self, lower_bound: _Bound) -> None:
        self.lower_bound = lower_bound

    def check(self, value: Tensor[Any]) -> Tensor[Bool]:
        return value > self.lower_bound


class _GreaterThanEq(Constraint):
    def __init__(self, lower_bound: _Bound) -> None:
        self.lower_bound = lower_bound

    def check(self, value: Tensor[Any]) -> Tensor[Bool]:
        return value >= self.lower_bound


class _LessThan(Constraint):
    def __init__(self, upper_bound: _Bound) -> None:
        self.upper_bound = upper_bound

    def check(self, value: Tensor[Any]) -> Tensor[Bool]:
        return value < self.upper_bound


class _Interval(Constraint):
    def __init__(self, lower_bound: _Bound, upper_bound: _Bound) -> None:
        self.lower_bound, self.upper_bound = lower_bound, upper_bound

    def check(self, value: Tensor[Any]) -> Tensor[Bool]:
        return (value >= self.lower_bound) & (value <= self.upper_bound)


class _HalfOpenInterval(_Interval):
    def check(self, value: Tensor[Any]) -> Tensor[Bool]:
        return (value >= self.lower_bound) & (value < self.upper_bound)


def _among_whole(inside: Callable[[Tensor[Any]], Tensor[Bool]], value: Tensor[Any]) -> Tensor[Bool]:
    if value.is_floating_point():
        return inside(value) & (value.frac() == 0)
    return inside(value.long())  # A bound could wrap around in a narrower dtype.


class _IntegerInterval(_Interval):
    is_discrete = True

    def check(self, value: Tensor[Any]) -> Tensor[Bool]:
        return _among_whole(super().check, value)


class _IntegerGreaterThan(_GreaterThanEq):
    is_discrete = True

    def check(self, value: Tensor[Any]) -> Tensor[Bool]:
        return _among_whole(super().check, value) & value.isfinite()


def _slack(value: Tensor[Any]) -> float:
    """How far rounding may take a value from its set."""
    return max(1e-6, 8 * tk.finfo(value.dtype).eps) if value.is_floating_point() else 0


class _Simplex(Constraint):
    event_dim = 1

    def check(self, value: Tensor[Any]) -> Tensor[Bool]:
        error: Tensor[Any] = (value.sum(-1) - 1).abs()
        return (value >= 0).all(-1) & (error <= _slack(value))


class _OneHot(Constraint):
    is_discrete = True
    event_dim = 1

    def check(self, value: Tensor[Any]) -> Tensor[Bool]:
        return boolean.check(value).all(-1) & ((value != 0).sum(-1) == 1)


class _Square(Constraint):
    event_dim = 2

    def check(self, value: Tensor[Any]) -> Tensor[Bool]:
        is_square = value.shape[-1] == value.shape[-2]
        return value.new_full(value.shape[:-2], is_square, dtype=tk.bool)


class _Symmetric(_Square):
    def check(self, value: Tensor[Any]) -> Tensor[Bool]:
        if value.shape[-1] != value.shape[-2]:
            return super().check(value)
        slack = _slack(value)
        return value.isclose(value.mT, rtol=max(1e-5, slack), atol=slack).all((-2, -1))


class _PositiveDefinite(_Symmetric):
    def check(self, value: Tensor[Any]) -> Tensor[Bool]:
        if value.shape[-1] != value.shape[-2]:
            return super().check(value)
        return super().check(value) & (tk.linalg.cholesky_ex(value.detach()).info == 0)


class _PositiveSemidefinite(_Symmetric):
    def check(self, value: Tensor[Any]) -> Tensor[Bool]:
        is_symmetric = super().check(value)
        if value.shape[-1] != value.shape[-2]:
            return is_symmetric
        eigenvalues: Tensor[Any] = tk.linalg.eigvalsh(value.detach().nan_to_num())
        return is_symmetric & (eigenvalues >= 0).all(-1)


class _LowerTriangular(Constraint):
    event_dim = 2

    def check(self, value: Tensor[Any]) -> Tensor[Bool]:
        return (value.tril() == value).all((-2, -1))


class _LowerCholesky(_LowerTriangular):
    def check(self, value: Tensor[Any]) -> Tensor[Bool]:
        return super().check(value) & (value.diagonal(0, -2, -1) > 0).all(-1)


dependent = _Dependent()
dependent_property = _DependentProperty
independent = _Independent
greater_than = _GreaterThan
greater_than_eq = _GreaterThanEq
less_than = _LessThan
interval = _Interval
half_open_interval = _HalfOpenInterval
integer_interval = _IntegerInterval

real: Constraint = _Real()
real_vector: Constraint = _Independent(real, 1)
boolean: Constraint = _Boolean()
positive: Constraint = _GreaterThan(0.0)
nonnegative: Constraint = _GreaterThanEq(0.0)
unit_interval: Constraint = _Interval(0.0, 1.0)
positive_integer: Constraint = _IntegerGreaterThan(1)
nonnegative_integer: Constraint = _IntegerGreaterThan(0)
simplex: Constraint = _Simplex()
one_hot: Constraint = _OneHot()
square: Constraint = _Square()
symmetric: Constraint = _Symmetric()
positive_definite: Constraint = _PositiveDefinite()
positive_semidefinite: Constraint = _PositiveSemidefinite()
lower_triangular: Constraint = _LowerTriangular()
lower_cholesky: Constraint = _LowerCholesky()

_explain_missing_names(__name__)
