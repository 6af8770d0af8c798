"""Finding tensors in foreign memory, and their totals."""
