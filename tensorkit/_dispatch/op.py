"""The record that every op declaration becomes, and the registry of them."""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar

from tensorkit._backends.devices import CPU, Device
from tensorkit._core.flags import JAGGED, LOWERING, RECORDING, STORED, grad_mode, state
from tensorkit._core.promotion import kinds_of, promoted_by_mode
from tensorkit._core.record import readable
from tensorkit._core.tangents import is_tracked_at_any_level
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.formulas import Formula, formula_of
from tensorkit._dispatch.handlers import Arguments as Arguments
from tensorkit._dispatch.handlers import active, dispatch, handler_of, keys_in
from tensorkit._dispatch.parameters import (
    REQUIRED,
    REQUIRES_GRAD,
    Role,
    makes_tensors,
    parameters_of,
)
from tensorkit._dispatch.plans.calls import CallPlans
from tensorkit._dispatch.storage import STORAGE_OPS
from tensorkit._dispatch.writes import Destination
from tensorkit._dtypes.classes import DType, StorageDType
from tensorkit._dtypes.rule import Resolution, Rule, check_storage, widest_factor, widest_fill
from tensorkit._dtypes.terms import SCALAR_KINDS, Kind
from tensorkit._errors import ArgumentValueError, DeviceError, DTypeError
from tensorkit._shapes.inference import Inferred, ShapeRule, infer, names_for
from tensorkit._shapes.shape import Shape
from tensorkit._shapes.sizes import UNKNOWN

# Declarations have every sort of signature, so the code that runs them sees their values as Any.
Declaration: TypeAlias = Callable[..., Any]
_Declared = TypeVar("_Declared", bound=Declaration)


class Form(enum.Flag):
    """The ways in which users can call an op."""

    FUNCTION = enum.auto()  # tk.sin(x)
    METHOD = enum.auto()  # x.sin()
    PROPERTY = enum.auto()  # x.real
    OUT = enum.auto()  # tk.sin(x, out=y)
    IN_PLACE = enum.auto()  # x.sin_()
    IN_PLACE_FUNCTION = enum.auto()  # tk.sin_(x)
    EXACT_TARGET = enum.auto()  # What is written to must have the result's very dtype.

    PLAIN = FUNCTION | METHOD
    WITH_OUT = PLAIN | OUT
    WITH_EXACT_OUT = WITH_OUT | EXACT_TARGET
    WITH_IN_PLACE = WITH_OUT | IN_PLACE
    EVERY = WITH_IN_PLACE | IN_PLACE_FUNCTION


class Public(NamedTuple):
    """How an op appears to users."""

    forms: Form
    aliases: tuple[str, ...] = ()
    # "add" gives `__add__`, and `__radd__` and `__iadd__` where the op's other forms allow.
    operator: str = ""
    # The public module, under `tensorkit`, that holds the function.
    module: str = ""
    # For a name that would hide a built-in from the declaring file.
    name: str = ""


# Every op that users can call, by its path under `tensorkit`. A declaration whose name starts with
# one underscore is a building block for composites, and stays out.
REGISTRY: dict[str, Op] = {}


# What messages call the ops that have no name of their own.
SUBJECTS = {"__getitem__": "indexing", "__setitem__": "assignment"}
_MAX_OPERANDS = 5


def _flatten_arguments(arguments: Arguments, names: Sequence[str]) -> list[Any]:
    """The arguments of these names that are not None, with each list spread out."""
    found: list[Any] = []
    for name in names:
        value = arguments[name]
        if value.__class__ is tuple:
            found += value
        elif value is not None:
            found.append(value)
    return found


