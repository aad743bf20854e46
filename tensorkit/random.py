"""The default generator's state, with the names of `torch.random`."""

from tensorkit._dispatch.generator import (
    fork_rng,
    get_rng_state,
    initial_seed,
    manual_seed,
    seed,
    set_rng_state,
)
from tensorkit._errors import explain_missing_names as _explain_missing_names

__all__ = ["fork_rng", "get_rng_state", "initial_seed", "manual_seed", "seed", "set_rng_state"]

_explain_missing_names(__name__)
