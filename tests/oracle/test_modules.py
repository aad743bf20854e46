"""Every module against PyTorch's, on its own `module_db` samples and on some of ours."""

import copy
import inspect
import re
import warnings

import numpy as np
import pytest
import torch
from scipy import stats

import tensorkit as tk
from tensorkit import nn
from tests.oracle.database import module_db

INFOS = {info.module_cls.__name__: info for info in module_db}
INFOS = {name: info for name, info in INFOS.items() if hasattr(nn, name)}
Packed = torch.nn.utils.rnn.PackedSequence


def ours(value, seen):
    """The same argument for tensorkit. `seen` gets each tensor's twin, by the tensor."""
    if isinstance(value, torch.Tensor):
        if value not in seen:
            seen[value] = tk.tensor(value.detach().numpy(), requires_grad=value.requires_grad)
        return seen[value]
    if isinstance(value, torch.nn.TransformerEncoderLayer):
        sizes = value.linear1.in_features, value.self_attn.num_heads, value.linear1.out_features
        options = {"batch_first": value.self_attn.batch_first, "norm_first": value.norm_first}
        options |= {"bias": value.linear1.bias is not None, "layer_norm_eps": value.norm1.eps}
        rest = value.dropout.p, ours(value.activation, seen)
        dtype = ours(value.linear1.weight.dtype, seen)
        return nn.TransformerEncoderLayer(*sizes, *rest, **options, dtype=dtype)
    if isinstance(value, Packed):
        return nn.utils.rnn.PackedSequence(*ours(tuple(value), seen))
    if isinstance(value, tuple | list):
        return type(value)(ours(item, seen) for item in value)
    if isinstance(value, dict):
        return {key: ours(item, seen) for key, item in value.items()}
    if isinstance(value, torch.dtype):
        return getattr(tk, str(value).removeprefix("torch."))
    return getattr(nn.functional, value.__name__) if inspect.isroutine(value) else value


def flat(result):
    if isinstance(result, tuple | list):
        return [leaf for item in result for leaf in flat(item)]
    return [result]


def assert_same(mine, theirs, what):
    assert (mine is None) == (theirs is None), what
    if theirs is not None:
        tolerance = 2e-4 if theirs.dtype == torch.float32 else 1e-8
        actual, expected = mine.detach().numpy(), theirs.detach().numpy()
        np.testing.assert_allclose(
            actual, expected, tolerance, tolerance, err_msg=what, strict=True
        )


def without_dropout(module):
    for part in module.modules():
        if type(part).__name__.startswith("Dropout"):
            part.p = 0.0
        elif isinstance(getattr(part, "dropout", None), float):
            part.dropout = 0.0
    return module


def assert_alike(mine, theirs):
    assert repr(mine) == repr(theirs)
    for (path, my_part), their_part in zip(mine.named_modules(), theirs.modules(), strict=True):
        for name, value in vars(their_part).items():
            is_plain = isinstance(value, int | float | str | tuple | None)
            # The last two choose among PyTorch's own kernels.
            if is_plain and not re.match("_|use_nested_tensor|activation_relu_or_gelu", name):
                assert getattr(my_part, name) == value, f"{path}.{name}"
    assert [(key, x.shape, str(x.dtype)) for key, x in mine.state_dict().items()] == [
        (key, x.shape, str(x.dtype).replace("torch", "tensorkit"))
        for key, x in theirs.state_dict().items()
    ]


