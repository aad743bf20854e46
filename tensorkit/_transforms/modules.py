"""A module as a function of its parameters, which the transforms can take."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol, Self, TypeAlias

from tensorkit._core.tensor import Tensor
from tensorkit._errors import ArgumentTypeError, ArgumentValueError
from tensorkit._ops.shape.joining import stack

_Tensors: TypeAlias = Mapping[str, Tensor[Any]]
# A module, the dict that lists one of its tensors, and that tensor's name.
_Place: TypeAlias = tuple[object, dict[str, Any], str]


class AnyModule(Protocol):
    """`nn.Module`, which stands on this layer."""

    training: bool

    def named_modules(self, *, remove_duplicate: bool = True) -> Iterator[tuple[str, Any]]: ...
    def named_parameters(self) -> Iterator[tuple[str, Tensor[Any]]]: ...
    def named_buffers(self) -> Iterator[tuple[str, Tensor[Any]]]: ...
    def _compiled_twin(self, static: bool) -> Self: ...


def is_module(value: object) -> bool:
    return hasattr(type(value), "_compiled_twin")


def _places(module: AnyModule) -> dict[str, _Place]:
    return {
        f"{path}.{name}" if path else name: (owner, members, name)
        for path, owner in module.named_modules(remove_duplicate=False)
        for members in (owner._parameters, owner._buffers)
        for name in members
    }


def _put(place: _Place, tensor: object) -> None:
    owner, members, name = place
    members[name] = vars(owner)[name] = tensor


def _merged(given: _Tensors | Sequence[_Tensors]) -> dict[str, Tensor[Any]]:
    merged: dict[str, Tensor[Any]] = {}
    for part in given if isinstance(given, Sequence) else [given]:
        if not isinstance(part, Mapping):
            found = type(part).__name__
            raise ArgumentTypeError(f"needs dicts of tensors, got {found}", "functional_call")
        for name, tensor in part.items():
            if name in merged:
                raise ArgumentValueError(f"got {name!r} in two dicts", "functional_call")
            if not isinstance(tensor, Tensor | None):
                wanted = f"needs a tensor for {name!r}, got {type(tensor).__name__}"
                raise ArgumentTypeError(wanted, "functional_call")
            merged[name] = tensor
    return merged


def _with_ties(given: _Tensors, originals: dict[str, Any]) -> dict[str, Tensor[Any]]:
    """The given tensors, under the other names of those that they stand for too."""
    first_names: dict[int, str] = {}
    for name, tensor in given.items():
        if originals.get(name) is not None:
            first = first_names.setdefault(id(originals[name]), name)
            if given[first] is not tensor:
                cure = "give one of them, or pass tie_weights=False"
                wanted = f"got two tensors for the tied {first!r} and {name!r}; {cure}"
                raise ArgumentValueError(wanted, "functional_call")
    tied = {
        name: given[first_names[id(x)]] for name, x in originals.items() if id(x) in first_names
    }
    return {**given, **tied}


def functional_call(
    module: AnyModule,
    parameter_and_buffer_dicts: _Tensors | Sequence[_Tensors],
    args: object = None,
    kwargs: Mapping[str, object] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:  # The given tensors may have other dtypes than `forward` says.
    """Call a module with other tensors in the place of its parameters and buffers.

    The module holds them for the length of the call, so no other thread may use it meanwhile. A
    buffer that the call sets is set in the given dict.

    :param parameter_and_buffer_dicts: Tensors by their paths, or several such dicts.
    :param args: The argument of the call, or a tuple of them.
    :param tie_weights: Whether a tensor for one name of a tied weight serves for the others too.
    :param strict: Whether every parameter and buffer must be given, and nothing else.

    >>> layer, x = tk.nn.Linear(2, 1), tk.tensor([3.0, 4.0])
    >>> loss = lambda weights: tk.func.functional_call(layer, weights, x).sum()
    >>> tk.func.grad(loss)({"weight": tk.ones(1, 2)})
    {'weight': tensor([[3., 4.]], dtype=float32)}
    """
    if not is_module(module):
        raise ArgumentTypeError(f"needs a module, got {type(module).__name__}", "functional_call")
    given, places = _merged(parameter_and_buffer_dicts), _places(module)
    originals = {path: members[name] for path, (_, members, name) in places.items()}
    given = _with_ties(given, originals) if tie_weights else given
    missing = [path for path, x in originals.items() if x is not None and path not in given]
    unexpected = [path for path in given if path not in places]
    if strict and (missing or unexpected):
        found = f"has missing keys {missing} and unexpected keys {unexpected}"
        raise ArgumentValueError(found, "functional_call")
    owners = dict(module.named_modules(remove_duplicate=False)) if unexpected else {}
    for path in unexpected:  # A plain attribute can be stood in for too.
        parent, _, name = path.rpartition(".")
        if parent not in owners or not hasattr(owners[parent], name):
            raise ArgumentValueError(f"got {path!r}, which the module lacks", "functional_call")
        places[path], originals[path] = (owners[parent], {}, name), getattr(owners[parent], name)
    positional = () if args is None else args if isinstance(args, tuple) else (args,)
    call: Any = module
    try:
        for path, tensor in given.items():
            _put(places[path], tensor)
        result = call(*positional, **(kwargs or {}))
        latest = {path: vars(places[path][0]).get(places[path][2]) for path in given}
    finally:
        for path in given:
            _put(places[path], originals[path])
    dicts: Any = parameter_and_buffer_dicts
    for part in dicts if isinstance(dicts, Sequence) else [dicts]:
        for path in [path for path in part if part[path] is not latest[path]]:
            part[path] = latest[path]
    return result


def stack_module_state(
    models: Sequence[AnyModule],
) -> tuple[dict[str, Tensor[Any]], dict[str, Tensor[Any]]]:
    """The parameters and the buffers of like modules, stacked for :func:`vmap` to map over.

    >>> parameters, _ = tk.func.stack_module_state([tk.nn.Linear(4, 2) for _ in range(3)])
    >>> parameters["weight"].shape
    tensorkit.Size([3, 2, 4])
    """
    if len({(type(model), model.training) for model in models}) != 1:
        raise ArgumentValueError("needs modules of one class and mode", "stack_module_state")

    def stacked(dicts: list[dict[str, Tensor[Any]]]) -> dict[str, Tensor[Any]]:
        if any(each.keys() != dicts[0].keys() for each in dicts):
            raise ArgumentValueError("needs modules with the same members", "stack_module_state")
        return {
            name: stack(tuple([d[name].detach() for d in dicts])).requires_grad_(x.requires_grad)
            for name, x in dicts[0].items()
        }

    parameters = stacked([dict(model.named_parameters()) for model in models])
    return parameters, stacked([dict(model.named_buffers()) for model in models])
