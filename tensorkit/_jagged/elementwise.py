"""Ops that treat every element alike, and so run on the values as they are packed."""

from __future__ import annotations

from typing import Any

from tensorkit._autograd import backward
from tensorkit._core.jagged import Packed, is_jagged, packed_of, unwrap
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.op import Arguments, Op, op_of
from tensorkit._dispatch.writes import Destination
from tensorkit._errors import OpError, not_dense
from tensorkit._jagged.batches import repeat_per_row
from tensorkit._jagged.rules import (
    as_sequence,
    check_rows,
    only_first,
    restructure_like,
    rule,
    wrap_values,
)
from tensorkit._jagged.widening import widen_for_loss, widen_for_pointwise
from tensorkit._ops.creation import basics, conversion, distributions, factories, random
from tensorkit._ops.nn import (
    classification_losses,
    hard_activation,
    layer_activation,
    layers,
    likelihood_losses,
    losses,
    margin_losses,
)
from tensorkit._ops.pointwise import (
    activation,
    arithmetic,
    complex_parts,
    exponential,
    rounding,
    selection,
)
from tensorkit._ops.reductions import sums


def check_target(target: Tensor[Any]) -> None:
    if not is_jagged(target):
        raise OpError(
            f"cannot write a jagged result into a dense tensor of shape {tuple(target.shape)}"
        )


def _line_up(tensor: Tensor[Any], model: Packed) -> Tensor[Any]:
    """A tensor that broadcasts against the values as `tensor` does against each row."""
    if is_jagged(tensor):
        check_rows(model, packed_of(tensor))
        return unwrap(tensor)
    shape = (1,) * (model.ndim - tensor.ndim) + tuple(tensor.shape)
    if len(shape) > model.ndim:
        cause = "the dense tensor has more dimensions"
    elif shape[model.dim] != 1:
        cause = f"a dense tensor needs size 1 in the ragged dimension, not {shape[model.dim]}"
    elif shape[0] not in (1, model.rows.count):
        cause = f"there are {model.rows.count} rows, not {shape[0]}"
    elif tensor.ndim < model.ndim:
        return tensor
    else:
        return tensor.squeeze(0) if shape[0] == 1 else repeat_per_row(tensor, model)
    raise OpError(f"cannot broadcast shapes {model.shape} and {tuple(tensor.shape)}: {cause}")


def _check_dense_sizes(tensors: list[Tensor[Any]]) -> None:
    """The op would find this too, but would name the shapes of the values."""
    shapes = [tuple(tensor.shape) for tensor in tensors]
    for back in range(1, max(map(len, shapes))):
        sizes = {s[-back] for s in shapes if len(s) >= back and isinstance(s[-back], int)} - {1}
        if len(sizes) > 1:
            raise OpError(
                f"cannot broadcast shapes {' and '.join(map(str, shapes))}: dimension {-back} has "
                f"sizes {' and '.join(map(str, sorted(sizes)))}"
            )


def _broadcast(
    op: Op, arguments: Arguments, targets: list[Tensor[Any]]
) -> tuple[Packed, Arguments]:
    """The arguments for a call on the values, and the rows that they then stand for."""
    given = {name: value for name, value in arguments.items() if isinstance(value, Tensor)}
    model = packed_of(next(filter(is_jagged, [*given.values(), *targets])))
    for target in targets:
        check_target(target)
        check_rows(model, packed_of(target))
    plain = arguments | {name: _line_up(tensor, model) for name, tensor in given.items()}
    if len(given) > 1:
        _check_dense_sizes(list(given.values()))
    return model, plain


