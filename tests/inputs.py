"""The tensors that samples name, built the same way for tensorkit and for PyTorch."""

import math
from functools import cache
from itertools import product
from typing import NamedTuple

import ml_dtypes
import numpy as np

from tests.calls import FIRST_TENSORS, FIXED_TENSORS, dtype_count
from tests.outcomes import array_of, storage_name

INTEGERS = ("uint8", "int8", "int16", "int32", "int64")
FLOATS = ("float16", "bfloat16", "float32", "float64")
COMPLEXES = ("complex32", "complex64", "complex128")
DTYPES = ("bool", *INTEGERS, *FLOATS, *COMPLEXES)

SHAPES = {
    "x": (3, 4), "cube": (2, 3, 4), "point": (), "hollow": (0, 3), "wave": (2, 3, 4),
    "matrix": (3, 3),
    "y": (3, 4), "z": (3, 4), "row": (4,), "mask": (3, 4), "index": (3, 4), "picks": (3,),
}  # fmt: skip

# Tame values have signs, ties and zeros, and every dtype of their kind holds them exactly. The
# second operands have no zero, so that integer division has an answer.
_TAME_INTEGERS = {
    "x": [3, -2, 0, 3, 1, 7, -5, 2, 2, -1, 4, 2],
    "y": [2, 3, -4, 3, 1, -2, 2, 5, 1, -3, 6, -1],
    "z": [4, 5, 1, -2, 3, 3, 6, -1, 2, 7, 1, 2],
    "row": [2, -3, 1, 5],
    "point": [3],
}
_TAME_FLOATS = {
    "x": [2.5, -0.75, 0.0, 2.5, 0.25, 7.0, -3.5, 1.0, 0.5, -1.0, 1.5, 0.5],
    "y": [2.0, 0.5, -1.5, 2.5, 0.75, -2.0, 3.0, 4.5, 1.0, -0.25, 6.0, 1.25],
    "z": [4.0, 0.25, 1.0, -2.0, 0.5, 3.0, 6.0, -1.0, 2.0, 0.75, 1.5, 2.0],
    "row": [1.5, -3.0, 0.25, 2.0],
    "point": [0.75],
}
_IMAGINARY_PARTS = [0.5, 1.0, 0.0, 0.5, -1.5, 0.25, 0.0, -0.75, 2.0, 0.5, 0.0, -1.0]
_FIXED_VALUES = {
    "mask": [1, 0, 0, 1, 1, 1, 0, 0, 0, 1, 0, 1],
    "index": [2, 0, 1, 1, 0, 2, 2, 0, 1, 1, 0, 2],
    "picks": [2, 0, 2],
}
_LARGEST = {
    "float16": 65504.0,
    "bfloat16": math.ldexp(255, 120),
    "float32": float(np.finfo("float32").max),
    "float64": float(np.finfo("float64").max),
}


def _wild_integers(dtype):
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    return {
        "x": [high, low, 0, -1, high, high, 1, low + 1, 100, -100, high - 1, 0],
        "y": [high, 2, low, high, -1, 1, 64, low, 7, 9, 2, -2],
        "z": [2, high, low, 1, 3, -1, high, 5, low, 1, 2, 3],
        "row": [high, 1, 3, 0],
        "point": [low],
    }


def _wild_floats(dtype):
    nan, inf, large = math.nan, math.inf, _LARGEST[dtype]
    return {
        "x": [nan, 2.0**-14, -0.0, nan, inf, -inf, 96.0, 0.0, -96.0, 1.0, large, -2.0],
        "y": [1.0, nan, 0.0, nan, inf, 2.0, -inf, -0.0, 0.0, inf, 0.5, -inf],
        "z": [2.0, 1.0, nan, 0.0, 1.0, inf, 3.0, -1.0, -inf, 0.0, 1.0, 2.0],
        "row": [0.0, -inf, nan, inf],
        "point": [nan],
    }


def _matrix(dtype):
    """The triangles differ, and each is that of a positive-definite matrix."""
    turn = 1j if dtype in COMPLEXES else 1
    return [4, 1, 0, 2 * turn, 5, turn, 1, 0, 3]


