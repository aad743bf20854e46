"""Runs the plugin's interpreter without mypy, which takes seconds to start."""

import builtins
import importlib
import types

from tensorkit._plugin.shapes.program import Program
from tensorkit._plugin.shapes.sources import Source
from tensorkit._plugin.shapes.units import Checker
from tensorkit._plugin.shapes.values import External, Module
from tensorkit._shapes.sizes import UNKNOWN

HEADER = """\
from typing import Annotated, reveal_type
import tensorkit as tk
import tensorkit.nn.functional as F
from tensorkit import Float32, Tensor, nn
"""
NAMES = {}
exec(HEADER, NAMES)


class RunTimeHost:
    def source(self, module):
        return None

    def lookup(self, module, name):
        names = vars(builtins) | NAMES if module == "program" else None
        if names and name not in names:
            return None
        found = names[name] if names else getattr(importlib.import_module(module), name)
        if isinstance(found, types.ModuleType):
            return Module(found.__name__)
        if names or isinstance(found, type):
            return External(f"{found.__module__}.{name}")
        return External(
            f"{module}._api.functions.{name}" if module == "tensorkit" else f"{module}.{name}"
        )

    def is_checked(self, source, function):
        return True


def interpret(text):
    """The errors in a program that starts with `HEADER`, and what it reveals, by line."""
    checker = Checker(
        Program(RunTimeHost(), Source("program", text, False, False)), lambda _: UNKNOWN
    )
    reports = [checker.check_top_level(), *map(checker.check_function, checker.functions())]
    errors = {place.line: error for report in reports for place, error in report.errors}
    return errors, {place.line: shape for report in reports for place, shape in report.shapes}
