"""Teach all-MiniLM-L6-v2 to find an op by its description. Install the extra `minilm`, then run:

python examples/finetune_minilm.py [--epochs 12] [--folder minilm-run]

It saves a checkpoint after each epoch. Stop it and run it again, and it ends just as it would have.
"""

import argparse
from pathlib import Path
from typing import Annotated

from matplotlib.figure import Figure
from minilm import NAME, Encoder, Tokens, load, tokenize
from tokenizers import Tokenizer
from tqdm import trange

import tensorkit as tk
import tensorkit.nn.functional as F
from tensorkit import Float32, Int64, Tensor, nn
from tensorkit.utils.data import DataLoader

# Model-written for this example. The last description of each op is held out.
DESCRIPTIONS = {
    "argmax": "where the largest value is|index of the top score|place of the peak|"
    "position of the biggest element",
    "cat": "join tensors end to end|glue arrays together|append one to another|"
    "link several arrays into a longer one",
    "clamp": "keep values within bounds|cut off at a floor and a ceiling|limit to a range|"
    "force numbers between two limits",
    "cumsum": "running total|add up as you go|totals so far|accumulate along an axis",
    "eye": "identity matrix|ones on the diagonal|the matrix that changes nothing|"
    "a unit diagonal and zeros elsewhere",
    "flip": "reverse the order|mirror an axis|back to front|read the elements backwards",
    "linspace": "evenly spaced points|equal steps between two ends|a uniform grid|"
    "divide an interval regularly",
    "numel": "how many elements|count the entries|total size|the number of values it holds",
    "randperm": "shuffle indices|a random order|mix up the positions|scramble the numbers below n",
    "roll": "shift and wrap around|rotate the elements|circular shift|move entries cyclically",
    "squeeze": "drop axes of length one|remove singleton dimensions|get rid of size 1|"
    "delete the trivial axes",
    "tril": "lower triangle|zero above the diagonal|a causal mask|keep what is under the diagonal",
}
TEXTS = [line.split("|") for line in DESCRIPTIONS.values()]
SEEN = [(text, op) for op, texts in enumerate(TEXTS) for text in texts[:-1]]
HELD_OUT = [(texts[-1], op) for op, texts in enumerate(TEXTS)]


def scores(
    model: Encoder, texts: Tokens, names: Tokens
) -> Annotated[Tensor[Float32], "texts names"]:
    return 20 * model(*texts) @ model(*names).T


def batch_of(
    tokenizer: Tokenizer, pairs: list[tuple[str, int]]
) -> tuple[Tokens, Annotated[Tensor[Int64], "texts"]]:
    return tokenize(tokenizer, [text for text, _ in pairs]), tk.tensor([op for _, op in pairs])


@tk.no_grad()
def report(model: Encoder, tokenizer: Tokenizer, when: str) -> None:
    texts, ops = batch_of(tokenizer, HELD_OUT)
    found = scores(model.eval(), texts, tokenize(tokenizer, list(DESCRIPTIONS))).argmax(1)
    print(f"{when}, {(found == ops).sum()} of {len(ops)} held-out descriptions find their op")


def train(model: Encoder, tokenizer: Tokenizer, epochs: int, checkpoint: Path) -> list[float]:
    def collate(pairs: list[tuple[str, int]]) -> tuple[Tokens, Annotated[Tensor[Int64], "texts"]]:
        return batch_of(tokenizer, pairs)

    batches = DataLoader(SEEN, batch_size=12, shuffle=True, collate_fn=collate)
    names = tokenize(tokenizer, list(DESCRIPTIONS))
    model.train().words.requires_grad_(False)
    optimizer = tk.optim.AdamW(model.parameters(), lr=5e-5)
    warm_up = tk.optim.lr_scheduler.LinearLR(optimizer, start_factor=0.2, total_iters=8)
    losses: list[float] = []
    tk.manual_seed(0)
    if checkpoint.exists():
        saved = tk.load(checkpoint)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        warm_up.load_state_dict(saved["warm_up"])
        tk.set_rng_state(saved["random"])  # For the shuffles and for dropout.
        losses = saved["losses"]

    done = len(losses) // len(batches)
    for _ in (progress := trange(done, epochs, initial=done, total=epochs, desc="epochs")):
        for texts, ops in batches:
            loss = F.cross_entropy(scores(model, texts, names), ops)
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            warm_up.step()
            losses.append(loss.item())
            progress.set_postfix_str(f"loss {losses[-1]:.3f}")
        state = {
            "model": model.state_dict(),
            "optimizer": optimizer.state_dict(),
            "warm_up": warm_up.state_dict(),
            "random": tk.get_rng_state(),
            "losses": losses,
        }
        tk.save(state, checkpoint)
    return losses


def main() -> None:
    parser = argparse.ArgumentParser(description="Fine-tune MiniLM to find ops by description.")
    parser.add_argument("--model", default=NAME, help="a name or a folder")
    parser.add_argument("--epochs", type=int, default=12, help="counting those already done")
    parser.add_argument("--folder", type=Path, default="minilm-run", help="for checkpoint and plot")
    options = parser.parse_args()

    model, tokenizer = load(options.model)
    report(model, tokenizer, "Before")
    options.folder.mkdir(parents=True, exist_ok=True)
    losses = train(model, tokenizer, options.epochs, options.folder / "checkpoint.pt")
    report(model, tokenizer, "After")

    figure, path = Figure(), options.folder / "loss.png"
    axes = figure.add_subplot(xlabel="step", ylabel="training loss", yscale="log")
    axes.plot(range(1, len(losses) + 1), losses)
    figure.savefig(path)
    print(f"The loss is plotted in {path}")


if __name__ == "__main__":
    main()
