"""The ops that the checks of every op treat differently. The manual lists the last two tables."""

# They act on the graph itself, or give something other than values computed from tensors.
NOT_FUNCTIONS = """
    backward detach_ empty_like from_dlpack grad_fn is_leaf new_empty new_tensor requires_grad_
    retain_grad tensor
""".split()  # noqa: SIM905

# `test_transforms.py` has these under `vmap`.
RANDOM = """
    bernoulli bernoulli_ multinomial normal normal_ pca_lowrank poisson rand_like randint_like
    randn_like uniform_ nn.functional.gumbel_softmax exponential_ log_normal_ random_
""".split()  # noqa: SIM905

# These two give the text that marks the samples concerned. `test_layers.py` has the gradient that
# `padding_idx` withholds, which finite differences would find. `view(dtype)` detaches, and so
# do the edges that `histogram` takes from its input.
WITHHOLDS_GRADIENT = {
    "nn.functional.embedding": "x, 0, 3.0",
    "view": "first|second",
    "histogram": "wave, 3",
}
# They update `x`, as an in-place op does.
WRITES = {"nn.functional.batch_norm": "True, 0.25"}

# Each gives the text that marks the samples concerned, which must raise. "" marks them all.
NO_DERIVATIVE = {
    "heaviside": "",
    "igamma": "",
    "igammac": "",
    "nn.functional.batch_norm": "x[1], x[2]",
    "special.zeta": "zeta(x",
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
