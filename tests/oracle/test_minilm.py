"""The MiniLM examples. The first run downloads all-MiniLM-L6-v2, 90 MB."""

import sys

import numpy as np
import pytest
import torch

import tensorkit as tk
from examples import minilm
from tests.static.checkers import ROOT

SENTENCES = [
    "A cat sleeps.",
    "Naïve readers of typed tensors meet fewer surprises, 東京 or not",
    "",
]


def test_embeddings_match(monkeypatch, capsys):
    from transformers import AutoModel, AutoTokenizer

    given = AutoTokenizer.from_pretrained(minilm.NAME)(SENTENCES, padding=True, return_tensors="pt")
    with torch.no_grad():
        states = AutoModel.from_pretrained(minilm.NAME).eval()(**given).last_hidden_state
    mask = given.attention_mask[:, :, None]
    expected = torch.nn.functional.normalize((states * mask).sum(1) / mask.sum(1)).numpy()

    model, tokenizer = minilm.load(minilm.NAME)
    found = model(*minilm.tokenize(tokenizer, SENTENCES)).detach()
    np.testing.assert_allclose(found.numpy(), expected, rtol=0, atol=1e-6, strict=True)

    monkeypatch.setattr(sys, "argv", ["minilm.py", *SENTENCES])
    minilm.main()
    printed = [float(line[:5]) for line in capsys.readouterr().out.splitlines()]
    assert printed == pytest.approx(expected @ expected[0], abs=0.005)


def test_fine_tuning_learns_and_resumes_exactly(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(ROOT / "examples")
    import finetune_minilm

    def run(folder, epochs):
        arguments = ["--folder", str(tmp_path / folder), "--epochs", str(epochs)]
        monkeypatch.setattr(sys, "argv", ["finetune_minilm.py", *arguments])
        finetune_minilm.main()
        return tk.load(tmp_path / folder / "checkpoint.pt", names=["model", "losses"])

    whole, first, resumed = run("whole", 2), run("parts", 1), run("parts", 2)
    assert len(first["losses"]) == 3 and resumed["losses"] == whole["losses"]
    assert sum(whole["losses"][3:]) < sum(first["losses"])
    assert all(tk.equal(resumed["model"][key], x) for key, x in whole["model"].items())
    assert (tmp_path / "parts" / "loss.png").read_bytes().startswith(b"\x89PNG")
    for checkpoint in tmp_path.glob("*/*.pt"):
        checkpoint.unlink()  # They are large, and pytest keeps its folders.
