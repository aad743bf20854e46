"""Cases at chosen sizes and layouts. Each is source text, so no lambda's time hides in it."""

from __future__ import annotations

from typing import NamedTuple


class Case(NamedTuple):
    name: str
    # For tensorkit and PyTorch, with the library as `T` and its `nn.functional` as `F`.
    source: str
    # The plain NumPy spelling that gives the same dtype, if there is one.
    numpy: str = ""


class Suite(NamedTuple):
    name: str
    shape: tuple[int, ...]
    cases: tuple[Case, ...]
    uses_blas: bool = False
    peers: tuple[str, ...] = ("torch", "numpy")


_LARGE = (
    Case("add", "x + y", "x + y"),
    Case("scalar multiply", "x * 2.5", "x * 2.5"),
    Case("divide", "x / p", "x / p"),
    Case("mixed dtypes", "i + x", "np.add(i, x, dtype=np.float32)"),
    Case("broadcast add", "x + row", "x + row"),
    Case("transposed add", "x.T + y", "x.T + y"),
    Case("float16 add", "h + h", "h + h"),
    Case("bfloat16 multiply", "b * b", "b * b"),
    Case("float64 add", "x64 + y64", "x64 + y64"),
    Case("compare", "x > y", "x > y"),
    Case("where", "T.where(mask, x, y)", "np.where(mask, x, y)"),
    Case("clamp", "x.clamp(-1, 1)", "x.clip(-1, 1)"),
    Case("sqrt", "T.sqrt(p)", "np.sqrt(p)"),
    Case("exp", "T.exp(x)", "np.exp(x)"),
    Case("log", "T.log(p)", "np.log(p)"),
    Case("sin", "T.sin(x)", "np.sin(x)"),
    Case("tanh", "T.tanh(x)", "np.tanh(x)"),
    Case("sigmoid", "T.sigmoid(x)", "1 / (1 + np.exp(-x))"),
    Case("erf", "T.erf(x)"),
    Case("float64 exp", "T.exp(x64)", "np.exp(x64)"),
    Case("transposed exp", "T.exp(x.T)", "np.exp(x.T)"),
    Case("sum", "x.sum()", "x.sum()"),
    Case("float16 sum(1)", "h.sum(1)"),
    Case("float64 sum(0)", "x64.sum(0)", "x64.sum(0)"),
    Case("logsumexp(1)", "x.logsumexp(1)"),
    Case("sum(0)", "x.sum(0)", "x.sum(0)"),
    Case("sum(1)", "x.sum(1)", "x.sum(1)"),
    Case("var", "x.var()", "x.var(ddof=1)"),
    Case("amax(1)", "x.amax(1)", "x.max(1)"),
    Case("argmax", "x.argmax()", "x.argmax()"),
    Case("cumsum(1)", "x.cumsum(1)", "x.cumsum(1)"),
    Case(
        "softmax(1)",
        "x.softmax(1)",
        "(e := np.exp(x - x.max(1, keepdims=True))) / e.sum(1, keepdims=True)",
    ),
)

_TALL_CASES = ("broadcast add", "exp", "sum(0)", "sum(1)", "amax(1)", "logsumexp(1)", "softmax(1)")
_TALL = tuple([case for case in _LARGE if case.name in _TALL_CASES])

# These call the functions in `chains.py`.
_CHAINS = (
    Case("GELU", "gelu(x)"),
    Case("GELU by tanh", "tanh_gelu(x)"),
    Case("gated SiLU", "gated(x, y)"),
    Case("Black-Scholes", "black_scholes(p, q, r)"),
    Case("float64 Black-Scholes", "black_scholes(p64, q64, r64)"),
    Case("Adam step", "adam(x, y, z, p)"),
    Case("logistic loss", "logistic_loss(x, y)"),
    Case("layer norm", "layer_norm(x, row)"),
    Case("softmax", "softmax(x)"),
    Case("squared distance", "squared_distance(x, y)"),
)
_EAGER_PEERS = ("torch", "numpy", "no loops", "copy")
_COMPILED_PEERS = ("torch", "torch.compile", "jax", "copy")

_PRODUCTS = (
    Case("float32", "x @ y", "x @ y"),
    Case("transposed", "x @ y.T", "x @ y.T"),
    Case("batch by matrix", "x.view(8, 64, 512) @ y", "x.reshape(8, 64, 512) @ y"),
    Case(
        "batched",
        "x.view(16, 256, 64) @ y.view(16, 64, 256)",
        "x.reshape(16, 256, 64) @ y.reshape(16, 64, 256)",
    ),
    Case(
        "batched, small",
        "x.view(64, 64, 64) @ y.view(64, 64, 64)",
        "x.reshape(64, 64, 64) @ y.reshape(64, 64, 64)",
    ),
    Case("float16", "h[:64] @ h", "h[:64] @ h"),
    Case("bfloat16", "b[:64] @ b", "(b[:64] @ b).astype(b.dtype)"),
)

SIZE_SUITES = (
    Suite("64K elements", (256, 256), _LARGE, peers=_EAGER_PEERS),
    Suite("4M elements", (2048, 2048), _LARGE, peers=_EAGER_PEERS),
    Suite("16M elements", (4096, 4096), _LARGE, peers=_EAGER_PEERS),
    Suite("tall (1M, 4)", (1 << 20, 4), _TALL, peers=_EAGER_PEERS),
)
COMPILED_SUITES = (
    Suite("compiled, 4M", (2048, 2048), _CHAINS, peers=_COMPILED_PEERS),
    Suite("compiled, 16M", (4096, 4096), _CHAINS, peers=_COMPILED_PEERS),
    Suite("compiled, tall (1M, 4)", (1 << 20, 4), _CHAINS[-3:], peers=_COMPILED_PEERS),
)
PRODUCT_SUITES = (Suite("matrix products", (512, 512), _PRODUCTS, uses_blas=True),)

CUDA_SUITES = (
    Suite("64M elements", (8192, 8192), _LARGE, peers=_EAGER_PEERS),
    Suite("compiled, 64M", (8192, 8192), _CHAINS, peers=_COMPILED_PEERS),
)
