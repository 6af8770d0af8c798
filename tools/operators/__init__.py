"""`check_kernel` on PyTorch's own operators, with the samples that its wheel ships."""
