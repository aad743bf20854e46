"""Edge cases of pointwise ops, reductions, creation and basic views."""

from tests.edge_cases.registry import EDGE_CASES, kind
from tests.inputs import COMPLEXES, DTYPES, FLOATS, INTEGERS

kind(
    "promotion",
    """
T.tensor([1, 2, 3]) + T.tensor([0.5, 0.5, 0.5])
T.tensor([1, 2, 3], dtype=T.int32) * 0.5
T.tensor([1, 2], dtype=T.int32) + T.tensor([0.5, 1.5], dtype=T.float16)
T.tensor([2, 200]).byte().sqrt(), T.tensor([12]).char().exp(), T.tensor([True]).sin()
T.where(T.tensor([True, False]), 1.0, 0)
T.tensor([16777217]) == T.tensor([16777216.0])
T.tensor([2049]) == T.tensor([2048.0]).half()
T.tensor([0.5]).bfloat16().erf(), T.tensor([0.5]).half().sigmoid(), T.tensor([4]).lgamma()
T.tensor([True]) + True, T.tensor([True]) + 1, T.tensor([True]) * 1.5
T.add(2, 3), T.mul(2, 0.5), T.div(1, 2)
""",
)
kind(
    "python-scalars",
    """
T.tensor([1.0, 2.0]) * np.float64(0.5), np.float64(0.5) * T.tensor([1.0, 2.0])
np.int64(3) - T.tensor([1]).char(), np.float32(2) ** T.tensor([3]), np.int8(1) < T.tensor([2])
T.tensor([1]).char() + np.uint16(300), T.tensor([1]) * np.float16(2), T.ones(1) * np.complex128(1j)
T.tensor([60000.0]).half() / 100000, T.tensor([2.0**-14]).half() * 100000
T.tensor([0.1]).half() == 0.1, T.tensor([0.1]) == 0.1, T.tensor([0.1]).bfloat16() > 0.1
T.add(T.tensor([1, 2]), T.tensor([1, 2]), alpha=0.5)
T.add(T.ones(1), T.ones(1), alpha=1j)
T.add(T.ones(1), T.ones(1), alpha=T.tensor(2.0))
T.tensor([1, 2]).masked_fill(T.tensor([True, False]), 2.7)
T.tensor([1, 2]).masked_fill(T.tensor([True, False]), T.tensor(2.7))
T.tensor([1]).byte() + 300, T.tensor([1]).byte() - 2, T.tensor([1]).byte() * -1
T.tensor([44]).byte() == 300, T.tensor([255]).byte() == -1, T.tensor([5]).char() < 1000
T.tensor([1]) + 2**63
T.tensor([1]) + 2**64
T.tensor([1]).byte().clamp(0, 300)
T.tensor([1]).byte().fill_(300)
T.tensor([1]).byte().fill_(-1)
T.tensor([1]).fill_(nan)
T.ones(2).half().fill_(1e6)
T.ones(1).fill_(1e300)
T.ones(1) * 1e300, T.ones(1).half() + 1e6
T.where(T.tensor([True]), 300, T.tensor([1]).char())
T.tensor([1.0, 5.0]).clamp(3, 2), T.tensor([1.0]).clamp(nan, 2)
""",
)
kind(
    "creation-and-casts",
    """
T.tensor([1.5, 2]), T.tensor([1j]), T.tensor([]), T.tensor([True, 2]), T.tensor([[], []])
T.tensor(range(3)), T.tensor(((1, 2), [3, 4])), T.tensor(np.float64(1)), T.tensor(np.int8(1))
T.tensor([np.float64(1), 2.0]), T.tensor([np.int8(1), np.int16(2)]), T.tensor([np.int8(1), 2])
T.tensor([np.ones(2, np.int8), np.zeros(2, np.int8)]), T.tensor([np.ones(2), [1, 2]])
T.tensor([T.tensor(1), T.tensor(2.5)]), T.tensor([T.tensor([1]), T.tensor([2])])
T.tensor([1.9, -1.9], dtype=T.int32), T.tensor([0.5, 0, 2], dtype=T.bool)
T.tensor([2**53 + 1]), T.tensor([2**53 + 1, 0.5], dtype=T.int64), T.tensor([2**70], dtype=T.float32)
T.tensor([1e6, 0.1], dtype=T.float16), T.tensor([1e300]), T.tensor([0.1, 257], dtype=T.bfloat16)
T.tensor([2**63])
T.tensor([300], dtype=T.uint8)
T.tensor([300.0], dtype=T.uint8)
T.tensor([-1], dtype=T.uint8)
T.tensor([nan], dtype=T.int64)
T.tensor([1j], dtype=T.float32)
T.tensor([[1, 2], [3]])
T.tensor("ab")
T.tensor([None])
T.arange(1000, 1001, 0.1, dtype=T.float32)
T.arange(0, 1, 0.1), T.arange(0), T.arange(5, 5), T.arange(2**53, 2**53 + 3), T.arange(1.0)
T.arange(0.5, 4, dtype=T.int32), T.arange(0, 3, 1.5, dtype=T.int64), T.arange(end=3)
T.arange(T.tensor(3)), T.arange(250, 260, dtype=T.uint8), T.arange(254, 260, dtype=T.bfloat16)
T.arange(0, 5, 0)
T.arange(0, 5, -1)
T.arange(inf)
T.linspace(-3, 3, 5, dtype=T.int64), T.linspace(0, 1, 0), T.linspace(0.1, 0.7, 7)[-1] == 0.7
T.linspace(0, 1, -1)
T.logspace(-2, 2, 5, base=2), T.eye(0), T.eye(3, 0), T.eye(4, 1)
T.eye(-1)
T.zeros(-1)
T.zeros(2.0)
T.zeros(size=(2,)), T.ones(T.ones(2, 3).shape), T.zeros(np.int64(2)), T.zeros(T.tensor(2))
T.tensor([-2.7, 2.7, -0.5]).int(), T.tensor([0.5, 0.0, nan]).bool(), T.tensor([300, -1]).byte()
T.tensor([1j, 0j, 2 + 0j]).bool(), T.tensor([1.5 + 2j]).long(), T.tensor([1j]).chalf().bool()
T.tensor([2049, 70000]).half(), T.tensor([257, 259]).bfloat16(), T.tensor([1e6 + 1j]).chalf()
T.from_numpy(np.array([1, 2], dtype=">i4"))
T.from_numpy([1])
a = np.arange(3.0); a.flags.writeable = False; x = T.tensor(a); x += 1; x
a = np.arange(3); T.from_numpy(a).add_(1); T.as_tensor(a).add_(1); T.tensor(a).add_(1); a
x = T.zeros(2); x.numpy()[0] = 1; x
T.from_numpy(np.ones(2, np.longlong)) + T.tensor([1, 2]), T.from_numpy(np.array(2.0))
""",
)
kind(
    "integer-arithmetic",
    """
T.tensor([4, 5]) // T.tensor([2, 0])
T.tensor([4, 5]) % 0
T.fmod(T.tensor([4, 5]), 0)
T.div(T.tensor([4]), T.tensor([0]), rounding_mode="trunc")
T.tensor([4]).byte() // 256
T.zeros(0, dtype=T.int64) // 0
x, y = T.tensor([-7, 7, -7]), T.tensor([2, -2, -2]); x // y, x % y, T.fmod(x, y)
T.div(T.tensor([2**53 + 1, -(2**53) - 3, -7]), T.tensor([1, 1, 2]), rounding_mode="trunc")
T.tensor([2**62 + 1, -(2**62) - 1]).fmod(10)
T.tensor([1.0, -1.0, 1e10]) // 0.1, T.tensor([1.0, -1.0, 1e10]) % 0.1
T.reciprocal(T.tensor([1, 2, 0]))
1 - T.tensor([True, False])
T.tensor([2, 1, -1, -1, 0]) ** T.tensor([-1, -2, -3, -2, -1]), 2 ** T.tensor([-1, 62, 63, 64])
T.tensor([2]) ** -1
T.tensor([3]).byte() ** 300
T.tensor([1, -1]).char() << 8, T.tensor([1, -1]) >> 64, T.tensor([4, -4]) << -1
T.tensor([-128]).char().abs(), -T.tensor([1]).byte(), T.tensor([2**53 + 1]).round()
T.tensor([2**53 + 1]).clamp(0, 2**53), T.tensor([2**53 + 1]) > 2**53
""",
)
kind(
    "reduction-semantics",
    """
x = T.tensor([200, 100]).byte(); x.sum(), x.prod(), x.cumsum(0)
T.tensor([1, 2]).mean()
x = T.tensor([1.0, 2.0, 6.0]); x.var(False), x.var(0), x.var(0, False), x.std(unbiased=False)
x = T.tensor([1.0, 2.0]); x.var(correction=2), x.var(correction=0.5), x.var(correction=-1)
T.tensor([4.0, 1.0, 3.0, 2.0]).median(), T.tensor([4, 1, 3, 2]).median()
T.tensor([[2, 2, 2, 2], [1, 3, 3, 0]]).median(1)
x = T.tensor([2, 0]).byte(); x.any(), x.all()
T.tensor([[1, 5, 5], [7, 7, 2]]).max(1)
x = T.ones(2, 3); x.sum(()), x.all(()), x.amax(()), x.sum(None, True), x.argmax(keepdim=True)
T.ones(2, 3).sum((0, -2))
T.ones(2, 3).sum(2)
T.ones(2, 3).max((0, 1))
T.tensor([1.5, 1.5]).sum(dtype=T.int32), T.tensor([200, 100]).sum(dtype=T.uint8)
T.tensor([[1, 2], [9, 0]]).T.argmax(), T.tensor([[0, 9], [9, 0]]).T.argmax()
x = T.arange(10.0).reshape(2, 5); x.quantile(T.tensor([0.1, 0.5]), 1, True), x.quantile(1)
x = T.arange(4.0); [x.quantile(0.5, interpolation=i).item() for i in ("lower", "midpoint")]
T.arange(4.0).quantile(1.5)
x = T.tensor([[1.0, 2.0], [3.0, 4.0]]); x.norm("nuc"), x.norm("fro"), x.norm(-1), x.norm(0.5, 1)
T.tensor([[1, 2], [0, 5], [1, 2]]).unique(dim=0, return_inverse=True, return_counts=True)
""",
)
kind(
    "accumulation",
    """
x = T.ones(1000, dtype=T.bfloat16); x.sum(), x.mean(), x.nansum(), x.cumsum(0)[-1]
T.ones(3000, 2, dtype=T.float16).sum(0), T.full((3000,), 100.0).half().mean()
T.tensor([300.0, -300.0, 0.0, 0.0, 0.0, 0.0]).half().var()
T.linalg.vector_norm(T.tensor([300.0, 400.0]).half())
T.full((200000, 2), 0.125).sum(0), T.full((200000, 2), 1000.1).var(0)
T.full((200000,), 0.1).cumsum(0)[-1], T.zeros(3000).bfloat16().softmax(0)[0]
T.tensor([3e19, -3e19]).std(), T.zeros(3000).half().logsumexp(0)
""",
)
kind(
    "empty-and-0d",
    """
T.zeros(0).max()
T.zeros(0, 2).argmax(0)
T.logsumexp(T.zeros(2, 0), 1), T.softmax(T.zeros(2, 0), 1), T.zeros(2, 0).prod(1)
T.tensor(3.0).sum(1)
x = T.tensor(3.0); x.cumsum(0), x.softmax(0), x.transpose(0, -1), x.flatten(), x.sum(0, True)
x = T.zeros(3); x[1].add_(5); x
x = T.tensor(1.0); y = x.sin(); y.add_(1); y.view(1).mul_(2); y
x = T.ones(2).sum(); x[...] = 5; x[None].add_(1); x
len(T.tensor(1))
list(T.tensor(1))
bool(T.zeros(0))
bool(T.zeros(2))
T.zeros(2).item()
[int(T.tensor([2.7])), float(T.tensor(2)), complex(T.tensor(1j)), [4, 5][T.tensor(1)]]
[4, 5][T.tensor(1.0)]
T.zeros(0).reshape(-1, 0)
T.zeros(0, 3).reshape(-1, 6), T.zeros(0, 1) + T.zeros(3)
T.zeros(2, 0) + T.zeros(3)
""",
)
kind(
    "nan-and-inf",
    """
x = T.tensor([1.0, nan, 3.0, nan]); x.max(), x.argmax(), x.argmin(), x.median(), x.nanmedian()
T.nan_to_num(T.tensor([nan, inf, -inf]).bfloat16()), T.tensor([nan, 1]).bfloat16().nansum()
T.logsumexp(T.tensor([[-inf, -inf], [inf, 1.0], [1000.0, 1000.0]]), 1)
T.logcumsumexp(T.tensor([-inf, -inf, 0.0, 1000.0]), 0)
T.round(T.tensor([1000.5]).half(), decimals=2)
T.tensor([-inf, 0.0, 1.0]).softmax(0), T.tensor([-inf, -inf]).softmax(0)
T.tensor([nan, nan]).nanmean(), T.tensor([nan, nan]).nanmedian(), T.tensor([nan]).nanquantile(0.5)
x = T.tensor([0.0, -0.0, -0.25]); 1 / x.ceil(), 1 / x.round(), 1 / x.trunc(), 1 / -x, 1 / x.abs()
x = T.tensor([1e-8, -1e-8]); x.tanh() * 1e8, x.expm1() * 1e8, x.log1p() * 1e8, x.sinh() * 1e8
T.tensor([-80.0]).sigmoid().log(), T.tensor([9.0]).erfc().log()
z = T.tensor([complex(inf, 1), complex(1, -inf), complex(nan, inf)]); z.isinf(), z.isfinite()
z = T.tensor([complex(inf, 1), complex(nan, -inf)]); z.abs(), z.nan_to_num(), z.angle()
T.complex(T.tensor([1.0]), T.tensor([inf])).real, T.tensor([1, 3, 3, 2]).cummax(0).indices
""",
)
kind(
    "indexing",
    """
x = T.arange(24).reshape(2, 3, 4); x[0, :, 1], x[..., -1], x[None, 1, ..., None], x[:, 5:], x[-9:9]
x = T.arange(6); x[np.int8(2)], x[T.tensor(2)], x[T.tensor(1) : T.tensor(3)], x[: 10**30]
x = T.zeros(2, 2); x[T.tensor(1)].add_(1); x
T.arange(3)[3]
T.arange(3)[-4]
T.arange(3)[0, 0]
T.arange(3)[::-1]
T.arange(3)[1.0]
T.arange(3)[1.0:]
T.tensor(1)[0]
x = T.zeros(2, 3); x[0] = T.ones(1, 1, 3); x[1, 1:] = T.tensor(2); x[:, 0] += 5; x
x = T.zeros(2, dtype=T.int64); x[0] = 2.7; x[1] = T.tensor(-2.7); x
x = T.zeros(2, 3); x[0] = T.ones(2); x
x = T.arange(4); x[1:] = x[:-1]; x
x = T.arange(4); x[:] = x[2]; x
x = T.arange(6); x[::2] = x[1::2]; x
[[row.tolist() for row in T.arange(4).view(2, 2)], 2 in T.arange(3), 2.5 in T.arange(3)]
""",
)
kind(
    "shapes",
    """
T.zeros(2, 1).squeeze(0), T.zeros(1, 2, 1).squeeze((0, 1)), T.tensor(1).squeeze(0)
T.arange(6).reshape(-2, 3)
T.arange(6).reshape(-1, -1)
T.arange(6).reshape(4, -1)
T.ones(2, 3).permute(0, 0)
T.ones(2, 3).unsqueeze(3)
T.ones(2, 3).flatten(1, 0)
T.ones(2, 3, 4).t()
T.ones(2).expand(3)
T.ones(2).expand(-1, 2)
T.ones(1).expand(0), T.ones(2, 1).expand(3, -1, 2)
T.ones(2, 3).size(2)
T.ones(2) + T.ones(3)
""",
)
kind(
    "inplace-and-out",
    """
x = T.tensor([1, 2]).byte(); x += T.tensor([1, -1]); x
x = T.ones(1).half(); x += T.tensor([2.0**-11 + 2.0**-20]); x
x = T.arange(4.0).reshape(2, 2); x += x.T; x
x = T.arange(4.0); x[1:] += x[:-1]; x
x = T.arange(4.0); x[:2] += x[2:]; x *= x; x
x = T.ones(1).expand(3); x += 1; x
x = T.ones(1).expand(3); x.fill_(2); x
x = T.ones(1).expand(3); x.copy_(T.arange(3)); x
out = T.empty(0); T.add(T.ones(2), T.ones(2), out=out); out
x = T.tensor([1.0, 2.0]); T.add(T.tensor([10.0, 20.0]), x, alpha=2, out=x); x
x = T.tensor([1.0, 5.0]); T.clamp(T.tensor([3.0, 3.0]), T.tensor([4.0, 4.0]), x, out=x); x
x = T.tensor([1.0, 2.0]); T.cumsum(x, 0, out=x); x
x = T.tensor([1, 2]); x.mul_(0.5); x
x = T.tensor([1, 2]); x /= 2; x
x = T.ones(2); x += T.ones(2, 2); x
x = T.tensor([1.0, 2.0]); x.gt_(1); x
x = T.tensor([200, 100]).byte(); x.cumsum_(0); x
x = T.ones(1); y = x; y += 1; y **= 3; y //= 3; x
x = T.tensor([-1.0, 1.0]); T.nn.functional.silu(x, inplace=True); x
out = T.empty(0), T.empty(0, dtype=T.int64); T.max(T.eye(2), 1, out=out); out
T.max(T.eye(2), 1, out=T.empty(0))
T.sum(T.ones(2), 0, dtype=T.float64, out=T.empty(0))
""",
)
kind(
    "view-or-copy",
    """
T.arange(6).reshape(2, 3).T.view(6)
x = T.arange(6).reshape(2, 3); x.T.reshape(6).add_(1); x.T.flatten().add_(1); x
x = T.arange(6).reshape(2, 3); x.reshape(6).add_(1); x[:, ::2].view(2, 2, 1).add_(1); x
x = T.zeros(2); x.float().add_(1); x.double().add_(1); x.to(T.float32, copy=True).add_(1); x
x = T.zeros(2); x.to(T.float32, False, True).add_(1); x.to(x, True).add_(2); x
x = T.zeros(2, 2); x.contiguous().add_(1); x.T.contiguous().add_(1); x.detach().add_(1); x
z = T.zeros(2, dtype=T.complex64); z.real.add_(1); z.imag[1] = 2; z
z = T.tensor([1 + 2j, 3 + 4j]).chalf(); z.imag.neg_(); z[1].real.zero_(); z
x = T.ones(2, 3).T; [y.stride() for y in (x.clone(), x.sin(), x.long(), T.zeros_like(x), x + 1)]
x = T.ones(2, 3).long().T; [y.stride() for y in (x.round(), x.nan_to_num(), x.bool().sign())]
x = T.ones(2, 3, 4).permute(2, 1, 0); [x.sum(1).stride() for _ in range(2)]
x = T.ones(2, 3).T; [(x.softmax(0).stride(), x.cumsum(1).stride()) for _ in range(2)]
x = T.ones(1).expand(3); y = x.clone(); y[0] = 5; x, y
x = T.ones(2); copy.deepcopy(x).add_(1); pickle.loads(pickle.dumps(x)).add_(1); x
x = T.ones(2); copy.copy(x).add_(1); x
""",
)
kind(
    "complex",
    """
T.tensor([1 + 1j]) < T.tensor([2 + 0j])
T.sign(T.tensor([3 + 4j]))
T.tensor([1 + 1j, 2 - 1j, 0j]).var()
z = T.tensor([complex(-4, 0.0), complex(-4, -0.0)]); z.sqrt(), z.log(), z.angle()
z = T.tensor([1e-10 + 1e-10j]); z.log1p() * 1e10, z.expm1() * 1e10
z = T.tensor([3e30 + 4e30j]); z.abs(), z.sgn(), z / z
T.logaddexp(T.tensor([-5 - 5j]), T.tensor([-5 + 5j]))
T.tensor([3 + 4j]).abs_()
""",
)