def compare(mine, theirs, args, kwargs, training):
    """Results, every gradient, and the state that a call leaves."""
    assert_alike(mine, theirs)
    with torch.no_grad():
        for parameter in theirs.parameters():  # A bias of zero would hide mistakes.
            parameter += torch.randn_like(parameter) / 8
    mine.load_state_dict(theirs.state_dict())
    mine, theirs = (without_dropout(module).train(training) for module in (mine, theirs))
    twins = {}
    my_args, my_kwargs = ours(args, twins), ours(kwargs, twins)
    results = flat(mine(*my_args, **my_kwargs)), flat(theirs(*args, **kwargs))
    pairs = list(zip(*results, strict=True))
    for number, pair in enumerate(pairs):
        assert_same(*pair, f"result {number}")
    for key, value in theirs.state_dict().items():
        assert_same(mine.state_dict()[key], value, key)
    pairs = [pair for pair in pairs if pair[1] is not None and pair[1].requires_grad]
    twins |= zip(theirs.parameters(), mine.parameters(), strict=True)
    sources = [source for source in twins if source.requires_grad]
    if pairs:
        seeds = [torch.randn_like(result) for _, result in pairs]
        expected = torch.autograd.grad([x for _, x in pairs], sources, seeds, allow_unused=True)
        my_sources, my_seeds = [twins[source] for source in sources], ours(seeds, {})
        found = tk.autograd.grad([x for x, _ in pairs], my_sources, my_seeds, allow_unused=True)
        for number, pair in enumerate(zip(found, expected, strict=True)):
            assert_same(*pair, f"gradient {number}")


def both(name, *args, **kwargs):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        mine = getattr(nn, name)(*ours(args, {}), **ours(kwargs, {}))
        return mine, getattr(torch.nn, name)(*args, **kwargs)


@pytest.mark.parametrize("training", [True, False], ids=["train", "eval"])
@pytest.mark.parametrize("name", INFOS)
def test_samples(name, training):
    info, dtype = INFOS[name], torch.float64 if training else torch.float32
    torch.manual_seed(0)
    samples = info.module_inputs_func(info, "cpu", dtype, requires_grad=True, training=training)
    assert samples
    for sample in samples:
        made, call = sample.constructor_input, sample.forward_input
        mine, theirs = both(name, *made.args, **made.kwargs)
        assert_alike(mine, theirs)
        mine, theirs = mine.to(ours(dtype, {})), theirs.to(dtype)
        compare(mine, theirs, call.args, call.kwargs, training)


@pytest.mark.parametrize("name", [name for name, x in INFOS.items() if x.module_error_inputs_func])
def test_error_inputs(name):
    info = INFOS[name]
    for case in info.module_error_inputs_func(info, "cpu", torch.float32, False, training=True):
        made, call = (
            case.module_error_input.constructor_input,
            case.module_error_input.forward_input,
        )
        with pytest.raises(case.error_type) as raised:
            module = getattr(nn, name)(*ours(made.args, {}), **ours(made.kwargs, {}))
            assert case.error_on.name == "FORWARD_ERROR", case.error_regex
            module(*ours(call.args, {}), **ours(call.kwargs, {}))
        assert isinstance(raised.value, tk.TensorkitError), case.error_regex


