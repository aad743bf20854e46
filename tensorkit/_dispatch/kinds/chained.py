"""A composite's body as one op, whose forward and backward passes are both generated loops."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from tensorkit._codegen.expressions import Inexpressible
from tensorkit._core.flags import TRACKED, grad_mode, state
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.formulas import Formula
from tensorkit._dispatch.kinds.fusion import Fusion, as_one_pass, fusion_of
from tensorkit._dispatch.op import Arguments, Declaration, Form, Op, Public
from tensorkit._dispatch.plans.tape import Tape
from tensorkit._dispatch.writes import Destination
from tensorkit._dtypes.rules import ANY

# A recorded call saves all its tensors, so that a write to one is then an error. Say "always" only
# where PyTorch saves them too.
Fusing: TypeAlias = Literal["always", "without gradients"]


class Chained(Op):
    """It saves its tensors and no more: the backward pass computes the rest again."""

    def __init__(self, definition: Declaration, when: Fusing) -> None:
        super().__init__(
            definition, ANY, Public(Form.PLAIN, name=f"_{definition.__name__.lstrip('_')}")
        )
        # Even a tensor that has no say in the result's dtype has a gradient.
        limited = [p.name for p in self.parameters if p.declared.startswith("Of[")]
        self.operands = [*dict.fromkeys(self.operands + limited)]
        self.tensor_names = [*dict.fromkeys(self.tensor_names + limited)]
        formula = Formula(definition, tuple(self._names), False)
        self.derivatives = dict.fromkeys(self.operands, formula)
        self._recordable = self.operands if when == "always" else []

    def _on_symbols(self, arguments: Arguments) -> list[Tensor[Any]]:
        # This tape records nothing, but hears of what each call must repeat, such as a warning.
        tape = state.tape = Tape(False)
        result = self.declaration(**arguments)
        if not tape.is_whole:
            raise Inexpressible
        return [result]

    def _fusion(self, arguments: Arguments) -> Fusion | None:
        return fusion_of(self, self._on_symbols, arguments)

    def apply(self, **arguments: Any) -> Any:
        """What the definition gives, by generated loops where they can and do pay."""
        others = [x for name, x in arguments.items() if name not in self._recordable]
        is_followed = any(isinstance(x, Tensor) and x._key & TRACKED for x in others)
        if is_followed and grad_mode.enabled:
            return self.declaration(**arguments)
        if self._fusion(arguments) is None:
            return as_one_pass(self.declaration, **arguments)
        return self.run(arguments, None)

    def execute(self, arguments: Arguments, destination: Destination | None) -> Any:
        fusion = self._fusion(arguments)
        assert fusion is not None
        return fusion(arguments)[0]


def chained(definition: Declaration) -> Callable[..., Tensor[Any]]:
    """For part of a composite. Call it with keywords. With gradients, its ops run one by one."""
    return Chained(definition, "without gradients").apply
