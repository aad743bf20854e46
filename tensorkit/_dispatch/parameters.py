"""Reads the parameters of a declaration, and checks the arguments that users give for them."""

from __future__ import annotations

import ast
import enum
import inspect
import operator
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tensorkit._backends.scalars import overflow, scalar_kind
from tensorkit._core.flags import ON_DASK, TRACKED, grad_mode
from tensorkit._core.foreign import from_torch, is_from_torch
from tensorkit._core.tangents import dual_levels_of
from tensorkit._core.tensor import Tensor, only_element
from tensorkit._dispatch.handlers import is_transformed
from tensorkit._dtypes import classes
from tensorkit._dtypes.classes import DType, bool_, float64, int32, int64
from tensorkit._dtypes.defaults import from_python_type
from tensorkit._errors import (
    ArgumentTypeError,
    ArgumentValueError,
    DTypeError,
    GradientError,
    NotOnDaskError,
)
from tensorkit._shapes.shape import ANY, Shape
from tensorkit._shapes.sizes import UNKNOWN

# Takes a parameter's name and its argument, and returns the argument in its plain form.
Check = Callable[[str, Any], object]
REQUIRED: Any = inspect.Parameter.empty


class Role(enum.Enum):
    OPERAND = enum.auto()
    SELECTOR = enum.auto()
    FACTOR = enum.auto()
    FILL = enum.auto()
    AXES = enum.auto()
    SIZES = enum.auto()
    OPTION = enum.auto()
    HIDDEN = enum.auto()


class Parameter(NamedTuple):
    name: str
    role: Role
    declared: str  # The annotation in the declaration, without `| None`.
    shown: str  # The annotation that users see.
    check: Check | None
    default: Any = REQUIRED
    keyword_only: bool = False
    optional: bool = False
    variadic: bool = False  # Declared with a star. The declaration checks the items itself.

    @property
    def is_list(self) -> bool:
        return self.declared in ("Operands", "Spread")

    @property
    def is_starred(self) -> bool:
        return self.role is Role.SIZES or self.declared == "Spread" or self.variadic

    def as_shape(self, value: object) -> object:
        """An argument as a shape rule takes it: an unknown that must be a tensor has any shape."""
        if self.is_list and type(value) in (tuple, list):
            assert isinstance(value, tuple | list)
            return tuple([item if isinstance(item, Shape) else ANY for item in value])
        is_tensor = self.shown.startswith("Tensor") and not (self.is_list or self.variadic)
        return ANY if value is UNKNOWN and is_tensor else value


def wrong_type(name: str, wanted: str, value: object) -> ArgumentTypeError:
    cure = "; convert it with tk.tensor" if isinstance(value, np.ndarray | list) else ""
    cure = cure if "tensor" in wanted else ""
    return ArgumentTypeError(f"needs {wanted} for {name}, got {type(value).__name__}{cure}")


def as_tensor(name: str, value: object) -> Tensor[Any]:
    tensor = value if isinstance(value, Tensor) else from_torch(value)
    if not isinstance(tensor, Tensor):
        raise wrong_type(name, "a tensor", value)
    return tensor


def _tensor_of(dtypes: tuple[DType, ...], wanted: str, cure: str) -> Check:
    def check(name: str, value: object) -> object:
        tensor = as_tensor(name, value)
        if tensor.dtype not in dtypes:
            raise DTypeError(f"needs {wanted} tensor for {name}, got {tensor.dtype._name}; {cure}")
        return tensor

    return check


as_mask = _tensor_of((bool_,), "a bool", "compare it, or call .bool()")
as_indices = _tensor_of((int64, int32), "an int64 or int32", "call .long()")
as_long_indices = _tensor_of((int64,), "an int64", "call .long()")


def _tensor_among(names: list[str]) -> Check:
    """The check for a tensor of these dtype classes or families."""
    dtypes = tuple([dtype for name in names for dtype in classes.members(getattr(classes, name))])
    wanted = " or ".join(names).lower()
    cure = "call .float()" if classes.float32 in dtypes else "call .long()"
    return _tensor_of(dtypes, f"{'an' if wanted[0] in 'ei' else 'a'} {wanted}", cure)


def as_tensors(name: str, value: object) -> tuple[Tensor[Any], ...]:
    if not isinstance(value, tuple | list):
        raise ArgumentTypeError(f"needs a list or tuple for {name}, got {type(value).__name__}")
    return tuple([as_tensor(f"item {place} of {name}", item) for place, item in enumerate(value)])


