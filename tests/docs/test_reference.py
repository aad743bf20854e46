"""The reference has an entry with an example for everything public."""

import re
import shutil
from itertools import product

import pytest

import tensorkit as tk
from tensorkit._api.forms import entries_of
from tensorkit._dispatch.op import REGISTRY
from tensorkit._dtypes.classes import ALL
from tools.docs import pandoc, reference
from tools.docs.dtype_tables import short_name

ITEMS = {item.path: item for item in reference.items()}
needs_pandoc = pytest.mark.skipif(not shutil.which("pandoc"), reason="pandoc is not installed")


def public_names():
    for prefix in (
        "",
        "autograd.",
        "autograd.forward_ad.",
        "autograd.functional.",
        "cuda.",
        "distributions.",
        "func.",
        "fft.",
        "linalg.",
        "nested.",
        "optim.",
        "optim.lr_scheduler.",
        "utils.data.",
        "special.",
        "nn.",
        "nn.functional.",
        "nn.utils.",
        "Tensor.",
    ):
        owner = eval(f"tk.{prefix}".rstrip("."))
        for name in dir(owner):
            thing = getattr(owner, name)
            is_dtype = isinstance(thing, tk.DType) or tk.AnyDType in getattr(thing, "__mro__", ())
            if (
                not name.startswith("_")
                and not is_dtype
                and not isinstance(thing, type(tk) | float)
            ):
                yield prefix + name


def test_every_public_name_has_an_entry():
    documented = {*ITEMS, "Promoted", "FloatPromoted", "ComplexToReal", "newaxis"}
    documented |= {alias for item in ITEMS.values() for alias in item.aliases}
    for op in filter(lambda op: op.path in ITEMS, REGISTRY.values()):
        for entry in entries_of(op):
            prefix = op.path.removesuffix(op.name) if entry.place == "function" else "Tensor."
            documented |= {prefix + name for name in (entry.name, *entry.aliases)}
    assert set(public_names()) <= documented


@pytest.mark.parametrize("path", sorted({*REGISTRY, *ITEMS}))
def test_entry_has_a_summary_an_example_and_its_arguments(path):
    docstring = ITEMS[path].docstring
    assert re.match(r"[^\n]+(\n[^\n]+)?\.\n\n", docstring)
    assert "\n>>> " in docstring
    if path in REGISTRY:
        described = set(re.findall(r"^:param (\w+):", docstring, re.MULTILINE))
        assert {p.name for p in REGISTRY[path].parameters} - {"input"} <= described


def test_signature_is_in_rule_form():
    assert "Tensor[D] -> Tensor[FloatPromoted[D]]" in ITEMS["sin"].signature


def test_dtype_table_is_what_runs():
    def ran(first, second):
        try:
            return short_name((tk.ones(1, dtype=first) - tk.ones(1, dtype=second)).dtype)
        except tk.TensorkitError:
            return "·"

    rows = re.findall(r"<tr>.*</tr>", ITEMS["sub"].facts.partition("<details>")[2])[1:]
    cells = [cell for row in rows for cell in re.findall(r"<td.*?>(.*?)</td>", row)[: len(ALL)]]
    assert cells == [ran(*pair) for pair in product(ALL, repeat=2)]


def test_missing_pandoc_says_how_to_get_it(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(pandoc.ConversionError, match="apt install pandoc"):
        reference.pages()


@needs_pandoc
def test_markup_survives():
    docstring = (
        "See :func:`sin` for :math:`a_1 * b_2`.\n\n.. math:: \\frac{1}{x}\n\n"
        ".. note:: Take *care*.\n\n:param from_: The start.\n\n>>> 1 + 1\n2"
    )
    first, second = pandoc.to_markdown([docstring, "Another."], lambda name: f"page.md#{name}")
    assert "[`sin`](page.md#sin)" in first
    assert "<msub><mi>a</mi><mn>1</mn></msub>" in first
    assert "<mfrac><mn>1</mn><mi>x</mi></mfrac>" in first
    assert re.search(r'class="admonition note".*Take \*care\*\.\s*</div>', first, re.DOTALL)
    assert "`from_`: The start." in first
    assert "```pycon\n>>> 1 + 1\n2\n```" in first
    assert second == "Another."


@needs_pandoc
def test_every_entry_has_its_anchor():
    pages = reference.pages()
    for item in ITEMS.values():
        assert pages[f"{item.page}.md"].count(f"{{#{item.anchor}}}\n") == 1
