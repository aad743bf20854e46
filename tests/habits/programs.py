"""Programs in PyTorch's second spellings. The last line of each is true, in PyTorch too."""

_SETUP = """\
F = T.nn.functional
x = T.arange(6.0).reshape(2, 3)
w = T.tensor([1.0, 2.0, 3.0], requires_grad=True)
image = T.arange(120.0).reshape(2, 3, 4, 5)
last = image.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)
"""

_PROGRAMS = """
x.sum(axis=0, keepdims=True).tolist() == [[3, 5, 7]]
x.mean(axis=None).item() == 2.5 and x.size(axis=1) == 3
T.cat([x, x], axis=1).shape == (2, 6) and x.squeeze(axis=0).shape == (2, 3)
x.gather(axis=1, index=T.tensor([[2], [0]])).tolist() == [[2], [3]]
[x.sum(axis=axis).shape for axis in [0] * 9 + [1]][-1] == (2,)

[T.zeros(1, dtype=t).dtype for t in (bool, int, float)] == [T.bool, T.int64, T.float64]
x.to(complex).dtype == T.complex128 and x.to("cpu", int).dtype == T.int64
T.tensor([1], dtype=float).dtype == T.as_tensor([1], dtype=float).dtype == T.float64
x.sum(dtype=float).dtype == T.arange(2, dtype=float).dtype == x.long().view(float).dtype
T.finfo(float).bits == T.iinfo(int).bits == 64 and T.promote_types(int, bool) == T.int64
T.nn.Linear(1, 1, dtype=float).weight.dtype == T.nn.Linear(1, 1).to(float).weight.dtype == T.float64
T.nn.Linear(1, 1).type(T.DoubleTensor).weight.dtype == F.softmax(x, 0, dtype=float).dtype
T.nn.Conv2d(3, 2, 2).to(memory_format=T.channels_last)(last).is_contiguous(memory_format=T.channels_last)
p = T.nn.Parameter(T.Tensor(2, 3)); p.shape == (2, 3) and isinstance(p, T.FloatTensor)
T.get_default_dtype() == T.float32 and x[T.newaxis].shape == (1, 2, 3)

T.equal(T.Tensor([1, 2]), T.tensor([1.0, 2.0])) and T.Tensor((1, 2)).dtype == T.float32
[T.Tensor(*a).shape for a in ((), (2,), (2, 3), (x.shape,))] == [(0,), (2,), (2, 3), (2, 3)]
T.Tensor(size=(2, 1)).shape == (2, 1) and T.Tensor([[x[0, 2]]]).tolist() == [[2]]
a = np.ones(2, "f"); T.Tensor(a).zero_(); T.FloatTensor(np.ones(1)).dtype == x.dtype and not a.any()
T.Tensor(x.long()).dtype == T.int64 and T.Tensor(w).requires_grad
T.LongTensor([1.5, 2]).tolist() == [1, 2] and type(T.LongTensor(2)) is T.Tensor
T.ByteTensor(1).dtype == T.uint8 and T.DoubleTensor.dtype == T.float64
isinstance(x, T.FloatTensor) and not isinstance(x, (T.LongTensor, T.cuda.FloatTensor))
isinstance(x > 0, T.BoolTensor) and not isinstance([1.0], T.FloatTensor)
Sub = type("Sub", (T.Tensor,), {}); type(Sub([1, 2])) is Sub and Sub(2, 3).shape == (2, 3)
x.long().new(2, 1).dtype == T.int64 and x.new().shape == (0,) and x.new([1]).tolist() == [1]
[y.type() for y in (x, x.bfloat16())] == ["torch.FloatTensor", "torch.BFloat16Tensor"]
x.type(T.float64).dtype == x.type("torch.DoubleTensor").dtype == x.type(T.DoubleTensor).dtype
x.type(x.type()) is x and w.type(T.float64).requires_grad and x.int().type(T.Tensor).dtype == x.dtype

(x.nelement(), x.ndimension(), x.nbytes, x.itemsize, x.get_device()) == (6, 2, 24, 4, -1)
[y.storage_offset() for y in (x, x[1], x[1].detach()[1:], x[1] + 1)] == [0, 3, 4, 0]
x[1].data_ptr() - x.data_ptr() == 12 and x.is_cpu and not x.is_sparse
y = w * 2; before = y.retains_grad; y.retain_grad(); y.retains_grad and not before
y = w.sin(); y.grad_fn is y.grad_fn and y.cos().grad_fn.next_functions == ((y.grad_fn, 0),)

f = T.no_grad(lambda v: v * 2); not f(w).requires_grad and T.is_grad_enabled()
T.no_grad(T.enable_grad(lambda v: v * 2))(w).requires_grad
not T.inference_mode(lambda v: v * 2)(w).requires_grad
T.no_grad(T.inference_mode(False)(lambda v: v * 2))(w).requires_grad
f = T.set_grad_enabled(False)(lambda v: v * 2); T.is_grad_enabled() and not f(w).requires_grad
T.set_grad_enabled(False); y = w * 2; T.set_grad_enabled(True); not y.requires_grad
T.autograd.backward([w.sum(), w * w], [None, T.ones(3)]); w.grad.tolist() == [3, 5, 7]

state = T.get_rng_state(); a = T.rand(3); T.set_rng_state(state); T.equal(a, T.rand(3))
T.random.manual_seed(5); T.cuda.manual_seed_all(5); T.cuda.empty_cache(); T.initial_seed() == 5

x.T.contiguous(memory_format=T.contiguous_format).stride() == (2, 1)
image.contiguous(memory_format=T.channels_last).stride() == last.stride() == (60, 1, 15, 3)
last.contiguous(memory_format=T.channels_last) is last and last.to(memory_format=T.channels_last) is last
[y.is_contiguous(memory_format=T.channels_last) for y in (x, image, last)] == [False, False, True]
T.equal(image.to(T.float64, memory_format=T.channels_last), image.double())
last.to(memory_format=T.contiguous_format).stride() == image.stride()
x.T.clone(memory_format=T.contiguous_format).stride() == (2, 1)
y = last.clone(memory_format=T.channels_last); y.stride() == last.stride() and y is not last
T.zeros_like(x.T, memory_format=T.preserve_format).stride() == (1, 3)
T.rand_like(x.T, memory_format=T.contiguous_format, requires_grad=True).is_leaf
T.empty(2, 3, 4, 5, 6, memory_format=T.channels_last_3d).stride() == (360, 1, 90, 18, 3)
image.half(memory_format=T.channels_last).stride() == last.stride()
image.requires_grad_().contiguous(memory_format=T.channels_last).sum().backward(); image.grad.all()
T.zeros(2, layout=T.strided, pin_memory=False).to("cpu", non_blocking=True).tolist() == [0, 0]

a = T.ones(2, 5, 4, 3).transpose(1, 2); F.scaled_dot_product_attention(a, a, a).stride() == a.stride()
a = T.ones(2, 5, 4, 3).transpose(1, 2); F.scaled_dot_product_attention(a, a, a, None, 0.5).is_contiguous()
all(y.masked_fill(y > 1, 0).is_contiguous() for y in [x[:, :2]] * 20 + [x.T, image.mT] * 20)
(2**x.T).is_contiguous() and F.logsigmoid(x.T).is_contiguous() and not (x.T**2).is_contiguous()
F.conv2d(last, T.ones(2, 3, 1, 1)).is_contiguous(memory_format=T.channels_last)
F.max_pool2d(last, 2).is_contiguous(memory_format=T.channels_last)
T.einsum("bij,jk->kib", image[0], T.ones(5, 2)).is_contiguous()
T.einsum("ij,j,kj->ki", x, x[0], x).is_contiguous()

s = x.shape; [(s + (3,)).numel(), ((4,) + s).numel(), (s * 2).numel()] == [18, 24, 36]
"""

PROGRAMS = {line: _SETUP + line for line in _PROGRAMS.splitlines() if line}
