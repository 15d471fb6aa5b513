"""Exact assignment: guess prices, solve on the edges that they suggest, and prove the result."""
