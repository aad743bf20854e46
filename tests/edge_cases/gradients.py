"""Edge cases of gradients. `leaf` makes a tensor that requires grad."""

# ruff: noqa: E501  # One program a line.

from tests.edge_cases.registry import kind

_LEAF = "leaf = lambda *v, **k: T.tensor(v, requires_grad=True, **k); grad = T.autograd.grad; "


def _kind(name, programs):
    kind(name, "\n".join(_LEAF + line for line in programs.strip().splitlines()))


_kind(
    "gradient-ties-and-zeros",
    """
x = leaf(3., 1., 3.); grad(x.max(), x)[0], grad(x.amax(0), x)[0], grad(x.max(0).values, x)[0]
x, y = leaf(1., 2.), leaf(1., 5.); grad(T.maximum(x, y).sum(), (x, y))
x = leaf(0., 0.); grad(T.linalg.vector_norm(x), x)
x = leaf([0., 4., 5.], [0., 0., 5.]); grad(x.prod(1).sum(), x)
x, p = leaf(0., 0., 2.), leaf(0., 2., 0.); grad((x**p).sum(), (x, p))
x = leaf(2., 2., 2.); grad(x.std(), x)
x = leaf(-1., 0., 1.); grad(x.abs().sum() + x.relu().sum() + x.clamp(0, 1).sum() + (x**0).sum(), x)
x = leaf(-1., 4.); grad(T.where(x > 0, x, 0).sum() + x.floor().sum(), x)
z = leaf(0j, 3 + 4j); grad(z.abs().sum() + (z * z).real.sum() + z.conj().imag.sum(), z)
""",
)
_kind(
    "gradient-dtypes",
    """
w = leaf(1., dtype=T.bfloat16); (w * T.ones(600, dtype=T.bfloat16)).sum().backward(); w.grad
x = leaf([1.], [2.], dtype=T.float16); (x * T.ones(3, 2, 4).double()).sum().backward(); x.grad
x = leaf(1., 2.); grad((x * T.tensor([1j, 2 + 1j])).imag.sum() + x.half().sum(), x)
x = leaf(1., 2.); grad(x.sum(dtype=T.float64) + (x * T.tensor([3, 4])).mean() + x.cfloat().abs()[0], x)
x = leaf(1., 2.); grad(T.cat([x, x.double(), T.arange(2)]).square().sum(), x)
x = leaf(1.); x.long().requires_grad, (x > 0).requires_grad, x.argmax().requires_grad
T.zeros(1, dtype=T.int64, requires_grad=True)
T.arange(2).requires_grad_()
""",
)
_kind(
    "gradient-writes",
    """
x = leaf(1., 2., 3.); x[T.tensor([0, 0, 2])].sum().backward(); x.grad
x = leaf(1., 2.); y = x.exp(); y.add_(1); y.sum().backward()
x = leaf(1., 2.); y = (x * 1).exp_(); y.add_(1); y.sum().backward()
x, c = leaf(1., 2.), T.ones(2); y = x * c; c += 1; c += 1; y.sum().backward()
x, c = leaf(1., 2.), T.ones(3); y = x * c[1:]; c[0] = 5; y.sum().backward()
x = leaf(1., 2.); y = x.sin(); x.detach().zero_(); y.sum().backward()
x = leaf(1., 2.); y = x + 1; x.detach().zero_(); grad(y.sum(), x)
x = leaf(1., 2., 3.); y = x * 2; y[:2] = 0; grad(y.sum(), x)
x = leaf(1., 2., 3.); y = x.clone(); early = y[1:]; y[:2].mul_(5); grad(early.sum(), x)
w, b = leaf(1., 2.), T.zeros(2); early = b[1:]; b.add_(w); grad((early * 3).sum(), w)
w, b = leaf(2.), T.zeros(2, 2); b.T[0][1:].copy_(w); b.view(-1)[0] = w[0] ** 2; grad((b * b).sum(), w)
x, w = leaf(1., 2.), leaf(3., 4.); y = x * 1; y.mul_(w); y.sin_(); y *= y.clone(); grad(y.sum(), (x, w))
x, v = leaf(1., 2., 3.), leaf(5.); y = x * 1; y[[0, 2]] += v; y[y > 7] = 0; grad(y.square().sum(), (x, v))
z, v = leaf(1 + 2j), leaf(3.); y = z * 1; y.imag.copy_(v * v); grad(y.abs().sum(), (z, v))
x = leaf([1., 2.]); y = x * 2; y.t_(); y.squeeze_(); y[0] = 0; grad(y.square().sum(), x)
x = leaf(1., 2.); y = x * 2; y.zero_(); grad(y.sum(), x)
x = leaf(1., 2., 3.); y = x * 1; y.expand(4, 3)[1, 0] = 0; grad(y.sum(), x)
x = leaf(1., 2.); y = x * 1; y[None].expand(2, 2)[0, :1].zero_(); grad(y.sum(), x)
s = leaf(1.)[0]; (leaf(1., 2.) * 1).expand(4, 2).fill_(s).sum().backward()
T.func.grad(lambda a: a.mul_(2).sum())(leaf(1., 2.))
x = leaf(1., 2.); x.add_(1)
x = leaf(1., 2.); x[0] = 3
x = leaf(1., 2.); x[:1].mul_(2)
x = leaf(1., 2.); T.sin(x, out=T.empty(2))
x = leaf(1., 2.); T.no_grad()(lambda: x.sub_(1))(); x.is_leaf, x.tolist(), x.requires_grad
y = leaf(1., 2.) * 1; v = T.no_grad()(lambda: y[:1])(); v.add_(1)
leaf(1.).numpy()
""",
)
_kind(
    "gradient-bookkeeping",
    """
x, y = leaf(1., 2.), leaf(3., 4.); (x + y).sum().backward(); x.grad.mul_(10); x.grad, y.grad
x = leaf(1.); [(x * n).backward() for n in (2, 3)]; x.grad
x = leaf(1.); y = x.sin(); y.backward(); y.backward()
x = leaf(1.); y = x.sin(); y.backward(retain_graph=True); y.backward(); x.grad
x = leaf(2.); (g,) = grad(x**3, x, create_graph=True); (h,) = grad(g, x, create_graph=True); g, h, grad(h, x)[0]
x = leaf(2.); y = x * x; y.retain_grad(); y.mul_(2); (y * 3).backward(); y.grad, x.grad
x, y = leaf(1.), leaf(2.); (x * y).backward(inputs=[x]); x.grad.item(), y.grad
x, y = leaf(1.), leaf(2.); grad(x * 2, (x, y))
x, y = leaf(1.), leaf(2.); grad(x * 2, (x, y), allow_unused=True)[1]
x = leaf(2.); y = x * 3; grad(y * y, (y, x))
x = leaf(1., 2.); (x * 2).backward()
x = leaf(1., 2.); (x * 2).backward(T.ones(3))
x = leaf(1j); (x * 2).backward()
T.ones(1).backward()
x = leaf(1., 2.); z = (x * x).sum(); x.requires_grad_(False).requires_grad_(); (z + x.sum()).backward(); x.grad
copy.deepcopy(leaf(1.) * 2)
x = leaf(1.); x.grad = T.ones(2)
y = leaf(1.) * 2; y.requires_grad = False
x = leaf(1.); y = x * 2; y.detach_(); y.is_leaf, y.requires_grad, T.tensor([x]).requires_grad
x = T.zeros(4).view(2, 2).requires_grad_(); (x * 2).sum().backward(); x.grad
x = leaf(1.); x.sum().backward(); y = copy.deepcopy(x); y.requires_grad, y.is_leaf, y.grad.tolist()
""",
)
