"""Edge cases of products and linear algebra."""

from tests.edge_cases.registry import kind

kind(
    "products",
    """
T.ones(2, 2) @ T.ones(2, 2, dtype=T.float64)
T.einsum("i, i->", T.ones(600, dtype=T.bfloat16), T.ones(600, dtype=T.bfloat16))
T.ones(1, 3000).half() @ T.ones(3000).half()
T.addmm(T.tensor([[nan]]), T.tensor([[2.0]]), T.tensor([[3.0]]), beta=0)
T.addmm(T.ones(2, 2), T.ones(2, 0), T.ones(0, 2), beta=3)
T.addmm(T.ones(2, 2), T.ones(1, 2), T.ones(2, 2))
x = T.ones(2, 2); x.addmm_(T.eye(2), T.eye(2), alpha=2); x
x = y = T.ones(2, 2); x @= T.ones(2, 3); x, y
T.ones(2) @ T.tensor(2.0)
T.ones(2, 0) @ T.ones(0, 3), T.ones(0, 2, 3) @ T.ones(3), T.ones(0) @ T.ones(0)
T.ones(2, 3) @ T.ones(1, 1, 3, 2), T.ones(1, 1, 2, 3) @ T.ones(4, 3, 1), T.ones(3) @ T.ones(2, 3, 1)
T.ones(2, 1, 1) @ T.ones(3, 1, 1)
T.tensor([[100, 100]], dtype=T.int8) @ T.tensor([2, 1], dtype=T.int8)
T.tensor([2**53 + 1]) @ T.tensor([1])
T.tensor([[0.0, 1.0]]) @ T.tensor([[inf, 1.0], [1.0, nan]])
T.vdot(T.tensor([1j, 2]), T.tensor([3j, 1j])), T.dot(T.tensor([1j, 2]), T.tensor([3j, 1j]))
T.tensordot(T.ones(2, 1), T.arange(6.0).view(3, 2), 1), T.tensordot(T.ones(2), T.ones(3), 0)
T.tensordot(T.ones(2, 3), T.ones(3, 2), T.tensor([[0], [1]]))
T.tensordot(T.ones(2, 3), T.ones(2, 3), 1)
T.tensordot(T.ones(2, 2), T.ones(2, 2), ([0, 0], [0, 1]))
""",
)
kind(
    "einsum",
    """
x = T.arange(6.0).view(2, 3); T.einsum("ba", x), T.einsum("aB", x), T.einsum("...i", x)
x = T.zeros(2, 2); T.einsum("ii->i", x).fill_(1); x
T.einsum("iji->j", T.arange(12.0).view(2, 3, 2)), T.einsum("iii", T.arange(8.0).view(2, 2, 2))
T.einsum("...ij,...j->...i", T.arange(12.0).view(2, 1, 2, 3), T.arange(12.0).view(4, 3))
T.einsum("...i->i", T.ones(2, 3, 4)), T.einsum("i->...i", T.ones(2))
T.einsum("ij,jk", T.ones(2, 1), T.ones(3, 2)), T.einsum("ij,ij->ij", T.ones(2, 1), T.ones(1, 0))
T.einsum(",", T.tensor(2.0), T.tensor(3.0)), T.einsum("", T.tensor(2.0))
T.einsum("ij,jk", T.ones(2, 0), T.ones(0, 2)), T.einsum("i,i", T.ones(1), T.ones(0))
x = T.arange(4.0).view(2, 2); T.einsum("ab,cd,bc,de->ea", x, x + 1, x + 2, x + 3)
x = T.arange(3.0); T.einsum("i,i,i", x, x, x), T.einsum("i,j,i->j", [x, x, x])
T.einsum("i->j", T.ones(2))
T.einsum("i->ii", T.ones(2))
T.einsum("i,j", T.ones(2))
T.einsum("ij", T.ones(2))
T.einsum("i", T.ones(2, 2))
T.einsum("i1", T.ones(2, 2))
T.einsum("..i", T.ones(2, 2))
T.einsum("...i...", T.ones(2, 2))
T.einsum("i->i->i", T.ones(2))
T.einsum("ii", T.ones(2, 1))
T.einsum("i,i", T.ones(2), T.ones(3))
T.einsum("...,...", T.ones(2), T.ones(3))
""",
)
kind(
    "matrices",
    """
T.linalg.inv(T.tensor([[1.0, 2.0], [2.0, 4.0]]))
T.linalg.solve(T.zeros(2, 2), T.ones(2))
T.linalg.cholesky(T.tensor([[1.0, 2.0], [2.0, 1.0]]))
T.linalg.cholesky(T.full((2, 2), nan))
T.linalg.cholesky(T.tensor([[4.0, nan], [2.0, 5.0]]))
T.linalg.inv(T.full((2, 2), nan)), T.linalg.det(T.full((2, 2), nan))
T.linalg.det(T.zeros(2, 2)), T.linalg.det(T.ones(3, 0, 0)), T.linalg.slogdet(T.zeros(2, 2)).sign
T.linalg.slogdet(T.eye(4) * 2.0**100).logabsdet, T.linalg.det(T.eye(4) * 2.0**100)
T.linalg.det(T.ones(2, 3))
T.linalg.solve(T.eye(2).expand(2, 2, 2) * T.tensor([2.0, 4.0]), T.arange(4.0).view(2, 2))
T.linalg.solve(T.tensor([[2.0, 1.0], [0.0, 4.0]]), T.arange(12.0).view(2, 2, 3))
T.linalg.solve(T.eye(2), T.ones(3))
T.linalg.solve(T.eye(2), T.ones(2), left=False)
T.linalg.norm(T.full((2, 2), nan), 2)
T.linalg.norm(T.ones(0, 2), 2), T.linalg.norm(T.ones(2, 0), 1), T.linalg.norm(T.ones(0, 2), "nuc")
T.linalg.norm(T.ones(2, 2, 2), 2)
T.linalg.norm(T.ones(2, 2), 3)
T.linalg.norm(T.ones(2), "fro")
T.tensor([[200, 0], [0, 200]], dtype=T.uint8).trace()
T.cross(T.ones(3, 3), T.eye(3)), T.linalg.cross(T.ones(3, 3), T.eye(3))
T.cdist(T.ones(2, 0), T.ones(3, 0), inf), T.cdist(T.ones(0, 2), T.ones(3, 2))
T.cdist(T.ones(2, 2), T.ones(2, 2), -1)
""",
)