def as_spread(name: str, given: tuple[object, ...]) -> tuple[Tensor[Any], ...]:
    is_one_list = len(given) == 1 and isinstance(given[0], tuple | list)
    return as_tensors(name, given[0] if is_one_list else given)


def _python_scalar(name: str, value: Any, wanted: str) -> complex:
    kind = scalar_kind(value.__class__)
    if kind is None:
        raise wrong_type(name, wanted, value)
    return kind(value)


def as_tensor_or_scalar(name: str, value: object) -> Tensor[Any] | complex:
    if isinstance(value, Tensor) or type(value) is float or type(value) is int:
        return value
    if is_from_torch(value, "Tensor"):
        return as_tensor(name, value)
    return _python_scalar(name, value, "a tensor or a number")


def as_number(name: str, value: object) -> complex:
    if not isinstance(value, Tensor):
        return _python_scalar(name, value, "a number")
    if value.ndim:
        raise ArgumentValueError(
            f"needs a number or a 0-dim tensor for {name}, got shape {tuple(value.shape)}"
        )
    if value._key & ON_DASK:
        raise NotOnDaskError(f"needs a number for {name}, not a Dask tensor; call .item() first")
    if (value._key & TRACKED and grad_mode.enabled) or dual_levels_of(value):
        raise GradientError(
            f"would read {name} as a number and lose its gradient; use tensor ops, or detach() it"
        )
    return only_element(value)


def _as_tensor_fill(name: str, value: object) -> Tensor[Any] | complex:
    key = value._key if isinstance(value, Tensor) and not value.ndim else 0
    is_followed = is_transformed(key) or key & ON_DASK
    return as_tensor(name, value) if is_followed else as_number(name, value)


def as_float(name: str, value: object) -> float:
    number = as_number(name, value)
    if isinstance(number, complex):
        raise wrong_type(name, "a real number", number)
    try:
        return float(number)
    except OverflowError:
        raise overflow(number, float64) from None


def as_unbounded_int(name: str, value: Any) -> int:
    if value.__class__ is not bool:
        try:
            return operator.index(value)
        except TypeError:
            pass
    raise wrong_type(name, "an int", value)


def as_int(name: str, value: object) -> int:
    number = value if type(value) is int else as_unbounded_int(name, value)
    if not -(2**63) <= number < 2**63:
        raise overflow(number, int64)
    return number


def as_ints(name: str, value: object) -> tuple[int, ...]:
    items = value if isinstance(value, tuple | list | range) else (value,)
    return tuple([as_int(name, item) for item in items])


def _as_sizes(name: str, given: tuple[object, ...]) -> tuple[int, ...]:
    if not given:
        raise ArgumentTypeError(f"needs the argument {name}")
    return as_ints(name, given[0] if len(given) == 1 else given)


def _as_sizes_or_dtype(name: str, given: tuple[object, ...]) -> tuple[int, ...] | DType | None:
    if len(given) == 1 and isinstance(dtype := from_torch(from_python_type(given[0])), DType):
        return dtype
    return _as_sizes(name, given) if given else None


