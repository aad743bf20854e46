"""Generate text with GPT-2, strictly typed. Install the extra `gpt2`, then run:

python examples/gpt2.py "The meaning of life is" [--model NAME_OR_FOLDER]
"""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import tensorkit as tk
import tensorkit.nn.functional as F
from tensorkit import Float32, Int64, Tensor

# For each layer, the keys and values of the tokens so far: (heads, tokens, features).
Cache = dict[int, tuple[Tensor[Float32], Tensor[Float32]]]


def fetch(model: str, name: str) -> Path:
    return Path(model, name) if Path(model).is_dir() else Path(hf_hub_download(model, name))


@dataclass
class GPT2:
    weights: dict[str, Tensor[Float32]]
    layers: int
    heads: int
    epsilon: float

    @staticmethod
    def load(model: str) -> "GPT2":
        config = json.loads(fetch(model, "config.json").read_text())
        stored = tk.load(fetch(model, "model.safetensors"), named=True)
        weights = {name.removeprefix("transformer."): w.float() for name, w in stored.items()}
        return GPT2(weights, config["n_layer"], config["n_head"], config["layer_norm_epsilon"])

    def norm(self, x: Tensor[Float32], name: str) -> Tensor[Float32]:
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return F.layer_norm(x, weight.shape, weight, bias, self.epsilon)

    def dense(self, x: Tensor[Float32], name: str) -> Tensor[Float32]:
        return x @ self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def attend(self, x: Tensor[Float32], layer: int, cache: Cache) -> Tensor[Float32]:
        mixed = self.dense(x, f"h.{layer}.attn.c_attn").unflatten(1, (3, self.heads, -1))
        query, key, value = mixed.permute(1, 2, 0, 3).unbind()
        if layer in cache:
            key, value = tk.cat([cache[layer][0], key], 1), tk.cat([cache[layer][1], value], 1)
        cache[layer] = key, value
        places = tk.arange(key.size(1))
        visible = places <= places[-len(x) :, None]
        attended = F.scaled_dot_product_attention(query, key, value, visible)
        return self.dense(attended.transpose(0, 1).flatten(1), f"h.{layer}.attn.c_proj")

    def logits(self, tokens: Tensor[Int64], cache: Cache) -> Tensor[Float32]:
        """Scores for the token after each of `tokens`, which follow those in the cache."""
        start = cache[0][0].size(1) if cache else 0
        x = self.weights["wte.weight"][tokens]
        x += self.weights["wpe.weight"][start : start + len(tokens)]
        for layer in range(self.layers):
            x += self.attend(self.norm(x, f"h.{layer}.ln_1"), layer, cache)
            hidden = self.dense(self.norm(x, f"h.{layer}.ln_2"), f"h.{layer}.mlp.c_fc")
            x += self.dense(F.gelu(hidden, approximate="tanh"), f"h.{layer}.mlp.c_proj")
        return F.linear(self.norm(x, "ln_f"), self.weights["wte.weight"])

    def generate(self, prompt: list[int], count: int, top_k: int) -> list[int]:
        """Draws each token from the `top_k` likeliest."""
        tokens, latest = list(prompt), tk.tensor(prompt)
        cache: Cache = {}
        for _ in range(count):
            scores, candidates = self.logits(latest, cache)[-1].topk(top_k)
            latest = candidates[tk.multinomial(scores.softmax(0), 1)]
            tokens.append(latest.item())
        return tokens


def main() -> None:
    parser = argparse.ArgumentParser(description="Continue a prompt with GPT-2.")
    parser.add_argument("prompt", nargs="?", default="The meaning of life is")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name or a folder")
    parser.add_argument("--tokens", type=int, default=40, help="how many to add")
    parser.add_argument("--top-k", type=int, default=40, help="1 always takes the likeliest")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    tokenizer = Tokenizer.from_file(str(fetch(options.model, "tokenizer.json")))
    prompt, model = tokenizer.encode(options.prompt).ids, GPT2.load(options.model)
    room = len(model.weights["wpe.weight"]) - options.tokens
    if not 0 < len(prompt) <= room:
        parser.error(f"the prompt needs 1 to {room} tokens, and has {len(prompt)}")
    tk.manual_seed(options.seed)
    print(tokenizer.decode(model.generate(prompt, options.tokens, options.top_k)))


if __name__ == "__main__":
    main()
