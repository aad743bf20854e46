"""Facts about PyTorch's public names, for the messages, commands and pages that help to port."""
