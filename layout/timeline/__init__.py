"""The data of a replay: steps over labelled blocks, and the tensors and copies in them."""
