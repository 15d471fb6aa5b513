"""Sinkhorn's iteration on the CPU: over-relaxed scalings of a kernel that is rebuilt as needed.

The kernel is b[j] exp((x[i]·y[j] + potential[j]) / ε), over its row's largest entry. When the
column scalings grow large, or ε moves on to its next stage, they are absorbed into the potential.
"""

from typing import NamedTuple

import numpy as np

from reflowbench.transport import schedule
from reflowbench.transport.clouds import Clouds
from reflowbench.transport.coupling import Solved
from reflowbench.transport.jit import Array, helper, kernel, vectorised
from reflowbench.transport.memory import require_fit
from reflowbench.transport.products import aligned_stack, inner_products
from reflowbench.transport.rows import PaddedRows
from reflowbench.transport.sweeps import exponentiate, normalise_rows, scale_columns, scale_rows

_STARVED = 30.0  # a column this many bits under its weight is lifted at once, not by scaling


class _Cloud(NamedTuple):
    points: Array  # centred, of unit size, in the working precision
    mass: Array  # padded with zeros
    norms: Array  # squared


def solve(clouds: Clouds, a: Array, b: Array, settings: schedule.Settings, double: bool) -> Solved:
    """Solve a stack, in float64 if `double` and otherwise in float32."""
    (k, n), m = a.shape, b.shape[1]
    dtype = np.dtype(np.float64 if double else np.float32)
    require_fit(n, m, bytes_per_pair=k * dtype.itemsize)
    rows = aligned_stack(k, n, m, dtype)
    errors, iterations = _solve_stack(clouds.x0, clouds.x1, clouds.unit, a, b, *settings, rows)
    return Solved(PaddedRows(rows, n, m), errors, iterations)


@kernel
def _solve_stack(
    x0: Array,
    x1: Array,
    unit: Array,
    a: Array,
    b: Array,
    epsilon: float,
    absolute: bool,
    tolerance: float,
    max_iterations: int,
    rows: Array,
) -> tuple[Array, Array]:
    """Fill the padded stack `rows` with each source's distribution over the targets.

    Returns the marginal errors and iteration counts. Stops at the first problem that fails.
    """
    k, n, m = rows.shape
    d = x0.shape[2]
    errors, iterations = np.zeros(k), np.zeros(k, np.int64)
    source = _Cloud(np.zeros((n, d), rows.dtype), np.zeros(n), np.zeros(n))
    target = _Cloud(np.zeros((x1.shape[1], d), rows.dtype), np.zeros(m), np.zeros(m))
    centre = np.empty(d)
    rounding = np.finfo(rows.dtype).eps / 2
    for p in range(k):
        size0, reach0 = _standardise(x0[p], a[p], centre, source)
        size1, reach1 = _standardise(x1[p], b[p], centre, target)
        inner_products(source.points, target.points, rows[p])
        spread = _spread(rows[p], source.mass, target.mass)
        final = epsilon * spread
        if absolute:
            final = epsilon / (size0 * unit[p]) / (size1 * unit[p]) / 2
        if spread < schedule.NO_SPREAD or final > schedule.MAX_EPSILON:
            spread, final = 1.0, schedule.MAX_EPSILON
        if rounding * reach0 * reach1 > tolerance * final:
            iterations[p] = schedule.UNRESOLVED
            break
        errors[p], iterations[p] = _solve(
            source, target, spread, final, tolerance, max_iterations, rows[p]
        )
        if not errors[p] <= tolerance:
            break
    return errors, iterations


