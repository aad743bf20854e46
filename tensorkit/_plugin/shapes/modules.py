"""The built-in modules: making layers, calling them, and the containers that hold them."""

from __future__ import annotations

import ast
from contextlib import suppress
from typing import TYPE_CHECKING

from tensorkit._plugin.shapes import containers, layers, loops, objects, operations
from tensorkit._plugin.shapes.containers import CHILDREN
from tensorkit._plugin.shapes.layers import LAYERS, Attributes
from tensorkit._plugin.shapes.sources import HOOKING, MUTATING, REGISTERING
from tensorkit._plugin.shapes.values import (
    Arguments,
    Dict,
    Instance,
    List,
    Many,
    Maybe,
    Method,
    Tensor,
    Value,
    has_run,
    present,
)
from tensorkit._shapes.shape import ShapeError, Variadic
from tensorkit._shapes.sizes import UNKNOWN, Symbolic, Undecided

if TYPE_CHECKING:
    from tensorkit._plugin.shapes.interpreter import Adjust, Interpreter

LISTS = ("ModuleList", "ParameterList")
DICTS = ("ModuleDict", "ParameterDict")
# For a `Sequential` with a starred argument among others: its layers, some of which are `Many`.
_CHAIN = "<chain>"
# Set once a module may give anything: it has a hook, or an error in it has been reported.
_IS_OPAQUE = "<opaque>"
_CHAINING = frozenset(
    {"to", "cpu", "cuda", "float", "double", "half", "bfloat16", "type"}
    | {"train", "eval", "requires_grad_", "to_empty"}
)
_METHODS = _CHAINING | REGISTERING | HOOKING | {"__call__", "__init__", "forward", "apply"}
_CONTAINER_METHODS = MUTATING | {"keys", "values", "items", "children"}


def _bind(signature: str, arguments: Arguments) -> dict[str, Value]:
    defaults, given = layers.signature(signature), arguments.positional
    sure = next((at for at, x in enumerate(given) if isinstance(x, Variadic)), len(given))
    values = defaults if arguments.is_exact else dict.fromkeys(defaults, UNKNOWN)
    named = {name: x for name, x in arguments.keywords.items() if name in defaults}
    return values | dict(zip(defaults, given[:sure], strict=False)) | named


def _for_rule(run: Interpreter, value: Value) -> object:
    if value is None or value is UNKNOWN or isinstance(value, (int, Symbolic)):
        return value
    if isinstance(value, Instance):
        return _attributes(run, value) if value.cls is None else UNKNOWN
    is_tensor = isinstance(value, Maybe) and isinstance(value.value, (Tensor, tuple))
    return operations.plain(run, present(value) if is_tensor else value, True)


def _attributes(run: Interpreter, layer: Instance, adjust: Adjust = lambda x: x) -> Attributes:
    """Its constructor's arguments, under any attributes of the same names."""
    fields = {key: x for key, x in run.heap.fields(layer).items() if isinstance(key, str)}
    values = {key[1:-1]: x for key, x in fields.items() if key[:1] == "<"}
    values |= {key: x for key, x in fields.items() if key[:1] != "<"}
    is_stack = layer.layer in ("TransformerEncoder", "TransformerDecoder")
    kept = {
        name: UNKNOWN if isinstance(x, Instance) and not is_stack else x
        for name, x in values.items()
    }
    return Attributes(layer.layer, {name: adjust(_for_rule(run, x)) for name, x in kept.items()})


def initialise(run: Interpreter, node: ast.AST, instance: Instance, arguments: Arguments) -> None:
    name, heap = instance.layer, run.heap
    first = arguments.values[0] if arguments.values else None
    if name == "Sequential":
        _initialise_sequence(run, node, instance, arguments)
    elif name in LISTS:
        items = () if first is None else containers.items_of(run, first)
        heap.store(instance, CHILDREN, heap.new_list(items))
    elif name in DICTS:
        contents = (
            heap.contents(first) if isinstance(first, Dict) else {} if first is None else UNKNOWN
        )
        heap.store(instance, CHILDREN, heap.new_dict(contents))
    elif name in LAYERS:
        layer = LAYERS[name]
        given = {key: operations.named(x) for key, x in _bind(layer.parameters, arguments).items()}
        fields = {f"<{key}>": containers.frozen(run, value) for key, value in given.items()}
        heap.records[instance] = heap.fields(instance) | fields
        if refusal := layers.refusal(name, given):
            run.complain(node, refusal)
        made: object = None
        with suppress(Undecided, ShapeError):
            made = layer.build and operations.by_rule(layer.build, _attributes(run, instance))
        public = {key: given[key] for key in layers.KEPT & given.keys()}
        if isinstance(made, dict):
            public |= {key: _from_rule(value) for key, value in made.items()}
        heap.records[instance] = heap.fields(instance) | public


def _from_rule(value: object) -> Value:
    return tuple(map(_from_rule, value)) if isinstance(value, tuple) else operations.value_of(value)


