"""Saves tensors to files, and loads them.

- `functions` has `save` and `load`, and `formats` picks the format.
- `npy`, `safetensors`, `shards` and `checkpoints` are the formats, and `archive` is their zip.
- A format reads its table of contents from a `source`, and promises each tensor to a `loader`,
  which reads only those that the caller turns out to want.
- `selection` and `schemas` pick and check what the caller asked for.
- `atomic` replaces a file.
"""
