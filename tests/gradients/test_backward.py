"""The graph's memory, depth and threads, and custom functions. Edge cases cover its semantics."""

import gc
import threading
import weakref

import pytest

import tensorkit as tk


def test_a_deep_graph_neither_recurses_nor_overflows_when_freed():
    x = y = tk.ones(1, requires_grad=True)
    for _ in range(100_000):
        y = y + 1
    y.backward()
    del y
    assert x.grad.tolist() == [1]


def test_backward_releases_what_was_saved(no_collector):
    x = tk.ones(3, requires_grad=True)
    hidden = x.exp()
    saved, loss = weakref.ref(hidden._data), hidden.sin().sum()
    del hidden
    assert saved() is not None
    loss.backward()
    assert saved() is None


def test_an_unused_graph_is_freed_at_once(no_collector):
    y = tk.ones(3, requires_grad=True).exp()[1:].mul(2).relu_()
    array, node = weakref.ref(y._data), weakref.ref(y.grad_fn._node)
    del y
    assert array() is None and node() is None


def test_a_training_loops_memory_stays_flat(no_collector):
    w, x = tk.ones(8, 8, requires_grad=True), tk.ones(4, 8)

    def objects_after(steps):
        for _ in range(steps):
            (x[1:] @ w.T).tanh().mean().backward()
            with tk.no_grad():
                w.sub_(w.grad, alpha=0.1)
            w.grad = None
            tk.func.grad(lambda v: (x @ v).sum())(w)
        return len(gc.get_objects())

    gc.collect()
    early = objects_after(100)
    assert objects_after(400) < early + 50


def test_grad_mode_is_per_thread():
    x, seen = tk.ones(1, requires_grad=True), []
    with tk.no_grad():
        thread = threading.Thread(target=lambda: seen.append((x * 2).requires_grad))
        thread.start()
        thread.join()
        seen.append((x * 2).requires_grad)
    assert seen == [True, False]


def test_a_decorated_generator_keeps_its_mode_to_itself():
    @tk.no_grad()
    def modes():
        yield tk.is_grad_enabled()
        yield tk.is_grad_enabled()

    assert [(inside, tk.is_grad_enabled()) for inside in modes()] == [(False, True)] * 2


def test_gradients_cross_devices(device):
    x = tk.tensor([1.0, 2.0], requires_grad=True)
    there = tk.zeros(3, device=device.name)
    there[1:] = x
    (there * x.to(device.name).sum()).square().sum().backward()
    assert (x.grad.device, x.grad.tolist()) == (x.device, [48, 66])


def test_a_failed_backward_fills_no_grad():
    x, y = tk.ones(1, requires_grad=True), tk.ones(1, requires_grad=True)
    spoilt = x.exp()
    loss = spoilt + y
    spoilt.zero_()
    with pytest.raises(
        RuntimeError, match=r"^backward .* exp saved, but it has since been changed"
    ):
        loss.backward()
    assert x.grad is None and y.grad is None


def test_a_tracked_tensor_is_never_read_as_a_mere_number():
    with pytest.raises(RuntimeError, match="lose its gradient"):
        tk.add(tk.ones(1), 1, alpha=tk.ones((), requires_grad=True))


class Cube(tk.autograd.Function):
    @staticmethod
    def forward(ctx, x, scale):
        ctx.save_for_backward(x)
        ctx.scale = scale
        return x**3 * scale, x.argmax()

    @staticmethod
    def backward(ctx, grad, _):
        (x,) = ctx.saved_tensors
        return grad * 3 * x**2 * ctx.scale, None


class Exp(tk.autograd.Function):
    @staticmethod
    def forward(x):
        return x.exp()

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(output)

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[0]


@pytest.mark.parametrize(
    ("custom", "plain"), [(lambda x: Cube.apply(x, 2)[0], lambda x: 2 * x**3), (Exp.apply, tk.exp)]
)
@pytest.mark.parametrize(
    "transform",
    [
        "jacrev(f)",
        "jacfwd(f)",
        "hessian(f)",
        "vmap(grad(f))",
        "jacrev(vmap(f))",
        "vmap(grad(grad(f)))",
    ],
)
def test_a_custom_function_under_every_transform(custom, plain, transform):
    x = tk.tensor([0.5, 2.0], dtype=tk.float64)
    ours, expected = (eval(transform, vars(tk.func) | {"f": f})(x) for f in (custom, plain))
    assert ours.allclose(expected)
    assert tk.autograd.gradcheck(custom, x.requires_grad_())


