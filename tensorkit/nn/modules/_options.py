"""The `repr` of the modules that only hold the options of a function."""

from __future__ import annotations

from typing import ClassVar

from tensorkit.nn.modules._types import Paired
from tensorkit.nn.modules.module import Stateless


class WithOptions(Stateless[Paired]):
    """Shows the attributes that `_shown` lists. As in PyTorch, `inplace` shows only if true."""

    _shown: ClassVar[str] = ""

    def extra_repr(self) -> str:
        values = {name: getattr(self, name) for name in self._shown.split()}
        return ", ".join([f"{name}={x!r}" for name, x in values.items() if x or name != "inplace"])
