"""What the plugin says. Each line marked `# error:` gets one line, which holds that text."""

from typing import TypeVar

import numpy as np

import tensorkit as tk
import tensorkit.nn.functional as nn
from tensorkit import DType, Float32, Floating, Promoted, Tensor

A = TypeVar("A", bound=DType)
B = TypeVar("B", bound=DType)
F = TypeVar("F", bound=Floating)

f, d, i, m = tk.ones(2), tk.ones(2).double(), tk.arange(2), tk.ones(2).bool()


def refusals() -> None:
    nn.linear(f, d)  # error: linear needs operands of one dtype, got float32 and float64
    (f @ d).sum().item()  # error: matmul needs operands of one dtype, got float32 and float64
    i.requires_grad_()  # error: requires_grad_ needs a floating or complex tensor
    i.softmax(0)  # error: softmax needs a floating tensor, got int64
    f - True  # error: [dtype]
    -m  # error: neg needs
    f & f  # error: bitwise_and needs a bool or integer tensor, got float32 and float32
    1 < f.cfloat()  # noqa: SIM300  # error: needs a real tensor
    f.imag  # error: imag needs a complex tensor, got float32
    f.masked_fill(i, 0)  # error: needs a bool tensor for mask, got int64; compare it
    nn.one_hot(f)  # error: one_hot needs an int64 tensor for input, got float32; call .long()
    nn.cross_entropy(f, i.int())  # error: for target, got int32; call .long()
    tk.add(i, i, alpha=0.5)  # error: add cannot use a float as alpha for a result of int64
    tk.where(m, 0.5, f, out=f.cfloat())  # error: into an out tensor of complex64; change out
    tk.zeros(2, dtype=tk.int64, requires_grad=True)  # error: for requires_grad, got int64
    tk.tensor([1, 2], requires_grad=True)  # error: for requires_grad, got int64
    f[f]  # error: indexing needs an int64, int32 or bool tensor, got float32; call .long()
    f[0] = 1j  # error: assignment cannot use a complex as value
    tk.sort(f, out=(d, i))  # error: sort cannot write a result of float32 into an out tensor
    tk.from_numpy(np.ones(2, np.str_))  # error: no dtype for NumPy's
    tk.from_numpy(np.ones(2, np.uint16)).sin()  # error: sin cannot compute with uint16
    tk.ones(2, dtype=tk.float8_e5m2) * 2  # error: which only stores values; call .float()
    tk.ones(2) * tk.ones(2).to(tk.uint16)  # error: mul cannot compute with uint16
    tk.cat([tk.ones(2), tk.ones(2, dtype=tk.uint64)])  # error: cat cannot mix uint64
    tk.rand(2, dtype=tk.uint32)  # error: rand cannot compute with uint32
    tk.tensor("1")  # error: tensor
    j = i.clone()
    j += 0.5  # error: add_ cannot write a result of float32 in place into a tensor of int64
    j /= 2  # error: use the form that returns a new tensor  [dtype]


def wrong_sorts(maybe: Tensor[Float32] | None) -> None:
    tk.add(f, [1])  # error: add needs a tensor or a number for other, got list[int]; convert it
    f * np.ones(2)  # error: convert it with tk.tensor
    f + "a"  # error: add needs a tensor or a number for other, got str
    tk.sin(maybe)  # error: sin needs a tensor for input, got None
    tk.cat(f)  # error: cat needs a list or tuple of tensors for tensors
    tk.cat([f, 1])  # error
    tk.zeros(2, dtype="float32")  # error: zeros needs a dtype such as tk.float32 for dtype, got str
    f.sum(axes=1)  # error: axes
    f.sum("a")  # error: "sum"
    tk.add(f)  # error: "add"


def spectrum(x: Tensor[F]) -> Tensor[F]:
    y = tk.fft.irfft(tk.fft.rfft(x))
    return y  # error: for F = BFloat16 the result is Float32; convert with .to()  [dtype-mismatch]


def early(a: Tensor[A], b: Tensor[B]) -> tuple[int, Tensor[Promoted[A, B]]]:
    return 1, a / b  # error: for A = Bool, B = Bool the result is Float32, not Bool


def generic(x: Tensor[F], a: Tensor[A]) -> None:
    x @ f  # error: got float16 and float32 (for F = Float16); convert with .to()
    a.mean()  # error: got bool (for A = Bool); pass dtype= or call .float()
    i.scatter_(0, i, x)  # error: scatter_ needs operands of one dtype
    x = x * f  # error: for F = Float16 the result is Float32
    spectrum(i)  # error: it needs a floating tensor, got int64; call .float()  [dtype]


def single(x: Tensor[Float32]) -> None: ...
def family(x: Tensor[Floating]) -> None: ...


def annotations() -> None:
    single(d)  # error: it needs float32, got float64; convert with .to(tk.float32)
    family(f)  # error: use a type variable or TensorOf[Floating]


def ignored(k: float) -> None:
    i.softmax(0)  # type: ignore[dtype]
    f @ d  # type: ignore[dtype]
    i * k  # type: ignore[dtype-scalar]
    single(d)  # type: ignore[dtype-mismatch]
