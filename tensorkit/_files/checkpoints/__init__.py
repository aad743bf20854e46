"""PyTorch's checkpoints: a zip of one pickle, and of the storages that its tensors view.

- `allowed` says which classes and functions of the program a file may name.
- `unpickler` runs a pickle's opcodes, and `constructors` has all that they can call.
- `reader` finds the pickle and the storages in a file, and `views` makes tensors over those.
- `pickler` writes the opcodes, `storages` groups tensors by their memory, and `writer` joins them.

Python's own unpickler is not used: even with its globals restricted, a few bytes can make it take
gigabytes or hours, overflow the C stack, or change the attributes of any class that it is given.
"""
