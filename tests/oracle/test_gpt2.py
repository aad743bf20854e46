"""examples/gpt2.py against `transformers`. The first run downloads distilgpt2, 350 MB."""

import sys

import numpy as np
import torch

import tensorkit as tk
from examples import gpt2

NAME = "distilbert/distilgpt2"
PROMPT = "Typed tensors catch mistakes before"


def test_logits_and_text_match(monkeypatch, capsys):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    theirs, tokenizer = (
        AutoModelForCausalLM.from_pretrained(NAME),
        AutoTokenizer.from_pretrained(NAME),
    )
    ids = tokenizer(PROMPT, return_tensors="pt").input_ids
    with torch.no_grad():
        expected = theirs.eval()(ids).logits[0].numpy()

    ours, tokens = gpt2.load(NAME).requires_grad_(False), tk.tensor(ids[0])
    pasts, steps = ours.no_past, []
    for part in tokens.split(3):
        logits, pasts = ours(part, pasts)
        steps.append(logits)
    for logits in (ours(tokens, ours.no_past)[0], tk.cat(steps)):
        np.testing.assert_allclose(logits.numpy(), expected, rtol=1e-5, atol=1e-4, strict=True)

    folder = gpt2.fetch(NAME, "tokenizer.json").parent
    arguments = [PROMPT, "--model", str(folder), "--tokens", "12", "--top-k", "1"]
    monkeypatch.setattr(sys, "argv", ["gpt2.py", *arguments])
    gpt2.main()
    greedy = theirs.generate(ids, max_new_tokens=12, do_sample=False)[0]
    assert capsys.readouterr().out == tokenizer.decode(greedy) + "\n"
