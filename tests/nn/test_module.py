"""`Module`: its members, hooks, conversions and copies."""

import copy
import gc
import pickle
import weakref
from collections import OrderedDict

import pytest

import tensorkit as tk
from tensorkit import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.norm = nn.Embedding(4, 2), nn.BatchNorm1d(2)
        self.head = nn.Linear(2, 4, bias=False)
        self.head.weight = self.embed.weight
        self.scale = nn.Buffer(tk.ones(1), persistent=False)

    def forward(self, tokens, shift=0.0):
        return self.head(self.norm(self.embed(tokens))) * self.scale + shift


TOKENS = tk.tensor([0, 1, 3])


def names(pairs):
    return [name for name, _ in pairs]


def test_tied_weights_are_listed_once_and_saved_twice():
    net = Net()
    assert names(net.named_parameters()) == ["embed.weight", "norm.weight", "norm.bias"]
    assert "head.weight" in names(net.named_parameters(remove_duplicate=False))
    assert list(net.state_dict())[-2:] == ["norm.num_batches_tracked", "head.weight"]
    assert "scale" not in net.state_dict()
    assert names(net.named_buffers("net", recurse=False)) == ["net.scale"]
    assert names(net.named_modules()) == ["", "embed", "norm", "head"]


def test_tied_weights_train_as_one_after_loading_and_converting():
    net = nn.Sequential(nn.Embedding(4, 2), nn.Linear(2, 4, bias=False))
    net[1].weight = net[0].weight
    w = tk.arange(8.0).reshape(4, 2) / 8
    net.load_state_dict({"0.weight": w, "1.weight": w})
    net = net.double()
    optimizer = tk.optim.SGD(net.parameters(), lr=0.1)
    net(tk.tensor([1, 3])).square().sum().backward()
    optimizer.step()
    plain = w.double().requires_grad_()
    (plain[[1, 3]] @ plain.T).square().sum().backward()
    assert (len(list(net.parameters())), len(net.state_dict())) == (1, 2)
    assert net[0].weight is net[1].weight
    assert tk.allclose(net[0].weight, plain - 0.1 * plain.grad)
    assert tk.equal(w, tk.arange(8.0).reshape(4, 2) / 8)


def test_a_name_is_one_kind_of_member_at_a_time():
    module = nn.Module()
    module.x = 1
    module.x = nn.Buffer(tk.ones(1), persistent=False)
    module.x = tk.zeros(1)
    assert (list(module._buffers), module.x.item(), module.state_dict()) == (["x"], 0, {})
    module.x = nn.Identity()
    assert (module._buffers, list(module._modules)) == ({}, ["x"])
    module.x = nn.Parameter(tk.ones(1))
    assert (module._modules, list(module.state_dict())) == ({}, ["x"])
    with pytest.raises(TypeError, match=r"Module\.x must be a Parameter or None, got Tensor"):
        module.x = tk.ones(1)
    module.x = None
    assert (module.x, list(module.parameters())) == (None, [])
    del module.x
    assert not hasattr(module, "x") and not module._parameters


def test_writes_to_the_registries_reach_the_attributes():
    net, layer = Net(), nn.Identity()
    net._modules["norm"] = layer
    net._buffers.update(extra=TOKENS)
    assert net.norm is layer and net.extra is TOKENS
    del net.head._parameters["weight"]
    net._buffers.pop("extra")
    assert not hasattr(net.head, "weight") and not hasattr(net, "extra")
    net._modules = OrderedDict(only=layer)
    assert net.only is layer and not hasattr(net, "embed")