def _as_bool(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise wrong_type(name, "a bool", value)
    return bool(value)


def as_dtype(name: str, value: object) -> DType:
    dtype = value if isinstance(value, DType) else from_torch(from_python_type(value))
    if not isinstance(dtype, DType):
        raise ArgumentTypeError(f"needs a dtype such as tk.float32 for {name}, got {value!r}")
    return dtype


def _one_of(choices: tuple[object, ...]) -> Check:
    def check(name: str, value: object) -> object:
        if not isinstance(value, str) or value not in choices:
            listed = ", ".join(map(repr, choices))
            raise ArgumentValueError(f"needs one of {listed} for {name}, got {value!r}")
        return value

    return check


_DIMS = "int | Sequence[int]"
_VOCABULARY: dict[str, tuple[Role, str, Check | None]] = {
    "Array": (Role.OPERAND, "Tensor", as_tensor),
    "Operand": (Role.OPERAND, "Tensor", as_tensor),
    "ArrayOrScalar": (Role.OPERAND, "Tensor | Scalar", as_tensor_or_scalar),
    "Operand | Scalar": (Role.OPERAND, "Tensor | Scalar", as_tensor_or_scalar),
    "Value": (Role.OPERAND, "Scalar", as_number),
    "DTypeOperand": (Role.OPERAND, "DType", as_dtype),
    "Operands": (Role.OPERAND, "Sequence[Tensor]", as_tensors),
    "Spread": (Role.OPERAND, "Tensor", as_spread),
    "Indices": (Role.SELECTOR, "Tensor[Int64] | Tensor[Int32]", as_indices),
    "LongIndices": (Role.SELECTOR, "Tensor[Int64]", as_long_indices),
    "Mask": (Role.SELECTOR, "Tensor[Bool]", as_mask),
    "Factor": (Role.FACTOR, "Scalar", as_number),
    "Fill": (Role.FILL, "Scalar", as_number),
    "TensorFill": (Role.FILL, "Scalar", _as_tensor_fill),
    "Constant": (Role.FILL, "Scalar", as_number),
    "Weight": (Role.FILL, "Scalar", as_number),
    "Axis": (Role.AXES, "int", as_int),
    "AxisOrAll": (Role.AXES, "int | None", as_int),
    "Axes": (Role.AXES, f"{_DIMS} | None", as_ints),
    "ListedAxes": (Role.AXES, f"{_DIMS} | None", as_ints),
    "Sizes": (Role.SIZES, _DIMS, _as_sizes),
    "Sizes | DType": (Role.SIZES, f"{_DIMS} | DType", _as_sizes_or_dtype),
    "Shape": (Role.OPTION, "Sequence[int]", as_ints),
    "Out": (Role.HIDDEN, "", None),
    "Stored": (Role.HIDDEN, "", None),
    "Destination": (Role.HIDDEN, "", None),
}
_OPTION_CHECKS: dict[str, Check] = {
    "bool": _as_bool,
    "int": as_int,
    "float": as_float,
    _DIMS: as_ints,
    "DType": as_dtype,
    "Tensor[D]": as_tensor,
    "Tensor[E]": as_tensor,
    "Tensor[Any]": as_tensor,
}


@cache
def _meaning(annotation: str) -> tuple[Role, str, str, Check | None]:
    declared = annotation.removesuffix(" | None")
    if declared in _VOCABULARY:
        role, shown, check = _VOCABULARY[declared]
        return role, declared, shown + annotation.removeprefix(declared), check
    if declared.startswith("Of["):
        names = declared[3:-1].replace("d.", "").split(" | ")
        shown = f"Tensor[{' | '.join(names)}]" + annotation.removeprefix(declared)
        return Role.SELECTOR, declared, shown, _tensor_among(names)
    if declared.startswith("Literal['"):
        choices = tuple(ast.literal_eval(declared.removeprefix("Literal")))
        return Role.OPTION, declared, annotation, _one_of(choices)
    return Role.OPTION, declared, annotation, _OPTION_CHECKS.get(declared)


def parameters_of(declaration: Callable[..., object]) -> tuple[Parameter, ...]:
    # This reads the code object, as `inspect.signature` on every op would slow the import.
    code, annotations = declaration.__code__, declaration.__annotations__
    positional = code.co_varnames[: code.co_argcount]
    defaults = dict(zip(positional[::-1], (declaration.__defaults__ or ())[::-1], strict=False))
    defaults.update(declaration.__kwdefaults__ or {})
    parameters = []
    for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]:
        role, declared, shown, check = _meaning(annotations[name])
        optional = shown.endswith("| None")
        default = defaults.get(name, REQUIRED)
        default = None if role is Role.AXES and default == () else default
        parameters.append(
            Parameter(name, role, declared, shown, check, default, name not in positional, optional)
        )
    if code.co_flags & inspect.CO_VARARGS:
        name = code.co_varnames[len(parameters)]
        shown = annotations[name]
        starred = Parameter(name, Role.OPTION, shown, shown, None, variadic=True)
        parameters.insert(len(positional), starred)
    return tuple(parameters)


REQUIRES_GRAD = Parameter("requires_grad", Role.OPTION, "bool", "bool", _as_bool, False, True)


def makes_tensors(parameters: Sequence[Parameter]) -> bool:
    """Whether an op is a factory, which gets `requires_grad=` without declaring it.

    A conversion has these two parameters as well, but takes them by position.
    """
    return {"dtype", "device"} <= {p.name for p in parameters if p.keyword_only}
