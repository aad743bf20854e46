"""Edge cases of splits, diagonals, repeats and the other shape ops."""

from tests.edge_cases.registry import kind

kind(
    "splits",
    """
T.split(T.arange(6), 2) + T.split(T.arange(6), 4) + T.split(T.arange(6), 7)
T.split(T.arange(6), [1, 2])
T.split(T.arange(6), [7, -1])
T.split(T.arange(6), 0)
T.split(T.arange(6), -1)
T.zeros(0).split(0) + T.zeros(0).split(3) + T.zeros(0).chunk(3) + T.zeros(0).split([])
T.arange(3).split(split_size=2) + T.split(T.arange(3), split_size_or_sections=[1, 2], dim=0)
T.arange(3).split(T.Size([2, 1]))
T.tensor(1).split(1)
T.chunk(T.arange(6), 4)
T.chunk(T.arange(6), 0)
T.tensor_split(T.arange(5), [3, 1, -1, 9])
T.tensor_split(T.arange(8), (2, 3, 3)) + T.tensor_split(T.arange(2), 3)
T.arange(5).tensor_split(T.tensor(2)) + T.arange(5).tensor_split(T.tensor([2]))
T.arange(5).tensor_split(T.tensor([2]).int())
T.arange(5).hsplit(2)
T.arange(4).vsplit(2)
T.zeros(0, 2).unbind()
T.tensor(1).unbind()
T.arange(3).select(0, 3)
T.arange(3).narrow(0, 3, 0), T.arange(3).narrow(0, -2, 2), T.arange(3).narrow(0, T.tensor(1), 1)
T.arange(3).narrow(0, -1, 2)
T.arange(3).narrow(0, 4, 0)
x = T.zeros(5); x.split(2)[1].add_(1); x.chunk(2)[1].add_(2); x.unbind()[0].fill_(7); x
""",
)
kind(
    "shape-views",
    """
x = T.arange(3); x.flip(0).add_(10); x.flip(()).add_(10); x.roll(0).add_(10); x
x = T.arange(3); x.repeat(1).add_(10); x.tile(()).add_(10); x.repeat_interleave(1).add_(10); x
x = T.zeros(2, 2); x.diagonal().fill_(1); x.diag().fill_(2); x.tril(5).fill_(3); x
x = T.zeros(2, 3).bfloat16(); x.diagonal(1).add_(1); x.diagonal(-5).add_(1); x
x = T.ones(2, 3).T; x.flip(0).stride(), x.tril().stride(), x.roll(1, 0).stride()
x = T.zeros(7); x.unfold(0, 2, 2).add_(1); x.unfold(0, 2, 3).add_(2); x
x = T.zeros(8); x.unfold(0, 4, 2)[:, ::3].add_(1); x
x = T.zeros(6); x.unfold(0, 3, 2).fill_(1); x.unfold(0, 3, 1)[1].add_(1); x
x = T.arange(4.0); x[1:].copy_(x.unfold(0, 2, 1).sum(1)); x
x = T.zeros(2); x.unfold(0, 1, 1).expand(3, 2, 1)[0].add_(1); x
T.arange(3).unfold(0, 0, 1), T.arange(3).unfold(0, 2, 2**40), T.tensor(1).unfold(0, 0, 1)
T.arange(3).unfold(0, 4, 1)
x = T.ones(2, 3); y = x.detach(); x.t_().unsqueeze_(0); x[0, 2].add_(1); x, y
x = T.ones(1, 2, 1); x.squeeze_(0); x.swapdims_(0, 1); x
T.ones(2, 2).tril(2**62), T.ones(2, 2).triu(-(2**62)), T.ones(2, 2).diagonal(2**62)
T.tensor([[nan, inf], [inf, nan]]).tril(-1), T.zeros(0, 2**40).triu()
T.zeros(0, 6).unflatten(1, (2, -1)), T.zeros(4, 6).T.unflatten(0, (-1, 2)).stride()
T.zeros(2, 6).unflatten(1, ())
T.zeros(0, 6).unflatten(1, (4, 2))
T.zeros(2, 3).movedim((0, 1), (0,))
T.broadcast_tensors(), T.atleast_1d(), T.broadcast_shapes()
T.broadcast_tensors([T.ones(1), T.ones(2)])
T.broadcast_shapes(2, (3, 1)), T.broadcast_shapes((0,), [1])
T.broadcast_shapes((2,), (3,))
T.broadcast_shapes((-1,))
T.repeat_interleave(T.tensor([2, 0, 1]).int()), T.arange(2).repeat_interleave(T.tensor([2]))
T.arange(2).repeat_interleave(T.tensor([1, -1]))
T.arange(2).repeat_interleave(T.tensor([1, 2, 3]))
T.arange(2).repeat_interleave(T.tensor([1, 2]), output_size=4)
T.arange(4).repeat_interleave(T.full((4,), 2**62 - 1))
T.arange(2).repeat(2**62, 4)
T.arange(2).repeat(-1)
T.zeros(0).repeat(-1)
T.ones([1] * 64).repeat([1] * 63 + [2]).flatten()
""",
)
kind(
    "reinterpreting",
    """
T.tensor([1.0, -2.0]).view(T.int32), T.tensor(1.0).view(dtype=T.int32), T.ones(2).view(size=(1, 2))
T.tensor([1.0, -2.0]).view(T.uint8), T.tensor([1.0, -2.0]).view(T.complex64)
T.tensor([1.0]).view(T.bfloat16), T.ones(2, 3).T.view(T.int32), T.ones(0, 2).view(T.int64)
x = T.zeros(2, 2); x.view(T.int32)[0] = 1065353216; x
T.tensor(1.0).view(T.int16)
T.ones(3).view(T.float64)
T.ones(2, 2).T.view(T.int16)
T.ones(2, 3)[:, :2].view(T.float64)
T.ones(3)[1:].view(T.float64)
z = T.tensor([1 + 2j, 3j]); T.view_as_real(z)[0].neg_(); z
x = T.zeros(2, 2).half(); T.view_as_complex(x)[1] = 1j; x
T.view_as_real(T.tensor([[1j, 2], [3, 4j]]).T), T.view_as_real(T.tensor(1j).expand(2))
T.view_as_complex(T.ones(2, 2).T)
T.view_as_complex(T.ones(2, 3)[:, :2])
T.view_as_complex(T.ones(4))
""",
)
