"""Makes Python functions from generated text. Equal texts share the work of compiling."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from tensorkit._backends import caches


@lru_cache(maxsize=2048)
def code_of(text: str) -> CodeType:
    module = compile(text, "<tensorkit>", "exec")
    return next(constant for constant in module.co_consts if isinstance(constant, CodeType))


caches.register(code_of.cache_clear)


def function_of(text: str, scope: dict[str, object]) -> Callable[..., Any]:
    """The function that `text` defines, with `scope` as its globals."""
    # Python specialises code for the globals that it meets, so each function gets a copy.
    return FunctionType(code_of(text).replace(), scope)
