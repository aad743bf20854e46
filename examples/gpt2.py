"""Generate text with GPT-2, strictly typed. Install the extra `gpt2`, then run:

python examples/gpt2.py "The meaning of life is" [--model NAME_OR_FOLDER]
"""

import argparse
import json
from pathlib import Path
from typing import Annotated

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import tensorkit as tk
import tensorkit.nn.functional as F
from tensorkit import Float32, Int64, Tensor, nn

# One block's keys and values for the `m` tokens so far, and then with `n` more.
Past = Annotated[Tensor[Float32], "2 heads m d//heads"]
Present = Annotated[Tensor[Float32], "2 heads m+n d//heads"]
Rows = Annotated[Tensor[Float32], "n d"]


def fetch(model: str, name: str) -> Path:
    return Path(model, name) if Path(model).is_dir() else Path(hf_hub_download(model, name))


class Attention(nn.Module):
    def __init__(self, d: Annotated[int, "d"], heads: Annotated[int, "heads"]) -> None:
        super().__init__()
        self.heads = heads
        self.c_attn = nn.Linear(d, 3 * d)
        self.c_proj = nn.Linear(d, d)

    def forward(self, x: Rows, past: Past) -> tuple[Rows, Present]:
        mixed = self.c_attn(x).unflatten(1, (3, self.heads, -1)).permute(1, 2, 0, 3)
        present = tk.cat([past, mixed[1:]], 2)
        key, value = present.unbind()
        visible = tk.arange(key.size(1)) <= past.size(2) + tk.arange(len(x))[:, None]
        attended = F.scaled_dot_product_attention(mixed[0], key, value, visible)
        return self.c_proj(attended.transpose(0, 1).flatten(1)), present


class Block(nn.Module):
    def __init__(self, d: Annotated[int, "d"], heads: Annotated[int, "heads"], eps: float) -> None:
        super().__init__()
        self.ln_1, self.attn = nn.LayerNorm(d, eps), Attention(d, heads)
        self.ln_2 = nn.LayerNorm(d, eps)
        self.c_fc, self.c_proj = nn.Linear(d, 4 * d), nn.Linear(4 * d, d)

    def forward(self, x: Rows, past: Past) -> tuple[Rows, Present]:
        attended, present = self.attn(self.ln_1(x), past)
        x = x + attended
        return x + self.c_proj(F.gelu(self.c_fc(self.ln_2(x)), approximate="tanh")), present


class GPT2(nn.Module):
    def __init__(
        self,
        vocabulary: Annotated[int, "vocabulary"],
        context: Annotated[int, "context"],
        d: Annotated[int, "d"],
        heads: Annotated[int, "heads"],
        layers: int,
        eps: float,
    ) -> None:
        super().__init__()
        self.wte, self.wpe = nn.Embedding(vocabulary, d), nn.Embedding(context, d)
        self.h = nn.ModuleList(Block(d, heads, eps) for _ in range(layers))
        self.ln_f = nn.LayerNorm(d, eps)
        self.no_past = [tk.empty(2, heads, 0, d // heads)] * layers

    def forward(
        self, tokens: Annotated[Tensor[Int64], "n"], pasts: list[Past]
    ) -> tuple[Annotated[Tensor[Float32], "n vocabulary"], list[Present]]:
        """Scores for the token after each of `tokens`, which follow those in `pasts`."""
        x = self.wte(tokens) + self.wpe(pasts[0].size(2) + tk.arange(len(tokens)))
        presents = []
        for block, past in zip(self.h, pasts, strict=True):
            x, present = block(x, past)
            presents.append(present)
        return F.linear(self.ln_f(x), self.wte.weight), presents

    @tk.no_grad()
    def generate(self, prompt: list[int], count: int, top_k: int) -> list[int]:
        """Draws each token from the `top_k` likeliest."""
        tokens, latest, pasts = list(prompt), tk.tensor(prompt), self.no_past
        for _ in range(count):
            logits, pasts = self(latest, pasts)
            scores, candidates = logits[-1].topk(top_k)
            latest = candidates[tk.multinomial(scores.softmax(0), 1)]
            tokens.append(latest.item())
        return tokens


def load(name: str) -> GPT2:
    config = json.loads(fetch(name, "config.json").read_text())
    keys = "vocab_size", "n_positions", "n_embd", "n_head", "n_layer", "layer_norm_epsilon"
    model, weights = GPT2(*(config[key] for key in keys)), {}
    for key, weight in tk.load(fetch(name, "model.safetensors"), named=True).items():
        # The file has the matrices of its linear layers transposed.
        own = key.removeprefix("transformer.").replace("mlp.", "")
        weights[own] = weight.float().t() if ".c_" in key else weight.float()
    model.load_state_dict({key: weights[key] for key in model.state_dict()}, assign=True)
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description="Continue a prompt with GPT-2.")
    parser.add_argument("prompt", nargs="?", default="The meaning of life is")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name or a folder")
    parser.add_argument("--tokens", type=int, default=40, help="how many to add")
    parser.add_argument("--top-k", type=int, default=40, help="1 always takes the likeliest")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    tokenizer = Tokenizer.from_file(str(fetch(options.model, "tokenizer.json")))
    prompt, model = tokenizer.encode(options.prompt).ids, load(options.model)
    room = model.wpe.num_embeddings - options.tokens
    if not 0 < len(prompt) <= room:
        parser.error(f"the prompt needs 1 to {room} tokens, and has {len(prompt)}")
    tk.manual_seed(options.seed)
    print(tokenizer.decode(model.generate(prompt, options.tokens, options.top_k)))


if __name__ == "__main__":
    main()
