"""Nests of tuples, lists and dicts."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from typing import Any

from tensorkit._core.tensor import Tensor
from tensorkit._errors import ArgumentTypeError, ArgumentValueError


def mapped(change: Callable[[Any], object], tree: Any) -> Any:
    """The same nest, with each leaf changed, in order."""
    if isinstance(tree, dict):
        twin = copy.copy(tree)  # It keeps the class.
        twin.update({key: mapped(change, item) for key, item in tree.items()})
        return twin
    if not isinstance(tree, tuple | list):
        return change(tree)
    items = [mapped(change, item) for item in tree]
    return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    mapped(found.append, tree)
    return found


def tensors_in(name: str, tree: Any) -> list[Tensor[Any]]:
    found = leaves(tree)
    for leaf in found:
        if not isinstance(leaf, Tensor):
            raise ArgumentTypeError(f"needs only tensors in {name}, got {type(leaf).__name__}")
    return found


def refilled(tree: Any, items: Iterable[object]) -> Any:
    remaining = iter(items)
    return mapped(lambda _: next(remaining), tree)


def matched(name: str, outline: Any, tree: Any, is_prefix: bool) -> list[Any]:
    """For each leaf of `tree`, what `outline` has there. If `is_prefix`, it may stop early."""
    is_nest = isinstance(tree, dict | tuple | list)
    if not isinstance(outline, dict | tuple | list):
        if is_prefix or not is_nest:
            return [outline] * len(leaves(tree))
    elif isinstance(outline, dict) and isinstance(tree, dict) and outline.keys() == tree.keys():
        return [x for key in tree for x in matched(name, outline[key], tree[key], is_prefix)]
    elif (
        isinstance(outline, tuple | list)
        and isinstance(tree, tuple | list)
        and len(outline) == len(tree)
    ):
        return [
            x for pair in zip(outline, tree, strict=True) for x in matched(name, *pair, is_prefix)
        ]
    shown = [mapped(lambda _: "*", each) for each in (tree, outline)]
    raise ArgumentValueError(f"needs {name} nested as {shown[0]}, got {shown[1]}")
