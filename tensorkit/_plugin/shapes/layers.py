"""The shape rule of each built-in layer, in the terms of the ops' rules.

A rule takes the layer, whose attributes are its constructor's arguments and what `build` made of
them, and then the arguments of `forward` that matter.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

from tensorkit._plugin import declarations
from tensorkit._shapes.checks import (
    agree,
    expect,
    last,
    listed,
    of_rank,
    require,
    same,
)
from tensorkit._shapes.inference import ShapeRule, infer
from tensorkit._shapes.rules import layers as rules
from tensorkit._shapes.rules import windows
from tensorkit._shapes.shape import ANY, REST, Shape
from tensorkit._shapes.sizes import UNKNOWN, Dim, Undecided, divide_exactly, known, less


class Attributes:
    """A layer, as its rule sees it."""

    def __init__(self, name: str, values: Mapping[str, object]) -> None:
        self.name, self.values = name, values

    # An attribute may be a size, a shape, an option or another layer.
    def __getattr__(self, name: str) -> Any:
        return self.values.get(name, UNKNOWN)


class Layer(NamedTuple):
    # Names in PyTorch's order, with the defaults that bear on a shape, as in "dim eps keep=False".
    parameters: str
    inputs: str
    # A rule, or the op in `nn.functional` that takes the inputs and then attributes by name.
    forward: ShapeRule | str
    build: Callable[[Attributes], dict[str, object]] | None = None


LAYERS: dict[str, Layer] = {}
# Arguments that a layer keeps unchanged as attributes.
KEPT = frozenset(
    {"in_features", "out_features", "in1_features", "in2_features", "in_channels", "out_channels"}
    | {"num_embeddings", "embedding_dim", "num_features", "num_channels", "num_groups", "groups"}
    | {"input_size", "hidden_size", "embed_dim", "num_heads"}
)
# Pairs of arguments of which the first must be a multiple of the second.
_MULTIPLES = (
    ("in_channels", "groups"),
    ("out_channels", "groups"),
    ("num_channels", "num_groups"),
    ("embed_dim", "num_heads"),
    ("d_model", "nhead"),
)
# Those whose result is a tuple.
SEVERAL = frozenset({"RNN", "LSTM", "GRU", "LSTMCell", "MultiheadAttention"})


@cache
def signature(text: str) -> dict[str, object]:
    """Each parameter's default."""
    parts = [word.partition("=") for word in text.split()]
    return {name: ast.literal_eval(value) if value else UNKNOWN for name, _, value in parts}


def refusal(name: str, given: Mapping[str, object]) -> str | None:
    """Why its constructor refuses these sizes."""
    for whole, parts in _MULTIPLES:
        size, count = given.get(whole), given.get(parts)
        if isinstance(size, int) and isinstance(count, int) and count and size % count:
            return f"{name} needs {whole} to be a multiple of {parts}, got {size} and {count}"
    return None


def apply(layer: Attributes, inputs: Mapping[str, object]) -> object:
    """The result of a call, or `ShapeError`."""
    forward = LAYERS[layer.name].forward
    if isinstance(forward, str):
        entry = declarations.function_at(forward)
        assert entry is not None, forward
        names = [parameter.name for parameter in entry.op.parameters]
        given = {name: layer.values[name] for name in names if name in layer.values}
        given |= dict(zip(names, inputs.values(), strict=False))
        if any(layer.values.get(old) is not None for old in ("size_average", "reduce")):
            given["reduction"] = UNKNOWN
        return entry.op.infer_shape(given, subject=layer.name)
    values = list(inputs.values())
    return infer(layer.name, lambda: forward(layer, *values), {}, values, None)


def _tensor(value: object) -> Shape:
    return value if isinstance(value, Shape) else ANY


def _if(flag: object, shape: Shape) -> object:
    return shape if flag is True else None if flag is False else UNKNOWN


def _ranked(input: object, *ranks: int) -> Shape:
    """An input that must have one of these ranks."""
    shape = _tensor(input)
    fitting = [x for x in ranks if x == shape.rank or (shape.variadic and x >= shape.least_rank)]
    require(bool(fitting), f"needs an input of {' or '.join(map(str, ranks))} dimensions")
    return Shape(*of_rank(shape, fitting[0])) if len(fitting) == 1 else shape


