"""Give the short answer about some tensors: what is unusual about each, and what they share."""
