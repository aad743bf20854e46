"""Gives every declared op its public forms: methods on `Tensor`, and functions by module."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

# Importing the ops and the handlers registers them.
import tensorkit._ops
from tensorkit._autograd.hooks import register_hook
from tensorkit._dask.collection import DaskMethods
from tensorkit._jagged.construction import to_padded
from tensorkit._ops.creation.pinning import pin_memory

import tensorkit._autograd.backward  # isort: skip
import tensorkit._autograd.handler  # isort: skip
import tensorkit._dask.handler  # isort: skip
import tensorkit._forward.handler  # isort: skip
import tensorkit._jagged.handler  # isort: skip
import tensorkit._vmap.handler  # noqa: F401  # isort: skip
from tensorkit._api.docstrings import docstring_of
from tensorkit._api.forms import SPELLINGS, Entry, entries_of
from tensorkit._api.legacy import new, type_
from tensorkit._api.missing_methods import explain_missing_methods
from tensorkit._api.wrappers import wrapper_for
from tensorkit._core.methods import TensorOf
from tensorkit._dispatch.op import REGISTRY, SUBJECTS

# By the public module that exports them, with "" for `tensorkit` itself.
FUNCTIONS: defaultdict[str, dict[str, Callable[..., object]]] = defaultdict(dict)


def _install(entry: Entry) -> None:
    op, is_function = entry.op, entry.place == "function"
    subject = op.name + "_" * entry.in_place
    function = wrapper_for(entry, SUBJECTS.get(subject, subject))
    names = [parameter.name for parameter in entry.arrange(op.parameters)]
    function.__doc__ = docstring_of(op, names[not is_function :] + ["out"] * entry.takes_out)
    if entry.in_place:
        function.__doc__ = f"The in-place form of :func:`{op.name}`.\n\n{function.__doc__}"
    function.__module__ = f"tensorkit.{op.public.module}".rstrip(".")
    function.__qualname__ = entry.name if is_function else f"Tensor.{entry.name}"
    for name in (entry.name, *entry.aliases):
        if is_function:
            FUNCTIONS[op.public.module][name] = function
        else:
            setattr(TensorOf, name, property(function) if entry.place == "property" else function)


for _op in REGISTRY.values():
    for _entry in entries_of(_op):
        _install(_entry)
for _path, _name in SPELLINGS.items():
    _module, _, _spelling = _path.rpartition(".")
    FUNCTIONS[_module][_spelling] = FUNCTIONS[""][_name]

# The methods that are no ops, and need more than the core. `Tensor` declares their types.
_METHODS = {"register_hook": register_hook, "to_padded_tensor": to_padded, "pin_memory": pin_memory}
_METHODS |= {"new": new, "type": type_}
_ON_DASK = {name: x for name, x in vars(DaskMethods).items() if callable(x) or type(x) is property}
for _name, _method in (_METHODS | _ON_DASK).items():
    if callable(_method):
        _method.__module__, _method.__name__, _method.__qualname__ = (
            "tensorkit",
            _name,
            f"Tensor.{_name}",
        )
    setattr(TensorOf, _name, _method)

explain_missing_methods()
