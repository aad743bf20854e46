"""Converts docstrings from reStructuredText to Markdown, all of them in three calls of pandoc."""

from __future__ import annotations

import json
import re
import shutil
import subprocess
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

# A node of pandoc's syntax tree, as JSON: {"t": its type, "c": its contents}.
Node: TypeAlias = dict[str, Any]

_BREAK = "DOCSTRINGBREAK"
_ADMONITIONS = ("note", "warning", "tip")


class ConversionError(Exception):
    """pandoc is missing, or a docstring cannot be converted."""


def _pandoc(text: str, *options: str) -> str:
    if shutil.which("pandoc") is None:
        raise ConversionError(
            "building the reference needs pandoc: run `apt install pandoc`, `brew install pandoc` "
            "or `conda install -c conda-forge pandoc`, or see https://pandoc.org/installing.html"
        )
    command = ["pandoc", "--fail-if-warnings", "--wrap=none", *options]
    done = subprocess.run(command, input=text, capture_output=True, encoding="utf-8")
    if done.returncode:
        raise ConversionError(f"pandoc refused a docstring: {done.stderr}")
    return done.stdout


def _prepared(docstring: str) -> str:
    docstring = re.sub(r"^:param (\w+):", r":``\1``:", docstring, flags=re.MULTILINE)
    # Older versions of pandoc read a doctest as prose.
    return re.sub(
        r"^>>> .*(\n.+|\n(?=\n ))*",
        lambda example: ".. code-block:: pycon\n\n" + textwrap.indent(example[0], "   "),
        docstring,
        flags=re.MULTILINE,
    )


def _rewritten(tree: object, rewrite: Callable[[Node], list[Node]]) -> Any:
    """The tree with each node replaced, from the leaves up."""
    if isinstance(tree, dict):
        return {key: _rewritten(value, rewrite) for key, value in tree.items()}
    if not isinstance(tree, list):
        return tree
    items = [_rewritten(item, rewrite) for item in tree]
    return [new for item in items for new in (rewrite(item) if isinstance(item, dict) else [item])]


def _html(kind: str, text: str) -> Node:
    return {"t": kind, "c": ["html", text]}


def _mathml(document: Node) -> list[str]:
    """Every formula, in order. Browsers draw MathML with no script and no network."""
    formulas: list[Node] = []

    def collect(node: Node) -> list[Node]:
        formulas.extend([{"t": "Para", "c": [node]}] * (node["t"] == "Math"))
        return [node]

    _rewritten(document, collect)
    html = _pandoc(json.dumps(document | {"blocks": formulas}), "-fjson", "-thtml", "--mathml")
    found = [" ".join(m.split()) for m in re.findall(r"<math.*?</math>", html, re.DOTALL)]
    # Markdown would read these characters as its own.
    return [re.sub(r"[\\*_`\[\]]", lambda mark: f"&#{ord(mark[0])};", formula) for formula in found]


def _argument(term: list[Node], definitions: list[list[Node]]) -> list[Node]:
    first, *rest = definitions[0]
    return [
        {"t": "Plain", "c": [*term, {"t": "Str", "c": ":"}, {"t": "Space"}, *first["c"]]},
        *rest,
    ]


def to_markdown(docstrings: Sequence[str], link: Callable[[str], str]) -> list[str]:
    """`link` gives the address of a name that a docstring refers to."""
    source = "".join(f"{_BREAK}\n\n{_prepared(text)}\n\n" for text in docstrings)
    document = json.loads(_pandoc(source, "-frst", "-tjson"))
    formulas = iter(_mathml(document))

    def rewrite(node: Node) -> list[Node]:
        match node["t"], node.get("c", []):
            case "Math", _:
                return [_html("RawInline", next(formulas))]
            case "Code", [[_, ["interpreted-text"], _], name]:
                code = {"t": "Code", "c": [["", [], []], name]}
                return [{"t": "Link", "c": [["", [], []], [code], [link(name), ""]]}]
            case "DefinitionList", fields:
                return [{"t": "BulletList", "c": [_argument(*field) for field in fields]}]
            case "Div", [[_, [kind], _], [_, *body]] if kind in _ADMONITIONS:
                title = f'<p class="admonition-title">{kind.title()}</p>'
                opening = _html("RawBlock", f'<div class="admonition {kind}" markdown>\n{title}')
                return [opening, *body, _html("RawBlock", "</div>")]
        return [node]

    markdown = _pandoc(json.dumps(_rewritten(document, rewrite)), "-fjson", "-tgfm")
    markdown = markdown.replace("``` ", "```")
    return [text.strip() for text in markdown.split(_BREAK)[1:]]
