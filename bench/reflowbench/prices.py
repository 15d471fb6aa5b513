"""What work costs, in seconds of a reference core. docs/compute.md says how these were fitted.

Compute is counted and then priced, so a charge depends on no machine, load or device.
"""

OPERATION = 2.0e-6
FLOP = 1 / 105e9
ELEMENT = 0.2e-9
# Random numbers, sorting and the like cost this many plain elements.
SLOW_ELEMENT = 10
# How much slower than `assign` the solvers of SciPy and POT are.
PEER_FACTOR = 20


def drawing_seconds(dim: int) -> float:
    """Drawing and shuffling one pair, and placing it at a time."""
    return 4e-8 + 6e-9 * dim


def assignment_seconds(problems: int, n: int, dim: int) -> float:
    return problems * n * (1e-6 + n * (1.5e-9 + 2.5e-11 * dim))


def sinkhorn_seconds(problems: int, n: int, dim: int, iterations: float) -> float:
    return problems * n * (1e-6 + n * (2e-9 + 2.5e-11 * dim + 1e-10 * iterations))
