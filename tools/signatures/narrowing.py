"""The overloads of the functions that test a tensor's dtype.

`TypeIs` narrows both branches, but only by dropping members of a union. To a `Tensor[DType]` or a
`Tensor[D]` it would leave nothing, and the branch would go unchecked. Those get a `TypeGuard`.
"""

from __future__ import annotations

from collections.abc import Iterator

from tensorkit._api.variants import variants_of
from tensorkit._dispatch.op import Op
from tensorkit._dtypes.classes import ALL, Complex, Floating, members
from tools.signatures.overload import Overload

_FAMILIES = {"is_floating_point": Floating, "is_complex": Complex}
NARROWING = ("has_dtype", *_FAMILIES)


def narrowing_overloads(op: Op) -> Iterator[Overload]:
    (variant,) = variants_of(op)

    def row(tensor: str, returns: str, **others: str) -> Overload:
        return Overload(variant, {"input": tensor, **others}, returns)

    if family := _FAMILIES.get(op.name):
        tensors = " | ".join(f"Tensor[{type(dtype).__name__}]" for dtype in members(family))
        yield row(f"_Of[{family.__name__}]", "bool")  # A bare tensor too, which stays unchecked.
        yield row("_Known", f"TypeIs[{tensors}]")
        yield row("_Of[DType]", f"TypeGuard[Tensor[{family.__name__}]]")
        yield row("_Of[AnyDType]", "bool")
        return
    yield row("Tensor[_AnyDType]", "TypeGuard[Tensor[AnyE]]", dtype="AnyE")
    for dtype in ALL:
        name = type(dtype).__name__
        yield row("_Known", f"TypeIs[Tensor[{name}]]", dtype=name)
    yield row("_Of[AnyDType]", "TypeGuard[Tensor[AnyE]]", dtype="AnyE")
