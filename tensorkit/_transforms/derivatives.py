"""The transforms that differentiate a function."""

# The last overload of each covers the options that types cannot follow, and so overlaps the rest.
# mypy: disable-error-code="overload-overlap"

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import (
    Any,
    Concatenate,
    Literal,
    Never,
    ParamSpec,
    Protocol,
    TypeAlias,
    TypeVar,
    TypeVarTuple,
    overload,
)

from tensorkit._autograd.backward import blaming
from tensorkit._core.batched import Randomness
from tensorkit._core.methods import TensorOf
from tensorkit._core.tensor import E, Tensor
from tensorkit._dtypes.classes import DType, Inexact
from tensorkit._errors import ArgumentValueError, GradientError
from tensorkit._ops.creation.factories import ones_like
from tensorkit._transforms import jacobians, trees
from tensorkit._transforms.batching import check_options
from tensorkit._transforms.forward import value_and_tangent
from tensorkit._transforms.linearised import Linearised, exported

_P = ParamSpec("_P")
_I = TypeVar("_I", bound=Inexact)
_X = TypeVar("_X")
_Y = TypeVar("_Y")
_Aux = TypeVar("_Aux")
_Xs = TypeVarTuple("_Xs")
_Argnums: TypeAlias = int | tuple[int, ...]


class AnyOp(Protocol):
    """One of our own functions. A ParamSpec would keep only the first of its overloads."""

    # A module has none, and pyright would take its call for any.
    @property
    def __name__(self) -> str: ...
    def __call__(self, input: TensorOf[Never], *args: Any, **kwargs: Any) -> object: ...


class _OfOp(Protocol):
    def __call__(self, input: Tensor[_I], /, *args: Any, **kwargs: Any) -> Tensor[_I]: ...


class _OfOpWithValue(Protocol):
    def __call__(
        self, input: Tensor[_I], /, *args: Any, **kwargs: Any
    ) -> tuple[Tensor[_I], Tensor[Any]]: ...


_SameOp = TypeVar("_SameOp", bound=AnyOp)


def _of_chosen(
    func: Callable[..., Any], argnums: _Argnums, args: Sequence[Any], kwargs: Any
) -> tuple[Callable[[Any], Any], Any]:
    """A function of only the chosen arguments, and those."""
    chosen = argnums if isinstance(argnums, tuple) else (argnums,)
    if not chosen or not all(isinstance(n, int) and -len(args) <= n < len(args) for n in chosen):
        raise ArgumentValueError(
            f"must name some of the {len(args)} positional arguments, got {argnums}", "argnums"
        )
    places = [number % len(args) for number in chosen]
    if len(set(places)) != len(places):
        raise ArgumentValueError(f"must name each argument at most once, got {argnums}", "argnums")

    def call(primals: Any) -> Any:
        replaced = dict(
            zip(places, primals if isinstance(argnums, tuple) else [primals], strict=True)
        )
        return func(*[replaced.get(place, arg) for place, arg in enumerate(args)], **kwargs)

    primals = tuple([args[place] for place in places])
    return call, primals if isinstance(argnums, tuple) else primals[0]


def _gradient(line: Linearised) -> Any:
    value = line.output
    with blaming("grad"):
        if not isinstance(value, Tensor) or value.ndim or value.dtype.is_complex:
            found = type(value).__name__
            found = (
                f"{value.dtype._name} of shape {tuple(value.shape)}"
                if isinstance(value, Tensor)
                else found
            )
            raise GradientError(
                f"needs a function that returns a real 0-dim tensor, got {found}; use vjp or jacrev"
            )
        return trees.refilled(line.primals, line.vjp([ones_like(value)], is_last=True))


