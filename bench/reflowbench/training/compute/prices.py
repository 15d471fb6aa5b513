"""What work costs, in seconds of a reference core. docs/compute.md says how these were fitted.

Compute is counted and then priced, so a charge depends on no machine, load or device.
"""

OPERATION = 2.7e-6
FLOP = 1 / 105e9
ELEMENT = 0.15e-9
# Random numbers, sorting and the like cost this many plain elements.
SLOW_ELEMENT = 10
# How much slower than `assign` the solvers of SciPy and POT are.
PEER_FACTOR = 20


def drawing_seconds(dim: int) -> float:
    """Drawing and shuffling one pair, and placing it at a time."""
    return 6e-8 + 1e-8 * dim


def assignment_seconds(problems: int, n: int, dim: int) -> float:
    # Beyond 2,048 points a stored matrix outgrows the cache, and beyond 8,192 none is stored.
    stored = 4e-7 + 5e-9 * dim + n * (1.2e-9 * max(n / 2048, 1) + 1e-11 * dim)
    in_strips = 9e-6 + n * (1.1e-9 + 5e-11 * dim)
    return problems * n * (min(stored, in_strips) if n <= 8192 else in_strips)


def sinkhorn_seconds(problems: int, n: int, dim: int, iterations: float) -> float:
    entry = 1.2e-9 + 5e-11 * dim + 6e-11 * iterations
    return problems * n * (2.5e-7 + 3e-9 * dim + n * entry)