@rule(
    arithmetic.div, rounding.round, rounding.positive, selection.where, selection.masked_fill,
    exponential.frexp, complex_parts.conj, complex_parts.conj_physical, complex_parts.real,
    complex_parts.imag, complex_parts.view_as_real, basics.clone, basics.detach, basics.contiguous,
    basics.copy_, basics.fill_, basics.zero_, basics.expect, distributions.uniform_,
    distributions.normal_, distributions.bernoulli, distributions.bernoulli_, distributions.poisson,
    factories.empty_like, factories.zeros_like, factories.ones_like, factories.full_like,
    random.rand_like, random.randn_like, random.randint_like, conversion.cpu, conversion.cuda,
    conversion.bool_, conversion.byte, conversion.char, conversion.short, conversion.int_,
    conversion.long, conversion.half, conversion.bfloat16, conversion.float_, conversion.double,
    conversion.chalf, conversion.cfloat, conversion.cdouble, backward.detach_,
    backward.requires_grad_, layer_activation.relu, layer_activation.relu_,
    layer_activation.leaky_relu, layer_activation.leaky_relu_, layer_activation.elu,
    layer_activation.elu_, layer_activation.sigmoid, layer_activation.tanh, activation.silu,
    layer_activation.celu, layer_activation.celu_, layer_activation.selu, layer_activation.selu_,
    layer_activation.mish, layer_activation.softsign, hard_activation.hardtanh,
    hard_activation.hardtanh_, hard_activation.relu6, hard_activation.hardsigmoid,
    hard_activation.hardswish, hard_activation.threshold, hard_activation.threshold_,
    hard_activation.softshrink, layers.dropout,
)  # fmt: skip
def elementwise(op: Op, arguments: Arguments, destination: Destination | None = None) -> Any:
    if op is op_of(selection.where) and arguments["input"] is None and arguments["other"] is None:
        raise not_dense()  # It would give positions among the values.
    if op.mutates:
        check_target(arguments["input"])
    targets = list(destination.tensors(len(as_sequence(destination.target)))) if destination else []
    wide, dtype = widen_for_pointwise(op, arguments)
    model, plain = _broadcast(op, wide, targets)
    if destination is None:
        result = op.run(plain, None)
        return wrap_values(result if dtype is None else result.to(dtype), model, wide)
    places = destination._replace(
        target=restructure_like(destination.target, [*map(unwrap, targets)])
    )
    if dtype is None:
        return restructure_like(op.run(plain, places), targets)
    places.deliver([op.run(plain, None).to(dtype)], op.exact_target, destination.in_place)
    return targets[0]


@rule(
    losses.mse_loss, losses.l1_loss, losses.smooth_l1_loss, losses.huber_loss,
    classification_losses.binary_cross_entropy,
    classification_losses.binary_cross_entropy_with_logits,
    likelihood_losses.poisson_nll_loss, margin_losses.soft_margin_loss,
    margin_losses.hinge_embedding_loss,
)  # fmt: skip
def _loss(op: Op, arguments: Arguments) -> Any:
    wide, dtype = widen_for_loss(op, arguments)
    model, plain = _broadcast(op, wide, [])
    result = op.run(plain, None)
    result = result if dtype is None else result.to(dtype)
    return model.holding(result) if result.ndim else result


@rule(sums.allclose)
def _all_close(op: Op, arguments: Arguments) -> Any:
    return op.run(_broadcast(op, arguments, [])[1], None)


@rule(sums.equal)
def _equal(op: Op, arguments: Arguments) -> bool:
    first, other = arguments["input"], arguments["other"]
    return first.shape == other.shape and unwrap(first).equal(unwrap(other))


def _on_values(op: Op, arguments: Arguments) -> Any:
    return op.run({name: unwrap(x) if is_jagged(x) else x for name, x in arguments.items()}, None)


@rule(conversion.to, conversion.type_as, factories.as_tensor)
def _conversion_rule(op: Op, arguments: Arguments) -> Any:
    """A second tensor only gives its dtype and device."""
    source = arguments[op.parameters[0].name]
    if not isinstance(source, Tensor):
        raise not_dense()
    result = _on_values(op, arguments)
    return wrap_values(result, packed_of(source), arguments) if is_jagged(source) else result


@rule(
    basics.numel, basics.element_size, basics.is_contiguous, basics.is_floating_point,
    basics.is_complex, basics.is_tensor, basics.has_dtype, backward.is_leaf, backward.grad_fn,
    backward.retain_grad, factories.new_empty, factories.new_zeros, factories.new_ones,
    factories.new_full, factories.new_tensor,
)  # fmt: skip
def _query_rule(op: Op, arguments: Arguments) -> Any:
    only_first(op, arguments)
    return _on_values(op, arguments)


@rule(basics.size, basics.dim, basics.is_nested, basics.result_type, backward.backward)
def _as_it_is(op: Op, arguments: Arguments) -> Any:
    return op.run(arguments, None)