@vectorised
def _standardise(x: Array, mass: Array, centre: Array, out: _Cloud) -> tuple[float, float]:
    """Centre x and bring it to unit size. Returns its size, and the new largest norm."""
    n, d = x.shape
    centre[:] = 0.0
    for i in range(n):
        out.mass[i] = mass[i]
        for axis in range(d):  # from the first point, so that identical points give exactly 0
            centre[axis] += mass[i] * (x[i, axis] - x[0, axis])
    for axis in range(d):
        centre[axis] += x[0, axis]
    variance = reach = 0.0
    for i in range(n):
        norm = 0.0
        for axis in range(d):
            norm += (x[i, axis] - centre[axis]) ** 2
        out.norms[i] = norm
        variance += mass[i] * norm
    factor = 1 / np.sqrt(variance) if variance > 0 else 0.0
    for i in range(n):
        out.norms[i] *= factor**2
        reach = max(reach, out.norms[i])
        for axis in range(d):
            out.points[i, axis] = (x[i, axis] - centre[axis]) * factor
    return np.sqrt(variance), np.sqrt(reach)


@vectorised
def _spread(products: Array, a: Array, b: Array) -> float:
    """The standard deviation of the products, whose row and column means are already 0."""
    total = 0.0
    for i in range(len(a)):
        row = 0.0
        for j in range(len(b)):
            row += b[j] * np.float64(products[i, j]) ** 2
        total += a[i] * row
    return np.sqrt(total)


@helper
def _solve(
    source: _Cloud,
    target: _Cloud,
    spread: float,
    final: float,
    tolerance: float,
    max_iterations: int,
    matrix: Array,
) -> tuple[float, int]:
    """Solve one problem, with its products in `matrix`, at the absolute ε `final`."""
    a, b = source.mass, target.mass
    n, m = matrix.shape
    u, v = np.empty(n, matrix.dtype), np.empty(m, matrix.dtype)
    toll, sums = np.empty(m, matrix.dtype), np.empty(m, matrix.dtype)
    potential, log_b, received = np.empty(m), np.empty(m), np.empty(m)
    epsilon = max(final, schedule.FIRST_EPSILON * spread)
    # Start from the exact potential between two round Gaussians whose costs have this spread.
    half = epsilon / spread**2 / 2
    correlation = 1 / (np.sqrt(1 + half**2) + half)
    for j in range(m):
        potential[j] = -correlation * target.norms[j] / 2
        log_b[j] = np.log2(b[j]) if b[j] > 0 else -1e30
    negligible = schedule.NEGLIGIBLE * tolerance / max(n, m)
    iterations = 0
    while iterations < max_iterations:
        if iterations:
            inner_products(source.points, target.points, matrix)
        bits = 1 / (epsilon * np.log(2.0))
        for j in range(m):
            toll[j], v[j] = -potential[j] * bits - log_b[j], 1
        exponentiate(matrix, bits, toll, a, u, sums)
        if _lift_starved(potential, sums, log_b, bits):
            iterations += 1
            continue
        goal = tolerance if epsilon == final else max(tolerance, schedule.STAGE_TOLERANCE)
        relaxation = 2 / (1 + np.sqrt(schedule.CONTRACTION * epsilon / spread))
        momentum = min(max(relaxation - 1, 0.0), schedule.MAX_MOMENTUM)
        error, bounded = np.inf, True
        while error > goal and bounded and iterations < max_iterations:
            row_error = scale_rows(matrix, a, u, v, sums, momentum, negligible)
            column_error, bounded = scale_columns(b, v, sums, momentum, negligible)
            error = row_error + column_error
            iterations += 1
        for j in range(m):
            potential[j] += np.log2(np.float64(v[j])) / bits
        if epsilon == final and (error <= goal or iterations == max_iterations):
            error = normalise_rows(matrix, a, b, v, received)
            if error <= tolerance or iterations == max_iterations:
                return error, iterations
        elif error <= goal:
            epsilon = max(final, epsilon / schedule.STAGE_RATIO)
    return np.inf, iterations


@vectorised
def _lift_starved(potential: Array, gap: Array, log_b: Array, bits: float) -> bool:
    """Raise the potential of columns, such as outliers, that every row puts out of reach."""
    lifted = False
    for j in range(len(potential)):
        if gap[j] + log_b[j] > _STARVED and log_b[j] > -1e30:
            potential[j] += (gap[j] + log_b[j]) / bits
            lifted = True
    return lifted
