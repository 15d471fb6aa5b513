"""Near-optimal prices from a stored float32 matrix, for problems that fit the cache."""
