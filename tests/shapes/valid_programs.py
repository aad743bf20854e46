"""Random functions that run for any sizes of their arguments: each step is tried on several."""

import random
import textwrap
import warnings

import tensorkit as tk
from tests.shapes.interpreting import HEADER, NAMES

T = "Tensor[Float32]"
PRELUDE = f"""{HEADER}

def gram(x: Annotated[{T}, "*batch n d"]) -> Annotated[{T}, "*batch n n"]:
    return x @ x.mT


def join(x: Annotated[{T}, "n ..."], y: Annotated[{T}, "m ..."]) -> Annotated[{T}, "n+m ..."]:
    return tk.cat([x, y])


def fold(x: {T}, is_wanted: bool) -> {T}:
    return x.flatten(1) if is_wanted else x


class Project(nn.Module):
    def __init__(self, i: Annotated[int, "i"], o: Annotated[int, "o"]) -> None:
        super().__init__()
        self.layer = nn.Linear(i, o)

    def forward(self, x: Annotated[{T}, "*batch i"]) -> Annotated[{T}, "*batch o"]:
        return self.layer(x).detach()
"""
# Of many remainders, so that little runs, or has one size, by chance.
LENGTHS = [(2, 5, 7), (11, 6, 4), (4, 13, 10), (12, 3, 9), (7, 8, 5), (18, 7, 3)]
SIZES = [dict(zip("abc", lengths, strict=True)) for lengths in LENGTHS]
WORDS = ["a", "b", "c", "a", "b", "c", "1", "3", "2*a", "a+b", "_"]
# `x` and `y` are tensors, `i` and `j` axes, `k` a small int, and `n` a size.
EXPRESSIONS = """\
{x} + {y}; {x} * {y}.sum({i}, keepdim=True); {x} @ {y}; {x} @ {y}.mT; tk.where({x} > 0, {y}, 0.0)
{x}.sum({i}); {x}.amax(({i}, {j}), True); {x}.max({i}).values; {x}.cumsum({i}); {x}.softmax({i})
{x}.transpose({i}, {j}); {x}.movedim({i}, {j}); {x}.unsqueeze({i}); {x}.squeeze({i}); {x}.squeeze()
{x}.flatten({i}); {x}.reshape({n}, -1); {x}.reshape(*{x}.shape[:-1], {k}, -1); {x}.reshape_as({y})
{x}.unflatten({i}, ({n}, -1)); {x}.reshape({n}, {x}.numel() // {n}); {x}.expand({n}, *{x}.shape)
{x}.repeat_interleave({k}, {i}); {x}.tile(({k},)); {x}.narrow({i}, 0, {n}); {x}.unfold({i}, 2, {k})
tk.cat([{x}, {y}], {i}); tk.stack([{x}, {y}], {i}); {x}.chunk({k}, {i})[-1]; {x}.split({n}, {i})[0]
{x}[{k}:]; {x}[..., :{n}]; {x}[:, None, ::{k}]; {x}[-{k}]; {x}[:{n} // 2]; {x}[..., {n} // 2:]
{x}[{y} > 0]; {x}[tk.arange({n})]; {x}[..., {y}.argmax({i}) * 0]; {x}.topk({k}, {i}).values
tk.zeros({n}, {k}); tk.ones({x}.shape[1:] + ({n},)); tk.eye({n}); tk.arange({n} + {k}).float()
tk.einsum("...ij,...kj->...ik", {x}, {y}); tk.outer({x}, {y}); {x}.diagonal(0, {i}, {j})
F.pad({x}, ({k}, 0)); F.linear({x}, {y}); F.layer_norm({x}, {y}.shape[-1:]); F.max_pool1d({x}, 2)
F.conv1d({x}, tk.ones({k}, {n}, 2), stride={k}); F.scaled_dot_product_attention({x}, {y}, {y})
gram({x}); join({x}, {y}); fold({x}, flag); Project({n}, {k})({x}); ({x} if flag else {y})
nn.Sequential(Project({n}, 4), nn.ReLU(), Project(4, {n}))({x}); nn.Flatten({i})({x})
tk.stack([row + {y} for row in {x}]); tk.cat([{x}] * count, {i}); (lambda t: t + {y})({x})
tk.stack([t.sum({i}) for t in ({x}, {y})]); tk.cat([{x}[:m + 1] for m in range(count)])"""
STATEMENTS = [
    *["{new} = {e}"] * 8,
    *["{x} = {e}"] * 3,
    "{new} = {x}.clone()\n{new} += {e}",
    "{new} = {x}.clone()\n{new}[0] = {e}",
    "{new} = {x}.clone()\nalias{new} = {new}.float()\nalias{new}.unsqueeze_({i})",
    "if flag:\n    {x} = {e}",
    "if flag:\n    {new} = {e}\nelse:\n    {new} = {f}",
    "if {x}.shape == {y}.shape:\n    {x} = {x} + {y}",
    "if {x}.size({i}) != {n} or flag:\n    {x} = {e}",
    "for _ in range(count):\n    {x} = {e}",
    "for step in range(2):\n    if step:\n        {x} = {e}\n        break",
    "xs{new} = [{x}]\nfor _ in range(count):\n    xs{new}.append({e})\n{new} = tk.cat(xs{new})",
    "{new}, {x} = {e}, {f}",
    "rows, *_ = {x}.shape\n{new} = {y}.reshape(rows, -1)",
    "def inner{new}() -> " + T + ":\n    return {e}\n{x} = {f}\n{new} = inner{new}()",
]
_EXPRESSIONS = [x.strip() for x in EXPRESSIONS.replace("\n", ";").split(";")]
_GLOBALS = dict(NAMES)
exec(PRELUDE, _GLOBALS)


