"""The two commands for programs that were written for PyTorch.

- `port`: `uses` finds the names in a file, and `report` prints those that we lack.
- `run`: `running` starts Python with the folder `path` ahead of any real PyTorch. The `torch` there
  gives way to `aliases`, whose modules hand out our names and those in `switches`.
- Both, and the manual's list of names, ask `counterparts` what a name of PyTorch's is here.
"""
