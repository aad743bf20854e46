"""Subclasses, attributes, `.data` and hooks. The expected values are PyTorch's."""

import copy
import pickle

import pytest

import tensorkit as tk


class Parameter(tk.Tensor):
    def __new__(cls, data, requires_grad=True):
        return tk.Tensor._make_subclass(cls, data, requires_grad)


class Named(tk.Tensor):
    __slots__ = ("name",)

    def __init__(self, data, name):
        self.name = name


def test_a_parameter_is_a_leaf_in_every_position():
    p, x = Parameter(tk.tensor([1.0, 2.0])), tk.tensor([3.0, 4.0])
    for _ in range(12):
        p.grad = None
        results = [p * 2, x * p, p.sum(), tk.cat([x, p]), p[1:], x @ p, tk.where(x > 3, p, x)]
        assert {type(result) for result in results} == {tk.Tensor}
        sum(result.sum() for result in results).backward()
        assert p.grad.tolist() == [10, 14]
    assert p.is_leaf


def test_calling_a_subclass_shares_memory_and_gradients():
    x = tk.ones(2, requires_grad=True)
    named = Named(x * 2, "twice")
    (named * 3).sum().backward()
    assert (type(named), named.name, x.grad.tolist()) == (Named, "twice", [6, 6])
    plain = tk.zeros(2)
    plain.as_subclass(Named).add_(1)
    assert plain.tolist() == [1, 1]
    with pytest.raises(TypeError, match="needs a subclass of Tensor"):
        plain.as_subclass(int)


