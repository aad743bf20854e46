"""Amendments for the shape ops."""

import torch

from tests.oracle.amendments.registry import amends


@amends("conj", "H mH adjoint")
def _conjugated_copy(run, input):
    return run(input).resolve_conj()


@amends("sum_to_size", "sum_to_size")
def _widened_at_every_shape(run, input, *size):
    result = run(input, *size)
    return result.to(torch.promote_types(result.dtype, torch.int64))