@pytest.mark.parametrize(
    ("misuse", "error", "text"),
    [
        (lambda net: net.add_module("a.b", None), KeyError, "dot"),
        (lambda net: net.register_buffer("forward", None), KeyError, "already exists"),
        (lambda net: net.add_module("x", len), TypeError, "must be a Module"),
        (lambda net: net.get_submodule("norm.weight"), AttributeError, "not a module"),
        (lambda net: net.get_parameter("norm.running_var"), AttributeError, "not a parameter"),
        (lambda net: net.set_submodule("x", net.head, strict=True), AttributeError, "'x'"),
        (lambda net: net.train("eval"), ValueError, "True or False"),
        (lambda net: net.to(tk.int32), TypeError, "floating or complex"),
        (lambda net: nn.Module()(), NotImplementedError, "does not define forward"),
        (lambda net: nn.Module(3), TypeError, "takes no arguments"),
        (lambda net: nn.Sequential([net]), TypeError, "needs modules, got list"),
        (lambda net: nn.Parameter([1.0]), TypeError, "needs a tensor"),
        (lambda net: setattr(object.__new__(Net), "x", net), AttributeError, r"super\(\)"),
    ],
)
def test_misuse_is_named(misuse, error, text):
    with pytest.raises(error, match=text):
        misuse(Net())


def test_a_failing_property_names_what_it_lacks():
    class Broken(nn.Module):
        width = property(lambda self: self.layer.in_features)

    with pytest.raises(AttributeError, match="'layer'"):
        _ = Broken().width


def test_paths():
    net = nn.ModuleDict({"inner": Net()})
    net.set_submodule("inner.norm", layer := nn.LayerNorm(2))
    assert net.get_submodule("inner.norm") is layer and net.get_submodule("") is net
    assert net.get_parameter("inner.norm.bias") is layer.bias
    assert net.get_buffer("inner.scale") is net["inner"].scale


def test_modes_gradients_and_apply():
    net, seen = Net(), []
    assert net.eval() is net and not any(module.training for module in net.modules())
    net.apply(lambda module: seen.append(type(module).__name__))
    assert seen == ["Embedding", "BatchNorm1d", "Linear", "Net"]
    net(TOKENS).sum().backward()
    net.zero_grad(set_to_none=False)
    assert not any(p.grad.any() for p in net.parameters())
    net.zero_grad()
    assert all(p.grad is None for p in net.parameters())
    assert not net.requires_grad_(False)(TOKENS).requires_grad


def test_conversion_keeps_parameters_gradients_and_ties():
    net = Net()
    net.norm.register_buffer("alias", net.scale)
    net(TOKENS).sum().backward()
    parameters, old_scale = list(net.parameters()), net.scale
    assert net.to("cpu", tk.float64) is net
    assert all(old is new for old, new in zip(parameters, net.parameters(), strict=True))
    assert {(p.dtype, p.grad.dtype, p.is_leaf) for p in parameters} == {
        (tk.double, tk.double, True)
    }
    assert net.scale is net.norm.alias and (net.scale.dtype, old_scale.dtype) == (
        tk.double,
        tk.float,
    )
    assert net.norm.num_batches_tracked.dtype is tk.int64
    assert net.half()(TOKENS).dtype is tk.float16
    assert net.to(tk.ones(1)).to(device="cpu")(TOKENS).dtype is tk.float32
    assert net.type(tk.bfloat16).norm.num_batches_tracked.dtype is tk.bfloat16


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_copies_keep_ties_and_share_nothing(clone):
    net = Net().eval()
    twin = clone(net)
    assert tk.equal(twin(TOKENS), net(TOKENS)) and repr(twin) == repr(net)
    assert twin.head.weight is twin.embed.weight is next(twin.parameters())
    assert list(twin.state_dict()) == list(net.state_dict())
    nn.init.zeros_(twin.head.weight)
    twin._modules["norm"] = None
    assert twin.norm is None and net.norm is not None and net.head.weight.any()


def test_pickles_name_only_public_paths():
    net = nn.Sequential(Net(), nn.LSTM(1, 1), nn.TransformerEncoderLayer(2, 1, 2))
    text = pickle.dumps(net, protocol=0)
    assert b"\nctensorkit.nn.modules.rnn\nLSTM" in text.replace(b"(c", b"c")
    assert b"._" not in b" ".join(line for line in text.splitlines() if b"tensorkit" in line)


def test_a_dropped_model_is_freed_at_once():
    gc.disable()
    try:
        weight = weakref.ref(Net().head.weight)
        assert weight() is None
    finally:
        gc.enable()


