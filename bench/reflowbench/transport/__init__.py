"""Solvers that couple two point clouds under squared distance: arrays in, arrays out."""
