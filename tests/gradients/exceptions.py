"""The ops that the checks of every op treat differently. The manual lists the last two tables."""

# They act on the graph itself, or give something other than values computed from tensors.
NOT_FUNCTIONS = """
    backward detach_ empty_like from_dlpack grad_fn is_leaf new_empty new_tensor requires_grad_
    retain_grad tensor
""".split()  # noqa: SIM905

# `test_transforms.py` has these under `vmap`.
RANDOM = """
    bernoulli bernoulli_ multinomial normal normal_ poisson rand_like randint_like randn_like
    uniform_
""".split()  # noqa: SIM905

# Each gives the text that marks the samples concerned, which must raise. "" marks them all.
NO_DERIVATIVE = {
    "heaviside": "",
    "igamma": "",
    "igammac": "",
    "unique": "",
    "unique_consecutive": "",
}
CANNOT_BATCH = {
    "argwhere": "",
    "nonzero": "",
    "unique": "",
    "unique_consecutive": "",
    "where": "where(x)",
}