def _add(names: str, parameters: str, forward: ShapeRule | str, inputs: str = "input") -> None:
    for name in names.split():
        LAYERS[name] = Layer(parameters, inputs, forward)


def _snake(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


# Those that keep the shape.
_add(
    "Identity ReLU ReLU6 LeakyReLU ELU SELU CELU GELU SiLU Mish Sigmoid LogSigmoid Tanh Softplus "
    "Softsign Softshrink Hardtanh Hardsigmoid Hardswish Threshold Hardshrink Tanhshrink "
    "Dropout Dropout2d Dropout3d",
    "",
    lambda layer, input: input,
)
_add("Softmax LogSoftmax Softmin", "dim=None", "nn.functional.softmax")
_add("Softmax2d", "", lambda layer, input: _ranked(input, 3, 4))
_add("Dropout1d", "", lambda layer, input: _ranked(input, 2, 3))
_add("GLU", "dim=-1", "nn.functional.glu")
_add("Flatten", "start_dim=1 end_dim=-1", "flatten")
LAYERS["Unflatten"] = Layer(
    "dim unflattened_size", "input", "unflatten", lambda x: {"<sizes>": x.unflattened_size}
)
LAYERS["PReLU"] = Layer(
    "num_parameters=1",
    "input",
    "nn.functional.prelu",
    lambda layer: {"weight": Shape(layer.num_parameters)},
)

# Pooling, padding and resizing.
for _sides in (1, 2, 3):
    for _name, _parameters in {
        "MaxPool": "kernel_size stride=None padding=0 dilation=1 return_indices=False "
        "ceil_mode=False",
        "AvgPool": "kernel_size stride=None padding=0 ceil_mode=False",
        "AdaptiveAvgPool": "output_size",
        "AdaptiveMaxPool": "output_size return_indices=False",
    }.items():
        _add(f"{_name}{_sides}d", _parameters, f"nn.functional.{_snake(_name)}{_sides}d")


def _sides_of(layer: Attributes) -> int:
    return int(layer.name[-2])


def _pad(layer: Attributes, input: object) -> Shape:
    modes = {"Reflection": "reflect", "Replication": "replicate", "Circular": "circular"}
    amounts = listed(layer.padding)
    amounts *= 1 if isinstance(layer.padding, tuple) else 2 * _sides_of(layer)
    return windows.pad(_tensor(input), amounts, modes.get(layer.name[:-5], "constant"))


for _name in ("Zero", "Constant", "Reflection", "Replication", "Circular"):
    _add(f"{_name}Pad1d {_name}Pad2d {_name}Pad3d", "padding", _pad)
_add(
    "Upsample",
    "size=None scale_factor=None mode='nearest' align_corners=None recompute_scale_factor=None",
    "nn.functional.interpolate",
)
_add(
    "UpsamplingNearest2d",
    "size=None scale_factor=None",
    "nn.functional.interpolate",
)
LAYERS["UpsamplingBilinear2d"] = LAYERS["UpsamplingNearest2d"]._replace(
    build=lambda layer: {"mode": "bilinear"}
)
_add("PixelShuffle", "upscale_factor", "nn.functional.pixel_shuffle")
_add("PixelUnshuffle", "downscale_factor", "nn.functional.pixel_unshuffle")
_add("Unfold", "kernel_size dilation=1 padding=0 stride=1", "nn.functional.unfold")
_add("Fold", "output_size kernel_size dilation=1 padding=0 stride=1", "nn.functional.fold")

# Distances and losses.
_add("CosineSimilarity", "dim=1", "nn.functional.cosine_similarity", "x1 x2")
_add("PairwiseDistance", "p eps keepdim=False", "nn.functional.pairwise_distance", "x1 x2")
_OLD = "size_average=None reduce=None reduction='mean'"
_CLASSES = "weight=None size_average=None ignore_index reduce=None reduction='mean'"
for _name, _op, _parameters, _inputs in [
    ("L1Loss", "l1_loss", _OLD, "input target"),
    ("MSELoss", "mse_loss", _OLD, "input target"),
    ("SmoothL1Loss", "smooth_l1_loss", _OLD, "input target"),
    ("SoftMarginLoss", "soft_margin_loss", _OLD, "input target"),
    ("HingeEmbeddingLoss", "hinge_embedding_loss", f"margin {_OLD}", "input target"),
    ("HuberLoss", "huber_loss", "reduction='mean'", "input target"),
    ("KLDivLoss", "kl_div", _OLD, "input target"),
    ("BCELoss", "binary_cross_entropy", f"weight=None {_OLD}", "input target"),
    (
        "BCEWithLogitsLoss",
        "binary_cross_entropy_with_logits",
        f"weight=None {_OLD} pos_weight=None",
        "input target",
    ),
    ("NLLLoss", "nll_loss", _CLASSES, "input target"),
    ("CrossEntropyLoss", "cross_entropy", _CLASSES, "input target"),
    (
        "PoissonNLLLoss",
        "poisson_nll_loss",
        "log_input full size_average=None eps reduce=None reduction='mean'",
        "log_input target",
    ),
    ("GaussianNLLLoss", "gaussian_nll_loss", "full eps reduction='mean'", "input target var"),
    ("MarginRankingLoss", "margin_ranking_loss", f"margin {_OLD}", "input1 input2 target"),
    ("CosineEmbeddingLoss", "cosine_embedding_loss", f"margin {_OLD}", "input1 input2 target"),
    (
        "TripletMarginLoss",
        "triplet_margin_loss",
        f"margin p eps swap {_OLD}",
        "anchor positive negative",
    ),
    (
        "CTCLoss",
        "ctc_loss",
        "blank reduction='mean'",
        "log_probs targets input_lengths target_lengths",
    ),
]:
    _add(_name, _parameters, f"nn.functional.{_op}", _inputs)


# Linear maps and embeddings.
def _linear(layer: Attributes, input: object) -> Shape:
    return rules.linear(_tensor(input), _tensor(layer.weight), None)


def _bilinear(layer: Attributes, input1: object, input2: object) -> Shape:
    (batch, (first,)), (other, (second,)) = last(_tensor(input1), 1), last(_tensor(input2), 1)
    agree(layer.in1_features, first, "needs {} features in its first input, not {}")
    agree(layer.in2_features, second, "needs {} features in its second input, not {}")
    return Shape(
        *same(batch, other, "needs inputs with the same leading sizes"), layer.out_features
    )


def _affine(*sizes: str) -> Callable[[Attributes], dict[str, object]]:
    def build(layer: Attributes) -> dict[str, object]:
        weight = Shape(*[getattr(layer, size) for size in sizes])
        return {"weight": weight, "bias": _if(layer.bias, weight[:1])}

    return build


def _table(layer: Attributes) -> dict[str, object]:
    return {"weight": Shape(layer.num_embeddings, layer.embedding_dim)}


def _bag(layer: Attributes, input: object, offsets: object) -> Shape:
    indices = _ranked(input, 1, 2)
    extra = {True: 1, False: 0}.get(layer.include_last_offset, UNKNOWN)
    bags = indices[0] if indices.rank == 2 else UNKNOWN
    require(indices.rank != 1 or offsets is not None, "needs offsets for an input of 1 dimension")
    require(indices.rank != 2 or not isinstance(offsets, Shape), "takes no offsets for a matrix")
    if indices.rank == 1 and isinstance(offsets, Shape):
        bags = of_rank(offsets, 1, "offsets")[0] - extra
    return Shape(bags, _tensor(layer.weight)[-1])


LAYERS["Linear"] = Layer(
    "in_features out_features bias=True", "input", _linear, _affine("out_features", "in_features")
)
LAYERS["Bilinear"] = Layer(
    "in1_features in2_features out_features bias=True",
    "input1 input2",
    _bilinear,
    _affine("out_features", "in1_features", "in2_features"),
)
LAYERS["Embedding"] = Layer(
    "num_embeddings embedding_dim",
    "input",
    lambda layer, input: rules.embedding(_tensor(input), _tensor(layer.weight)),
    _table,
)
LAYERS["EmbeddingBag"] = Layer(
    "num_embeddings embedding_dim max_norm norm_type scale_grad_by_freq mode sparse _weight "
    "include_last_offset=False",
    "input offsets=None",
    _bag,
    _table,
)


# Convolutions.
def _filters(layer: Attributes) -> dict[str, object]:
    sides, ends = _sides_of(layer), [layer.out_channels, layer.in_channels]
    whole, shared = ends[::-1] if "Transpose" in layer.name else ends
    kernel = windows.per_side(layer.kernel_size, sides)
    weight = Shape(whole, divide_exactly(shared, layer.groups), *kernel)
    return {"weight": weight, "bias": _if(layer.bias, Shape(ends[0])), "kernel_size": kernel}


def _convolution(layer: Attributes, input: object) -> Shape:
    rule, weight = windows.convolution(_sides_of(layer)), _tensor(layer.weight)
    return rule(
        _tensor(input), weight, None, layer.stride, layer.padding, layer.dilation, layer.groups
    )


def _transposed(layer: Attributes, input: object, output_size: object) -> Shape:
    sides = _sides_of(layer)
    extra = layer.output_padding if output_size is None else 0
    options = layer.stride, layer.padding, extra, layer.groups, layer.dilation
    rule = windows.transposed_convolution(sides)
    result = rule(_tensor(input), _tensor(layer.weight), None, *options)
    if output_size is None:
        return result
    is_listed = isinstance(output_size, tuple) and len(output_size) >= sides
    sizes = (
        output_size[-sides:] if is_listed and isinstance(output_size, tuple) else [UNKNOWN] * sides
    )
    steps = windows.per_side(layer.stride, sides)
    for size, least, step in zip(sizes, result.tail[-sides:], steps, strict=True):
        fits = not (less(size, least) or less(least + step - 1, size))
        require(fits, f"cannot give a size of {size}, only {least} to {least + step - 1}")
    return Shape(*result[:-sides], *sizes)


_WINDOW = "in_channels out_channels kernel_size stride=1 padding=0"
for _sides in (1, 2, 3):
    LAYERS[f"Conv{_sides}d"] = Layer(
        f"{_WINDOW} dilation=1 groups=1 bias=True", "input", _convolution, _filters
    )
    LAYERS[f"ConvTranspose{_sides}d"] = Layer(
        f"{_WINDOW} output_padding=0 groups=1 bias=True dilation=1",
        "input output_size=None",
        _transposed,
        _filters,
    )


# Norms.
def _with_channels(shape: Shape, axis: int, channels: Dim, is_checked: object = True) -> Shape:
    if is_checked is not True:
        return shape
    return shape.replace(axis, agree(channels, shape[axis], "needs {} channels, not {}"))


def _batch_norm(layer: Attributes, input: object) -> Shape:
    sides = _sides_of(layer)
    shape = _ranked(input, 2, 3) if sides == 1 else _ranked(input, sides + 2)
    if shape.variadic and len(shape.head) < 2:
        return shape
    has_state = layer.affine is True or layer.track_running_stats is True
    return _with_channels(shape, 1, layer.num_features, has_state)


def _instance_norm(layer: Attributes, input: object) -> Shape:
    sides = _sides_of(layer)
    shape = _ranked(input, sides + 1, sides + 2)
    return _with_channels(shape, -sides - 1, layer.num_features, layer.affine)


def _group_norm(layer: Attributes, input: object) -> Shape:
    shape = _tensor(input)
    last(shape, 2)
    is_placed = not shape.variadic or len(shape.head) > 1
    return _with_channels(shape, 1, layer.num_channels, is_placed and layer.affine)


def _layer_norm(layer: Attributes, input: object) -> Shape:
    shape = rules.layer_norm(_tensor(input), layer.normalized_shape, None)
    sizes = () if layer.normalized_shape is UNKNOWN else listed(layer.normalized_shape)
    return Shape(REST, *sizes) if shape == ANY else shape


def _gains(layer: Attributes) -> dict[str, object]:
    sizes = listed(layer.normalized_shape)
    return {"normalized_shape": sizes, "weight": _if(layer.elementwise_affine, Shape(*sizes))}


for _sides in (1, 2, 3):
    _parameters = "num_features eps momentum affine={0} track_running_stats={0}"
    _add(f"BatchNorm{_sides}d", _parameters.format(True), _batch_norm)
    _add(f"InstanceNorm{_sides}d", _parameters.format(False), _instance_norm)
_add("GroupNorm", "num_groups num_channels eps affine=True", _group_norm)
for _name, _inputs in [("LayerNorm", "input"), ("RMSNorm", "x")]:
    LAYERS[_name] = Layer(
        "normalized_shape eps elementwise_affine=True", _inputs, _layer_norm, _gains
    )


# Recurrent layers.
def _features(layer: Attributes, shape: Shape, wanted: Dim, what: str = "input") -> Shape:
    """The shape, whose last size must be this one."""
    size = agree(wanted, last(shape, 1)[1][0], f"needs {{}} {what} features, not {{}}")
    return shape.replace(-1, size)


def _states(layer: Attributes, hx: object, *shapes: Shape) -> object:
    """The new state, which has the shapes that the one given must have."""
    given = hx if isinstance(hx, tuple) else (hx,)
    for state, shape in zip(given, shapes, strict=False):
        if isinstance(state, Shape):
            same(state, shape, f"needs a state of shape {shape}")
    return shapes if layer.name.startswith("LSTM") else shapes[0]


def _cell(layer: Attributes, input: object, hx: object) -> object:
    state = _features(layer, _ranked(input, 1, 2), layer.input_size).replace(-1, layer.hidden_size)
    return _states(layer, hx, *[state] * (1 + (layer.name == "LSTMCell")))


def _batch_and_steps(layer: Attributes, shape: Shape) -> tuple[Shape, Dim]:
    """Of a sequence of vectors, or a batch of them."""
    if shape.rank == 2:
        return Shape(), shape[0]
    if shape.rank is None:
        return ANY, UNKNOWN
    if not isinstance(layer.batch_first, bool):
        return Shape(UNKNOWN), UNKNOWN
    return Shape(shape[1 - layer.batch_first]), shape[int(layer.batch_first)]


def _recurrent(layer: Attributes, input: object, hx: object) -> object:
    directions = {True: 2, False: 1}.get(layer.bidirectional, UNKNOWN)
    projection = layer.proj_size if layer.name == "LSTM" else 0
    width = (
        layer.hidden_size
        if projection == 0
        else projection
        if isinstance(projection, int)
        else UNKNOWN
    )
    shape = _features(layer, _ranked(input, 2, 3), layer.input_size)
    stack = Shape(directions * layer.num_layers, *_batch_and_steps(layer, shape)[0])
    sizes = (width, layer.hidden_size) if layer.name == "LSTM" else (width,)
    states = _states(layer, hx, *[Shape(*stack, size) for size in sizes])
    # What is not known to be a tensor may be a packed sequence.
    return shape.replace(-1, directions * width) if isinstance(input, Shape) else UNKNOWN, states


_STACK = "bias batch_first=False dropout bidirectional=False"
_add("RNNCell LSTMCell GRUCell", "input_size hidden_size", _cell, "input hx=None")
for _name, _parameters in {
    "RNN": f"nonlinearity {_STACK}",
    "GRU": _STACK,
    "LSTM": f"{_STACK} proj_size=0",
}.items():
    _add(_name, f"input_size hidden_size num_layers=1 {_parameters}", _recurrent, "input hx=None")


# Attention.
def _attend(
    layer: Attributes, heads: Dim, query: Shape, key: Shape, mask: object, padding: object
) -> Shape:
    """The shape of the weights, averaged over the heads."""
    require(None in (query.rank, key.rank) or query.rank == key.rank, "needs inputs of one rank")
    (batch, rows), (other, columns) = _batch_and_steps(layer, query), _batch_and_steps(layer, key)
    batch = same(batch, other, "needs inputs with the same batch size")
    if isinstance(padding, Shape):
        same(
            padding,
            Shape(*batch, columns),
            f"needs a padding mask of shape {Shape(*batch, columns)}",
        )
    if isinstance(mask, Shape) and mask.rank is not None:
        stacked = [batch.numel * heads] * (mask.rank == 3)
        expect(mask, *stacked, rows, columns, what="a mask")
    return Shape(*batch, rows, columns)


def _attention(
    layer: Attributes,
    query: object,
    key: object,
    value: object,
    key_padding_mask: object,
    need_weights: object,
    attn_mask: object,
    average_attn_weights: object,
) -> object:
    widths = [layer.embed_dim if size is None else size for size in (None, layer.kdim, layer.vdim)]
    asking, keys, values = [
        _features(layer, _ranked(given, 2, 3), width, what)
        for given, width, what in zip(
            (query, key, value), widths, ("query", "key", "value"), strict=True
        )
    ]
    same(keys[:-1], values[:-1], "needs a value for each key")
    weights = _attend(layer, layer.num_heads, asking, keys, attn_mask, key_padding_mask)
    if need_weights is not True or not isinstance(average_attn_weights, bool):
        return asking, UNKNOWN
    added = [{True: 1, False: 0}.get(x, UNKNOWN) for x in (layer.add_bias_kv, layer.add_zero_attn)]
    weights = weights.replace(-1, weights[-1] + added[0] + added[1])
    return asking, weights if average_attn_weights else weights.insert(-3, layer.num_heads)


def _block_of(layer: Attributes) -> Attributes:
    """The layer itself, or the one of which it is a stack."""
    block = layer.values.get("encoder_layer", layer.values.get("decoder_layer", layer))
    if not isinstance(block, Attributes):
        raise Undecided
    return block


def _encode(layer: Attributes, src: object, mask: object, padding: object) -> Shape:
    block = _block_of(layer)
    shape = _features(block, _ranked(src, 2, 3), block.d_model)
    _attend(block, block.nhead, shape, shape, mask, padding)
    return shape


def _decode(
    layer: Attributes,
    tgt: object,
    memory: object,
    tgt_mask: object,
    memory_mask: object,
    tgt_padding: object,
    memory_padding: object,
) -> Shape:
    block, shape = _block_of(layer), _encode(layer, tgt, tgt_mask, tgt_padding)
    keys = _features(block, _ranked(memory, 2, 3), block.d_model, "memory")
    _attend(block, block.nhead, shape, keys, memory_mask, memory_padding)
    return shape


def _transform(
    layer: Attributes, src: object, tgt: object, src_mask: object, *masks: object
) -> Shape:
    if known(layer.custom_encoder) is not None or known(layer.custom_decoder) is not None:
        raise Undecided
    tgt_mask, memory_mask, src_padding, *paddings = masks
    memory = _encode(layer, src, src_mask, src_padding)
    return _decode(layer, tgt, memory, tgt_mask, memory_mask, *paddings)


_BLOCK = "d_model nhead dim_feedforward dropout activation layer_norm_eps batch_first=False"
_MASKS = "tgt_mask=None memory_mask=None {}tgt_key_padding_mask=None memory_key_padding_mask=None"
_add(
    "MultiheadAttention",
    "embed_dim num_heads dropout bias add_bias_kv=False add_zero_attn=False kdim=None vdim=None "
    "batch_first=False",
    _attention,
    "query key value key_padding_mask=None need_weights=True attn_mask=None "
    "average_attn_weights=True",
)
_add("TransformerEncoderLayer", _BLOCK, _encode, "src src_mask=None src_key_padding_mask=None")
_add("TransformerEncoder", "encoder_layer", _encode, "src mask=None src_key_padding_mask=None")
_add("TransformerDecoderLayer", _BLOCK, _decode, f"tgt memory {_MASKS.format('')}")
_add("TransformerDecoder", "decoder_layer", _decode, f"tgt memory {_MASKS.format('')}")
_add(
    "Transformer",
    "d_model=512 nhead=8 num_encoder_layers num_decoder_layers dim_feedforward dropout activation "
    "custom_encoder=None custom_decoder=None layer_norm_eps batch_first=False",
    _transform,
    f"src tgt src_mask=None {_MASKS.format('src_key_padding_mask=None ')}",
)
