"""The dicts of a module's parameters, buffers and children."""

from __future__ import annotations

import weakref
from collections.abc import Mapping, MutableMapping
from typing import TYPE_CHECKING, Any, TypeVar

_Member = TypeVar("_Member")

REGISTRIES = ("_parameters", "_buffers", "_modules")


class Registry(dict[str, _Member]):
    """A dict whose entries are also in its owner's `__dict__`, where Python finds them quickest.

    Programs write to `module._modules` and its kin, so every change reaches both.
    """

    __slots__ = ("_owner",)

    def __init__(self, owner: object, members: Mapping[str, _Member]) -> None:
        super().__init__(members)
        # Weak, so that dropping a model frees its memory at once.
        self._owner = weakref.ref(owner)
        vars(owner).update(members)

    def _attributes(self) -> dict[str, object]:
        owner = self._owner()
        return {} if owner is None else vars(owner)

    def __setitem__(self, name: str, member: _Member) -> None:
        super().__setitem__(name, member)
        self._attributes()[name] = member

    def __delitem__(self, name: str) -> None:
        member, attributes = super().pop(name), self._attributes()
        if attributes.get(name) is member:
            attributes.pop(name, None)

    def popitem(self) -> tuple[str, _Member]:
        name, member = super().popitem()
        self._attributes().pop(name, None)
        return name, member

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (), None, None, iter(self.items())

    if not TYPE_CHECKING:  # Those of `dict` would bypass the methods above.
        clear, update = MutableMapping.clear, MutableMapping.update
        setdefault = MutableMapping.setdefault

        def pop(self, name, *default):
            if name in self:
                self._attributes().pop(name, None)
            return super().pop(name, *default)

        def __ior__(self, members):
            self.update(members)
            return self


def put(owner: object, registry: dict[str, _Member], name: str, member: _Member) -> None:
    """Set a member. A class's own `__setstate__` may have left a plain dict for the registry."""
    dict.__setitem__(registry, name, member)
    vars(owner)[name] = member


def replace(owner: object, registry: str, members: Mapping[str, object]) -> None:
    attributes = vars(owner)
    for name in attributes.get(registry, ()):
        attributes.pop(name, None)
    attributes[registry] = Registry(owner, members)
