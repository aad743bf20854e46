"""Edge cases of index tensors, scattering, sorting and searching."""

from tests.edge_cases.registry import kind

kind(
    "index-tensors",
    """
x = T.arange(24).reshape(2, 3, 4); x[0, :, [1, 2]], x[[0, 1], :, [1, 2]], x[:, [0], [1, 2]]
x = T.arange(24).reshape(2, 3, 4); x[[1], None, [2]], x[[1], ..., [2]], x[..., [[0], [3]]], x[[]]
x = T.arange(6).reshape(2, 3); x[True], x[False], x[0, True], x[True, [0, 1]], x[T.tensor(True)]
x = T.arange(6).reshape(2, 3); x[[True, False]], x[:, np.array([2, 0])], x[range(2), range(2)]
x = T.arange(6).reshape(2, 3); x[[[0, 1], [1, 0]]], x[(0, 1),], x[np.array([True, False])]
x = T.arange(24).reshape(2, 3, 4); x[x[:, :, 0] > 8], x[:, x[0] > 9], x[[True, False], [1]]
T.tensor(3)[T.tensor(True)], T.tensor(3)[None][[0, 0]], T.zeros(0, 2)[[]], T.zeros(2, 0)[[1]]
x = T.arange(3); x[[0, 1]].add_(5); x[x > 0].zero_(); x
T.arange(3)[T.tensor([0, 3])]
T.arange(3)[[-4]]
T.arange(3)[T.tensor([0.0])]
T.arange(3)[T.tensor([True, False])]
T.ones(3, 3)[[0, 1], [0, 1, 2]]
T.ones(3)[[0], [0]]
x = T.zeros(2, 2, 3); x[0, :, [0, 2]] = T.tensor([[1.0, 2.0], [3.0, 4.0]]); x
x = T.zeros(2, 3, 2); x[[0, 1], :, [1, 0]] = T.arange(6.0).reshape(2, 3); x
x = T.zeros(2, 3, 2); x[:, [[0], [2]], [0, 1]] = T.arange(8.0).reshape(2, 2, 2); x
x = T.zeros(3); x[[0, 0, 2]] += 1; x[x == 0] = T.tensor([[7.0]]); x[False] = 9; x
x = T.zeros(2, 3); x.T[[2], [0]] = 1; x[1][[True, False, True]] = 2; x
x = T.arange(4); x[[1, 2, 3]] = x[:3].clone(); x[x[:2].clone()] = 8; x
x = T.zeros(3); x[[0, 1]] = T.ones(3); x
x = T.zeros(3); x[[0, 3]] = 1; x
x = T.zeros(3).byte(); x[[0]] = 300; x
T.gather(T.arange(3), 0, T.tensor([-1]))
T.arange(3).index_select(0, T.tensor([-1]))
T.arange(3).take(T.tensor([3]))
T.zeros(3).index_add(0, T.tensor([3]), T.ones(1))
T.zeros(2, 3).scatter(1, T.tensor([[2]]), T.tensor([[5.0, 6.0], [7.0, 8.0]]))
T.ones(3).scatter(0, T.tensor([1, 1]), 3, reduce="multiply")
T.ones(2).scatter(0, T.tensor([0]), value=2)
T.zeros(2).scatter_reduce(0, T.tensor([0, 0]), T.tensor([nan, 1.0]), "amax")
x = T.zeros(3, 2); x.T.index_add_(1, T.tensor([2, 2]), T.ones(2, 2)); x
T.zeros(2).index_put((T.tensor(1),), T.tensor(2.0), accumulate=True)
T.masked_select(T.arange(4).reshape(2, 2), T.tensor([True, False]))
T.zeros(3).masked_scatter(T.ones(3).bool(), T.ones(2))
T.tensor([nan, -0.0, 0.0, 1e-40]).nonzero()
""",
)
kind(
    "sorting",
    """
T.argsort(T.tensor([0, 3, 255], dtype=T.uint8), descending=True)
T.sort(T.tensor([1.0, nan, 3.0, nan, 1.0]), descending=True)
T.sort(T.tensor([1.0, nan, -inf, 0.5]).bfloat16())
T.topk(T.tensor([-128, 5, 0], dtype=T.int8), 1)
x = (T.arange(600) * 7 % 601).view(2, -1); *x.topk(3), *x.T.topk(2, 0, False), *x.kthvalue(4)
x = T.arange(100.0); x[5] = nan; *x.topk(2), *x.topk(2, largest=False), *x.topk(0)
T.searchsorted(T.tensor([1.0, 2.0, 2.0]), T.tensor([[nan, 2.0], [-inf, inf]]), side="right")
T.searchsorted(T.tensor([[1.0, 2.0], [0.0, 5.0]]), T.tensor([[nan, 2.0], [0.0, 6.0]]))
T.searchsorted(T.tensor([3, 1, 2]), T.tensor([2]), sorter=T.tensor([1, 2, 0]))
T.isin(T.tensor([nan, 1.0, -0.0]), T.tensor([nan, 0.0])), T.isin(T.ones(2), T.zeros(0))
T.bincount(T.zeros(0).long(), minlength=2), T.bincount(T.tensor([1]).byte())
T.bincount(T.tensor([-1]))
T.tensor([True, True, False]).diff(), T.tensor([3, 1]).byte().diff(), T.arange(3).diff(5)
""",
)
