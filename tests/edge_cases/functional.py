"""Edge cases of `nn.functional`. Each program has it as `F`."""

from tests.edge_cases.registry import kind


def _kind(name, programs):
    kind(name, "\n".join(f"F = T.nn.functional; {line}" for line in programs.strip().splitlines()))


_BATCH = "x = T.arange(12.0).view(2, 2, 3) ** 2; m, v = T.zeros(2), T.ones(2)"
_kind(
    "normalization",
    f"""
{_BATCH}; F.batch_norm(x, m, v, training=True), F.batch_norm(x, m, v, training=True), m, v
{_BATCH}; F.batch_norm(x, m, v, None, None, True, 1.0); F.batch_norm(x, m, v, v, m), m, v
{_BATCH}; F.batch_norm(x.half(), m, v, training=True).dtype, m.dtype
{_BATCH}; F.batch_norm(x[:0], m, v, training=True), m, v
{_BATCH}; F.batch_norm(x[:1, :, :1], m, v, training=True)
{_BATCH}; F.batch_norm(x, None, None)
{_BATCH}; F.batch_norm(x, m, None, training=True)
{_BATCH}; F.batch_norm(x, T.zeros(3), T.ones(3))
F.layer_norm(T.full((1, 7), 1000.1), (7,))
F.layer_norm(T.tensor([60000.0, -60000.0]).half(), (2,))
F.rms_norm(T.tensor([300.0, 400.0]).half(), (2,)), F.rms_norm(T.tensor([0.001]).half(), (1,))
F.normalize(T.zeros(1, 2)), F.cosine_similarity(T.zeros(1, 2), T.ones(1, 2))
F.cosine_similarity(T.tensor([[2.0]]), T.tensor([[3.0, 4.0]]))
F.softplus(T.tensor([-100.0, 1000.0])), F.logsigmoid(T.tensor([-1000.0, 1000.0]))
""",
)
_kind(
    "windows",
    """
F.max_pool1d(T.tensor([[1.0, 1.0, nan, nan, -inf, -inf]]), 2, return_indices=True)
F.max_pool2d(T.tensor([[[0.0, 1.0], [1.0, 0.0]]]), 2, return_indices=True)
F.max_pool2d(-T.ones(1, 2, 2).char(), 2, padding=1)
F.max_pool1d(T.arange(5.0)[None], 2, 2, 1, ceil_mode=True)
F.max_pool1d(T.arange(40.0).sin()[None], 15, 9, 7, 2), F.max_pool2d(T.ones(0, 1, 2, 2), 2)
F.max_pool1d(T.ones(1, 4), 2, padding=2)
F.avg_pool2d(T.arange(30.0).view(1, 5, 6), 3, 2, 1, ceil_mode=True)
F.avg_pool2d(T.arange(240.0).view(1, 12, 20), 11, 10, 5, True, False)
F.avg_pool2d(T.tensor([[[-3, -4]]]), (1, 2)), F.avg_pool2d(T.full((1, 2, 2), 6e4).half(), 2)
F.adaptive_avg_pool2d(T.ones(1, 2, 2), 0), F.adaptive_avg_pool2d(T.ones(0, 1, 2, 2), 3)
F.conv1d(T.arange(5.0)[None], T.tensor([[[1.0, 10.0]]]), padding="same", dilation=3)
F.conv2d(T.ones(0, 1, 3, 3), T.ones(2, 1, 2, 2), T.ones(2))
F.conv2d(T.ones(1, 1, 1), T.ones(1, 1, 1, 1), stride=3, padding=2)
F.conv2d(T.ones(1, 2, 2), T.ones(1, 1, 3, 3))
F.conv_transpose2d(T.ones(1, 2, 2), T.ones(1, 1, 1, 1), stride=2, output_padding=2)
F.pad(T.arange(4), (-1, -1)), F.pad(T.tensor(1), ()), F.pad(T.ones(1).bool(), (1, 0), value=2)
F.pad(T.arange(4), (-5, 3))
F.pad(T.ones(1).byte(), (1, 0), value=300)
F.pad(T.tensor([2**62]), (1, 0), value=2**40 + 1)
F.pad(T.ones(1, 3), (3, 0), "reflect")
F.pad(T.ones(3), (1, 0), "replicate")
F.pad(T.arange(4.0)[None], (-3, 3), "reflect"), F.pad(T.arange(4.0)[None], (-5, 3), "replicate")
""",
)
_ATTEND = "x = T.arange(6.0).view(3, 2); f = F.scaled_dot_product_attention"
_kind(
    "layers",
    f"""
{_ATTEND}; f(x, x, x, T.tensor([[True], [False], [True]]))
{_ATTEND}; f(x, x, x, T.tensor([[0.0], [-inf], [T.finfo(T.float32).min]]))
{_ATTEND}; f(x * 100, x, x), f(x * -100, x + 1, x), f(x, x, x * 1e35)
{_ATTEND}; f(x[:2], x, x, is_causal=True), f(x, x[:2], x[:2], is_causal=True)
{_ATTEND}; f(x, x[:0], x[:0]), f(x[:0], x, x), f(x, x, x, dropout_p=1.0)
{_ATTEND}; k = T.stack([x, -x]); f(x.expand(4, 3, 2), k, k, enable_gqa=True)
{_ATTEND}; f(x, x, x, T.ones(2, 3, 3))
F.cross_entropy(T.tensor([[1000.0, -inf, 0.0]]), T.tensor([2]))
F.cross_entropy(T.zeros(2, 3), T.tensor([-100, -100]))
F.cross_entropy(T.tensor([[nan, 0.0], [0.0, 1.0]]), T.tensor([-100, 1]), label_smoothing=0.5)
F.cross_entropy(T.zeros(0, 3), T.zeros(0).long()), F.cross_entropy(T.zeros(3), T.tensor(1))
F.cross_entropy(T.zeros(1, 3), T.tensor([3]))
F.cross_entropy(T.zeros(1, 3), T.tensor([-1]))
F.cross_entropy(T.zeros(1, 3), T.tensor([1]).int())
F.nll_loss(T.eye(2), T.tensor([156, 1]).byte(), ignore_index=156)
F.binary_cross_entropy_with_logits(T.tensor([-1000.0, 1000.0]), T.ones(2), reduction="none")
F.embedding(T.tensor([-1]), T.ones(2, 2))
w = T.tensor([[3.0, 4.0], [6.0, 8.0]]); F.embedding(T.tensor([1, 1]), w, max_norm=1.0), w
F.embedding(T.zeros(0, 2).long(), T.ones(2, 3)), F.embedding(T.tensor(1), T.eye(2))
F.one_hot(T.tensor([-1]))
F.one_hot(T.zeros(0).long())
F.one_hot(T.zeros(0).long(), 2), F.one_hot(T.tensor(1))
F.linear(T.tensor([[2048.0, 1.0]]).half(), T.ones(1, 2).half(), T.ones(1).half())
""",
)
_SLOPES = "; y, T.autograd.grad(y.sum(), x)"
_KINKS = "x = T.tensor([-inf, -3.0, -1.0, -0.5, 0.0, 0.5, 1.0, 3.0, 6.0, inf], requires_grad=True)"
_ENDS = "x = T.tensor([0.0, 1.0, 0.0, 1.0, 1e-13, 0.5], requires_grad=True)"
_BITS = "t = T.tensor([0.0, 1.0, 1.0, 0.0, 1.0, 0.5])"
_BAGS = "x = T.tensor([[1.0, 5.0], [1.0, 2.0], [inf, nan]], requires_grad=True); i = T.tensor"
_FRAMES = "x = T.arange(24.0).view(4, 2, 3).sin().log_softmax(2).requires_grad_(); i = T.tensor"
_PIXELS = "m = T.arange(6.0).view(1, 1, 2, 3) ** 2"
_POINTS = "x = T.tensor([[[[-1.0, -1.0], [1.0, 0.0], [0.0, 1.0], [3, -1.5]]]], requires_grad=True)"
_ACTIVATIONS = "celu selu mish hardsigmoid hardswish hardtanh relu6 hardshrink softshrink softsign"
_kind(
    "boundaries",
    "".join([f"{_KINKS}; y = F.{name}(x){_SLOPES}\n" for name in _ACTIVATIONS.split()])
    + "".join(
        f"{_PIXELS}; {_POINTS}; y = F.grid_sample(m, x, 'bilinear', {options}){_SLOPES}\n"
        for options in ("'zeros', True", "'border', True", "'reflection', True", "'border', False")
    )
    + f"""{_KINKS}; y = F.threshold(x, 0.5, 2.0){_SLOPES}
{_KINKS}; y = F.hardswish(x * 1, inplace=True){_SLOPES}
{_KINKS}; y = F.smooth_l1_loss(x, T.zeros(10), reduction="none"){_SLOPES}
{_KINKS}; y = F.smooth_l1_loss(x, T.zeros(10), reduction="none", beta=0.0){_SLOPES}
{_KINKS}; y = F.huber_loss(x, T.zeros(10), "none", 3.0){_SLOPES}
{_KINKS}; y = F.hinge_embedding_loss(x, -T.ones(10), reduction="none"){_SLOPES}
{_KINKS}; y = F.margin_ranking_loss(x, T.zeros(10), T.ones(10), reduction="none"){_SLOPES}
F.smooth_l1_loss(T.tensor([0.0, 3.0]), T.zeros(2)), F.huber_loss(T.zeros(0), T.zeros(0))
F.hardtanh(T.arange(-3, 4), -1.5, 2.5), F.threshold(T.arange(-3, 4), -1.5, 2.5)
F.hardtanh(T.ones(1).byte())
{_ENDS}; {_BITS}; y = F.binary_cross_entropy(x, t, reduction="none"){_SLOPES}
{_ENDS}; y = F.binary_cross_entropy(x.detach(), x, reduction="none"){_SLOPES}
F.binary_cross_entropy(T.tensor([0.0, 1.0, 0.5]), T.tensor([1.0, 1.0, 0.0]))
F.binary_cross_entropy(T.tensor([1.5]), T.ones(1))
F.binary_cross_entropy(T.tensor([nan]), T.ones(1))
F.binary_cross_entropy(T.ones(1), T.tensor([-0.5]))
{_ENDS}; {_BITS}; y = F.kl_div(x[None].log_softmax(1), t[None], reduction="batchmean"){_SLOPES}
{_ENDS}; {_BITS}; y = F.kl_div(t, x, reduction="none"){_SLOPES}
{_ENDS}; {_BITS}; y = F.poisson_nll_loss(x, t * 2, False, True, reduction="none"){_SLOPES}
{_ENDS}; {_BITS}; y = F.gaussian_nll_loss(t, t * 2, x, reduction="none"){_SLOPES}
F.gaussian_nll_loss(T.ones(2, 3), T.zeros(2, 3), T.tensor([1.0, 2.0]), reduction="none")
F.gaussian_nll_loss(T.ones(1), T.ones(1), -T.ones(1))
x = T.zeros(1, 2, requires_grad=True); y = F.pairwise_distance(x, x.detach(), eps=0.0){_SLOPES}
x = T.zeros(2, requires_grad=True); y = F.cosine_embedding_loss(x, x + 1, T.tensor(1)){_SLOPES}
x = T.ones(2, requires_grad=True); y = F.triplet_margin_loss(x, x, 0 * x, 2.0, swap=True){_SLOPES}
x = T.ones(1, 2, 3, requires_grad=True); y = F.group_norm(x, 2) * T.arange(3){_SLOPES}
x = T.ones(1, 3, 5, requires_grad=True); y, k = F.adaptive_max_pool2d(x, 2, True){_SLOPES}, k
x = T.ones(1, 2, 3, 3, requires_grad=True); y = F.max_pool3d(x, 2, 1, 1){_SLOPES}
{_BATCH}; F.instance_norm(x, m, v), F.instance_norm(x, m, v, use_input_stats=False), m, v
{_BAGS}; y = F.embedding_bag(i([0, 2, 1]), x, i([0, 0, 2]), padding_idx=2){_SLOPES}
{_BAGS}; y = F.embedding_bag(i([1, 0, 2, 2, 0]), x, i([0, 3, 3]), mode="max"){_SLOPES}
{_BAGS}; F.embedding_bag(i([0, 1]), x, i([0, 1, 2]), include_last_offset=True)
{_BAGS}; F.embedding_bag(i([0, 1]), x, i([1]))
{_BAGS}; F.embedding_bag(i([[0, 3]]), x)
{_FRAMES}; y = F.ctc_loss(x, i([[1, 1], [2, -1]]), i([4, 3]), i([2, 1]), reduction="none"){_SLOPES}
{_FRAMES}; y = F.ctc_loss(x, i([1, 1, 2]), [2, 4], [2, 1], zero_infinity=True){_SLOPES}
{_FRAMES}; y = F.ctc_loss(x, i([[1], [1]]), [3, 0], [0, 0], reduction="none"){_SLOPES}
{_FRAMES}; F.ctc_loss(x, i([1, 1, 2]), [2, 0], [2, 1], reduction="none")
{_FRAMES}; F.ctc_loss(x[:, 0], i([0, 1]), i(4), i(2), blank=2, reduction="none")
F.interpolate(T.tensor([[[inf, 1.0, 2.0, 3.0]]]), 6, mode="linear")
F.interpolate(T.ones(0, 1, 2, 2), 3), F.interpolate(T.arange(5.0).view(1, 1, 5), None, 1.7)
""",
)
