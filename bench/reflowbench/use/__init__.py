"""Putting flows to use: stored ones, and the user's own."""