def x(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


def packed(lengths):
    return torch.nn.utils.rnn.pack_padded_sequence(x(4, 3, 2).detach(), lengths, False, False)


def padding(*lengths):
    return torch.arange(4) >= torch.tensor(lengths)[:, None]


DEEP = {"num_layers": 2, "bidirectional": True}
BAGS = torch.tensor([1, 2, 4, 2, 0]), torch.tensor([0, 2, 2])
# What `module_db` leaves out: a class, its arguments and options, and those of a call.
MORE = [
    ("Identity", (3,), {}, (x(2),), {}),
    ("Flatten", (), {}, (x(2, 3, 4),), {}),
    ("Unflatten", (1, (3, -1)), {}, (x(2, 6),), {}),
    ("CosineSimilarity", (0, 1e-3), {}, (x(2, 3), x(2, 3)), {}),
    ("PairwiseDistance", (1.5, 1e-3, True), {}, (x(2, 3), x(2, 3)), {}),
    ("TripletMarginLoss", (2.0, 1.5), {"swap": True}, (x(4, 3), x(4, 3), x(4, 3)), {}),
    ("Hardsigmoid", (), {}, (x(9),), {}),
    ("Fold", ((3, 4), 2), {"padding": (0, 1), "stride": (1, 2)}, (x(2, 4, 6),), {}),
    ("Unfold", (2, 1, 1, 2), {}, (x(2, 1, 3, 4),), {}),
    ("PixelShuffle", (2,), {}, (x(4, 2, 3),), {}),
    ("PixelUnshuffle", (2,), {}, (x(1, 2, 4),), {}),
    ("Upsample", (), {"scale_factor": 1.5, "mode": "bicubic"}, (x(1, 2, 2, 4),), {}),
    ("Upsample", (5,), {}, (x(1, 2, 3),), {}),
    ("UpsamplingBilinear2d", ((3, 5),), {}, (x(1, 2, 2, 4),), {}),
    ("UpsamplingNearest2d", (), {"scale_factor": (2, 3)}, (x(1, 2, 2, 4),), {}),
    ("Embedding", (5, 2, -1, 1.0, 1.0, True), {}, BAGS[:1], {}),
    ("EmbeddingBag", (5, 2), {"padding_idx": 2}, BAGS, {}),
    ("EmbeddingBag", (5, 2), {"mode": "max", "include_last_offset": True}, (BAGS[0][None],), {}),
    ("EmbeddingBag", (5, 2), {"mode": "sum"}, (*BAGS, x(5)), {}),
    ("Conv1d", (2, 4, 4, 1, "same", 1, 2), {"padding_mode": "reflect"}, (x(2, 2, 7),), {}),
    ("Conv2d", (2, 3, (2, 3), 2, (1, 2)), {"padding_mode": "circular"}, (x(2, 5, 6),), {}),
    ("Conv3d", (1, 2, 2, 1, (1, 0, 1), 2), {"padding_mode": "replicate"}, (x(1, 1, 3, 4, 3),), {}),
    ("ConvTranspose1d", (2, 4, 3, 3, 1, 1, 2, False, 2), {}, (x(2, 2, 4),), {}),
    ("ConvTranspose2d", (2, 3, 3, 2, 1), {}, (x(1, 2, 3, 3),), {"output_size": (1, 3, 6, 5)}),
    ("ConvTranspose3d", (1, 1, 2, 2), {}, (x(1, 2, 2, 2),), {"output_size": (4, 5, 4)}),
    ("InstanceNorm1d", (3, 1e-3, None, True, True), {}, (x(2, 3, 4),), {}),
    ("RNN", (2, 3), {**DEEP, "nonlinearity": "relu"}, (packed([2, 4, 1]), x(4, 3, 3)), {}),
    ("GRU", (2, 3), {**DEEP, "dropout": 0.5}, (packed([3, 3, 4]), x(4, 3, 3)), {}),
    ("LSTM", (2, 3), {**DEEP, "proj_size": 2}, (packed([1, 4, 2]), (x(4, 3, 2), x(4, 3, 3))), {}),
    ("LSTM", (2, 3), {**DEEP, "batch_first": True}, (x(0, 4, 2),), {}),
    *[
        ("MultiheadAttention", (4, 2), made, (x(3, 2, 4), x(4, 2, 4), x(4, 2, 4)), masks | call)
        for made in ({}, {"add_bias_kv": True, "add_zero_attn": True})
        for masks in ({"key_padding_mask": padding(4, 2), "attn_mask": padding(1, 2, 3)},)
        for call in ({"need_weights": False}, {"average_attn_weights": False})
    ],
    ("MultiheadAttention", (4, 2), {}, (x(3, 2, 4),) * 3, {"attn_mask": x(4, 3, 3)}),
    *[
        (name, (0.3,), {}, (x(*[2] * rank),), {})
        for rank, name in enumerate(["Dropout", "Dropout1d", "Dropout2d", "Dropout3d"], 2)
    ],
]


@pytest.mark.parametrize("case", MORE, ids=[case[0] for case in MORE])
def test_more_samples(case):
    name, args, kwargs, *call = case
    for training in (True, False):
        mine, theirs = both(name, *args, **kwargs)
        compare(mine.double(), theirs.double(), *call, training)


def test_decoder():
    def decoder(library):
        layer = library.TransformerDecoderLayer(4, 2, 8, activation="gelu", norm_first=True)
        return library.TransformerDecoder(layer, 2, library.LayerNorm(4)).double()

    masks = {"tgt_mask": padding(1, 2, 3, 4), "memory_key_padding_mask": padding(4, 1)}
    compare(decoder(nn), decoder(torch.nn), (x(4, 2, 4), x(4, 2, 4)), masks, training=True)


@pytest.mark.filterwarnings("ignore:.*weight_norm. is deprecated")
@pytest.mark.parametrize(
    ("norm", "options"),
    [("weight_norm", {"dim": dim}) for dim in (0, 1, 2, -2, None)]
    + [("spectral_norm", {}), ("spectral_norm", {"n_power_iterations": 3, "dim": 2})],
)
@pytest.mark.parametrize("name", ["Conv1d", "ConvTranspose1d"])
def test_norms_of_weights(name, norm, options):
    mine, theirs = both(name, 2, 3, 4)
    getattr(nn.utils, norm)(mine, **options), getattr(torch.nn.utils, norm)(theirs, **options)
    for training in (True, False):
        compare(mine.double(), theirs.double(), (x(2, 2, 5),), {}, training)
    getattr(nn.utils, f"remove_{norm}")(mine), getattr(torch.nn.utils, f"remove_{norm}")(theirs)
    assert_alike(mine, theirs)
    assert_same(mine.weight, theirs.weight, "weight")


def test_containers_print_and_save_alike():
    def model(T):
        layers = T.nn.ModuleList([T.nn.ReLU(), T.nn.Linear(1, 2), T.nn.Linear(1, 2), T.nn.Tanh()])
        chain = T.nn.Sequential(*layers) * 2
        del chain[1], layers[0]
        chain.insert(-1, T.nn.PReLU())
        parts = {"b": layers, "a": chain[1:5], "empty": T.nn.ModuleList(), "chain": chain}
        return T.nn.ModuleDict(parts | {"list": T.nn.ParameterList([T.ones(2, 3), 1])})

    assert repr(model(tk)).replace("tensorkit.", "torch.") == repr(model(torch))
    assert list(model(tk).state_dict()) == list(model(torch).state_dict())


def test_every_module_is_compared():
    offered = {name for name, cls in vars(nn).items() if isinstance(cls, type)}
    elsewhere = {"Module", "Parameter", "Buffer", "RNNBase", "RNNCellBase", "TransformerDecoder"}
    elsewhere |= {"Sequential", "ModuleList", "ModuleDict", "ParameterList", "ParameterDict"}
    assert offered - elsewhere - {*INFOS} - {case[0] for case in MORE} == set()


@pytest.mark.parametrize("name", [name for name in dir(nn) if name[0].isupper()])
def test_arguments_are_pytorchs(name):
    for method in ("__init__", "forward"):
        if not hasattr(getattr(torch.nn, name), "forward"):
            continue
        mine, theirs = (
            [
                (p.name, getattr(p.default, "__name__", p.default))
                for p in inspect.signature(getattr(getattr(T, name), method)).parameters.values()
                if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
                and p.name not in ("min_value", "max_value")  # Hardtanh's deprecated ones.
            ]
            for T in (nn, torch.nn)
        )
        assert mine == theirs or len(theirs) == 1  # Some of PyTorch's take only `*args`.


def assert_one_distribution(mine, theirs, what):
    mine, theirs = (tensor.detach().numpy().ravel() for tensor in (mine, theirs))
    if len(np.unique(theirs)) <= 2:
        np.testing.assert_array_equal(mine, theirs, what)
    else:
        assert stats.ks_2samp(mine, theirs, method="asymp").pvalue > 1e-4, what


LAYERS = [
    *[("Linear", 20, 500), ("Bilinear", 9, 4, 400), ("Embedding", 90, 40, 3), ("PReLU", 4)],
    *[("EmbeddingBag", 90, 40), ("Conv1d", 6, 400, 3), ("Conv2d", 6, 400, 2, 1, 0, 1, 2)],
    *[("Conv3d", 2, 400, 2), ("ConvTranspose1d", 6, 400, 3), ("ConvTranspose2d", 4, 400, 2)],
    *[("BatchNorm1d", 3), ("InstanceNorm2d", 3, 0.1, 0.1, True, True), ("GroupNorm", 2, 4)],
    *[("LayerNorm", 3), ("RMSNorm", 3), ("RNN", 9, 200), ("LSTM", 9, 80, 2), ("GRUCell", 9, 90)],
    *[("MultiheadAttention", 200, 2, 0.0, True, True), ("Transformer", 64, 2, 2, 1, 128)],
    ("MultiheadAttention", 100, 2, 0.0, True, False, False, 20, 300),
]


@pytest.mark.parametrize("case", LAYERS, ids=[case[0] for case in LAYERS])
def test_layers_start_alike(case):
    tk.manual_seed(0), torch.manual_seed(0)
    mine, theirs = (module.state_dict() for module in both(*case))
    for key in theirs:
        assert_one_distribution(mine[key], theirs[key], key)


FILLS = [
    *[("uniform_", -1, 3), ("normal_", 1, 2), ("constant_", 3), ("ones_",), ("zeros_",)],
    *[("trunc_normal_",), ("trunc_normal_", 0, 0.02), ("trunc_normal_", 1, 2, 2, 9), ("dirac_", 2)],
    *[("xavier_uniform_", 2), ("xavier_normal_", 2), ("kaiming_uniform_", 0.5), ("orthogonal_", 2)],
    *[("kaiming_normal_", 0, "fan_out", "tanh"), ("eye_",), ("sparse_", 0.25)],
]


@pytest.mark.parametrize("case", FILLS, ids=[case[0] for case in FILLS])
def test_init_fills_alike(case):
    tk.manual_seed(0), torch.manual_seed(0)
    name, *args = case
    shape = (90, 60) if name in ("eye_", "sparse_") else (60, 20, 2, 3)
    filled = [getattr(T.nn.init, name)(T.nn.Parameter(T.empty(shape)), *args) for T in (tk, torch)]
    assert isinstance(filled[0], nn.Parameter) and filled[0].is_leaf
    assert_one_distribution(*filled, name)


def test_init_has_all_of_pytorchs():
    assert {name for name in torch.nn.init.__all__ if name.endswith("_")} == {x[0] for x in FILLS}
    for name in ("conv_transpose2d", "sigmoid", "tanh", "relu", "leaky_relu", "selu"):
        assert nn.init.calculate_gain(name) == torch.nn.init.calculate_gain(name)


@pytest.mark.parametrize("batch_first", [False, True])
def test_padding_and_packing(batch_first):
    def results(T, rows):
        rnn = T.nn.utils.rnn
        padded = rnn.pad_sequence(rows, batch_first, 7)
        packed = rnn.pack_padded_sequence(padded, [2, 4, 1], batch_first, enforce_sorted=False)
        again, lengths = rnn.pad_packed_sequence(packed, batch_first, -1, total_length=5)
        left = rnn.pad_sequence(rows, batch_first, padding_side="left")
        slopes = T.autograd.grad(again.square().sum() + left.sin().sum(), rows)
        return flat([padded, packed, again, lengths, left, rnn.unpack_sequence(packed), slopes])

    rows = [x(2, 3), x(4, 3), x(1, 3)]
    for number, pair in enumerate(
        zip(results(tk, ours(rows, {})), results(torch, rows), strict=True)
    ):
        assert_same(*pair, f"result {number}")


@pytest.mark.parametrize("order", [2, 1, 0.5, "inf"])
@pytest.mark.parametrize("limit", [0.5, 1e3])
def test_clipping(order, limit):
    mine, theirs = (module.double() for module in both("GRU", 2, 3))
    for my_weight, weight in zip(mine.parameters(), theirs.parameters(), strict=True):
        weight.grad = torch.randn_like(weight)
        my_weight.grad = ours(copy.deepcopy(weight.grad), {})
    norm = nn.utils.clip_grad_norm_(mine.parameters(), limit, order)
    assert_same(norm, torch.nn.utils.clip_grad_norm_(theirs.parameters(), limit, order), "norm")
    for my_weight, weight in zip(mine.parameters(), theirs.parameters(), strict=True):
        assert_same(my_weight.grad, weight.grad, "gradient")