def _step(rng, names):
    def parts():
        x, y, other = rng.choices(names, k=3)
        i, j, axis = rng.choices([0, 1, 2, -1, -1, -2], k=3)
        n = rng.choice([f"{other}.size({axis})", f"{x}.shape[{axis}]", f"len({other})"])
        return {"x": x, "y": y, "i": i, "j": j, "k": rng.randint(1, 3), "n": n}

    e, f = [rng.choice(_EXPRESSIONS).format(**parts()) for _ in "ef"]
    return rng.choice(STATEMENTS).format(e=e, f=f, new=f"v{len(names)}", **parts())


def _after(step, variables):
    """The variables after the step, or None if it fails or leaves an empty or huge tensor."""
    copies = {name: x.clone() for name, x in variables.items() if isinstance(x, tk.Tensor)}
    variables = variables | copies
    try:
        with warnings.catch_warnings(action="ignore"):
            exec(step, variables)
    except (tk.TensorkitError, TypeError, ValueError, IndexError, ZeroDivisionError):
        return None
    tensors = [x for x in variables.values() if isinstance(x, tk.Tensor)]
    return variables if all(0 < x.numel() < 20_000 for x in tensors) else None


def _word_for(lengths, trials):
    """A word that is true of a dimension in every trial."""
    for word in ["a", "b", "c", "a*b", "a+b", "2*a", str(lengths[0])]:
        if [eval(word, {}, sizes) for sizes, _ in trials] == list(lengths):
            return word
    return "_"


def function(seed, steps=10):
    rng = random.Random(seed)
    shapes = [["a", "b", "c"], *[rng.choices(WORDS, k=rng.randint(1, 3)) for _ in range(2)]]
    names = [f"v{place}" for place in range(len(shapes))]
    trials = []
    for sizes, flag, count in zip(SIZES, [True, False] * 3, [1, 2, 3, 3, 1, 2], strict=True):
        lengths = [[eval(word, {"_": 3}, sizes) for word in shape] for shape in shapes]
        tensors = dict(zip(names, map(tk.ones, lengths), strict=True))
        trials.append((sizes, _GLOBALS | tensors | {"flag": flag, "count": count}))
    parameters = [
        f'{x}: Annotated[{T}, "{" ".join(s)}"]' for x, s in zip(names, shapes, strict=True)
    ]
    body = []
    while len(body) < steps:
        step, results = _step(rng, names), []
        for sizes, variables in trials:
            if (after := _after(step, variables)) is None:
                break
            results.append((sizes, after))
        else:
            body.append(step)
            trials = results
            names += [f"v{len(names)}"] * (f"v{len(names)}" in trials[0][1])
    for name in names:
        ran = [variables[name].shape for _, variables in trials]
        if len(set(map(len, ran))) == 1:
            words = [_word_for(lengths, trials) for lengths in zip(*ran, strict=True)]
            body.append(f'last{name}: Annotated[{T}, "{" ".join(words)}"] = {name}')
    head = f"def f{seed}({', '.join(parameters)}, flag: bool, count: int) -> None:\n"
    return head + textwrap.indent("\n".join(body), "    ")


def program(seeds):
    return "\n\n\n".join([PRELUDE, *map(function, seeds)]) + "\n"