@overload
def grad(func: AnyOp, argnums: Literal[0] = 0) -> _OfOp: ...
@overload
def grad(
    func: Callable[Concatenate[_X, _P], Tensor[E]],
    argnums: Literal[0] = 0,
    has_aux: Literal[False] = False,
) -> Callable[Concatenate[_X, _P], _X]: ...
@overload
def grad(
    func: Callable[Concatenate[_X, _P], tuple[Tensor[E], _Aux]],
    argnums: Literal[0] = 0,
    *,
    has_aux: Literal[True],
) -> Callable[Concatenate[_X, _P], tuple[_X, _Aux]]: ...
@overload
def grad(
    func: Callable[Concatenate[_X, _Y, _P], Tensor[E]],
    argnums: Literal[1],
    has_aux: Literal[False] = False,
) -> Callable[Concatenate[_X, _Y, _P], _Y]: ...
@overload
def grad(
    func: Callable[Concatenate[_X, _Y, _P], Tensor[E]],
    argnums: tuple[Literal[0], Literal[1]],
    has_aux: Literal[False] = False,
) -> Callable[Concatenate[_X, _Y, _P], tuple[_X, _Y]]: ...
@overload
def grad(
    func: Callable[_P, object], argnums: _Argnums, has_aux: bool = False
) -> Callable[_P, Any]: ...
def grad(
    func: Callable[..., Any], argnums: _Argnums = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that gives the gradient of ``func``, nested and typed as its argument is.

    :param func: A function that returns a real 0-dim tensor.
    :param argnums: Which argument to differentiate by, or a tuple of them.
    :param has_aux: Whether ``func`` returns ``(output, aux)``. The result is then
        ``(gradient, aux)``.

    >>> tk.func.grad(tk.sin)(tk.tensor(0.0))
    tensor(1., dtype=float32)
    """

    @functools.wraps(func)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        line = Linearised(*_of_chosen(func, argnums, args, kwargs), has_aux)
        return (_gradient(line), exported(line.aux)) if has_aux else _gradient(line)

    return gradient


@overload
def grad_and_value(func: AnyOp, argnums: Literal[0] = 0) -> _OfOpWithValue: ...
@overload
def grad_and_value(
    func: Callable[Concatenate[_X, _P], Tensor[E]],
    argnums: Literal[0] = 0,
    has_aux: Literal[False] = False,
) -> Callable[Concatenate[_X, _P], tuple[_X, Tensor[E]]]: ...
@overload
def grad_and_value(
    func: Callable[Concatenate[_X, _P], tuple[Tensor[E], _Aux]],
    argnums: Literal[0] = 0,
    *,
    has_aux: Literal[True],
) -> Callable[Concatenate[_X, _P], tuple[_X, tuple[Tensor[E], _Aux]]]: ...
@overload
def grad_and_value(
    func: Callable[_P, _Y], argnums: _Argnums, has_aux: bool = False
) -> Callable[_P, tuple[Any, _Y]]: ...
def grad_and_value(
    func: Callable[..., Any], argnums: _Argnums = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """As :func:`func.grad`, but the new function also gives what ``func`` returned.

    >>> tk.func.grad_and_value(tk.square)(tk.tensor(3.0))
    (tensor(6., dtype=float32), tensor(9., dtype=float32))
    """

    @functools.wraps(func)
    def both(*args: Any, **kwargs: Any) -> Any:
        line = Linearised(*_of_chosen(func, argnums, args, kwargs), has_aux)
        return _gradient(line), exported((line.output, line.aux) if has_aux else line.output)

    return both


@overload
def vjp(
    func: Callable[[*_Xs], _Y], *primals: *_Xs, has_aux: Literal[False] = False
) -> tuple[_Y, Callable[[_Y], tuple[*_Xs]]]: ...
@overload
def vjp(
    func: Callable[[*_Xs], tuple[_Y, _Aux]], *primals: *_Xs, has_aux: Literal[True]
) -> tuple[_Y, Callable[[_Y], tuple[*_Xs]], _Aux]: ...
def vjp(  # type: ignore[misc]  # mypy cannot match `*primals` to an unpacked tuple.
    func: Callable[..., Any], *primals: Any, has_aux: bool = False
) -> tuple[Any, ...]:
    r"""The result of ``func``, and a function from a gradient of it to those of the arguments.

    .. math:: v \mapsto v^\top J

    :param func: A function of ``primals``.
    :param primals: Tensors, or tuples, lists and dicts of them.
    :param has_aux: Whether ``func`` returns ``(output, aux)``. Then ``aux`` is a third result.

    >>> value, vjp_function = tk.func.vjp(tk.square, tk.tensor([1.0, 2.0]))
    >>> vjp_function(tk.ones(2))
    (tensor([2., 4.], dtype=float32),)
    """
    line = Linearised(lambda given: func(*given), primals, has_aux)

    def vjp_function(cotangents: Any) -> Any:
        with blaming("vjp"):
            given = trees.matched("cotangents", cotangents, line.output, is_prefix=False)
            return trees.refilled(primals, line.vjp(trees.tensors_in("cotangents", given)))

    return exported(line.output), vjp_function, *[exported(line.aux)] * has_aux


@overload
def jvp(
    func: Callable[[*_Xs], _Y],
    primals: tuple[*_Xs],
    tangents: tuple[*_Xs],
    *,
    strict: bool = False,
    has_aux: Literal[False] = False,
) -> tuple[_Y, _Y]: ...
@overload
def jvp(
    func: Callable[[*_Xs], tuple[_Y, _Aux]],
    primals: tuple[*_Xs],
    tangents: tuple[*_Xs],
    *,
    strict: bool = False,
    has_aux: Literal[True],
) -> tuple[_Y, _Y, _Aux]: ...
def jvp(
    func: Callable[..., Any],
    primals: Any,
    tangents: Any,
    *,
    strict: bool = False,
    has_aux: bool = False,
) -> tuple[Any, ...]:
    r"""The result of ``func``, and its derivative in the direction of ``tangents``.

    .. math:: J v

    :param func: A function of ``primals``.
    :param primals: Its arguments, as a tuple.
    :param tangents: A direction for each, nested and shaped alike.
    :param strict: Whether a result that depends on no argument is an error.
    :param has_aux: Whether ``func`` returns ``(output, aux)``. Then ``aux`` is a third result.

    >>> tk.func.jvp(tk.square, (tk.tensor(3.0),), (tk.tensor(1.0),))
    (tensor(9., dtype=float32), tensor(6., dtype=float32))
    """
    with blaming("jvp"):
        if not isinstance(primals, tuple):
            raise GradientError(f"needs a tuple for primals, got {type(primals).__name__}")
        given = trees.tensors_in("tangents", trees.matched("tangents", tangents, primals, False))
    found = value_and_tangent(lambda duals: func(*duals), primals, given, has_aux, strict)
    return found if has_aux else found[:2]


@overload
def jacrev(func: AnyOp, argnums: Literal[0] = 0, *, chunk_size: int | None = None) -> _OfOp: ...
@overload
def jacrev(
    func: Callable[Concatenate[_X, _P], Tensor[E]],
    argnums: Literal[0] = 0,
    *,
    has_aux: Literal[False] = False,
    chunk_size: int | None = None,
) -> Callable[Concatenate[_X, _P], _X]: ...
@overload
def jacrev(
    func: Callable[_P, object],
    argnums: _Argnums = 0,
    *,
    has_aux: bool = False,
    chunk_size: int | None = None,
) -> Callable[_P, Any]: ...
def jacrev(
    func: Callable[..., Any],
    argnums: _Argnums = 0,
    *,
    has_aux: bool = False,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """A function that gives the Jacobian of ``func``, by a batch of backward passes.

    Each block has the dimensions of a result and then those of an argument, and that argument's
    dtype. The blocks are nested as the results are, and within that as the arguments are.

    :param func: A function of real tensors.
    :param argnums: Which argument to differentiate by, or a tuple of them.
    :param has_aux: Whether ``func`` returns ``(output, aux)``.
    :param chunk_size: The most rows for one backward pass, which bounds its memory.

    >>> tk.func.jacrev(tk.square)(tk.tensor([1.0, 2.0]))
    tensor([[2., 0.],
            [0., 4.]], dtype=float32)
    """
    check_options("jacrev", "error", chunk_size)

    @functools.wraps(func)
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        line = Linearised(*_of_chosen(func, argnums, args, kwargs), has_aux)
        found = jacobians.by_rows(line, chunk_size)
        return (found, exported(line.aux)) if has_aux else found

    return jacobian


@overload
def jacfwd(func: _SameOp, argnums: Literal[0] = 0) -> _SameOp: ...
@overload
def jacfwd(
    func: Callable[Concatenate[Tensor[E], _P], _Y],
    argnums: Literal[0] = 0,
    has_aux: Literal[False] = False,
    *,
    randomness: Randomness = "same",
) -> Callable[Concatenate[Tensor[E], _P], _Y]: ...
@overload
def jacfwd(
    func: Callable[_P, object],
    argnums: _Argnums = 0,
    has_aux: bool = False,
    *,
    randomness: Randomness = "same",
) -> Callable[_P, Any]: ...
def jacfwd(
    func: Callable[..., Any],
    argnums: _Argnums = 0,
    has_aux: bool = False,
    *,
    randomness: Randomness = "same",
) -> Callable[..., Any]:
    """As :func:`func.jacrev`, but by a batch of :func:`func.jvp`, and in the dtype of the result.

    It is the quicker one where the results have many more elements than the arguments.

    :param randomness: As for :func:`vmap`. By default one draw serves every column.

    >>> tk.func.jacfwd(lambda x: x * tk.arange(3))(tk.tensor(1.0))
    tensor([0., 1., 2.], dtype=float32)
    """
    check_options("jacfwd", randomness, None)

    @functools.wraps(func)
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        call, primals = _of_chosen(func, argnums, args, kwargs)
        found, aux = jacobians.by_columns(call, primals, has_aux, randomness)
        return (found, aux) if has_aux else found

    return jacobian


@overload
def hessian(func: AnyOp, argnums: Literal[0] = 0) -> _OfOp: ...
@overload
def hessian(
    func: Callable[Concatenate[Tensor[E], _P], Tensor[E]], argnums: Literal[0] = 0
) -> Callable[Concatenate[Tensor[E], _P], Tensor[E]]: ...
@overload
def hessian(
    func: Callable[Concatenate[Tensor[E], _P], TensorOf[DType]], argnums: Literal[0] = 0
) -> Callable[Concatenate[Tensor[E], _P], Tensor[E]]: ...
@overload
def hessian(func: Callable[_P, object], argnums: _Argnums = 0) -> Callable[_P, Any]: ...
def hessian(func: Callable[..., Any], argnums: _Argnums = 0) -> Callable[..., Any]:
    """A function that gives the second derivatives of ``func``, by forward over reverse mode.

    :param func: A function of real tensors.
    :param argnums: Which argument to differentiate by, or a tuple of them.

    >>> tk.func.hessian(lambda x: x.prod())(tk.tensor([2.0, 3.0]))
    tensor([[0., 1.],
            [1., 0.]], dtype=float32)
    """
    return jacfwd(jacrev(func, argnums), argnums)