class Op:
    """One op. Each kind of op is a subclass, which says how a call runs."""

    is_pointwise = False
    is_linear = False

    def __init__(self, declaration: Declaration, rule: Rule | None, public: Public) -> None:
        self.declaration = declaration
        self.rule = rule
        self.public = public
        self.name = public.name or declaration.__name__
        self.path = f"{public.module}.{self.name}".lstrip(".")
        # The family of storage dtypes that it takes, if any.
        self.storage = STORAGE_OPS.get(self.path)
        declared = parameters_of(declaration)
        if makes_tensors(declared):
            declared += (REQUIRES_GRAD,)
        self.hidden = {p.name for p in declared if p.role is Role.HIDDEN}
        self.parameters = tuple([p for p in declared if p.role is not Role.HIDDEN])
        self._names = [p.name for p in self.parameters]
        self.defaults = {p.name: p.default for p in self.parameters if p.default is not REQUIRED}
        self.operands = self.named(Role.OPERAND)
        self.selectors = self.named(Role.SELECTOR)
        self.tensor_names = [*self.operands, *self.selectors]
        self.derivatives: dict[str, Formula | None] = {}
        self.tangent_rules: dict[str, Formula] = {}
        self.batching_rule: Formula | None = None
        self.shape_rule: ShapeRule | None = None
        self.scalar_form: Formula | None = None
        self.declares_batching = False
        # Whether its result shares memory but is outside the graph.
        self.detaches = False
        # Tried by its public forms before any plan, on unchecked arguments. It may decline with
        # NotImplemented.
        self.shortcut: Declaration | None = None
        # Takes the arguments and result of a public call, and gives that in PyTorch's memory order.
        self.arrange: Callable[[Arguments, Any], Any] | None = None
        # Whether even its plain form changes its first argument.
        self.mutates = False
        # The parameters whose numbers reach only kernels, so that one plan serves every value.
        # Each says whether that holds when the call is recorded for gradients too.
        self.varying: dict[str, bool] = {}
        self.constants = [p for p in self.parameters if p.role in (Role.FACTOR, Role.FILL)]
        numbers = [p.name for p in self.parameters if p.declared == "float" or p in self.constants]
        self.numeric_names = {*self.operands, *numbers}
        self.takes_dtype = rule is not None and "dtype" in self.defaults
        self.exact_target = Form.EXACT_TARGET in public.forms
        # The named tuple that holds several results.
        self.result_type: Callable[..., tuple[Tensor[Any], ...]] | None = None
        self._checks = [(p.name, p.check, p.optional) for p in self.parameters if p.check]
        self._resolutions: dict[tuple[tuple[Kind, ...], DType | None], Resolution] = {}
        if self.name.startswith("__") or not self.name.startswith("_"):
            assert self.path not in REGISTRY, f"{self.path} is declared twice"
            REGISTRY[self.path] = self

    def named(self, role: Role) -> list[str]:
        return [parameter.name for parameter in self.parameters if parameter.role is role]

    def call(self, arguments: Arguments, destination: Destination | None) -> Any:
        """Check a user's arguments, then run."""
        # Only a public call can have a jagged tensor, whose ragged size no check would pass.
        keys = keys_in(arguments) | (destination.flags() if destination else 0)
        if keys & JAGGED:
            if state.mode & RECORDING:
                state.tape.give_up("it has a jagged tensor")
            self._check_storage(arguments, destination)
            handler = handler_of(JAGGED)
            if destination is None:
                return handler.call(self, arguments, 0)
            return handler.call_into(self, arguments, destination, 0)
        self.check(arguments)
        if keys & STORED or "dtype" in arguments:
            self._check_storage(arguments, destination)
        if self.arrange is None or destination is not None or state.mode & LOWERING:
            return self.run(arguments, destination)
        return self.arrange(arguments.copy(), self.run(arguments, None))

    def _check_storage(self, arguments: Arguments, destination: Destination | None) -> None:
        """Some ops have no rule, or skip it, so every public call is checked here."""
        if self.storage is not StorageDType:
            values = [*arguments.values(), destination and destination.target]
            items = [x for v in values for x in (v if isinstance(v, tuple | list) else [v])]
            check_storage([x.dtype if isinstance(x, Tensor) else x for x in items], self.storage)

    def check(self, arguments: Arguments) -> None:
        for name, check, optional in self._checks:
            value = arguments[name]
            if value is not None or not optional:
                arguments[name] = check(name, value)

    def derivative(self, **formulas: Callable[..., Any] | None) -> Self:
        """Declare the gradient of each operand, or None if it has none. See `formulas.py`."""
        assert formulas.keys() <= set(self.operands), self.name
        self.derivatives |= {name: f and formula_of(f) for name, f in formulas.items()}
        return self

    def linear(self) -> Self:
        """Declare that it is linear in all its operands with a derivative, taken together."""
        self.is_linear = True
        return self

    def tangent(self, **rules: Callable[..., Any]) -> Self:
        """Declare what each operand's tangent adds to the result's. See `formulas.py`."""
        self.tangent_rules = {name: formula_of(rule) for name, rule in rules.items()}
        return self

    def batching(self, rule: Callable[..., Any] | None) -> Self:
        """Declare how a structural op runs on a batch, or None if it cannot. See `formulas.py`."""
        self.batching_rule, self.declares_batching = rule and formula_of(rule), True
        return self

    def expression(self, function: Callable[..., Any]) -> Self:
        """Declare what a generated loop does to each element. See `_codegen/expressions.py`.

        Name the operands in the order of the declaration. A view names `result_shape`.
        """
        self.scalar_form = formula_of(function)
        return self

    def infer_shape(
        self, arguments: Mapping[str, object], in_place: bool = False, subject: str = ""
    ) -> Inferred:
        """The shape of the result, or `ShapeError`. See `_shapes/__init__.py`."""
        if self.shape_rule is None:
            return UNKNOWN
        values = {
            p.name: p.as_shape(arguments.get(p.name, self.defaults.get(p.name, UNKNOWN)))
            for p in self.parameters
        }
        tensors = [values[p.name] for p in self.parameters if p.role is not Role.SIZES]
        target = values.get("input", values[self._names[0]]) if in_place else None
        name = subject or SUBJECTS.get(self.name, self.name) + "_" * in_place
        given = self.shape_arguments(values)
        return infer(
            name, self.shape_rule, given, tensors, target if isinstance(target, Shape) else None
        )

    def result_shape(self, arguments: Arguments) -> tuple[int, ...]:
        """Of the first result of a call with checked arguments, by the rule. It runs no kernel."""
        assert self.shape_rule is not None, f"{self.name} needs a shape rule"
        shapes = {n: Shape(*x._data.shape) for n, x in arguments.items() if isinstance(x, Tensor)}
        result = self.shape_rule(**self.shape_arguments(arguments | shapes))
        sizes: tuple[int, ...] = (result[0] if isinstance(result, tuple) else result).items
        return sizes

    def shape_arguments(self, values: Arguments) -> Arguments:
        assert self.shape_rule is not None
        return {own: values[name] for own, name in names_for(self.shape_rule, self._names).items()}

    def expression_values(self, arguments: Arguments, resolution: Resolution) -> Arguments:
        """The arguments, with all but the tensors as a kernel gets them. Call it under `quiet`."""
        return arguments

    def tensors(self, arguments: Arguments) -> list[Tensor[Any]]:
        return [
            x for x in _flatten_arguments(arguments, self.tensor_names) if isinstance(x, Tensor)
        ]

    def run(self, arguments: Arguments, destination: Destination | None) -> Any:
        """Run on checked arguments, through the handlers and with no plan."""
        keys = 0 if destination is None else destination.flags()
        for name in self.tensor_names:
            value = arguments[name]
            for tensor in value if value.__class__ is tuple else (value,):
                if isinstance(tensor, Tensor):
                    keys |= tensor._key
                    if tensor._history is not None and tensor._history.mirror is not None:
                        readable(tensor)
        if state.mode & RECORDING:
            state.tape.note_call(self, self.tensors(arguments))
        return dispatch(self, arguments, destination, active(keys))

    def run_then_write(self, arguments: Arguments, destination: Destination) -> Any:
        """An in-place op, or `out=`, as the plain op and then a write that transforms follow."""
        target = destination.target
        if (
            destination.in_place
            and grad_mode.enabled
            and any(map(is_tracked_at_any_level, [target, *self.tensors(arguments)]))
        ):
            # The derivative may need what is about to be overwritten.
            before = Tensor.clone(target)
            arguments = {name: before if x is target else x for name, x in arguments.items()}
        if self.takes_dtype:
            arguments["dtype"] = self._requested_dtype(arguments, destination)
        result = self.run(arguments, None)
        results = [result] if isinstance(result, Tensor) else result
        targets = destination.deliver(results, self.exact_target or self.takes_dtype, True)
        if len(targets) == 1:
            return targets[0]
        return type(result)(*targets) if hasattr(result, "_fields") else tuple(targets)

    def execute(self, arguments: Arguments, destination: Destination | None) -> Any:
        """Run the kernel. Each kind of op has its own way."""
        raise NotImplementedError

    def __call__(
        self, *args: object, out: Destination | None = None, **kwargs: object
    ) -> Tensor[Any]:
        """Run the op from a composite, whose arguments have been checked."""
        result: Tensor[Any] = self._plans(*self._bind(args, kwargs), out)
        return result

    def several(self, *args: object, **kwargs: object) -> tuple[Tensor[Any], ...]:
        """The same, for an op with several results."""
        return tuple(self._plans(*self._bind(args, kwargs), None))

    def _bind(self, args: tuple[object, ...], kwargs: Arguments) -> tuple[object, ...]:
        if len(args) == len(self._names):
            return args
        given = self.defaults | kwargs
        return (*args, *[given.get(name) for name in self._names[len(args) :]])

    @cached_property
    def _plans(self) -> CallPlans:
        def full(*args: Any) -> Any:
            return self.run(dict(zip(self._names, args, strict=False)), args[-1])

        return CallPlans(
            full, [*self._names, "out"], self.variations(), is_pointwise=self.is_pointwise
        )

    def variations(self) -> dict[str, tuple[object, bool]]:
        varying = self.varying | ({"generator": True} if "generator" in self.defaults else {})
        return {name: (self.defaults.get(name), flag) for name, flag in varying.items()}

    def resolve(self, arguments: Arguments, destination: Destination | None) -> Resolution:
        """The dtypes of this call, or the error that refuses it."""
        assert self.rule is not None
        operands = _flatten_arguments(arguments, self.operands)
        if not operands and any(parameter.is_list for parameter in self.parameters):
            raise ArgumentValueError("needs at least one tensor")
        kinds, requested = kinds_of(operands), self._requested_dtype(arguments, destination)
        # Order and repeats would make the table below as large as the lists that users pass.
        kinds = tuple(dict.fromkeys(kinds)) if len(kinds) > _MAX_OPERANDS else kinds
        common = promoted_by_mode(operands)
        resolution = None if common else self._resolutions.get((kinds, requested))
        if resolution is None:
            resolution = self.rule.resolve(kinds, requested, common, self.storage)
            if common is None:
                self._resolutions[kinds, requested] = resolution
        for parameter in self.constants:
            widest = widest_factor if parameter.role is Role.FACTOR else widest_fill
            value, result = arguments[parameter.name], resolution.results[0]
            kind = SCALAR_KINDS[value.dtype._category] if isinstance(value, Tensor) else type(value)
            if SCALAR_KINDS.index(kind) > SCALAR_KINDS.index(widest(result)):
                raise DTypeError(
                    f"cannot use a {kind.__name__} as {parameter.name} for a result of "
                    f"{result._name}; convert the tensors with .to()"
                )
        return resolution

    def _requested_dtype(
        self, arguments: Arguments, destination: Destination | None
    ) -> DType | None:
        if not self.takes_dtype:
            return None
        requested: DType | None = arguments["dtype"]
        if requested is None and destination is not None and not self.exact_target:
            requested = destination.tensors(1)[0].dtype  # As in PyTorch, `out` stands for `dtype`.
        return requested

    def device(self, arguments: Arguments) -> Device:
        """The one device that the operands are on."""
        found = None
        for operand in _flatten_arguments(arguments, self.tensor_names):
            if isinstance(operand, Tensor):
                if found is not None and operand.device is not found:
                    raise DeviceError(
                        f"needs tensors on one device, got {found} and {operand.device}; "
                        "move one with .to()"
                    )
                found = operand.device
        return found or CPU

    def finish(self, results: Sequence[Tensor[Any]], destination: Destination | None) -> Any:
        """What the caller gets for these results."""
        if destination is not None:
            results = destination.deliver(results, self.exact_target or self.takes_dtype)
        if len(results) == 1:
            return results[0]
        return self.result_type(*results) if self.result_type else tuple(results)


def op_of(declared: Declaration) -> Op:
    """The op behind a declared name, which for a composite is still a plain function."""
    op: Op = declared if isinstance(declared, Op) else vars(declared)["op"]
    return op


def shape_rule(rule: ShapeRule) -> Callable[[_Declared], _Declared]:
    """Put it on top of a declaration whose kind has no rule. See `_shapes/__init__.py`."""

    def declare(declared: _Declared) -> _Declared:
        op_of(declared).shape_rule = rule
        return declared

    return declare


def ops_of(*declared: Declaration) -> frozenset[Op]:
    return frozenset(map(op_of, declared))