_LIMITS = "bits eps max min resolution smallest_normal tiny dtype"
_TRAITS = "itemsize is_signed is_floating_point is_complex"
EDGE_CASES["edge.dtypes"] = [
    *(f"T.finfo(T.{d}).{name}" for d in (*FLOATS, *COMPLEXES) for name in _LIMITS.split()),
    *(f"T.iinfo(T.{d}).{name}" for d in INTEGERS for name in ("bits", "max", "min", "dtype")),
    *(f"T.{d}.{name}" for d in DTYPES for name in _TRAITS.split()),
    "[T.short, T.int, T.long, T.half, T.float, T.double, T.chalf, T.cfloat, T.cdouble]",
    "[T.finfo().eps, isinstance(T.int8, T.dtype)]",
    "T.finfo(T.int8)",
    "T.iinfo(T.bool)",
    "T.iinfo(T.float32)",
]

# tensorkit gives these answers under `promotion("torch")`.
ZERO_DIM_PROMOTION = "edge.zero-dim-promotion"
EDGE_CASES[ZERO_DIM_PROMOTION] = [
    *(
        f"a, b = T.ones(2, dtype=T.{a}), T.ones((), dtype=T.{b}); "
        "[(a * b).dtype, (b * a).dtype, (a[0] * b).dtype, T.result_type(a, b)]"
        for a in DTYPES
        for b in DTYPES
    ),
    "T.tensor([4]).byte() // T.tensor(256)",
    "T.ones(1).half().clamp(T.tensor(2.0), T.tensor(3).double())",
    "T.where(T.tensor([True]), T.tensor(1).double(), T.ones(1))",
]