def returning(*gradients):
    class Wrong(tk.autograd.Function):
        forward = staticmethod(lambda ctx, a, b: a + b)
        backward = staticmethod(lambda ctx, grad: gradients)

    return Wrong.apply


@pytest.mark.parametrize(
    ("gradients", "message"),
    [
        (
            (None, tk.ones(3)),
            r"gradient 1 of shape \(3,\) from Wrong, for an argument of shape \(2,\)",
        ),
        ((tk.ones(()), None), r"gradient 0 of shape \(\)"),
        ((tk.ones(2),), "1 gradients from Wrong for 2 arguments"),
        ((1.0, None), "float from Wrong as gradient 0"),
    ],
)
def test_a_wrong_custom_gradient_is_named(gradients, message):
    x = tk.ones(2, requires_grad=True)
    with pytest.raises(RuntimeError, match=message):
        returning(*gradients)(x, x).sum().backward()


def test_gradcheck_finds_a_wrong_gradient():
    x = tk.ones(2, dtype=tk.float64, requires_grad=True)
    wrong = returning(tk.ones(2).double(), None)
    assert not tk.autograd.gradcheck(wrong, (x, x.detach()), raise_exception=False)
    with pytest.raises(RuntimeError, match="found 1 where differences give 0"):
        tk.autograd.gradcheck(wrong, (x, x.detach()))
    assert tk.autograd.gradcheck(lambda z: z.conj() * z.sin(), (x + 1j,))


def test_a_custom_function_that_writes_or_returns_its_argument():
    class Doubled(tk.autograd.Function):
        @staticmethod
        def forward(ctx, x, in_place):
            ctx.mark_dirty(*[x] * in_place)
            return x.mul_(2) if in_place else x

        backward = staticmethod(lambda ctx, grad: (grad * 2, None))

    x = tk.ones(2, requires_grad=True)
    y = x * 1
    Doubled.apply(y[1:], True)
    assert tk.autograd.grad(y.sum(), x)[0].tolist() == y.tolist() == [1, 2]
    assert tk.autograd.grad(Doubled.apply(x, False).sum(), x)[0].tolist() == [2, 2]
    assert x.is_leaf


def custom(forward, backward):
    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type("Custom", (tk.autograd.Function,), methods).apply


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("custom(lambda c, a: ctx_dirty(c, a) * 2, None)(x * 1)", "must return each tensor"),
        ("custom(lambda c, a: a[0], None)([x])", "as an argument of its own"),
        ("custom(lambda c, a: [a * 2], None)(x)", "a tensor or a flat tuple"),
        ("tk.func.jacfwd(custom(lambda c, a: a * 2, opaque))(x)", "not made of recorded ops"),
        ("((c := tk.ones(2))[:1].requires_grad_(), c.mul_(x))", "has a view which requires grad"),
        ("tk.autograd.grad(x.sum(), x, 1.0)", "a tensor or several"),
    ],
)
def test_what_could_not_be_followed_is_refused(source, message):
    names = {"tk": tk, "custom": custom, "x": tk.ones(2, requires_grad=True)}
    names["ctx_dirty"] = lambda ctx, a: ctx.mark_dirty(a) or a
    names["opaque"] = tk.no_grad()(lambda ctx, grad: grad * 2)
    with pytest.raises(tk.TensorkitError, match=message):
        eval(source, names)


def test_custom_functions_cannot_spoil_other_gradients():
    x, w = tk.ones(1, requires_grad=True), tk.ones(1, requires_grad=True)
    ((custom(lambda c, a: a * 2, lambda c, g: g.mul_(2))(x) + w) * 3).backward()
    assert (x.grad.item(), w.grad.item()) == (6, 3)
    a, b = custom(lambda c, a: (a * 2,) * 2, lambda c, g, h: (g + h) * 2)(x)
    a.mul_(3)
    assert (b.item(), tk.autograd.grad(b, x)[0].item()) == (2, 2)


def test_small_ops_save_values_and_not_tensors(no_collector):
    x = tk.ones(2, requires_grad=True)
    for _ in range(2):  # The second time is from the table.
        y = x * 2
        z = (y * y).sum()
        y.detach_()
        (slope,) = tk.autograd.grad(z, x, create_graph=True)
        assert tk.autograd.grad(slope.sum(), x)[0].tolist() == [8, 8]
        y = x * 2
        reference = weakref.ref(y.add_(y.sin()))
        del y
        assert reference() is None
