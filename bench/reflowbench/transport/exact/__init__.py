"""Exact assignment: an auction in float32, made exact by shortest augmenting paths."""
