"""Each built-in layer's rule, against the layer."""

import inspect
import random
import re
import warnings

import pytest

import tensorkit as tk
from tensorkit import nn
from tensorkit._plugin.shapes.layers import KEPT, LAYERS, signature
from tensorkit._shapes.sizes import UNKNOWN
from tests.shapes.interpreting import HEADER, NAMES, interpret

# These have no `forward` of their own.
HOLDERS = {"Module", "ModuleList", "ModuleDict", "ParameterList", "ParameterDict"}
BASES = {"RNNBase", "RNNCellBase"}
CLASSES = {
    name: cls
    for name in dir(nn)
    if isinstance(cls := getattr(nn, name), type) and issubclass(cls, nn.Module)
    if name not in {"Sequential", *HOLDERS, *BASES}
}
ENCODER = "nn.TransformerEncoderLayer(4, 2, 3, batch_first=True)"
DECODER = "nn.TransformerDecoderLayer(4, 2, 3)"
# A pattern of names, and then the constructor's arguments and the call's. `[2, 3]` is a tensor of
# that shape, `{2, 3}` one of integers, and `@` stands for a 6 for each of the layer's sides.
SAMPLES = [
    ("Linear", "3, 4", "[2, 5, 3]"),
    ("Bilinear", "3, 4, 5", "[2, 3], [2, 4]"),
    ("Embedding", "7, 4", "{2, 3}"),
    ("EmbeddingBag", "7, 4", "{2, 3}"),
    ("EmbeddingBag", "7, 4, include_last_offset=True", "{5}, {3}"),
    ("Conv.d", "4, 6, 3, 2, 1, groups=2", "[2, 4, @]"),
    ("Conv.d", "4, 3, 2, padding='same', dilation=2, bias=False", "[4, @]"),
    ("ConvTranspose.d", "4, 6, 3, 2, 1, 1, 2", "[2, 4, @]"),
    ("ConvTranspose2d", "4, 2, (3, 2), 2", "[2, 4, 3, 3], (8, 7)"),
    ("BatchNorm.d", "3", "[2, 3, @]"),
    ("BatchNorm1d", "3, affine=False, track_running_stats=False", "[4, 3]"),
    ("InstanceNorm.d", "3, affine=True", "[2, 3, @]"),
    ("InstanceNorm.d", "3", "[3, @]"),
    ("GroupNorm", "2, 4", "[2, 4, 3]"),
    ("(Layer|RMS)Norm", "4", "[2, 4]"),
    ("(Layer|RMS)Norm", "(3, 4)", "[2, 3, 4]"),
    ("RNN|GRU", "3, 4, 2, bidirectional=True", "[5, 2, 3], [4, 2, 4]"),
    ("RNN|GRU|LSTM", "3, 4, batch_first=True", "[5, 2, 3]"),
    ("LSTM", "3, 4, proj_size=2", "[5, 3], ([1, 2], [1, 4])"),
    ("(RNN|GRU)Cell", "3, 4", "[2, 3], [2, 4]"),
    ("LSTMCell", "3, 4", "[3], ([4], [4])"),
    ("MultiheadAttention", "4, 2, kdim=3, vdim=5", "[6, 2, 4], [7, 2, 3], [7, 2, 5], [2, 7]"),
    (
        "MultiheadAttention",
        "4, 2, add_zero_attn=True, batch_first=True",
        "[3, 6, 4], [3, 7, 4], [3, 7, 4], attn_mask=[6, 6, 7], average_attn_weights=False",
    ),
    ("MultiheadAttention", "4, 2", "[6, 4], [7, 4], [7, 4], attn_mask=[6, 7]"),
    ("TransformerEncoderLayer", "4, 2, 3", "[5, 3, 4], [5, 5], [3, 5]"),
    ("TransformerEncoder", f"{ENCODER}, 2", "[3, 5, 4], src_key_padding_mask=[3, 5]"),
    ("TransformerDecoderLayer", "4, 2, 3", "[5, 3, 4], [6, 3, 4], [5, 5], [5, 6]"),
    ("TransformerDecoder", f"{DECODER}, 1", "[5, 3, 4], [6, 3, 4], memory_key_padding_mask=[3, 6]"),
    ("Transformer", "4, 2, 1, 1, 3", "[6, 3, 4], [5, 3, 4], [6, 6], [5, 5], [5, 6], [3, 6]"),
    ("(Max|Avg)Pool.d", "3, 2, 1, ceil_mode=True", "[2, 3, @]"),
    ("MaxPool.d", "2, return_indices=True", "[3, @]"),
    ("Adaptive(Max|Avg)Pool.d", "2", "[2, 3, @]"),
    ("(Zero|Reflection|Replication|Circular)Pad.d", "2", "[2, 3, @]"),
    ("ConstantPad2d", "(1, 2, 0, 3), 0.5", "[2, 3, 4]"),
    ("ConstantPad.d", "1, 0.5", "[2, @]"),
    ("Upsample|Upsampling.*", "scale_factor=2", "[2, 3, 4, 5]"),
    ("Upsample", "(7, 3)", "[2, 3, 4, 5]"),
    ("PixelShuffle|PixelUnshuffle", "2", "[2, 8, 4, 6]"),
    ("Unfold", "2, stride=2", "[2, 3, 4, 6]"),
    ("Fold", "(4, 6), 2, stride=2", "[2, 12, 6]"),
    ("Flatten", "", "[2, 3, 4]"),
    ("Unflatten", "1, (2, -1)", "[2, 6]"),
    ("PReLU", "3", "[2, 3, 4]"),
    ("Softmax|LogSoftmax|Softmin|GLU", "2", "[2, 3, 4]"),
    ("Threshold", "0.5, 0.0", "[2, 3]"),
    ("Dropout.d", "", "[2, 3, @]"),
    ("CosineSimilarity|PairwiseDistance", "", "[2, 3], [2, 3]"),
    (
        "(L1|MSE|SmoothL1|Huber|KLDiv|BCE|BCEWithLogits|PoissonNLL)Loss",
        "reduction='none'",
        "[2, 3], [2, 3]",
    ),
    ("(NLL|CrossEntropy)Loss", "[3], reduction='none'", "[2, 3, 4], {2, 4}"),
    ("NLLLoss", "", "[2, 3], {2}"),
    ("(SoftMargin|HingeEmbedding)Loss", "reduction='none'", "[2, 3], [2, 3]"),
    ("(GaussianNLL|TripletMargin|MarginRanking)Loss", "reduction='none'", "[2, 3], [2, 3], [2, 3]"),
    ("CosineEmbeddingLoss", "reduction='none'", "[2, 3], [2, 3], [2]"),
    ("CTCLoss", "reduction='none'", "[5, 2, 4], {2, 3}, (5, 5), (1, 2)"),
]


