"""Calls of an op on other shapes than its samples', and what a shape rule is told of them."""

import numpy as np

import tensorkit as tk
from tensorkit._dispatch.parameters import REQUIRED, Role
from tensorkit._shapes.shape import ANY, REST, MaskShape, Several, Shape
from tensorkit._shapes.sizes import UNKNOWN, Symbolic, named, soft, substitute
from tests.inputs import Case, Scope

_CASES = [Case(name, name) for name in ("float32", "int64", "complex64")]


def bound(op, sample, case):
    """A sample's arguments by name, as the op's public function passes them on."""
    args, kwargs = Scope(tk, case).run(f"(lambda *a, **k: (a, k))({sample})")
    arguments = {p.name: p.default for p in op.parameters if p.default is not REQUIRED}
    for place, p in enumerate(op.parameters):
        if p.is_starred:
            arguments[p.name] = (kwargs.pop(p.name),) if p.name in kwargs else args[place:]
        elif place < len(args) and not p.keyword_only:
            arguments[p.name] = args[place]
    return arguments | kwargs


def run(op, arguments):
    """The op's result, or its error."""
    try:
        return op.call(mapped(arguments, tk.Tensor, tk.clone), None)
    except tk.TensorkitError as error:
        return error


def seeds(op, samples):
    """The arguments of each sample, in the first dtype that the op takes."""
    for sample in samples:
        for case in _CASES:
            arguments = bound(op, sample, case)
            result = run(op, arguments)
            if not isinstance(result, TypeError):
                yield arguments
                break


def mapped(value, kind, change):
    if type(value) is dict:
        return {name: mapped(item, kind, change) for name, item in value.items()}
    if type(value) in (tuple, list):
        return type(value)([mapped(item, kind, change) for item in value])
    if isinstance(value, slice) and kind is int:
        return slice(*mapped((value.start, value.stop, value.step), kind, change))
    return change(value) if isinstance(value, kind) and type(value) is not bool else value


def leaves(value, kind):
    found = []
    mapped(value, kind, found.append)
    return found


def _filled(like, shape):
    """Values that every op takes: indices of 0, and floats that make invertible matrices."""
    if like.dtype is tk.bool or not (like.is_floating_point() or like.is_complex()):
        return tk.full(shape, int(like.dtype is tk.bool), dtype=like.dtype)
    values = np.full(shape, 0.125)
    if len(shape) > 1:
        values += np.eye(*shape[-2:]) * 0.75
    return tk.tensor(values).to(like.dtype)


def reshaped(arguments, rng):
    """With one size changed throughout, or with one tensor's shape changed in one way."""
    tensors = leaves(arguments, tk.Tensor)
    if not tensors:
        return arguments
    chosen, old, new = rng.choice(tensors), rng.randint(1, 4), rng.choice([1, 1, 2, 3, 5, 7, 12])
    kind = rng.choice(["all", "all", "front", "one", "drop", "add", "swap"])

    def change(tensor):
        shape = list(tensor.shape)
        at = rng.randrange(len(shape) or 1)
        if kind == "all":
            shape = [new if size == old else size for size in shape]
        elif kind == "front":
            shape = [new, *shape]
        elif tensor is chosen and kind == "add":
            shape.insert(rng.randint(0, len(shape)), new)
        elif tensor is chosen and shape:
            size = shape.pop(at)
            if kind != "drop":
                shape.insert(*((at, new) if kind == "one" else (0, size)))
        return _filled(tensor, shape)

    return mapped(arguments, tk.Tensor, change)


def renumbered(arguments, rng):
    """With one int changed, and the name of its parameter."""
    names = [name for name, value in arguments.items() if leaves(value, int)]
    if not names:
        return arguments, None
    name = rng.choice(names)
    places = iter(range(1 << 20))
    chosen = rng.randrange(len(leaves(arguments[name], int)))
    value = mapped(
        arguments[name], int, lambda n: rng.randint(-4, 5) if next(places) == chosen else n
    )
    return arguments | {name: value}, name


def described(op, arguments):
    """What the plugin would tell the rule, if it knew everything."""

    def shape_of(x):
        is_mask = x.dtype == tk.bool and op.name in ("__getitem__", "__setitem__", "index_put")
        return (MaskShape if is_mask else Shape)(*x.shape)

    values = mapped(arguments, tk.Tensor, shape_of)
    values = mapped(values, np.ndarray, lambda x: Shape(*x.shape))
    for p in op.parameters:
        given = values[p.name]
        if p.is_starred and not p.variadic and len(given) == 1 and type(given[0]) in (tuple, list):
            values[p.name] = tuple(given[0])
        if (
            p.role is Role.SIZES
            and leaves([given, values.get("dtype")], tk.DType)
            and op.name == "view"
        ):
            values[p.name] = UNKNOWN
    return values


def blurred(values, rng):
    """With some of that forgotten."""

    def blur(shape):
        sizes = [rng.choice([size, size, UNKNOWN, soft(f"s{size}")]) for size in shape]
        start = rng.randint(0, len(sizes))
        hidden = [*sizes[:start], REST, *sizes[rng.randint(start, len(sizes)) :]]
        return type(shape)(*rng.choice([shape, sizes, sizes, hidden, ANY]))

    values = mapped(values, Shape, blur)
    values = mapped(values, int, lambda n: n if rng.random() < 0.85 else UNKNOWN)
    return {name: UNKNOWN if rng.random() < 0.08 else value for name, value in values.items()}


def symbolic(values):
    """With a name for each size above 4, since rules take a name to be large."""

    def rename(shape):
        return type(shape)(*[named(f"n{size}") if size > 4 else size for size in shape])

    return mapped(values, Shape, rename)


def _value_of(size):
    return substitute(size, lambda name: UNKNOWN if name.is_soft else int(name.text[1:]))


def fits(inferred, result, exactly=False):
    """Whether the result is one that the rule allows. `exactly` allows no unknown rank or size."""
    has_tensors = isinstance(result, tk.Tensor) or bool(
        leaves(tuple(result) if isinstance(result, tuple) else (), tk.Tensor)
    )
    if inferred is UNKNOWN:
        return not (exactly and has_tensors)
    if isinstance(inferred, Several):
        return isinstance(result, tuple) and all(fits(inferred.each, x, exactly) for x in result)
    if isinstance(inferred, tuple):
        if not isinstance(result, tuple) or len(result) != len(inferred):
            return False
        return all(fits(*pair, exactly) for pair in zip(inferred, result, strict=True))
    if isinstance(inferred, int | Symbolic):
        return _value_of(inferred) in (UNKNOWN, result)
    if not isinstance(result, tk.Tensor):
        return False
    if inferred.variadic:
        enough = not exactly and inferred.least_rank <= result.ndim
    else:
        enough = inferred.rank == result.ndim
    pairs = [*zip(inferred.head, result.shape, strict=False)]
    pairs += zip(inferred.tail[::-1], result.shape[::-1], strict=False)
    allowed = [UNKNOWN] * (exactly is not True)
    return enough and all(_value_of(size) in [actual, *allowed] for size, actual in pairs)
