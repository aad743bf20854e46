"""Which ops run on Dask tensors. Any other is refused before it does any work."""

from __future__ import annotations

from tensorkit._autograd import backward
from tensorkit._dask.kernels import ACROSS_BLOCKS
from tensorkit._dask.structure import RULES
from tensorkit._dispatch.kinds.pointwise import Pointwise
from tensorkit._dispatch.kinds.reduction import Reduction
from tensorkit._dispatch.op import Op, op_of, ops_of
from tensorkit._ops.creation import basics, conversion, factories
from tensorkit._ops.indexing import brackets
from tensorkit._ops.linalg import contractions, products
from tensorkit._ops.nn import (
    classification_losses,
    hard_activation,
    layer_activation,
    layers,
    likelihood_losses,
    losses,
    margin_losses,
    normalization,
)
from tensorkit._ops.pointwise import (
    activation,
    arithmetic,
    complex_parts,
    exponential,
    rounding,
    selection,
)
from tensorkit._ops.reductions import extrema, statistics, sums
from tensorkit._ops.shape import broadcasting, joining, splitting, views

# The composites that need no rule, as the ops that they call have one. One that is left out might
# build a mask or an index of its operand's size in this process.
_COMPOSITES = ops_of(
    backward.backward, backward.detach_, backward.grad_fn, backward.is_leaf,
    backward.requires_grad_, backward.retain_grad,
    basics.dim, basics.element_size, basics.expect, basics.has_dtype, basics.is_complex,
    basics.is_floating_point, basics.is_nested, basics.is_tensor, basics.numel, basics.can_cast,
    basics.promote_types, basics.result_type, basics.size,
    broadcasting.broadcast_shapes, broadcasting.sum_to_size, broadcasting.broadcast_tensors,
    broadcasting.atleast_1d, broadcasting.atleast_2d, broadcasting.atleast_3d,
    broadcasting.meshgrid,
    conversion.item, conversion.to, conversion.type_as, conversion.cpu, conversion.bool_,
    conversion.byte, conversion.char, conversion.short, conversion.int_, conversion.long,
    conversion.half, conversion.bfloat16, conversion.float_, conversion.double, conversion.cfloat,
    conversion.cdouble,
    sums.equal, sums.allclose, sums.nansum,
    factories.tensor, factories.as_tensor, factories.empty_like, factories.zeros_like,
    factories.ones_like, factories.full_like, factories.new_empty, factories.new_zeros,
    factories.new_ones, factories.new_full, factories.new_tensor,
    complex_parts.conj, complex_parts.conj_physical,
    arithmetic.div, arithmetic.rsub,
    exponential.frexp,
    selection.masked_fill, selection.where,
    rounding.round,
    extrema.max, extrema.min,
    statistics.var, statistics.std, statistics.var_mean, statistics.std_mean, statistics.norm,
    statistics.dist, statistics.vector_norm,
    products.matmul, products.mm, products.bmm, products.mv, products.dot, products.vdot,
    products.outer, products.addmm, products.baddbmm, products.addmv,
    contractions.tensordot, contractions.inner,
    brackets.__getitem__,
    splitting.unbind, splitting.split, splitting.split_with_sizes, splitting.chunk,
    splitting.tensor_split, splitting.vsplit, splitting.hsplit, splitting.dsplit,
    splitting.unsafe_chunk, splitting.unsafe_split, splitting.unsafe_split_with_sizes,
    views.reshape_as, views.view, views.view_as, views.unflatten, views.movedim, views.swapaxes,
    views.mT, views.mH, views.H, views.adjoint, views.expand_as, views.broadcast_to,
    joining.cat, joining.stack, joining.vstack, joining.hstack, joining.dstack,
    joining.column_stack,
    layer_activation.relu, layer_activation.leaky_relu, layer_activation.prelu,
    layer_activation.elu, layer_activation.sigmoid, layer_activation.tanh, layer_activation.softmax,
    layer_activation.log_softmax,
    layer_activation.softmin, layer_activation.celu, layer_activation.selu, layer_activation.mish,
    layer_activation.softsign, layer_activation.glu,
    hard_activation.hardtanh, hard_activation.relu6, hard_activation.hardsigmoid,
    hard_activation.hardswish, hard_activation.threshold, hard_activation.softshrink,
    activation.silu,
    layers.dropout, layers.linear,
    normalization.layer_norm, normalization.rms_norm, normalization.normalize,
    normalization.cosine_similarity, normalization.pairwise_distance, normalization.group_norm,
    losses.mse_loss, losses.l1_loss, losses.smooth_l1_loss, losses.huber_loss,
    classification_losses.nll_loss, classification_losses.cross_entropy,
    classification_losses.binary_cross_entropy,
    classification_losses.binary_cross_entropy_with_logits,
    likelihood_losses.kl_div, likelihood_losses.poisson_nll_loss,
    likelihood_losses.gaussian_nll_loss,
    margin_losses.soft_margin_loss, margin_losses.hinge_embedding_loss,
    margin_losses.margin_ranking_loss, margin_losses.cosine_embedding_loss,
    margin_losses.triplet_margin_loss,
)  # fmt: skip

# What a supported op still refuses.
LIMITS = {
    op_of(brackets.__getitem__): "an index that holds a tensor or a list",
    op_of(statistics.norm): "the nuclear norm",
    op_of(views.view): "another dtype",
    op_of(selection.where): "a condition alone",
    op_of(layers.dropout): "random draws, so it runs only outside training",
}


def supports(op: Op) -> bool:
    """Whether the op takes Dask tensors, apart from its `LIMITS` and the forms that write."""
    if isinstance(op, Reduction):
        return op.combine.merge is not None or op in ACROSS_BLOCKS
    return isinstance(op, Pointwise) or op in RULES or op in _COMPOSITES