def test_forward_hooks():
    net, order = Net().eval(), []
    plain = net(TOKENS)
    net.register_forward_pre_hook(lambda _, args: args[0].flip(0))
    with_shift = lambda _, args, kwargs: (args, {"shift": 1})  # noqa: E731
    net.register_forward_pre_hook(with_shift, with_kwargs=True)
    handle = net.register_forward_hook(lambda _, args, output: order.append("last") or output * 2)
    net.register_forward_hook(lambda *given: order.append(given[2]), prepend=True, with_kwargs=True)
    assert tk.allclose(net(TOKENS), (plain.flip(0) + 1) * 2) and order == [{"shift": 1}, "last"]
    handle.remove()
    assert tk.allclose(net(TOKENS), plain.flip(0) + 1)


def test_only_always_call_hooks_follow_an_error():
    layer, calls = nn.Linear(2, 2), []
    layer.register_forward_hook(lambda *_: calls.append("usual"))
    layer.register_forward_hook(lambda *given: calls.append(given[2]), always_call=True)
    with pytest.raises(RuntimeError):
        layer(tk.ones(3))
    assert calls == [None]


def test_backward_hooks():
    layer, x, seen = nn.Linear(1, 1, bias=False), tk.ones(1, requires_grad=True), []
    nn.init.constant_(layer.weight, 3)
    layer.register_full_backward_pre_hook(lambda _, outputs: (outputs[0] * 2,))
    layer.register_full_backward_hook(lambda _, inputs, outputs: seen.extend([*inputs, *outputs]))
    layer.register_full_backward_hook(lambda _, inputs, outputs: (inputs[0] + 1,))
    layer(x).relu_().backward()
    assert [g.item() for g in (*seen, x.grad, layer.weight.grad)] == [6, 2, 7, 2]


def test_a_compiled_module_shares_its_state():
    net = Net()
    fast = tk.compile(net)
    assert isinstance(fast, Net) and tk.compile(fast) is fast
    assert list(fast.state_dict()) == list(net.state_dict())
    assert fast.eval() is fast and not net.training
    fast.scale = tk.tensor([2.0])
    assert tk.allclose(fast(TOKENS, shift=1), net(TOKENS, 1)) and net.scale.item() == 2
    twin = pickle.loads(pickle.dumps(fast))
    assert tk.allclose(twin(TOKENS), net(TOKENS)) and twin.head.weight is not net.head.weight
    net.compile()
    assert tk.allclose(twin(TOKENS), net(TOKENS))


def test_containers():
    a, b, c = nn.ReLU(), nn.Tanh(), nn.Linear(1, 1)
    chain = nn.Sequential(OrderedDict(first=a, second=b)).append(c)
    assert names(chain[1:].named_children()) == ["second", "2"] and chain.first is chain[-3]
    layers = nn.ModuleList([a, b])
    layers.insert(0, c)
    assert layers.pop(1) is a and list(layers + layers[:1]) == [c, b, c]
    del layers[0]
    layers += [c]
    assert list(layers.state_dict()) == ["1.weight", "1.bias"]
    with pytest.raises(IndexError, match="has 2 items, so no index 2"):
        layers[2]
    table = nn.ParameterDict([("z", tk.ones(1)), ("a", c.bias)])
    assert table.a is c.bias and isinstance(table.pop("z"), nn.Parameter) and list(table) == ["a"]
    assert nn.ParameterList([tk.ones(1), c.bias])[1:][0] is c.bias


@pytest.mark.parametrize("twin_of", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_starts_without_gradients(twin_of):
    net = Net()
    net(TOKENS).sum().backward()
    twin = twin_of(net)
    assert all(p.grad is None and p.requires_grad for p in twin.parameters())
    assert all(p.grad is not None for p in net.parameters())


def test_hooks_that_are_moved_to_another_module_run():
    old, new = nn.Identity(), nn.Identity()
    old.register_forward_hook(lambda module, args, output: output + 1)
    new._forward_hooks = old._forward_hooks
    assert new(1) == 2


def test_a_missing_method_says_so():
    with pytest.raises(AttributeError, match=r"PyTorch has .*share_memory, but .*one process"):
        Net().share_memory()
