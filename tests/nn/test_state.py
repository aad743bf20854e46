"""State dicts, and modules as functions of them."""

import copy

import pytest

import tensorkit as tk
from tensorkit import nn
from tests.nn.test_module import TOKENS, Net


def same(first, second):
    return list(first) == list(second) and all(tk.equal(first[k], second[k]) for k in first)


def shifted(net):
    return {key: value + 1 for key, value in net.state_dict().items()}


class Renaming(nn.Linear):
    def _load_from_state_dict(self, state, prefix, *rest):
        state[prefix + "weight"] = state.pop(prefix + "old")
        super()._load_from_state_dict(state, prefix, *rest)
        self.total = self.weight.sum().item()


class Counting(nn.Module):
    count = 0

    def get_extra_state(self):
        return self.count

    def set_extra_state(self, state):
        self.count = state


def test_state_shares_memory_but_no_graph():
    net = Net()
    state = net.state_dict(prefix="net.")
    state["net.norm.bias"] += 1
    assert net.norm.bias.tolist() == [1, 1]
    assert not any(isinstance(x, nn.Parameter) or x.requires_grad for x in state.values())
    assert net.state_dict(keep_vars=True)["norm.bias"] is net.norm.bias


@pytest.mark.parametrize("assign", [False, True])
@pytest.mark.parametrize("has_hook", [False, True])
def test_a_failed_load_lists_every_fault_and_changes_nothing(assign, has_hook):
    net = Net()
    if has_hook:
        net.norm.register_load_state_dict_post_hook(lambda *_: None)
    before, parameters = copy.deepcopy(net.state_dict()), list(net.parameters())
    state = shifted(net) | {"norm.running_var": tk.ones(3), "norm.weight": [1, 2], "x.y": TOKENS}
    del state["norm.bias"]
    with pytest.raises(RuntimeError) as raised:
        net.load_state_dict(state, assign=assign)
    assert str(raised.value).splitlines() == [
        "load_state_dict left Net unchanged:",
        "  Missing key(s) in state_dict: 'norm.bias'",
        "  Unexpected key(s) in state_dict: 'x.y'",
        "  norm.weight is a list, not a tensor",
        "  size mismatch for norm.running_var: got (3,), needs (2,)",
    ]
    assert same(net.state_dict(), before)
    assert all(old is new for old, new in zip(parameters, net.parameters(), strict=True))


def test_loading_converts_and_may_be_partial():
    net = Net()
    state = {"norm.bias": tk.ones(2).double(), "norm.extra": TOKENS, "norm": TOKENS}
    missing, unexpected = net.load_state_dict(state, strict=False)
    assert (missing[0], len(missing), unexpected) == ("embed.weight", 5, ["norm", "norm.extra"])
    assert (net.norm.bias.dtype, net.norm.bias.tolist()) == (tk.float32, [1, 1])
    assert repr(net.load_state_dict(net.state_dict())) == "<All keys matched successfully>"


def test_assign_takes_the_tensors_and_keeps_ties():
    net, state = Net(), shifted(Net().double())
    net.norm.bias.requires_grad = False
    net.load_state_dict(state, assign=True)
    assert net.head.weight is net.embed.weight and net.head.weight.dtype is tk.float64
    assert net.norm.running_mean is state["norm.running_mean"]
    assert [p.requires_grad for p in net.parameters()] == [True, True, False]


def test_overrides_hooks_and_extra_state():
    net = nn.Sequential(Renaming(2, 1, bias=False), Counting())
    state = {"0.old": tk.ones(1, 2), "1._extra_state": 3}
    net.load_state_dict(state)
    assert (net[0].total, net[1].count, list(state)) == (2, 3, ["0.old", "1._extra_state"])
    faulty = {"0.old": tk.zeros(1, 2), "1._extra_state": 4, "other": 1}
    with pytest.raises(RuntimeError, match="'other'"):
        net.load_state_dict(faulty)
    assert (net[0].weight.sum().item(), net.state_dict()["1._extra_state"]) == (2, 3)
    net.register_load_state_dict_pre_hook(lambda _, state, *rest: state.pop("other"))
    net.register_state_dict_post_hook(lambda _, state, *rest: state.update(other=1))
    net.load_state_dict(faulty)
    assert net[1].count == 4 and "other" in net.state_dict()


def test_functional_call_gives_the_modules_gradients_and_restores_it():
    net = Net().eval()
    weights = {name: p.detach() for name, p in net.named_parameters()}
    found = tk.func.grad(lambda w: tk.func.functional_call(net, w, TOKENS).square().sum())(weights)
    net(TOKENS).square().sum().backward()
    assert all(tk.allclose(found[name], p.grad) for name, p in net.named_parameters())
    with pytest.raises(IndexError):
        tk.func.functional_call(net, weights, TOKENS + 9)
    assert net.head.weight is net.embed.weight and isinstance(net.head.weight, nn.Parameter)


def test_functional_call_updates_the_given_buffers_alone():
    net = Net()
    buffers = {name: x.clone() for name, x in net.named_buffers()}
    tk.func.functional_call(net, (dict(net.named_parameters()), buffers), (TOKENS,), strict=True)
    assert (buffers["norm.num_batches_tracked"], net.norm.num_batches_tracked) == (1, 0)


@pytest.mark.parametrize(
    ("given", "options", "text"),
    [
        ({"embed.weight": tk.ones(4, 2), "head.weight": tk.ones(4, 2)}, {}, "tied"),
        ({"norm.bais": tk.ones(2)}, {}, "which the module lacks"),
        ({"norm.bias": tk.ones(2)}, {"strict": True}, "missing keys"),
        (({"scale": TOKENS}, {"scale": TOKENS}), {}, "two dicts"),
    ],
)
def test_functional_call_refuses(given, options, text):
    with pytest.raises(ValueError, match=text):
        tk.func.functional_call(Net(), given, TOKENS, **options)


LAYERS = {
    "LSTM": lambda: nn.LSTM(4, 3, 2, bidirectional=True),
    "GRU": lambda: nn.GRU(4, 3),
    "Conv1d": lambda: nn.Conv1d(2, 3, 2, padding=1, padding_mode="reflect"),
    "attention": lambda: nn.TransformerEncoderLayer(4, 2, 4, dropout=0),
}


@pytest.mark.parametrize("make", LAYERS.values(), ids=LAYERS)
def test_an_ensemble_and_its_gradients_under_vmap(make):
    models, x = [make().double() for _ in range(2)], tk.randn(3, 2, 4).double()

    def loss(weights):
        return tk.func.functional_call(models[0], weights, x)[0].sin().sum()

    found = tk.vmap(tk.func.grad(loss))(tk.func.stack_module_state(models)[0])
    for number, model in enumerate(models):
        model(x)[0].sin().sum().backward()
        assert all(tk.allclose(found[name][number], p.grad) for name, p in model.named_parameters())


def test_only_a_batch_count_may_be_absent_and_nothing_complex_becomes_real():
    norm = nn.BatchNorm1d(1, affine=False)
    norm.load_state_dict({"running_mean": tk.ones(1), "running_var": tk.ones(1)})
    with pytest.raises(RuntimeError, match="imaginary part"):
        norm.load_state_dict({"running_mean": tk.zeros(1), "running_var": tk.tensor([1j])})
    assert norm.running_mean.item() == 1
