"""The rules by which ops run on jagged tensors, in terms of ops on their values."""
