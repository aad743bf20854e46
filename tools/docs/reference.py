"""The reference pages, made from the op registry and the other public names."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from types import ModuleType
from typing import NamedTuple

import tensorkit
from tensorkit._api.docstrings import docstring_of
from tensorkit._api.forms import SPELLINGS, Entry, entries_of
from tensorkit._api.variants import variants_of
from tensorkit._dispatch.op import REGISTRY, Op
from tensorkit._dispatch.parameters import REQUIRED, Parameter
from tools.docs.dtype_tables import dtype_table, rule_form
from tools.docs.pandoc import ConversionError, to_markdown
from tools.signatures.text import summary

# What is public without being an op. The dtypes have a page of the manual.
OBJECTS = (
    *("Tensor", "Tensor.dtype", "Tensor.device", "Tensor.shape", "Tensor.ndim", "Tensor.is_cuda"),
    *(
        "Tensor.requires_grad",
        "Tensor.grad",
        "Tensor.data",
        "Tensor.register_hook",
        "Tensor.as_subclass",
    ),
    *("Tensor.new", "Tensor.type", "FloatTensor", "Tensor.ndimension", "Tensor.nelement"),
    *("Tensor.itemsize", "Tensor.nbytes", "Tensor.storage_offset", "Tensor.data_ptr"),
    *("Tensor.get_device", "Tensor.is_cpu", "Tensor.is_sparse", "Tensor.retains_grad"),
    *("contiguous_format", "get_default_dtype", "get_default_device", "set_default_device"),
    *("set_printoptions", "testing.assert_close"),
    *("seed", "initial_seed", "get_rng_state", "set_rng_state", "random.fork_rng"),
    *("cuda.current_device", "cuda.set_device", "cuda.empty_cache", "cuda.manual_seed"),
    *("no_grad", "enable_grad", "is_grad_enabled"),
    *("inference_mode", "set_grad_enabled", "autograd.backward"),
    *("autograd.detect_anomaly", "autograd.set_detect_anomaly"),
    *("utils.checkpoint.checkpoint", "utils.checkpoint.checkpoint_sequential"),
    *("autograd.grad", "autograd.Function", "autograd.FunctionCtx", "autograd.gradcheck"),
    "autograd.function.once_differentiable",
    *[f"autograd.functional.{name}" for name in tensorkit.autograd.functional.__all__],
    *[f"autograd.forward_ad.{name}" for name in tensorkit.autograd.forward_ad.__all__],
    *("func.functional_call", "func.stack_module_state"),
    *("func.grad", "func.grad_and_value", "func.vjp", "func.jvp", "func.jacrev", "func.jacfwd"),
    *("func.hessian", "func.vmap", "vmap", "compile", "checked"),
    *[f"static.{name}" for name in tensorkit.static.__all__],
    *("nested.nested_tensor", "nested.as_nested_tensor", "nested.nested_tensor_from_jagged"),
    *("nested.to_padded_tensor", "Tensor.to_padded_tensor", "Tensor.values", "Tensor.offsets"),
    *("TensorOf", "Tensor.layout", "jagged", "strided", "Tensor.pin_memory", "Tensor.is_pinned"),
    *("Size", "device", "finfo", "iinfo", "promotion", "get_promotion"),
    *("get_num_threads", "set_num_threads"),
    *("clear_caches", "Generator", "manual_seed", "linalg.LinAlgError", "save", "load"),
    *[f"serialization.{name}" for name in tensorkit.serialization.__all__],
    *("array_api", "array_api.linalg", "array_api.fft", "array_api.special", "Tensor.to_device"),
    "distributions.constraints",
    *("from_dask", "Tensor.to_dask", "Tensor.compute", "Tensor.persist"),
    *("cuda.is_available", "cuda.device_count", "cuda.synchronize", "TensorkitError", "ShapeError"),
)
# The packages that have a page each, of all the names in their `__all__`.
PACKAGES = {
    "nn": "modules",
    "nn.init": "initialisation",
    "nn.utils": "module_utilities",
    "nn.utils.rnn": "module_utilities",
    "optim": "optimisers",
    "optim.lr_scheduler": "schedulers",
    "utils.data": "datasets_and_loaders",
    "distributions": "probability_distributions",
    "distributions.utils": "probability_distributions",
}
_NO_FORWARD = tensorkit.nn.Module.forward
_TYPES = [
    f"{name}Tensor"
    for name in ["Double", "Half", "BFloat16", "Long", "Int", "Short", "Char", "Byte", "Bool"]
]
# The other names that an entry covers.
OTHER_NAMES = {
    "FloatTensor": (*_TYPES, *[f"cuda.{name}" for name in ("FloatTensor", *_TYPES)]),
    "contiguous_format": ("preserve_format", "channels_last", "channels_last_3d"),
    "cuda.manual_seed": ("cuda.manual_seed_all",),
    **{
        name: (f"autograd.{name}",)
        for name in ("no_grad", "enable_grad", "inference_mode", "set_grad_enabled")
    },
}

_SYMBOLS = {
    "add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**",
    "and": "&", "or": "|", "xor": "^", "lshift": "<<", "rshift": ">>", "matmul": "@",
    "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=",
}  # fmt: skip
_SPELLINGS = {
    "__neg__": "-x", "__pos__": "+x", "__invert__": "~x", "__abs__": "abs(x)",
    "__getitem__": "x[index]", "__setitem__": "x[index] = value",
}  # fmt: skip


class Item(NamedTuple):
    """One entry of the reference."""

    page: str
    path: str
    anchor: str
    docstring: str
    signature: str
    aliases: tuple[str, ...] = ()
    # Markdown that follows the docstring.
    facts: str = ""


def _qualified(entry: Entry) -> str:
    if entry.name in _SPELLINGS:
        return _SPELLINGS[entry.name]
    if entry.place == "operator":
        return f"x {_SYMBOLS[entry.op.public.operator]}{'=' * entry.in_place} y"
    if entry.place == "function":
        return f"tk.{entry.op.path.removesuffix(entry.op.name)}{entry.name}"
    return f"x.{entry.name}"


def _call(entry: Entry, parameters: Sequence[Parameter]) -> str:
    if entry.place == "property" or entry.name in _SPELLINGS:
        return _qualified(entry)
    fields, starred = [], False
    for parameter in entry.arrange(parameters)[entry.place != "function" :]:
        fields += ["*"] * (parameter.keyword_only and not starred)
        starred |= parameter.keyword_only or parameter.is_starred
        default = "" if parameter.default is REQUIRED else f"={parameter.default!r}"
        if not default and parameter.shown.startswith("Literal"):
            default = "=" + parameter.shown.removeprefix("Literal[")[:-1].replace(", ", "|")
        fields.append("*" * parameter.is_starred + parameter.name + default)
    fields += ["*"] * (entry.takes_out and not starred) + ["out=None"] * entry.takes_out
    return f"{_qualified(entry)}({', '.join(fields)})"


def _anchor(op: Op) -> str:
    twin = REGISTRY.get(op.name)
    if twin is not None and twin.declaration.__module__ == op.declaration.__module__:
        name = op.path  # `det` and `linalg.det` share a page.
    else:
        name = op.name
    return name.strip("_") if name.startswith("__") else name


def _op_item(op: Op) -> Item:
    entries, variants = list(entries_of(op)), variants_of(op)
    main = entries[0]
    calls = [_call(main, variant.parameters) for variant in variants]
    signatures = [f"{call}\n# {rule_form(v)}" for call, v in zip(calls, variants, strict=True)]
    forms = [f"`{_qualified(entry)}`" for entry in entries if entry.place != "reflected"]
    facts = [f"**Forms:** {', '.join(forms + ['`out=`'] * main.takes_out)}."]
    aliases = (*op.public.aliases, *[path for path, name in SPELLINGS.items() if name == op.path])
    if aliases:
        facts[0] += f" **Aliases:** {', '.join(f'`{alias}`' for alias in aliases)}."
    tables: dict[str, str] = {}
    for call, variant in zip(calls, variants, strict=True):
        tables.setdefault(dtype_table(variant), call)
    tables.pop("", None)
    for table, call in tables.items():
        facts += [f"For `{call}`:"] * (len(tables) > 1) + [table]
    names = [parameter.name for parameter in main.arrange(op.parameters)]
    names = names[main.place != "function" :] + ["out"] * main.takes_out
    return Item(
        page=op.declaration.__module__.rpartition(".")[2],
        path=op.path,
        anchor=_anchor(op),
        docstring=docstring_of(op, names),
        signature="\n".join(signatures),
        aliases=aliases,
        facts="\n\n".join(facts),
    )


def _parameters_of(function: Callable[..., object]) -> str:
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    shown = str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))
    return re.sub(r"<function (\S+) at \w+>", r"\1", shown)


def _object_item(path: str) -> Item:
    thing = attrgetter(path)(tensorkit)
    signature = path.replace("Tensor.", "x.") if path.startswith("Tensor.") else f"tk.{path}"
    if inspect.isfunction(thing) or path in ("device", "finfo", "iinfo", "Generator"):
        signature += _parameters_of(thing)
    facts = _members_list(thing) if inspect.ismodule(thing) else ""
    docstring, aliases = inspect.getdoc(thing) or "", OTHER_NAMES.get(path, ())
    return Item("objects", path, path, docstring, signature, aliases, facts)


def _members_list(module: ModuleType) -> str:
    """A line for each name of a module that is one entry."""
    lines = []
    for name in module.__all__:
        member = getattr(module, name)
        text = summary(member.__doc__) if inspect.isfunction(member) else ""
        call = name + (_parameters_of(member) if inspect.isfunction(member) else "")
        lines.append(f"- `{call}`{': ' * bool(text)}{text}")
    return "\n".join(lines)


def _methods_table(cls: type) -> str:
    rows = ["| method | |", "| --- | --- |"]
    for name, method in inspect.getmembers(cls, inspect.isfunction):
        if not name.startswith("_"):
            text = re.sub(r":func:|`(?=`)", "", " ".join((method.__doc__ or "").split()))
            rows.append(f"| `{name}{_parameters_of(method)}` | {text} |")
    return "\n".join(rows)


def _package_items(package: str) -> Iterator[Item]:
    owner = attrgetter(package)(tensorkit)
    for name in sorted(owner.__all__):
        if not inspect.ismodule(thing := getattr(owner, name)):
            item = _object_item(f"{package}.{name}")._replace(page=PACKAGES[package])
            if inspect.isclass(thing):
                make = thing.__new__ if "__new__" in vars(thing) else thing.__init__
                shown = _parameters_of(make).replace("(cls, ", "(") * inspect.isfunction(make)
                item = item._replace(signature=item.signature + shown)
            if thing in (tensorkit.nn.Module, tensorkit.distributions.Distribution):
                item = item._replace(facts=_methods_table(thing))
            elif getattr(thing, "forward", _NO_FORWARD) is not _NO_FORWARD:
                call = f"# forward{_parameters_of(thing.forward)}"
                item = item._replace(signature=f"{item.signature}\n{call}")
            yield item


def _family_order(op: Op) -> int:
    names = re.findall(r"\w+", inspect.getsource(sys.modules["tensorkit._ops"]))
    family = op.declaration.__module__.rpartition(".")[2]
    return names.index(family) if family in names else len(names)


def items() -> list[Item]:
    ops = sorted(REGISTRY.values(), key=_family_order)
    members = [item for package in PACKAGES for item in _package_items(package)]
    return [*map(_object_item, OBJECTS), *members, *map(_op_item, ops)]


def navigation() -> dict[str, list[str]]:
    """The pages of each group of ops, by the group's title."""
    groups = {"Training": dict.fromkeys(f"{page}.md" for page in PACKAGES.values())}
    for op in sorted(REGISTRY.values(), key=_family_order):
        package, _, page = op.declaration.__module__.rpartition(".")
        title = (
            (sys.modules[package].__doc__ or "").rstrip(".") if "._ops." in package else "Gradients"
        )
        groups.setdefault(title, {})[f"{page}.md"] = None
    return {title: list(pages) for title, pages in groups.items()}