def calls_of(name):
    found = [sample for pattern, *sample in SAMPLES if re.fullmatch(pattern, name)]
    sides = ", ".join("6" * int(name[-2])) if name[-2].isdigit() else ""
    return [
        f"nn.{name}({made})({given.replace('@', sides)})"
        for made, given in found or [("", "[2, 3, 4]")]
    ]


def spelled(call):
    call = re.sub(r"\[(.*?)\]", r"tk.rand((\1,))", call)
    return re.sub(r"\{(.*?)\}", r"tk.zeros((\1,)).long()", call)


def misshapen(call, rng):
    """The call with one tensor of another shape."""
    tensor = rng.choice(list(re.finditer(r"(?<=[\[{])[\d, ]+(?=[\]}])", call)))
    sizes = tensor[0].split(", ")
    at = rng.randrange(len(sizes))
    sizes[at : at + 1] = rng.choice([["9"], ["9"], [sizes[at], "2"], ["2"] * (len(sizes) == 1)])
    return call[: tensor.start()] + ", ".join(sizes) + call[tensor.end() :]


def leaves(result, path):
    if isinstance(result, tuple):
        return [x for at, item in enumerate(result) for x in leaves(item, f"{path}[{at}]")]
    return [(path, result)] * isinstance(result, tk.Tensor)


def outcome(expression):
    with warnings.catch_warnings(action="ignore"):
        try:
            return eval(expression, NAMES)
        except tk.TensorkitError:
            return None


@pytest.mark.parametrize("name", CLASSES)
def test_a_rule_has_the_parameters_of_its_layer(name):
    assert name in LAYERS, "it needs a rule in _plugin/shapes/layers.py"
    cls, rule = CLASSES[name], LAYERS[name]
    for method, text in [(cls.__init__, rule.parameters), (cls.forward, rule.inputs)]:
        real = list(inspect.signature(method).parameters.values())[1:]
        assert [parameter.name for parameter in real][: len(signature(text))] == [*signature(text)]
        for parameter, default in zip(real, signature(text).values(), strict=False):
            assert default is UNKNOWN or default == parameter.default


@pytest.mark.parametrize("name", CLASSES)
def test_a_rule_agrees_with_its_layer(name):
    rng = random.Random(name)
    for sample in calls_of(name):
        assert outcome(spelled(sample)) is not None, sample
        for call in dict.fromkeys([sample, *[misshapen(sample, rng) for _ in range(6)]]):
            result = outcome(spelled(call))
            parts = leaves(result, "result")
            lines = [f"result = {spelled(call)}", *[f"reveal_type({path})" for path, _ in parts]]
            errors, shapes = interpret(HEADER + "\n".join(lines))
            assert bool(errors) == (result is None), (call, errors)
            assert [*shapes.values()] == [f"with shape {tuple(x.shape)}" for _, x in parts], call


@pytest.mark.parametrize("name", CLASSES)
def test_the_sizes_and_weights_of_a_layer_are_its_own(name):
    for sample in calls_of(name):
        made = spelled(sample[: sample.index(")(") + 1])
        layer, names = eval(made, NAMES), ["weight", "bias"]
        lines = [f"layer = {made}", *[f"reveal_type(layer.{x})" for x in names]]
        sizes = sorted(KEPT & signature(LAYERS[name].parameters).keys())
        lines += [f"reveal_type(tk.ones(layer.{size}))" for size in sizes]
        for line, shown in interpret(HEADER + "\n".join(lines))[1].items():
            expression = lines[line - 1 - HEADER.count("\n")].removeprefix("reveal_type")
            assert shown == f"with shape {tuple(eval(expression, NAMES, {'layer': layer}).shape)}"
