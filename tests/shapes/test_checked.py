"""`tk.checked`, with annotations that are strings until it reads them."""

from __future__ import annotations

import asyncio
import copy
import inspect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, NamedTuple, TypedDict, TypeVar

import pytest
from typing_extensions import TypeAliasType

import tensorkit as tk
from tensorkit import Float32, Floating, Int64, Promoted, Tensor

if TYPE_CHECKING:
    from decimal import Decimal

F = TypeVar("F", bound=Floating)
G = TypeVar("G", bound=Floating)
Rows = Annotated[Tensor[Float32], "n d"]
Vector = TypeAliasType("Vector", Annotated[Tensor[F], "n"], type_params=(F,))
z = tk.zeros


def refuses(message, function, *args, **kwargs):
    with pytest.raises(TypeError) as caught:
        function(*args, **kwargs)
    assert isinstance(caught.value, tk.TensorkitError)
    assert str(caught.value).rpartition("<locals>.")[2] == message


@tk.checked
def dense(
    x: Annotated[Tensor[F], "*batch i"], w: Annotated[Tensor[F], "o i"], *, cut: int = 0
) -> Annotated[Tensor[F], "*batch o"]:
    """Kept."""
    return (x @ w.T)[..., cut:]


def test_a_right_call_passes_and_keeps_the_function():
    assert dense(z(5, 2, 3), w=z(4, 3)).shape == (5, 2, 4)
    assert dense(z(3).double(), z(1, 3).double()).dtype is tk.float64
    assert (dense.__doc__, [*inspect.signature(dense).parameters]) == ("Kept.", ["x", "w", "cut"])
    with pytest.raises(TypeError, match="missing 1 required positional argument: 'w'"):
        dense(z(3))


def test_shapes_of_arguments_and_results():
    refuses(
        "argument w of dense must have shape (o, i) with i = 3, got (3, 4)", dense, z(3), z(3, 4)
    )
    refuses("argument w of dense must have shape (o, i), got (3,)", dense, z(3), w=z(3))
    refuses("argument x of dense must have shape (*batch, i), got ()", dense, z(()), z(3, 3))
    message = "the result of dense must have shape (*batch, o) with o = 4, got (2, 3)"
    refuses(message, dense, z(2, 3), z(4, 3), cut=1)


def test_dtypes_families_and_type_variables():
    refuses("argument x of dense must have dtype Floating, got Int64", dense, z(3).long(), z(4, 3))
    message = "argument w of dense must have dtype F, which is Float32 here, got Float64"
    refuses(message, dense, z(3), z(4, 3).double())
    refuses("argument x of dense must be a Tensor, got numpy.ndarray", dense, z(3).numpy(), z(4, 3))

    @tk.checked
    def add(a: Tensor[F], b: Tensor[G], dtype: tk.DType) -> Tensor[Promoted[F, G]]:
        return (a + b).to(dtype)

    assert add(z(1).half(), z(1).bfloat16(), tk.float32).dtype is tk.float32
    with pytest.raises(TypeError, match=r"Promoted\[F, G\], which is Float64 here, got Float32"):
        add(z(1), z(1).double(), tk.float32)


@pytest.mark.parametrize(
    ("first", "second", "passing", "failing"),
    [
        ("n+1", "n", [(4,), (3,)], [(4,), (4,)]),
        ("2*n", "n 3", [(4,), (2, 3)], [(5,), (2, 3)]),
        ("n m", "n*m", [(2, 3), (6,)], [(2, 3), (5,)]),
        ("n//2", "n", [(2,), (5,)], [(3,), (5,)]),
        ("#b d", "b d", [(1, 3), (4, 3)], [(2, 3), (4, 3)]),
        ("#b", "#b", [(1,), (4,)], [(2,), (4,)]),
        ("*b d", "*b", [(2, 5, 3), (2, 5)], [(2, 5, 3), (5,)]),
        ("*#b", "*b", [(1, 3), (2, 3)], [(4, 3), (2, 3)]),
        ("... d", "_ _x d", [(3,), (1, 2, 3)], [(3,), (1, 3)]),
        ("", "rows=4 in", [(), (4, 2)], [(1,), (4, 2)]),
    ],
)
def test_the_language(first, second, passing, failing):
    def function(a, b):
        return "ran"

    function.__annotations__ = {"a": Annotated[Tensor, first], "b": Annotated[Tensor, second]}
    assert tk.checked(function)(*map(z, passing)) == "ran"
    with pytest.raises(TypeError, match="must have shape"):
        tk.checked(function)(*map(z, failing))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("n, d", "character 2: separate sizes with spaces"),
        ("n + 1", "character 3: write arithmetic without spaces"),
        ("*a *b", "character 4: only one"),
        ("n (d", r'character 5: expected "\)", got nothing'),
        ("d/2", 'character 2: divide with "//"'),
        ("n//0", "divides by zero"),
        ("__import__('os')", "character 11: expected an operator"),
        ("(" * 200, "fewer brackets"),
        ("n " * 300, "over 400 characters"),
    ],
)
def test_a_malformed_string_is_refused_at_the_definition(text, complaint):
    def function(x):
        pass

    function.__annotations__ = {"x": Annotated[Tensor, text]}
    with pytest.raises(ValueError, match=f"argument x of .*function: .*{complaint}"):
        tk.checked(function)


@dataclass
class Batch:
    inputs: Rows
    labels: Annotated[Tensor[Int64], "n"]


