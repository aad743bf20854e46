"""Every deliberate difference from PyTorch on the CPU, each with its reason and an example.

`test_differences.py` checks that an example gives what `ours` gives. The oracle suite checks that
PyTorch's answer is another, and `oracle/amendments.py` works out ours for all other inputs.
"""

from typing import NamedTuple


class Difference(NamedTuple):
    reason: str
    # A program whose last line is an expression.
    example: str
    # An expression for what tensorkit gives, or the built-in exception that it raises.
    ours: str | type[Exception]


DIFFERENCES = {
    # So that a result's dtype follows from the static types alone.
    "rank": Difference(
        "Rank never decides a dtype, except under tk.promotion('torch').",
        "T.ones(1) + T.tensor(1.0, dtype=T.float64)",
        "T.tensor([2.0], dtype=T.float64)",
    ),
    "refusal by dtype": Difference(
        "A refused dtype is refused at every shape. PyTorch lets some empty and 0-dim tensors by.",
        "T.zeros(0, 2, dtype=T.int64).softmax(1)",
        NotImplementedError,
    ),
    "NumPy scalars": Difference(
        "np.bool_ counts as bool and np.complex64 as complex. PyTorch reads both as floats.",
        "T.tensor([1]) + np.True_",
        "T.tensor([2])",
    ),
    "complex fill": Difference(
        "A complex scalar never fills a real tensor, whatever its value.",
        "T.zeros(1).fill_(1 + 0j)",
        RuntimeError,
    ),
    "mask dtype": Difference(
        "`where` needs a bool mask. PyTorch still takes uint8, with a warning.",
        "T.where(T.ones(1, dtype=T.uint8), 1, 2)",
        RuntimeError,
    ),
    "out dtypes": Difference(
        "Each op has one rule for the dtype of `out`, where PyTorch's varies by overload. abs, "
        "all, any, max and min need the result's dtype; clamp, lerp, ldexp, logsumexp, std and "
        "var take any that can_cast allows.",
        "T.all(T.ones(1), out=T.empty(0, dtype=T.uint8))",
        RuntimeError,
    ),
    "out as dtype": Difference(
        "For an op that has `dtype=`, `out` always stands for it.",
        "T.mean(T.tensor([1j, 2]), out=T.empty(0))",
        "T.tensor(1.0)",
    ),
    # More is accepted.
    "missing kernel": Difference(
        "Where PyTorch only lacks a CPU kernel, the op's rule applies: most of complex32, float16 "
        "polar, the half nuclear norm, bool abs, pow, clamp, cumsum, cumprod and ldexp, and "
        "nansum and nanmean with a bool or complex dtype=.",
        "T.tensor([3 + 4j]).chalf().sum()",
        "T.tensor(3 + 4j).chalf()",
    ),
    "out everywhere": Difference(
        "An op that has `out=` has it in every overload.",
        "T.sum(T.ones(2), out=T.empty(0))",
        "T.tensor(2.0)",
    ),
    "two scalars": Difference(
        "An op that takes a scalar on either side takes one on both.",
        "T.pow(2, 3)",
        "T.tensor(8)",
    ),
    "prod dims": Difference(
        "`prod` reduces several dimensions, as `sum` does.",
        "T.full((2, 2), 2).prod((0, 1))",
        "T.tensor(16)",
    ),
    "bool alpha": Difference(
        "`alpha` may be a bool, which checkers accept wherever they accept an int.",
        "T.add(T.ones(1), 2, alpha=True)",
        "T.tensor([3.0])",
    ),
    "numpy of half": Difference(
        "`.numpy()` gives bfloat16 and complex32 in the dtypes of ml_dtypes.",
        "T.ones(1).bfloat16().numpy().dtype.name",
        "'bfloat16'",
    ),
    "negative strides": Difference(
        "`from_numpy` shares a reversed array.",
        "T.from_numpy(np.arange(2)[::-1])",
        "T.tensor([1, 0])",
    ),
    "absolute_": Difference(
        "`absolute_` is a function too, as `abs_` is.",
        "T.absolute_(T.tensor([-1]))",
        "T.tensor([1])",
    ),
    "typed checks": Difference(
        "`has_dtype` and `expect` are tensorkit's own.",
        "T.has_dtype(T.ones(1).expect(T.float32), T.int8)",
        "False",
    ),
    # Less is accepted, because it hides mistakes.
    "mixed devices": Difference(
        "Mixing devices is always an error, even for a 0-dim tensor on the CPU.",
        "",  # It needs a GPU: see test_devices.py.
        RuntimeError,
    ),
    "out shape": Difference(
        "An `out` of the wrong shape is an error unless it is empty. PyTorch warns and resizes.",
        "T.neg(T.ones(2), out=T.ones(3))",
        RuntimeError,
    ),
    "array operands": Difference(
        "A NumPy array is not an operand, as NumPy's promotion would then decide the dtype.",
        "T.ones(1) * np.ones(1)",
        TypeError,
    ),
    "read-only arrays": Difference(
        "A tensor over a read-only array is read-only. PyTorch warns, then writes.",
        "a = np.ones(1); a.flags.writeable = False; T.from_numpy(a).add_(1)",
        RuntimeError,
    ),
    "empty median": Difference(
        "An empty integer tensor has no median. PyTorch converts NaN to some integer.",
        "T.zeros(0, dtype=T.int64).median()",
        IndexError,
    ),
    # Other values.
    "round once": Difference(
        "Half precision computes in float32 and rounds once. PyTorch rounds on the way in add and "
        "sub with alpha, scalar / tensor, addcmul, pow, logit, mvlgamma, nanmean, log_softmax, "
        "linspace and logspace.",
        "T.tensor([60000.0, 60000.0]).half().nanmean()",
        "T.tensor(60000.0).half()",
    ),
    "ldexp": Difference(
        "`ldexp` promotes first and never forms the power of two, which could round or overflow.",
        "T.ldexp(T.tensor([0]), T.tensor([200]))",
        "T.tensor([0.0])",
    ),
    "polygamma": Difference(
        "`polygamma` is infinite at its poles and accurate near them, and is 0 at infinity.",
        "T.polygamma(1, T.tensor([-2.0]))",
        "T.tensor([math.inf])",
    ),
    "complex powers": Difference(
        "A complex number to the power 0 is 1, and a NaN exponent gives NaN.",
        "T.tensor([0j]) ** T.tensor([0j])",
        "T.tensor([1 + 0j])",
    ),
    "complex infinities": Difference(
        "add, sub, pow and logaddexp may give a complex infinity or 0 where PyTorch has NaN.",
        "(T.tensor([1j]) + T.tensor([complex(inf, 1)])).imag",
        "T.tensor([2.0])",
    ),
    "complex branch": Difference(
        "The imaginary part of a complex logcumsumexp may differ by a multiple of 2 pi.",
        "T.tensor([1 + 0j, 0.5 + 20j, 1.2 + 20j, 0j]).logcumsumexp(0)[2].imag.round()",
        "T.tensor(20.0)",
    ),
    "gcd sign": Difference(
        "`gcd` stays positive when one operand is the dtype's smallest value.",
        "T.gcd(T.tensor([-127], dtype=T.int8), T.tensor([-128], dtype=T.int8))",
        "T.tensor([1], dtype=T.int8)",
    ),
    "igamma": Difference(
        "`igamma` and `igammac` give NaN if an operand is NaN, and keep float64's accuracy for "
        "large, nearly equal operands.",
        "T.igamma(T.tensor([math.nan]), T.zeros(1))",
        "T.tensor([math.nan])",
    ),
    "infinite mean": Difference(
        "The mean from `var_mean` and `std_mean` is that of `mean`, for infinities too.",
        "T.var_mean(T.tensor([math.inf, 1.0]))[1]",
        "T.tensor(math.inf)",
    ),
    "unsorted": Difference(
        "In `mode` and `unique(dim=)`, NaN sorts last, and `mode` gives the last index. PyTorch's "
        "answers there depend on its sorting algorithm.",
        "T.tensor([math.nan, 1.0, 0.0]).mode().values",
        "T.tensor(0.0)",
    ),
    "signed zero": Difference(
        "A zero from a tie (maximum, minimum, clamp, relu) or from remainder, erfinv or a scan "
        "has the sign that NumPy or SciPy gives it.",
        "T.remainder(T.zeros(1), -1.5).signbit()",
        "T.tensor([True])",
    ),
    "conj": Difference(
        "`conj` copies. There are no lazily conjugated views.",
        "z = T.tensor([1j]); z.conj().zero_(); z",
        "T.tensor([1j])",
    ),
    # Not offered.
    "storage options": Difference(
        "There is no memory_format, layout, pin_memory, names or requires_grad argument.",
        "T.zeros(1, pin_memory=False)",
        TypeError,
    ),
    "in-place shapes": Difference(
        "There is no squeeze_, unsqueeze_, transpose_ or t_, nor transpose's other names.",
        "T.ones(1, 2).t_()",
        AttributeError,
    ),
    "basic indexing": Difference(
        "An index is made of ints, slices, None and an ellipsis, never of lists or masks.",
        "T.arange(3)[[0, 2]]",
        IndexError,
    ),
}