def _values(name, dtype, wild):
    if name == "hollow":
        return []
    if name in FIXED_TENSORS:
        return _FIXED_VALUES[name]
    if name == "wave":
        return _values("cube", dtype, wild=False)
    if name == "matrix":
        return _matrix(dtype)
    if name == "cube":
        return _values("x", dtype, wild) + _values("y", dtype, wild)[::-1]
    if dtype == "bool":
        return [value % 3 == wild for value in _TAME_INTEGERS[name]]
    if dtype in INTEGERS:
        values = (_wild_integers(dtype) if wild else _TAME_INTEGERS)[name]
        return (
            [value % 256 if wild else abs(value) for value in values]
            if dtype == "uint8"
            else values
        )
    if dtype in FLOATS:
        return (_wild_floats(dtype) if wild else _TAME_FLOATS)[name]
    parts = _IMAGINARY_PARTS[:: 1 if name == "x" else -1]
    values = [complex(*pair) for pair in zip(_TAME_FLOATS[name], parts, strict=False)]
    if wild:  # Libraries disagree on complex infinities, so those have tests of their own.
        values[0], values[-1] = complex(math.nan, 1), complex(2, math.nan)
    return values


@cache
def _array(name, dtype, wild):
    if dtype not in DTYPES:  # A storage dtype.
        return _array(name, "uint8", wild).astype(getattr(ml_dtypes, dtype, dtype))
    array = np.array(_values(name, dtype, wild), storage_name(dtype)).reshape(SHAPES[name])
    return array.astype(getattr(ml_dtypes, dtype, dtype))


def from_array(library, array):
    """Either library's tensor over the memory of an array of any of the 13 dtypes."""
    if library.__name__ == "torch" and array.dtype.name in ("bfloat16", "complex32"):
        bits = library.from_numpy(array.view(f"i{array.itemsize}"))
        return bits.view(getattr(library, array.dtype.name))
    return library.from_numpy(array)


class Case(NamedTuple):
    """The dtypes and values that one run of a sample uses."""

    first: str = "float32"
    second: str = "float32"
    wild: bool = False

    def __str__(self):
        return f"{self.first} {self.second}{' wild' * self.wild}"

    def dtype_of(self, name):
        return FIXED_TENSORS.get(name, self.first if name in FIRST_TENSORS else self.second)


# Each crosses a category or a width, in one direction or the other.
MIXED_PAIRS = (
    ("bool", "int32"), ("uint8", "int8"), ("int64", "uint8"), ("int32", "float16"),
    ("float32", "int64"), ("float16", "bfloat16"), ("float32", "float64"), ("float64", "bool"),
    ("float64", "complex64"), ("complex64", "float16"), ("complex32", "float32"),
)  # fmt: skip


def cases_of(sample, dtypes=DTYPES, all_pairs=False, wild=True):
    """Each dtype with tame and with wild values, and pairs of dtypes with tame ones."""
    count = dtype_count(sample)
    if count == 0:
        return [Case()]
    cases = [Case(dtype, dtype, kind) for dtype in dtypes for kind in sorted({False, wild})]
    if count == 2:
        pairs = product(DTYPES, DTYPES) if all_pairs else MIXED_PAIRS
        cases += [Case(a, b) for a, b in pairs if a != b and a in dtypes and b in dtypes]
    return cases


class Scope(dict):
    """The names that a sample can use. Each tensor is made afresh when it is first named."""

    def __init__(self, library, case, device="cpu"):
        first, second = getattr(library, case.first), getattr(library, case.second)
        super().__init__(T=library, np=np, math=math, first=first, second=second)
        self.library, self.case, self.device = library, case, device

    def __missing__(self, name):
        if name not in SHAPES:
            raise KeyError(name)
        tensor = from_array(self.library, self.initial(name))
        self[name] = tensor if self.device == "cpu" else tensor.to(self.device)
        return self[name]

    def initial(self, name):
        return _array(name, self.case.dtype_of(name), self.case.wild).copy()

    def written(self):
        """The names of the tensors that no longer hold their first values."""
        arrays = {name: array_of(tensor) for name, tensor in self.tensors().items()}
        return [
            name
            for name, now in sorted(arrays.items())
            if now.tobytes() != self.initial(name).astype(now.dtype).tobytes()
        ]

    def tensors(self):
        return {name: self[name] for name in self if name in SHAPES}

    def run(self, source):
        """The value of an expression, or the target of an augmented assignment."""
        code, target = _compiled(source)
        result = eval(code, self)
        return self[target] if target else result


@cache
def _compiled(source):
    try:
        return compile(source, "<sample>", "eval"), None
    except SyntaxError:
        return compile(source, "<sample>", "exec"), source.split()[0]
