"""Compile once, before work fans out to processes that would each do it again."""

import numpy as np

from reflowbench.transport.assignment import assign
from reflowbench.transport.entropic import sinkhorn
from reflowbench.transport.exact.solver import largest_stored
from reflowbench.transport.stable import stable_match


def warm_up() -> None:
    """Load every kernel from the cache, or compile it, so that no later call is charged for it."""
    points = np.eye(2)
    assign(points, points, condition=np.zeros(2))
    many = np.random.default_rng(0).normal(size=(2, largest_stored(2) + 1, 2))
    assign(*many)
    stable_match(points, points)
    for tolerance in (1e-3, 1e-9):  # solved in float32 and in float64
        coupling = sinkhorn(points, points, tolerance=tolerance)
        _ = coupling.entropy, coupling.draw(np.zeros(2))
