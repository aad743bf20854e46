"""Jagged tensors, where PyTorch's own are right. `tests/jagged` has the rest."""

from tests.edge_cases.registry import kind


def _nest(*rows):
    return f"T.nested.nested_tensor([{', '.join(rows)}], layout=T.jagged)"


_N = f"n = {_nest('T.ones(1, 2)', 'T.ones(3, 2)')}"
_P, _Q = _nest("T.ones(1, 2)", "T.ones(2, 2)"), _nest("T.ones(2, 2)", "T.ones(1, 2)")
_SIGNED = _nest("T.tensor([[-2.0], [-4.0]])", "T.tensor([[-9.0]])")
_LONG = _nest("T.ones(600, 1, dtype=T.bfloat16)", "T.ones(1, 1, dtype=T.bfloat16)")
_WEIGHTS = "w = T.tensor([[[2.0, 3.0]], [[5.0, 6.0]]], requires_grad=True)"

kind(
    "jagged",
    f"""
{_N}; (n * T.tensor([[[2.0]], [[5.0]]])).unbind()
{_N}; w = T.tensor([2.0, 5.0], requires_grad=True); (n * w).values().sum().backward(); w.grad
{_N}; {_WEIGHTS}; (n * (1 + w)).values().sum().backward(); w.grad
{_N}; n.is_nested, n.layout == T.jagged, n.dim(), n.size(0), n.size(-1)
{_N}; n.offsets(), n[1]
{_N}; n.to_padded_tensor(5.0), n.transpose(1, 2).values(), n.sum(), n.sum((0, 1)), n.sum(1, True)
{_SIGNED}.mean(1)
{_SIGNED}.amax(1)
({_P} + {_Q}).values()
({_P} + T.ones(3, 2)).values()
{_LONG}.sum(1)
""",
)
