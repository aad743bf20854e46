"""The mypy plugin. Turn it on with ``plugins = ["tensorkit.mypy"]``."""

from mypy.plugin import Plugin as _Plugin

from tensorkit._plugin.hooks import TensorkitPlugin as _TensorkitPlugin

__all__ = ["plugin"]


def plugin(version: str) -> type[_Plugin]:
    """The entry point that mypy calls."""
    return _TensorkitPlugin
