"""Follow the structs of real tensors from one statement to the next."""
