"""Sinkhorn's iteration on the CPU: over-relaxed scalings of a kernel that is rebuilt as needed.

The kernel is b[j] exp((x[i]·y[j] + potential[j]) / ε), over its row's largest entry. When the
column scalings grow large, or ε moves on to its next stage, they are absorbed into the potential.
"""

from typing import NamedTuple

import numpy as np

from reflowbench.transport.clouds import Clouds
from reflowbench.transport.entropic import schedule
from reflowbench.transport.entropic.coupling import Solved
from reflowbench.transport.entropic.rows import PaddedRows
from reflowbench.transport.entropic.sweeps import (
    exponentiate,
    normalise_rows,
    scale_columns,
    scale_rows,
)
from reflowbench.transport.jit import Array, helper, kernel, vectorised
from reflowbench.transport.kernels.products import aligned, aligned_stack, inner_products, locate
from reflowbench.transport.memory import require_fit
from reflowbench.transport.outliers import bulk_weights

_STARVED = 30.0  # a column this many bits under its weight is lifted at once, not by scaling


class _Cloud(NamedTuple):
    points: Array  # the bulk centred and of unit size, in the working precision
    mass: Array  # padded with zeros
    bulk: Array  # the same without far points
    norms: Array  # squared


def solve(clouds: Clouds, a: Array, b: Array, settings: schedule.Settings, double: bool) -> Solved:
    """Solve a stack, in float64 if `double` and otherwise in float32."""
    (k, n), m = a.shape, b.shape[1]
    dtype = np.dtype(np.float64 if double else np.float32)
    require_fit(n, m, bytes_per_pair=k * dtype.itemsize)
    rows = aligned_stack(k, n, m, dtype)
    x0, x1 = clouds.x0, clouds.x1
    weights = a, b, bulk_weights(x0, a), bulk_weights(x1, b)
    errors, iterations = _solve_stack(x0, x1, clouds.unit, *weights, *settings, rows)
    return Solved(PaddedRows(rows, n, m), errors, iterations)


@kernel
def _solve_stack(
    x0: Array,
    x1: Array,
    unit: Array,
    a: Array,
    b: Array,
    bulk0: Array,
    bulk1: Array,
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
    source = _Cloud(np.zeros((n, d), rows.dtype), np.zeros(n), np.zeros(n), np.zeros(n))
    target = _Cloud(np.zeros((x1.shape[1], d), rows.dtype), np.zeros(m), np.zeros(m), np.zeros(m))
    centre = np.empty(d)
    rounding = np.finfo(rows.dtype).eps / 2
    for p in range(k):
        size0, reach0, far0 = _standardise(x0[p], a[p], bulk0[p], centre, source)
        size1, reach1, far1 = _standardise(x1[p], b[p], bulk1[p], centre, target)
        inner_products(source.points, target.points, rows[p])
        cost_sd = _cost_sd(rows[p], source.bulk, target.bulk)
        if cost_sd < schedule.EQUAL_COSTS:  # then only far points can tell plans apart
            cost_sd = _cost_sd(rows[p], source.mass, target.mass)
        final = epsilon * cost_sd
        if absolute:
            final = epsilon / (size0 * unit[p]) / (size1 * unit[p]) / 2
        if cost_sd < schedule.EQUAL_COSTS or final > schedule.MAX_EPSILON:
            cost_sd, final = 1.0, schedule.MAX_EPSILON
        if not rounding * reach0 * reach1 <= tolerance * final:
            iterations[p] = schedule.UNRESOLVED
            break
        first = max(final, schedule.FIRST_EPSILON * cost_sd * far0 * far1)
        errors[p], iterations[p] = _solve(
            source, target, cost_sd, first, final, tolerance, max_iterations, rows[p]
        )
        if not errors[p] <= tolerance:
            break
    return errors, iterations


@vectorised
def _standardise(
    x: Array, mass: Array, bulk: Array, centre: Array, out: _Cloud
) -> tuple[float, float, float]:
    """Centre x's bulk and bring it to unit size.

    Returns its size, the new largest norm, and the largest norm of a far point, or else 1.
    """
    n, d = x.shape
    variance = locate(x, bulk, centre, out.norms)
    factor = 1 / np.sqrt(variance) if variance > 0 else 0.0
    reach, far = 0.0, 1.0
    for i in range(n):
        out.mass[i], out.bulk[i] = mass[i], bulk[i]
        out.norms[i] *= factor**2
        reach = max(reach, out.norms[i])
        if bulk[i] == 0 < mass[i]:
            far = max(far, out.norms[i])
        for axis in range(d):
            out.points[i, axis] = (x[i, axis] - centre[axis]) * factor
    return np.sqrt(variance), np.sqrt(reach), np.sqrt(far)


@vectorised
def _cost_sd(products: Array, a: Array, b: Array) -> float:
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
    cost_sd: float,
    epsilon: float,
    final: float,
    tolerance: float,
    max_iterations: int,
    matrix: Array,
) -> tuple[float, int]:
    """Solve one problem, with its products in `matrix`, as the absolute ε falls to `final`."""
    a, b = source.mass, target.mass
    n, m = matrix.shape
    u, v = aligned(n, matrix), aligned(m, matrix)
    bias, sums = aligned(m, matrix), aligned(m, matrix)
    potential, log_b, received = np.empty(m), np.empty(m), np.empty(m)
    # Start from the exact potential between two round Gaussians whose costs have this deviation.
    half = epsilon / cost_sd**2 / 2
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
            bias[j], v[j] = -potential[j] * bits - log_b[j], 1
        exponentiate(matrix, bits, bias, a, u, sums)
        if _lift_starved(potential, sums, log_b, bits):
            iterations += 1
            continue
        goal = tolerance if epsilon == final else max(tolerance, schedule.STAGE_TOLERANCE)
        if epsilon > max(final, schedule.FIRST_EPSILON * cost_sd):
            goal = schedule.FAR_STAGE_TOLERANCE
        relaxation = 2 / (1 + np.sqrt(schedule.CONTRACTION * epsilon / cost_sd))
        momentum = min(max(relaxation - 1, 0.0), schedule.MAX_MOMENTUM)
        error, bounded = np.inf, True
        while error > goal and bounded and iterations < max_iterations:
            backwards = iterations % 2 == 0
            row_error = scale_rows(matrix, a, u, v, sums, momentum, negligible, backwards)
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