def title_of(page: str) -> str:
    return page.replace("_", " ").capitalize()


def _entry(item: Item, prose: str) -> Iterator[str]:
    yield f"## `{item.path}` {{#{item.anchor}}}"
    if item.aliases:
        yield "".join(f'<a id="{alias}"></a>' for alias in item.aliases)
    yield f"```python\n{item.signature}\n```"
    yield prose
    yield item.facts


def pages() -> dict[str, str]:
    """Markdown, by file name. The index comes first."""
    everything = items()
    addresses = {
        name: f"{item.page}.md#{item.anchor}"
        for item in everything
        for name in (item.path, *item.aliases)
    }

    def link(name: str) -> str:
        if name not in addresses:
            raise ConversionError(f"a docstring refers to {name!r}, which has no entry")
        return addresses[name]

    blocks: dict[str, list[str]] = {}
    index = [
        "# Reference",
        "Examples assume `import tensorkit as tk` and `import numpy as np`. In a dtype table, "
        "`f32` is float32, an *italic* heading is a Python scalar, and a dot is a call that both "
        "the checker and the run time refuse. [Dtypes and promotion](../dtypes.md) explains the "
        "rules.",
    ]
    proses = to_markdown([item.docstring for item in everything], link)
    for item, prose in zip(everything, proses, strict=True):
        blocks.setdefault(item.page, [f"# {title_of(item.page)}"]).extend(_entry(item, prose))
    for page in blocks:
        names = sorted(name for name, to in addresses.items() if to.startswith(f"{page}.md"))
        links = " · ".join(f"[`{name}`]({addresses[name]})" for name in names)
        index.append(f"**[{title_of(page)}]({page}.md):** {links}")
    return {f"{page}.md": "\n\n".join(text) for page, text in ({"index": index} | blocks).items()}
