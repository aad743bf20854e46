"""Short programs on which a naive port to NumPy goes wrong, by kind. PyTorch gives the answers.

One program a line, whose last statement is its result. It may use `T`, `np`, `math`, `copy`,
`pickle`, `nan` and `inf`. After a change, record the kind again.
"""

EDGE_CASES: dict[str, list[str]] = {}


def kind(name, programs):
    EDGE_CASES[f"edge.{name}"] = programs.strip().splitlines()
