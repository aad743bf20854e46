"""Sentence embeddings from all-MiniLM-L6-v2, strictly typed. Install the extra `minilm`, then run:

python examples/minilm.py "A cat sleeps" "The kitten naps" "Rates rose" [--model NAME_OR_FOLDER]

`finetune_minilm.py` trains the same modules.
"""

import argparse
import json
from pathlib import Path
from typing import Annotated, NamedTuple

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import tensorkit as tk
import tensorkit.nn.functional as F
from tensorkit import Bool, Float32, Int64, Tensor, nn

NAME = "sentence-transformers/all-MiniLM-L6-v2"
# Parts of the file's keys, and what they are called here. The order matters.
RENAMES = {
    "embeddings.word_embeddings": "words",
    "embeddings.position_embeddings": "places",
    "embeddings.token_type_embeddings": "segments",
    "embeddings.LayerNorm": "norm",
    "encoder.layer": "blocks",
    "attention.self.": "",
    "attention.output.dense": "mix",
    "attention.output.LayerNorm": "attention_norm",
    "intermediate.dense": "up",
    "output.dense": "down",
    "output.LayerNorm": "output_norm",
}


class Block(nn.Module):
    def __init__(
        self,
        d: Annotated[int, "d"],
        hidden: Annotated[int, "hidden"],
        heads: Annotated[int, "heads"],
        eps: float,
    ) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value = nn.Linear(d, d), nn.Linear(d, d), nn.Linear(d, d)
        self.mix, self.attention_norm = nn.Linear(d, d), nn.LayerNorm(d, eps)
        self.up, self.down = nn.Linear(d, hidden), nn.Linear(hidden, d)
        self.output_norm, self.dropout = nn.LayerNorm(d, eps), nn.Dropout(0.1)

    def split(
        self, x: Annotated[Tensor[Float32], "batch n d"]
    ) -> Annotated[Tensor[Float32], "batch heads n d//heads"]:
        return x.unflatten(2, (self.heads, -1)).transpose(1, 2)

    def forward(
        self, x: Annotated[Tensor[Float32], "batch n d"], mask: Annotated[Tensor[Bool], "batch n"]
    ) -> Annotated[Tensor[Float32], "batch n d"]:
        attended = F.scaled_dot_product_attention(
            self.split(self.query(x)),
            self.split(self.key(x)),
            self.split(self.value(x)),
            mask[:, None, None],
            self.dropout.p if self.training else 0.0,
        )
        x = self.attention_norm(x + self.dropout(self.mix(attended.transpose(1, 2).flatten(2))))
        return self.output_norm(x + self.dropout(self.down(F.gelu(self.up(x)))))


class Encoder(nn.Module):
    """BERT, followed by the mean over each sentence's tokens, scaled to a length of 1."""

    def __init__(
        self,
        vocabulary: Annotated[int, "vocabulary"],
        context: Annotated[int, "context"],
        d: Annotated[int, "d"],
        hidden: Annotated[int, "hidden"],
        heads: Annotated[int, "heads"],
        layers: int,
        eps: float,
    ) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(vocabulary, d), nn.Embedding(context, d)
        self.segments = nn.Embedding(2, d)
        self.norm, self.dropout = nn.LayerNorm(d, eps), nn.Dropout(0.1)
        self.blocks = nn.ModuleList(Block(d, hidden, heads, eps) for _ in range(layers))

    def forward(
        self, tokens: Annotated[Tensor[Int64], "batch n"], mask: Annotated[Tensor[Bool], "batch n"]
    ) -> Annotated[Tensor[Float32], "batch d"]:
        x = self.words(tokens) + self.segments.weight[0] + self.places(tk.arange(tokens.size(1)))
        x = self.dropout(self.norm(x))
        for block in self.blocks:
            x = block(x, mask)
        return F.normalize((x * mask[:, :, None]).sum(1), dim=1)


class Tokens(NamedTuple):
    ids: Annotated[Tensor[Int64], "batch n"]
    mask: Annotated[Tensor[Bool], "batch n"]  # False for padding.


def tokenize(tokenizer: Tokenizer, sentences: list[str]) -> Tokens:
    rows = tokenizer.encode_batch(sentences)
    ids = tk.tensor([row.ids for row in rows], dtype=tk.int64)
    return Tokens(ids, tk.tensor([row.attention_mask for row in rows], dtype=tk.bool))


def load(name: str) -> tuple[Encoder, Tokenizer]:
    def fetch(file: str) -> Path:
        return Path(name, file) if Path(name).is_dir() else Path(hf_hub_download(name, file))

    config = json.loads(fetch("config.json").read_text())
    model = Encoder(
        config["vocab_size"],
        config["max_position_embeddings"],
        config["hidden_size"],
        config["intermediate_size"],
        config["num_attention_heads"],
        config["num_hidden_layers"],
        config["layer_norm_eps"],
    )
    weights = {}
    for key, weight in tk.load(fetch("model.safetensors"), named=True).items():
        if not key.startswith(("pooler.", "embeddings.position_ids")):
            for theirs, ours in RENAMES.items():
                key = key.replace(theirs, ours)
            weights[key] = weight
    model.load_state_dict(weights)
    tokenizer = Tokenizer.from_file(str(fetch("tokenizer.json")))
    tokenizer.enable_padding()  # To the longest of a batch.
    tokenizer.enable_truncation(256)
    return model.eval(), tokenizer


def main() -> None:
    parser = argparse.ArgumentParser(description="Say how like the first sentence the others are.")
    parser.add_argument("sentences", nargs="+")
    parser.add_argument("--model", default=NAME, help="a name or a folder")
    options = parser.parse_args()

    model, tokenizer = load(options.model)
    with tk.no_grad():
        vectors = model(*tokenize(tokenizer, options.sentences))
    for sentence, likeness in zip(options.sentences, vectors @ vectors[0], strict=True):
        print(f"{likeness:5.2f}  {sentence}")


if __name__ == "__main__":
    main()
