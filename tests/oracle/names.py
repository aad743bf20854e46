"""Lists PyTorch's public names. `python -m tests.oracle.names` rewrites the package's copy."""

import functools
import importlib
import inspect
import pkgutil
import re
import sys
import warnings
from pathlib import Path

import torch

FILE = Path(__file__).parents[2] / "tensorkit" / "_pytorch" / "names.txt"
_NAMESPACES = """
    nn nn.functional nn.init nn.utils nn.utils.rnn optim optim.lr_scheduler utils utils.data
    utils.checkpoint autograd autograd.function autograd.functional autograd.forward_ad
    autograd.graph func linalg fft special distributions distributions.constraints cuda random
    nested serialization testing
"""
# The packages whose files programs name, and where users find what those files define.
_PACKAGES = {
    "nn.modules": "nn", "nn.utils": "nn.utils", "optim": "optim", "utils.data": "utils.data",
    "autograd": "autograd", "distributions": "distributions",
}  # fmt: skip
_WITH_SHORT_ALL = ("torch", "torch.autograd", "torch.fft", "torch.nn")
# What a module only imports or keeps for its own use.
_INCIDENTAL = re.compile(r"Tensor|h\w+_torch_function\w*|common_notes|assert_int_or_pair|\w+_args")


def _is_torchs(value):
    if inspect.isclass(value) and type(value).__name__ == "pybind11_type":
        return False  # The insides of TorchScript.
    home = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
    return (home or "torch").startswith("torch")


def _public(module):
    """Its `__all__` where that is whole, and its own submodules, whether or not they are loaded."""
    inner = {each.name for each in pkgutil.iter_modules(getattr(module, "__path__", []))}
    names = getattr(module, "__all__", None)
    is_listed = names is not None and module.__name__ not in _WITH_SHORT_ALL
    found = {}
    for name in sorted({*(names if is_listed else dir(module)), *inner}):
        value = vars(module).get(name, module)
        if name.startswith("_") or (name.isupper() and not inspect.isclass(value)):
            continue
        if module is not torch and _INCIDENTAL.fullmatch(name):
            continue
        if inspect.ismodule(value) and name in inner:
            if f"{module.__name__}.{name}" not in _files():
                found[name] = f"{name}/"
        elif is_listed or (_is_torchs(value) and not inspect.ismodule(value)):
            home = getattr(value, "__module__", None) or module.__name__
            if is_listed or module.__name__ != "torch.nn.functional" or "_jit" not in home:
                found[name] = name
    return found.values()


@functools.cache
def _files():
    found = {}
    for folder, package in _PACKAGES.items():
        owner = importlib.import_module(f"torch.{package}")
        names = {name: x for name, x in sorted(vars(owner).items()) if not name.startswith("_")}
        for file in {getattr(value, "__module__", None) or "" for value in names.values()}:
            parent, _, last = file.rpartition(".")
            is_file = file.removeprefix("torch.") not in _NAMESPACES.split() and last[:1] != "_"
            if parent == f"torch.{folder}" and is_file and not callable(names.get(last)):
                own = vars(sys.modules[file])
                exported = [name for name in names if name in own.get("__all__", own)]
                found[file] = f"torch.{package}", [x for x in exported if own[x] is names[x]]
    return found


def text():
    with warnings.catch_warnings(action="ignore"):
        modules = [importlib.import_module(f"torch.{name}") for name in _NAMESPACES.split()]
        rows = {"torch": _public(torch)}
        rows["torch.Tensor"] = [name for name in dir(torch.Tensor) if not name.startswith("_")]
        rows |= {module.__name__: _public(module) for module in modules}
        rows |= {f"{file} < {home}": names for file, (home, names) in sorted(_files().items())}
    return "".join(f"{head}: {' '.join(names)}\n" for head, names in rows.items())


if __name__ == "__main__":
    FILE.write_text(text(), encoding="utf-8")
