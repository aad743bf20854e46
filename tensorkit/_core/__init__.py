"""The tensor, the record of an op, and the steps that each kind of op takes to run."""
