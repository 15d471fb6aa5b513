"""Compiled building blocks that the solvers share."""