class Pair(NamedTuple):
    left: Rows
    right: Rows


class Saved(TypedDict, total=False):
    weight: Rows


@tk.checked
def containers(
    pair: tuple[Rows, int] | None = None,
    *more: Vector[Float32],
    listed: Sequence[Rows] | float = 0.0,
    lazy: Iterable[Rows] = (),
    record: Batch | Pair | Saved | None = None,
    either: Annotated[Tensor, "3"] | Annotated[Tensor[Int64], "2 2"] | None = None,
    unread: Decimal | None = None,
    **named: Annotated[Tensor | None, "n"],
):
    return list(lazy)


def test_containers_and_unions():
    rows, labels = z(2, 3), z(2).long()
    containers((rows, 1), z(2), listed=[rows, rows], record=Batch(z(5, 1), z(5).long()), a=None)
    containers(listed=2, record={}, either=z(2, 2).long(), a=z(7))
    assert containers(lazy=iter([rows])) == [rows]
    for arguments, place in [
        ({"pair": (z(3), 1)}, "item 0 of argument pair"),
        ({"pair": (rows,)}, "argument pair of containers must be a tuple of 2 items"),
        ({"listed": [rows, z(2, 4)]}, "item 1 of argument listed"),
        ({"record": Batch(z(3, 3), labels)}, "labels of argument record"),
        ({"record": Pair(rows, rows.double())}, "right of argument record"),
        ({"record": {"weight": labels}}, "weight of argument record"),
        ({"either": z(2, 2)}, r"argument either of containers must have shape \(3,\)"),
        ({"either": [1]}, "argument either of containers must be a Tensor"),
        ({"a": z(1), "b": z(2)}, "item 'b' of argument named"),
    ]:
        with pytest.raises(TypeError, match=place):
            containers(**arguments)
    with pytest.raises(TypeError, match=r"item 1 of argument more .* Float32, got Int64"):
        containers(None, z(2), labels)


@tk.checked
class Block(tk.nn.Module):
    def __init__(self, d: Annotated[int, "d"] = 4, note: Annotated[int, "any old text"] = 0):
        super().__init__()
        self.weight = tk.nn.Parameter(z(d))

    def forward(self, x: Rows) -> Rows:
        return x * self.weight

    @staticmethod
    def twin(x: Rows, of: Block | None = None) -> Rows:
        return x.T


def test_an_instance_keeps_the_sizes_of_its_constructor():
    assert Block(3)(z(2, 3)).shape == (2, 3)
    message = "argument x of Block.forward must have shape (n, d) with d = 4, got (2, 1)"
    refuses(message, copy.deepcopy(Block()), z(2, 1))
    with pytest.raises(TypeError, match=r"the result of Block\.twin"):
        Block.twin(z(2, 3))


def test_local_names_coroutines_and_transforms():
    Square = Annotated[Tensor, "k k"]

    @tk.checked
    async def later(x: Square) -> Square:
        return x[1:]

    with pytest.raises(TypeError, match="the result of later"):
        asyncio.run(later(z(2, 2)))
    assert tk.vmap(dense, in_dims=(None, 0))(z(3), z(5, 4, 3)).shape == (5, 4)
    assert tk.compile(dense)(z(2, 3), z(4, 3)).shape == (2, 4)


def test_jagged_sizes_are_their_rows():
    @tk.checked
    def both(a: Annotated[Tensor, "b j"], b: Annotated[Tensor, "b j"]):
        return "ran"

    rows, others = (tk.nested.nested_tensor([z(n), z(2)]) for n in (1, 3))
    assert both(rows, rows * 2) == "ran"
    with pytest.raises(TypeError, match="argument b"):
        both(rows, others)


def test_an_annotation_that_cannot_be_read_says_so():
    @tk.checked
    def function(x: Tensor[Decimal]):
        pass

    with pytest.raises(TypeError, match=r"cannot read the annotation of argument x.*Decimal"):
        function(z(1))
    with pytest.raises(TypeError, match="goes on a def or a class, got int"):
        tk.checked(3)


@dataclass
class Config:
    width: Annotated[int, "d"]


@tk.checked
class Configured(tk.nn.Module):
    def __init__(self, config: Config, count: Annotated[int, "2*k"] = 2):
        super().__init__()

    def forward(self, x: Annotated[Rows, "only the first string counts"]) -> Rows:
        return x

    @property
    def scale(self) -> Annotated[Tensor[Float32], "d"]:
        return z(1)


def test_a_class_is_read_as_the_plugin_reads_it():
    model = Configured(Config(4))
    assert model(z(2, 4)).shape == (2, 4)
    wanted = "of Configured.forward must have shape (n, d) with d = 4, got (2, 1)"
    refuses(f"argument x {wanted}", model, z(2, 1))
    refuses("argument count of Configured must be 2*k, got 3", Configured, Config(4), 3)
    wanted = "of Configured.scale must have shape (d,) with d = 4, got (1,)"
    refuses(f"the result {wanted}", getattr, model, "scale")


def test_fields_and_defaults():
    @tk.checked
    @dataclass
    class Both:
        a: Annotated[Tensor, "n"]
        b: Annotated[Tensor, "n"] = z(3)  # noqa: RUF009

    assert Both(z(3)).b.shape == (3,)
    refuses("field b of Both must have shape (n,) with n = 2, got (3,)", Both, z(2))
