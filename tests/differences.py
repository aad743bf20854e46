"""An example of each deliberate difference from PyTorch that docs/porting.md lists.

`test_differences.py` checks that an example gives what `ours` gives. The oracle suite checks that
PyTorch's answer is another, and `oracle/amendments` works out ours for all other inputs.
"""

from typing import NamedTuple


class Difference(NamedTuple):
    # A program whose last line is an expression.
    example: str
    # An expression for what tensorkit gives, or the built-in exception that it raises.
    ours: str | type[Exception]


DIFFERENCES = {
    # So that a result's dtype follows from the static types alone.
    "rank": Difference(
        "T.ones(1) + T.tensor(1.0, dtype=T.float64)",
        "T.tensor([2.0], dtype=T.float64)",
    ),
    "refusal by dtype": Difference(
        "T.zeros(0, 2, dtype=T.int64).softmax(1)",
        NotImplementedError,
    ),
    "sum_to_size": Difference(
        "T.ones(1, dtype=T.int8).sum_to_size(1)",
        "T.tensor([1])",
    ),
    "loss dtypes": Difference(
        "T.nn.functional.l1_loss(T.tensor([1]), T.tensor([3]), reduction='sum')",
        RuntimeError,
    ),
    "NumPy scalars": Difference(
        "T.tensor([1]) + np.True_",
        "T.tensor([2])",
    ),
    "complex fill": Difference(
        "T.zeros(1).fill_(1 + 0j)",
        RuntimeError,
    ),
    "einsum dtype": Difference(
        "T.einsum('i->', T.ones(2, dtype=T.int32))",
        "T.tensor(2, dtype=T.int32)",
    ),
    "mask dtype": Difference(
        "T.where(T.ones(1, dtype=T.uint8), 1, 2)",
        RuntimeError,
    ),
    "out dtypes": Difference(
        "T.all(T.ones(1), out=T.empty(0, dtype=T.uint8))",
        RuntimeError,
    ),
    "out as dtype": Difference(
        "T.mean(T.tensor([1j, 2]), out=T.empty(0))",
        "T.tensor(1.0)",
    ),
    # More is accepted.
    "missing kernel": Difference(
        "T.tensor([3 + 4j]).chalf().sum()",
        "T.tensor(3 + 4j).chalf()",
    ),
    "out everywhere": Difference(
        "T.sum(T.ones(2), out=T.empty(0))",
        "T.tensor(2.0)",
    ),
    "two scalars": Difference(
        "T.pow(2, 3)",
        "T.tensor(8)",
    ),
    "no pivots": Difference(
        "T.linalg.lu_factor(T.eye(2), pivot=False).LU",
        "T.eye(2)",
    ),
    "prod dims": Difference(
        "T.full((2, 2), 2).prod((0, 1))",
        "T.tensor(16)",
    ),
    "bool alpha": Difference(
        "T.add(T.ones(1), 2, alpha=True)",
        "T.tensor([3.0])",
    ),
    "layer parameters": Difference(
        "T.nn.functional.layer_norm(T.ones(1), (1,), None, T.ones(1).double())",
        "T.ones(1)",
    ),
    "causal mask": Difference(
        "x = T.eye(2); T.nn.functional.scaled_dot_product_attention(x, x, x, x > 0, 0.0, True)",
        "T.eye(2)",
    ),
    "numpy of half": Difference(
        "T.ones(1).bfloat16().numpy().dtype.name",
        "'bfloat16'",
    ),
    "negative strides": Difference(
        "T.from_numpy(np.arange(2)[::-1])",
        "T.tensor([1, 0])",
    ),
    "absolute_": Difference(
        "T.absolute_(T.tensor([-1]))",
        "T.tensor([1])",
    ),
    "counts alone": Difference(
        "T.tensor([2, 1]).repeat_interleave()",
        "T.tensor([0, 0, 1])",
    ),
    "assigned dtype": Difference(
        "x = T.zeros(2); x[[1, 0]] = T.arange(2); x",
        "T.tensor([1.0, 0.0])",
    ),
    "overlapping out": Difference(
        "x = T.tensor([1, 0]); T.take(x, x, out=x)",
        "T.tensor([0, 1])",
    ),
    "mixed bounds": Difference(
        "T.arange(3).clamp(T.ones(3).long(), 1)",
        "T.tensor([1, 1, 1])",
    ),
    "large ints": Difference(
        "T.zeros(1) + 2**70",
        "T.tensor([2.0**70])",
    ),
    "inference tensors": Difference(
        "x = T.inference_mode()(T.ones)(1); x.requires_grad_().requires_grad",
        "True",
    ),
    "typed checks": Difference(
        "T.has_dtype(T.ones(1).expect(T.float32), T.int8)",
        "False",
    ),
    # Less is accepted, because it hides mistakes.
    "mixed devices": Difference(
        "",  # It needs a GPU: see test_devices.py.
        RuntimeError,
    ),
    "out shape": Difference(
        "T.neg(T.ones(2), out=T.ones(3))",
        RuntimeError,
    ),
    "array operands": Difference(
        "T.ones(1) * np.ones(1)",
        TypeError,
    ),
    "read-only arrays": Difference(
        "a = np.ones(1); a.flags.writeable = False; T.from_numpy(a).add_(1)",
        RuntimeError,
    ),
    "two ellipses": Difference(
        "T.ones(2, 3)[..., 0, ...]",
        IndexError,
    ),
    "idle indices": Difference(
        "T.zeros(2, 0)[[5]]",
        IndexError,
    ),
    "overlapping writes": Difference(
        "T.zeros(4).unfold(0, 2, 1).add_(1)",
        RuntimeError,
    ),
    "exact permutation": Difference(
        "T.randperm(300, dtype=T.bfloat16)",
        RuntimeError,
    ),
    "empty median": Difference(
        "T.zeros(0, dtype=T.int64).median()",
        IndexError,
    ),
    # Other values.
    "round once": Difference(
        "T.tensor([60000.0, 60000.0]).half().nanmean()",
        "T.tensor(60000.0).half()",
    ),
    "summation order": Difference(
        "",  # It depends on the processor: see oracle/rounding.py.
        "",
    ),
    "factorisations": Difference(
        "T.linalg.slogdet(T.full((2, 2), nan)).sign",
        "T.tensor(nan)",
    ),
    "unread triangle": Difference(
        "L = T.eye(2, requires_grad=True); T.autograd.grad(L.cholesky_inverse().sum(), L)[0]",
        "T.tensor([[-2.0, 0.0], [-2.0, -2.0]])",
    ),
    "exact sums": Difference(
        "T.trapezoid(T.tensor([200, 200], dtype=T.uint8))",
        "T.tensor(200.0)",
    ),
    "NaN distance": Difference(
        "T.cdist(T.tensor([[nan, 1.0]]), T.ones(1, 2), inf)",
        "T.tensor([[nan]])",
    ),
    "random streams": Difference(
        "T.Generator().get_state().numel()",
        "16",
    ),
    "transforms": Difference(
        "T.fft.fft(T.ones(2).half()), T.fft.rfft(T.ones(0, 4)), T.fft.irfft(T.ones(0, 4))",
        "T.tensor([2, 0]).chalf(), T.ones(0, 3).cfloat(), T.ones(0, 6)",
    ),
    "ldexp": Difference(
        "T.ldexp(T.tensor([0]), T.tensor([200]))",
        "T.tensor([0.0])",
    ),
    "large variances": Difference(
        "T.nn.functional.layer_norm(T.tensor([-1e30, 1e30]), (2,))",
        "T.tensor([-1.0, 1.0])",
    ),
    "infinite filters": Difference(
        "T.nn.functional.conv1d(T.ones(2, 1, 1), T.tensor([[[inf, 1.0]]]), padding=1)[0]",
        "T.tensor([[nan, inf]])",
    ),
    "soft margin": Difference(
        "T.nn.functional.soft_margin_loss(T.tensor([-100.0]), T.ones(1))",
        "T.tensor(100.0)",
    ),
    "bag frequencies": Difference(
        "w = T.ones(3, 1, requires_grad=True); i = T.tensor([[2, 1, 1, 2, 2, 0]]); "
        "y = T.nn.functional.embedding_bag(i, w, scale_grad_by_freq=True, mode='sum'); "
        "T.autograd.grad(y.sum(), w)[0]",
        "T.ones(3, 1)",
    ),
    "one column": Difference(
        "x = T.arange(2.0).view(1, 1, 2, 1).expand(1, 1, 2, 2); "
        "T.nn.functional.interpolate(x, (4, 1), mode='bilinear', antialias=True).flatten()",
        "T.tensor([0.0, 0.25, 0.75, 1.0])",
    ),
    "close points": Difference(
        "x = T.arange(30.0)[:, None] + 1e5; T.cdist(x, x)[0]",
        "T.arange(30.0)",
    ),
    "polygamma": Difference(
        "T.polygamma(1, T.tensor([-2.0]))",
        "T.tensor([math.inf])",
    ),
    "special functions": Difference(
        "T.special.ndtr(T.tensor([-10.0])) * 1e24",
        "T.tensor([7.619853])",
    ),
    "complex powers": Difference(
        "T.tensor([0j]) ** T.tensor([0j])",
        "T.tensor([1 + 0j])",
    ),
    "complex infinities": Difference(
        "(T.tensor([1j]) + T.tensor([complex(inf, 1)])).imag",
        "T.tensor([2.0])",
    ),
    "complex branch": Difference(
        "T.tensor([1 + 0j, 0.5 + 20j, 1.2 + 20j, 0j]).logcumsumexp(0)[2].imag.round()",
        "T.tensor(20.0)",
    ),
    "gcd sign": Difference(
        "T.gcd(T.tensor([-127], dtype=T.int8), T.tensor([-128], dtype=T.int8))",
        "T.tensor([1], dtype=T.int8)",
    ),
    "igamma": Difference(
        "T.igamma(T.tensor([math.nan]), T.zeros(1))",
        "T.tensor([math.nan])",
    ),
    "infinite mean": Difference(
        "T.var_mean(T.tensor([math.inf, 1.0]))[1]",
        "T.tensor(math.inf)",
    ),
    "unsorted": Difference(
        "T.tensor([math.nan, 1.0, 0.0]).mode().values",
        "T.tensor(0.0)",
    ),
    "ties": Difference(
        "T.ones(4).topk(2).indices",
        "T.tensor([0, 1])",
    ),
    "signed zero": Difference(
        "x = T.tensor([0.0, -0.0]); x.amax().signbit(), x.amin().signbit()",
        "T.tensor(False), T.tensor(True)",
    ),
    "conj": Difference(
        "z = T.tensor([1j]); c = z.conj(); z.numpy()[0] = 0; c",
        "T.tensor([-1j])",
    ),
    "NumPy's ufuncs": Difference(
        "np.isnan(T.ones(1))",
        "T.tensor([False])",
    ),
    "graph names": Difference(
        "T.ones(1, requires_grad=True).sin().grad_fn.name()",
        "'sin'",
    ),
    "loss weight gradients": Difference(
        "w = T.ones(1, requires_grad=True); x, y = T.ones(1, 1), T.tensor([0]); "
        "T.autograd.grad(T.nn.functional.nll_loss(x, y, w, reduction='sum'), w)[0]",
        "T.tensor([-1.0])",
    ),
    "polar gradient": Difference(
        "r = T.tensor(-1.0, requires_grad=True); "
        "T.autograd.grad(T.polar(r, T.tensor(0.0)).real, r)[0]",
        "T.tensor(1.0)",
    ),
    "short vectors": Difference(
        "x = T.tensor([1.0], requires_grad=True); "
        "T.autograd.grad(T.nn.functional.cosine_similarity(x, T.tensor([4.0]), 0, 2.0), x)[0]",
        "T.tensor([0.5])",
    ),
    "forward-mode ties": Difference(
        "x = T.ones(1); T.func.jvp(T.fmax, (x, x), (x, 2 * x))[1]",
        "T.ones(1)",
    ),
    "tangent dtypes": Difference(
        "x = T.ones(1); T.func.jvp(T.neg, (x,), (x.double(),))[1]",
        "-T.ones(1)",
    ),
    "tangent copies": Difference(
        "v = T.ones(1); T.func.jvp(lambda x: x.mul_(2), (T.ones(1),), (v,)); v",
        "T.ones(1)",
    ),
    "random jacobians": Difference(
        "T.func.jacfwd(lambda x: x + T.rand(1))(T.ones(1))",
        "T.ones(1, 1)",
    ),
    "missing rules": Difference(
        "rules = dict(forward=lambda ctx, x: -x, backward=lambda ctx, grad: -grad); "
        "T.func.jacfwd(type('Neg', (T.autograd.Function,), rules).apply)(T.ones(1))",
        "-T.ones(1, 1)",
    ),
    # Modules.
    "whole loads": Difference(
        "m = T.nn.PReLU()\n"
        "try: m.load_state_dict({'weight': T.ones(1), 'other': T.ones(1)})\n"
        "except RuntimeError: pass\n"
        "m.weight.item()",
        "0.25",
    ),
    "tied buffers": Difference(
        "m = T.nn.Module(); m.a = m.b = T.nn.Buffer(T.ones(1)); m.double(); m.a is m.b",
        "True",
    ),
    "members are attributes": Difference(
        "'weight' in vars(T.nn.PReLU())",
        "True",
    ),
    "compiled modules": Difference(
        "'weight' in T.compile(T.nn.PReLU()).state_dict()",
        "True",
    ),
    "backward hooks": Difference(
        "m = T.nn.PReLU(); m.register_full_backward_hook(print); m(T.ones(1)).add_(1).item()",
        "2.0",
    ),
    "attention layers": Difference(
        "x = T.ones(3, 2); T.nn.MultiheadAttention(2, 1)(x, x, x, is_causal=True)[1][0, 1].item()",
        "0.0",
    ),
    "clipping": Difference(
        "w = T.ones(4).half().requires_grad_(); w.grad = T.full_like(w, 6e4)\n"
        "T.nn.utils.clip_grad_norm_(w, 2); w.grad.round()",
        "T.ones(4).half()",
    ),
    "parameter vectors": Difference(
        "T.nn.utils.vector_to_parameters(T.ones(2), T.nn.PReLU().parameters()) is None",
        ValueError,
    ),
    "unknown members": Difference(
        "T.func.functional_call(T.nn.ReLU(), {'weight': T.ones(1)}, T.ones(1))",
        RuntimeError,
    ),
    # Not offered.
    "module features": Difference(
        "T.nn.PReLU().share_memory().weight.item()",
        AttributeError,
    ),
    "high rank": Difference(
        "T.ones([1] * 65).ndim",
        RuntimeError,
    ),
    "NumPy's operand names": Difference(
        "T.sum(a=T.ones(2))",
        TypeError,
    ),
    "einsum sublists": Difference(
        "T.einsum(T.ones(2), [0], [])",
        TypeError,
    ),
    "storage options": Difference(
        "T.zeros(1, layout=T.sparse_coo).numel()",
        AttributeError,
    ),
}