def _initialise_sequence(
    run: Interpreter, node: ast.AST, instance: Instance, arguments: Arguments
) -> None:
    given = arguments.positional
    if len(given) == 1 and isinstance(given[0], Dict):
        given = containers.spread(run, containers.call_method(run, given[0], "values", Arguments()))
    elif len(given) == 1 and not isinstance(given[0], Instance | Variadic):
        given = containers.spread(run, UNKNOWN)  # It may be a dict.
    chain = tuple(
        [Many(getattr(x, "item", UNKNOWN)) if isinstance(x, Variadic) else x for x in given]
    )
    items = chain if not has_run(given) else chain[0] if len(chain) == 1 else Many(UNKNOWN)
    run.heap.store(instance, CHILDREN, run.heap.new_list(items))
    if len(chain) > 1 and has_run(given):
        run.heap.store(instance, _CHAIN, (items, chain))
    has_own_forward = instance.cls is not None and instance.cls.defines("forward")
    if len(chain) > 1 and not has_own_forward and not any(x.is_quiet for x in run.stack):
        places = getattr(node, "args", [])
        is_listed = len(places) == len(chain) and not any(
            isinstance(x, ast.Starred) for x in places
        )
        failures = run.failures
        _run_chain(run, places if is_listed else [node] * len(chain), chain, UNKNOWN)
        if run.failures > failures:
            run.heap.store(instance, _IS_OPAQUE, True)


def _run_chain(
    run: Interpreter, nodes: list[ast.AST], chain: tuple[Value, ...], value: Value
) -> Value:
    for node, link in zip(nodes, chain, strict=True):
        if isinstance(link, Many):
            value = loops.repeatedly(run, node, link.item, value)
        else:
            value = run.call(node, link, Arguments([value]))
    return value


def attribute(run: Interpreter, instance: Instance, name: str) -> Value:
    """One that the instance and its user's class lack."""
    children = run.heap.fields(instance).get(CHILDREN)
    if name in _METHODS or (children is not None and name in _CONTAINER_METHODS):
        return Method(instance, name)
    return run.heap.fields(children).get(name, UNKNOWN) if isinstance(children, Dict) else UNKNOWN


def call_method(
    run: Interpreter, node: ast.AST, instance: Instance, name: str, arguments: Arguments
) -> Value:
    fields = run.heap.fields(instance)
    children = fields.get(CHILDREN)
    if name == "__call__" and _IS_OPAQUE not in fields:
        return run.call(node, objects.attribute(run, node, instance, "forward"), arguments)
    if name == "forward" and _IS_OPAQUE not in fields:
        return _forward(run, node, instance, arguments)
    if name == "__init__":
        initialise(run, node, instance, arguments)
        return None
    if name in _CHAINING:
        return instance
    if name in HOOKING:
        run.heap.store(instance, _IS_OPAQUE, True)
    elif name in REGISTERING:
        match arguments.values:
            case [str(key), value, *_]:
                objects.set_attribute(run, node, instance, key, value)
        if children is not None and "module" in name:
            _change_children(
                run, instance, "append" if arguments.values else name, arguments.values[1:]
            )
        return None
    elif isinstance(children, (List, Dict)) and name in _CONTAINER_METHODS:
        if name in MUTATING:
            _change_children(run, instance, name, arguments.values)
            return UNKNOWN if name == "pop" else instance
        if name != "children":
            return containers.call_method(run, children, name, arguments)
    run.lose(arguments.values)
    return instance if name == "apply" else UNKNOWN


def _change_children(run: Interpreter, instance: Instance, name: str, given: list[Value]) -> None:
    containers.call_method(run, run.heap.fields(instance)[CHILDREN], name, Arguments(given))


def _forward(run: Interpreter, node: ast.AST, instance: Instance, arguments: Arguments) -> Value:
    if instance.layer == "Sequential":
        return _forward_sequence(run, node, instance, arguments)
    if instance.layer not in LAYERS:
        return run.lose(arguments.values)
    given = _bind(LAYERS[instance.layer].inputs, arguments)
    if instance.layer == "Identity":
        return given["input"]
    inputs = {name: _for_rule(run, value) for name, value in given.items()}

    def infer(adjust: Adjust) -> object:
        adjusted = {name: adjust(value) for name, value in inputs.items()}
        return operations.by_rule(layers.apply, _attributes(run, instance, adjust), adjusted)

    result = run.attempt(node, infer)
    if result is None or result is UNKNOWN:
        is_several = instance.layer in layers.SEVERAL or "MaxPool" in instance.layer
        return UNKNOWN if is_several else Tensor()
    return _from_rule(result)


def _forward_sequence(
    run: Interpreter, node: ast.AST, instance: Instance, arguments: Arguments
) -> Value:
    fields = run.heap.fields(instance)
    if len(arguments.values) != 1 or not arguments.is_exact:
        return run.lose(arguments.values)
    children = fields.get(CHILDREN)
    items = run.heap.contents(children) if isinstance(children, List) else UNKNOWN
    chain = items if isinstance(items, tuple) else (items,)
    match fields.get(_CHAIN):
        case (first_items, tuple() as links) if first_items is items:  # Nothing has changed it.
            chain = links
    return _run_chain(run, [node] * len(chain), chain, arguments.values[0])
