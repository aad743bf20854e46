"""`backward` and `grad`, and what tensors say about their gradients."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, Literal, TypeAlias, overload

import numpy as np

from tensorkit._autograd.engine import accumulate, propagate
from tensorkit._autograd.modes import mode
from tensorkit._autograd.nodes import edge_of
from tensorkit._core.batched import Level, mapping, physical_of, rebatch, running, unbatch
from tensorkit._core.flags import BATCHED, RECORDING, TRACKED, abandon_tape, state
from tensorkit._core.foreign import is_from_torch
from tensorkit._core.graph import GradFn, attach, detach_in_place, make_leaf
from tensorkit._core.graph import is_leaf as _is_leaf
from tensorkit._core.jagged import rewrap, unwrap
from tensorkit._core.record import Edge, history_of, writable
from tensorkit._core.tangents import drop_tangents
from tensorkit._core.tensor import D, E, Tensor, new_tensor
from tensorkit._dispatch.annotations import Operand, Result
from tensorkit._dispatch.kinds.composite import direct
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dispatch.parameters import as_tensor, as_tensors, wrong_type
from tensorkit._dtypes.classes import DType
from tensorkit._dtypes.rules import ANY, INEXACT
from tensorkit._errors import GradientError, TensorkitError, TransformError, not_dense, with_subject
from tensorkit._ops.creation.factories import ones_like, zeros_like
from tensorkit._shapes.checks import like_input, no_tensor
from tensorkit._shapes.rules import creation as creation_shapes

_METHOD = Public(Form.METHOD)
_Tensors: TypeAlias = Tensor[Any] | Sequence[Tensor[Any]]
_Seeds: TypeAlias = Tensor[Any] | Sequence[Tensor[Any] | None] | None


@contextmanager
def blaming(subject: str) -> Iterator[None]:
    try:
        yield
    except TensorkitError as error:
        raise with_subject(error, subject) from None


def _as_list(name: str, tensors: object) -> tuple[Tensor[Any], ...]:
    if isinstance(tensors, Tensor):
        return (tensors,)
    items: Sequence[Any] = tensors if isinstance(tensors, tuple | list) else [tensors]
    if all(isinstance(item, Tensor) for item in items):
        return tuple(items)
    if name == "inputs" and any(is_from_torch(item, "Tensor") for item in items):
        raise GradientError(
            "cannot single out one of PyTorch's tensors; compute with tk.as_tensor of it, and "
            "pass that"
        )
    return as_tensors(name, tensors)


def _edges(name: str, tensors: Sequence[Tensor[Any]]) -> list[Edge]:
    abandon_tape()
    tensors = list(map(unwrap, tensors))
    for place, tensor in enumerate(tensors):
        if tensor._key & BATCHED:
            raise TransformError("cannot run on a tensor under vmap; use tk.func.grad")
        if not tensor._key & TRACKED:
            raise GradientError(
                f"needs {name} {place} to require grad; set requires_grad=True on what it is "
                "computed from, and compute it outside no_grad"
            )
    return list(map(edge_of, tensors))


def check_like(given: Tensor[Any], kind: str, model: Tensor[Any], role: str) -> None:
    """Refuse a gradient or a tangent that cannot be that of `model`."""
    if given.shape != model.shape or given.dtype.is_complex != model.dtype.is_complex:
        lengths = "; its rows must have the same lengths" * (given.is_nested and model.is_nested)
        raise GradientError(
            f"got a {kind} of {given.dtype._name} and shape {tuple(given.shape)} for {role}, of "
            f"{model.dtype._name} and shape {tuple(model.shape)}{lengths}"
        )
    if given.device is not model.device:
        raise GradientError(f"got a {kind} on {given.device} for {role} on {model.device}")


def check_seed(place: int, output: Tensor[Any], seed: Tensor[Any]) -> Tensor[Any]:
    check_like(seed, "gradient", output, f"output {place}")
    return unwrap(seed)


def _one_like(output: Tensor[Any]) -> Tensor[Any]:
    if output._data.__class__ is not np.ndarray or state.mode & RECORDING:
        return ones_like(output)
    one = output._data.copy()  # The general way would take a tenth of the time of a short pass.
    one.fill(1)
    return new_tensor(one, output._key & ~TRACKED)


def _seeds(outputs: Sequence[Tensor[Any]], given: _Seeds) -> list[Tensor[Any]]:
    listed = (
        [None] * len(outputs) if given is None else [given] if isinstance(given, Tensor) else given
    )
    if not isinstance(listed, tuple | list):
        raise wrong_type("the gradients", "a tensor or several", given)
    if len(listed) != len(outputs):
        raise GradientError(f"got {len(listed)} gradients for {len(outputs)} outputs")
    seeds = []
    for place, (output, seed) in enumerate(zip(outputs, listed, strict=True)):
        if seed is not None:
            seeds.append(check_seed(place, output, as_tensor("a gradient", seed)))
        elif output._data.size == 1 and not output.dtype.is_complex:
            seeds.append(_one_like(unwrap(output)))
        else:
            raise GradientError(
                f"needs a real output of one element, got {output.dtype._name} of shape "
                f"{tuple(output.shape)}; reduce it, or pass its gradient"
            )
    return seeds


def _batches(given: _Seeds) -> Sequence[Tensor[Any]]:
    seeds = _as_list("grad_outputs", () if given is None else given)
    if any(seed.is_nested for seed in seeds):
        raise not_dense()
    if len({seed.shape[:1] for seed in seeds}) != 1 or not seeds[0].ndim:
        raise GradientError(
            "needs grad_outputs with a leading dimension of one length for is_grads_batched, got "
            f"shapes {[tuple(seed.shape) for seed in seeds]}"
        )
    return seeds


@shape_rule(creation_shapes.backward)
@direct(None, _METHOD)
def backward(
    input: Tensor[Any],
    gradient: Tensor[Any] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensor[Any] | Sequence[Tensor[Any]] | None = None,
) -> None:
    """Add this tensor's gradient to the ``.grad`` of each leaf that it was computed from.

    :param gradient: The gradient of some scalar with respect to this tensor. It can be left out
        for a real tensor of one element.
    :param retain_graph: Whether to keep the saved tensors for another pass. By default it is
        ``create_graph``.
    :param create_graph: Whether to record the pass, so that the gradients can be differentiated.
    :param inputs: The only tensors whose ``.grad`` to fill.

    >>> x = tk.tensor([1.0, 2.0], requires_grad=True)
    >>> (x * x).sum().backward()
    >>> x.grad
    tensor([2., 4.], dtype=float32)
    """
    _fill_grads([input], gradient, retain_graph, create_graph, inputs)


def backward_of_several(
    tensors: _Tensors,
    grad_tensors: _Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: _Tensors | None = None,
) -> None:
    """As :func:`backward`, for several tensors in one pass.

    :param tensors: A tensor or several.
    :param grad_tensors: The gradient of some scalar with respect to each. It can be left out for a
        real tensor of one element.
    :param retain_graph: Whether to keep the saved tensors for another pass.
    :param create_graph: Whether to record the pass, so that the gradients can be differentiated.
    :param inputs: The only tensors whose ``.grad`` to fill.

    >>> x = tk.tensor(1.0, requires_grad=True)
    >>> tk.autograd.backward([2 * x, 3 * x])
    >>> x.grad
    tensor(5., dtype=float32)
    """
    with blaming("backward"):
        _fill_grads(_as_list("tensors", tensors), grad_tensors, retain_graph, create_graph, inputs)


def _fill_grads(
    outputs: Sequence[Tensor[Any]],
    given: _Seeds,
    retain_graph: bool | None,
    create_graph: bool,
    inputs: _Tensors | None,
) -> None:
    roots, seeds = _edges("output", outputs), _seeds(outputs, given)
    retains = create_graph if retain_graph is None else retain_graph
    if inputs is None:
        propagate(roots, seeds, None, retains, create_graph)
        return
    chosen = list({id(tensor): tensor for tensor in _as_list("inputs", inputs)}.values())
    if not chosen:
        raise GradientError("needs at least one tensor in inputs")
    found = propagate(roots, seeds, _edges("input", chosen), retains, create_graph)
    with mode(create_graph):
        pairs = zip(map(unwrap, chosen), found, strict=True)
        accumulate([(tensor, each) for tensor, each in pairs if each is not None])


@overload
def grad(
    outputs: _Tensors,
    inputs: Tensor[D],
    grad_outputs: _Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    allow_unused: Literal[False] | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> tuple[Tensor[D]]: ...
@overload
def grad(
    outputs: _Tensors,
    inputs: tuple[Tensor[D], Tensor[E]],
    grad_outputs: _Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    allow_unused: Literal[False] | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> tuple[Tensor[D], Tensor[E]]: ...
@overload
def grad(
    outputs: _Tensors,
    inputs: Sequence[Tensor[D]],
    grad_outputs: _Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    allow_unused: Literal[False] | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> tuple[Tensor[D], ...]: ...
@overload
def grad(
    outputs: _Tensors,
    inputs: Tensor[D] | Sequence[Tensor[D]],
    grad_outputs: _Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    allow_unused: bool | None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> tuple[Tensor[D] | None, ...]: ...
@overload
def grad(
    outputs: _Tensors,
    inputs: Sequence[Tensor[Any]],
    grad_outputs: _Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    allow_unused: Literal[False] | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> tuple[Tensor[Any], ...]: ...
@overload
def grad(
    outputs: _Tensors,
    inputs: Sequence[Tensor[Any]],
    grad_outputs: _Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> tuple[Tensor[DType] | None, ...]: ...
def grad(
    outputs: _Tensors,
    inputs: _Tensors,
    grad_outputs: _Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> tuple[Tensor[Any] | None, ...]:
    """The gradient of ``outputs`` with respect to each of ``inputs``. No ``.grad`` changes.

    :param outputs: A tensor or several.
    :param inputs: A tensor or several, each of which requires grad.
    :param grad_outputs: The gradient of some scalar with respect to each output. It can be left
        out for a real output of one element.
    :param retain_graph: Whether to keep the saved tensors for another pass.
    :param create_graph: Whether to record the pass, so that the gradients can be differentiated.
    :param allow_unused: Whether an input that no output depends on gets None instead of an error.
    :param is_grads_batched: Whether each of ``grad_outputs`` has a further leading dimension. One
        pass then serves all its rows, as under :func:`vmap`, and the results have it too.
    :param materialize_grads: Whether it gets zeros.

    >>> x = tk.tensor(3.0, requires_grad=True)
    >>> tk.autograd.grad(x**2, x)
    (tensor(6., dtype=float32),)
    """
    with blaming("grad"):
        ends, starts = _as_list("outputs", outputs), _as_list("inputs", inputs)
        if is_grads_batched and any(start.is_nested for start in starts):
            raise not_dense()
        roots, targets = _edges("output", ends), _edges("input", starts)
        retains = create_graph if retain_graph is None else retain_graph
        if is_grads_batched:
            given = _batches(grad_outputs)
            levels = (Level(len(given[0]), "error"),)
            with mapping((*running.levels, *levels)):
                seeds = _seeds(ends, [rebatch(seed, levels) for seed in given])
                found = propagate(roots, seeds, targets, retains, create_graph)
                found = [None if each is None else unbatch(each, levels) for each in found]
        else:
            found = propagate(roots, _seeds(ends, grad_outputs), targets, retains, create_graph)
        for place, each in enumerate(found):
            if each is not None:
                found[place] = rewrap(each, starts[place])
            elif materialize_grads:
                found[place] = rewrap(zeros_like(unwrap(starts[place])), starts[place])
                found[place].requires_grad = create_graph  # type: ignore[union-attr]
            elif not allow_unused:
                raise GradientError(
                    f"found that no output depends on input {place}; pass allow_unused=True"
                )
    return tuple(found)


def _refuse_batched(tensor: Tensor[Any]) -> None:
    abandon_tape()
    if tensor._key & BATCHED:
        raise TransformError("cannot change what is tracked under vmap; use tk.func.grad")


@shape_rule(like_input)
@direct(None, Public(Form.PLAIN), mutates=True)
def detach_(input: Tensor[D]) -> Tensor[D]:
    """Cut the tensor itself from the graph, so that it is a leaf that does not require grad.

    >>> (tk.ones(1, requires_grad=True) * 2).detach_().requires_grad
    False
    """
    _refuse_batched(input)
    _leave_graph(input)
    drop_tangents(input)
    return input


def _leave_graph(tensor: Tensor[Any]) -> None:
    writable(tensor)
    if tensor._base is not None:
        raise GradientError("cannot detach a view in place; use detach()")
    detach_in_place(tensor)


@shape_rule(no_tensor)
@direct(None, _METHOD)
def retain_grad(input: Tensor[Any]) -> None:
    """Have :func:`backward` fill this tensor's ``.grad``, though it is not a leaf.

    >>> y = tk.ones(1, requires_grad=True) * 2
    >>> y.retain_grad()
    >>> (y * 3).backward()
    >>> y.grad
    tensor([3.], dtype=float32)
    """
    if input._history is not None and input._history.retains_grad:
        return
    _refuse_batched(input)
    ((node, output, _, _),) = _edges("tensor", [input])
    history_of(input).retains_grad = True
    attach(input, node, output)


@overload
def requires_grad_(
    input: Operand, requires_grad: Literal[False]
) -> Annotated[Tensor[Result], ANY]: ...
@overload
def requires_grad_(
    input: Operand, requires_grad: bool = True
) -> Annotated[Tensor[Result], INEXACT]: ...
@shape_rule(like_input)
@direct(None, _METHOD, mutates=True)
def requires_grad_(input: Operand, requires_grad: bool = True) -> Tensor[Result]:
    """Start or stop recording ops on this tensor, and return it.

    :param requires_grad: Whether to record them.

    >>> tk.ones(2).requires_grad_()
    tensor([1., 1.], dtype=float32, requires_grad=True)
    """
    _refuse_batched(input)
    if requires_grad and not input._key & TRACKED:
        make_leaf(input)
    elif not requires_grad and not _is_leaf(input):
        raise GradientError("can turn requires_grad off only on a leaf; use detach()")
    elif not requires_grad and input._key & TRACKED:
        _leave_graph(input)
    return input


@shape_rule(no_tensor)
@direct(None, Public(Form.PROPERTY))
def is_leaf(input: Tensor[Any]) -> bool:
    """Whether no recorded op made it. :func:`backward` fills ``.grad`` only for leaves.

    >>> (tk.ones(1, requires_grad=True) * 2).is_leaf
    False
    """
    if input._key < TRACKED:
        return True
    abandon_tape()
    return _is_leaf(physical_of(input))


@shape_rule(no_tensor)
@direct(None, Public(Form.PROPERTY))
def grad_fn(input: Tensor[Any]) -> GradFn | None:
    """The recorded op that made it, or ``None`` for a leaf.

    It has a ``name()``, and its ``next_functions`` are those of its operands that require grad.

    >>> tk.ones(1, requires_grad=True).sin().grad_fn
    <sin>
    """
    if input._key < TRACKED or is_leaf(input):
        return None
    return GradFn.of(edge_of(physical_of(input))[0])