@pytest.mark.parametrize(
    "twin_of", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_copies_keep_the_class_and_the_attributes(twin_of):
    p, named, plain = Parameter(tk.ones(2)), Named(tk.zeros(1), "zero"), tk.ones(1)
    p.decay, p.grad, plain.itself = 0.1, tk.full((2,), 3.0), plain
    twin = twin_of(p)
    assert (type(twin), twin.decay, twin.grad.tolist()) == (Parameter, 0.1, [3, 3])
    assert twin.requires_grad
    assert twin.is_leaf
    assert (type(twin_of(named)), twin_of(named).name) == (Named, "zero")
    twin = twin_of(plain)
    assert twin.itself is (plain if twin_of is copy.copy else twin)


def test_transforms_take_a_subclass():
    x = Named(tk.tensor([[1.0, 2.0], [3.0, 4.0]]), "x")
    assert tk.vmap(tk.func.grad(lambda row: (row * row).sum()))(x).tolist() == [[2, 4], [6, 8]]
    assert tk.func.jvp(lambda a: a * x, (x,), (x,))[1].tolist() == [[1, 4], [9, 16]]
    assert tk.compile(lambda a: a * 2 + a)(x).tolist() == [[3, 6], [9, 12]]


def test_a_write_to_data_is_outside_the_graph():
    w = tk.tensor([1.0, 2.0], requires_grad=True)
    for step in range(12):
        loss = (w * w).sum()
        w.data.add_(1)
        w.grad = None
        loss.backward()
        assert w.grad.tolist() == [2 * (step + 2), 2 * (step + 3)]
    assert not w.data.requires_grad


def test_setting_data_keeps_the_tensor_and_its_place_in_the_graph():
    w = tk.ones(2, requires_grad=True)
    first, other = w.detach()[:1], tk.tensor([5.0, 6.0])
    loss = (w * 2).sum()
    w.data = other
    loss.backward()
    other += 1
    assert (w.tolist(), first.tolist(), w.grad.tolist(), w.is_leaf) == ([6, 7], [1], [2, 2], True)
    w.data, w.grad = tk.ones(3, dtype=tk.float64), None
    (w * 4).sum().backward()
    assert (w.dtype, w.grad.dtype, w.grad.tolist()) == (tk.float64, tk.float64, [4, 4, 4])


def test_views_keep_the_old_memory_when_data_is_set():
    x, w = tk.zeros(3), tk.ones(2, requires_grad=True)
    part = x[1:]
    x.data = tk.ones(5)
    part.add_(w * 3)
    part.sum().backward()
    assert (x.tolist(), x.requires_grad, w.grad.tolist()) == ([1] * 5, False, [3, 3])


@pytest.mark.parametrize(
    ("value", "message"), [([1.0], "must be a tensor"), (tk.ones(2).long(), "floating or complex")]
)
def test_bad_data_changes_nothing(value, message):
    w = tk.ones(2, requires_grad=True)
    with pytest.raises(tk.TensorkitError, match=message):
        w.data = value
    assert (w.dtype, w.requires_grad) == (tk.float32, True)


def test_hooks_see_the_whole_gradient_in_order_and_can_be_removed():
    for _ in range(12):
        x, seen = tk.ones(2, requires_grad=True), []
        y = x * 2
        y.retain_grad()
        handle = y.register_hook(lambda grad: grad * 10)
        y.register_hook(lambda grad, seen=seen: seen.append(grad.tolist()))
        loss = (y + y).sum()
        loss.backward(retain_graph=True)
        assert (seen, y.grad.tolist(), x.grad.tolist()) == ([[20, 20]], [20, 20], [40, 40])
        handle.remove()
        assert tk.autograd.grad(loss, x)[0].tolist() == [4, 4]
        assert seen[1:] == [[2, 2]]


def test_a_hook_that_writes_reaches_no_other_gradient():
    a, b = (tk.ones(2, requires_grad=True) for _ in range(2))
    a.register_hook(lambda grad: grad.mul_(5))
    (a + b).sum().backward()
    assert (a.grad.tolist(), b.grad.tolist()) == ([5, 5], [1, 1])


def test_bad_hooks():
    x = tk.ones(2, requires_grad=True)
    with pytest.raises(RuntimeError, match="requires grad"):
        tk.ones(2).register_hook(print)
    with x.register_hook(lambda grad: grad.double()):
        with pytest.raises(RuntimeError, match=r"float32 of shape .* from a hook, got float64"):
            x.sum().backward()
        assert x.grad is None
    x.sum().backward()
    assert x.grad.tolist() == [1, 1]


class Table(tk.Tensor):
    """Its overrides have nothing to do with those of a tensor."""

    def __getitem__(self, name):
        return self.as_subclass(tk.Tensor)["ab".index(name)]

    def __sub__(self, other):
        return tk.zeros_like(self)

    def detach(self):
        return tk.Tensor._make_subclass(Table, self)

    def to(self, *args, **kwargs):
        return tk.Tensor._make_subclass(Table, super().to(*args, **kwargs))


def test_overrides_can_use_the_plain_tensor():
    table = Table(tk.tensor([[1.0], [2.0]]))
    assert (table["b"].tolist(), [row.tolist() for row in table]) == ([2], [[1], [2]])
    assert type(table.detach()) is Table
    assert table.float() is table


def test_overrides_reach_neither_other_ops_nor_their_plans():
    tk.clear_caches()
    for step in range(15):
        x = tk.full((3,), float(step), requires_grad=True)
        given, copied = Table(x) if step < 10 else x[...], tk.zeros(3)
        loss = tk.nn.functional.mse_loss(given, tk.ones(3), reduction="sum")
        (loss + copied.copy_(given).sum()).backward()
        assert (loss.item(), x.grad.tolist()) == (3 * (step - 1) ** 2, [2 * step - 1] * 3)


def test_a_subclass_with_its_own_init_still_needs_a_tensor():
    with pytest.raises(TypeError, match="give it a tensor"):
        Named([1.0], "list")


@pytest.mark.parametrize("is_frozen", [False, True])
def test_hooks_outlast_a_change_of_dtype_and_shape(is_frozen):
    w = tk.ones(2, requires_grad=True)
    handle = w.register_hook(lambda grad: grad * 2)
    w.requires_grad = not is_frozen
    w.data = tk.ones(3, dtype=tk.float64)
    w.requires_grad_().sum().backward()
    handle.remove()
    w.sum().backward()
    assert w.grad.tolist() == [3, 3, 3]


def test_a_custom_function_gets_back_the_class_and_attributes_that_it_saved():
    class Scaled(tk.autograd.Function):
        @staticmethod
        def forward(ctx, a, b):
            ctx.save_for_backward(a, b)
            return a + b

        @staticmethod
        def backward(ctx, grad):
            a, b = ctx.saved_tensors
            assert type(a) is Parameter
            return grad * a.scale, grad * b.scale

    a, b = Parameter(tk.ones(1)), tk.ones(1, requires_grad=True)
    a.scale, b.scale = 4, 5
    result = Scaled.apply(a, b)
    result.backward(retain_graph=True)
    assert (a.grad.item(), b.grad.item()) == (4, 5)
    a.detach().add_(1)
    with pytest.raises(RuntimeError, match="changed in place"):
        result.backward()
