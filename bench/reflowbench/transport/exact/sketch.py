"""A float32 stand-in for an assignment problem, with a bound on how far it is from the truth.

Shifting or scaling either cloud leaves the best pairing alone, so each is centred and brought to
unit size, where float32 loses least. For any prices, up to rounding,

    ‖x0[i] - x1[j]‖² + price[j] = row_term[i] + gain * (cost[i, j] + sketch_price[j])

where price[j] = gain * sketch_price[j] - column_term[j].
"""

from typing import NamedTuple

import numpy as np

from reflowbench.transport.jit import Array, helper, inline, kernel, vectorised
from reflowbench.transport.kernels.duplicates import Duplicates, first_copies
from reflowbench.transport.kernels.products import (
    aligned,
    multiply_packed,
    pack,
    roundings,
    squared_distance,
)

ROUNDING = 2.0**-24
_FLOAT64_ROUNDING = 2.0**-53
_OUTLIER = 30.0  # in mean squared distances from the centre
_FIRST_OUTLIER = 8.0  # finds a group of far targets, which inflates that mean
_TRIMMING_ROUNDS = 6


class Sketch(NamedTuple):
    cost: Array  # padded; minus the inner products of the normalised points, or room for a strip
    rows: Array  # the two factors of that matrix
    panels: Array
    gain: float
    row_term: Array
    column_term: Array
    # cost[i, j] is off by at most row_error[i] + column_error[j].
    row_error: Array
    column_error: Array
    column_norms: Array  # squared, of the normalised points


class Problem(NamedTuple):
    x0: Array
    x1: Array
    duplicates: Duplicates
    sketch: Sketch


@kernel
def pose(x0: Array, x1: Array, cost: Array) -> Problem:
    """Sketch the problem, and fill `cost` if it has room for every row."""
    (n, d), m = x0.shape, len(x1)
    centres, by_row, by_column = np.empty((2, d)), np.empty((3, n)), np.empty((3, m))
    norms0, row_term, row_error = by_row[0], by_row[1], by_row[2]
    norms1, column_term, column_error = by_column[0], by_column[1], by_column[2]
    scale0, scale1 = _locate(x0, centres, 0, norms0), _locate(x1, centres, 1, norms1)
    rows, unit1 = np.empty((max(n, len(cost)), d), np.float32), np.empty((m, d), np.float32)
    rows[n:] = 0
    _normalise(x0, centres, 0, -1 / scale0, rows, row_term)
    _normalise(x1, centres, 1, 1 / scale1, unit1, column_term)
    panels = pack(unit1, cost.shape[1])
    if len(cost) >= n:
        multiply_packed(rows, panels, cost)

    gain, between = 2 * scale0 * scale1, squared_distance(centres, 0, centres, 1)
    cancelled = float64_error(d, gain, 2 * between)  # in a column's term, however small that is
    # Each rounding, the points' own included, is of at most ‖x‖‖y‖ <= (‖x‖² + ‖y‖²) / 2.
    error = (roundings(d) + 5) * ROUNDING / 2
    for i in range(n):
        row_error[i] = error * (norms0[i] / scale0**2 + ROUNDING)
    for j in range(m):
        norms1[j] /= scale1**2
        column_term[j] -= between
        column_error[j] = error * (norms1[j] + ROUNDING) + cancelled
    terms = row_term, column_term, row_error, column_error, norms1
    sketch = Sketch(cost, rows, panels, gain, *terms)
    return Problem(x0, x1, Duplicates(first_copies(x0), first_copies(x1)), sketch)


@inline
def float64_error(d: int, gain: float, size: float) -> float:
    """The rounding of squared distances and prices of this size, in the sketch's terms."""
    return size * (4 * (d + 4) * _FLOAT64_ROUNDING / gain)


@helper
def first_prices(sketch: Sketch) -> tuple[Array, int]:
    """The sketch's prices at which each row wants its nearest column, and how many are far."""
    price, far = aligned(sketch.cost.shape[1], sketch.cost), 0
    price[:] = np.inf
    for j, norm in enumerate(sketch.column_norms):
        price[j] = norm / 2
        if norm > _OUTLIER:
            # No row is out there. Products grow only linearly with the distance, and so must this.
            price[j] = np.sqrt(norm * _OUTLIER) - _OUTLIER / 2
            far += 1
    return price, far


@inline
def exact_prices(problem: Problem, sketch_price: Array, price: Array) -> None:
    """Fill `price` from the sketch's. The most central column's is 0, which keeps all small."""
    sketch, target, central = problem.sketch, problem.duplicates.target, 0
    for j in range(len(price)):
        price[j] = sketch.gain * sketch_price[j] - sketch.column_term[j]
        price[target[j]] = min(price[target[j]], price[j])
        if sketch.column_norms[j] < sketch.column_norms[central]:
            central = j
    level = price[central]
    for j in range(len(price)):
        price[j] -= level


@vectorised
def _locate(x: Array, centres: Array, side: int, norms: Array) -> float:
    """Find a cloud's centre, its points' squared distances from there, and (returned) its size.

    Outliers are left out of centre and size, or they would use up the precision of the rest.
    """
    n, d = x.shape
    norms[:] = 0.0
    cutoff, variance, peak, used = np.inf, 0.0, 0.0, 0
    for trimmed in range(_TRIMMING_ROUNDS):
        centres[side] = 0.0
        count = 0
        for i in range(n):
            if norms[i] <= cutoff:
                count += 1
                for axis in range(d):
                    centres[side, axis] += x[i, axis]
        for axis in range(d):
            centres[side, axis] /= count
        previous, variance, peak, used = variance, 0.0, 0.0, 0
        for i in range(n):
            inlier = norms[i] <= cutoff
            norms[i] = squared_distance(x, i, centres, side)
            variance += inlier * norms[i] / count
            peak = max(peak, norms[i])
        if (
            trimmed and variance == 0
        ):  # copies of one point, as of zero in sparse data, have no size
            variance = previous
            break
        cutoff = (_FIRST_OUTLIER if side == 1 and not trimmed else _OUTLIER) * variance
        for i in range(n):
            used += norms[i] <= cutoff
        if used == count:
            break
    # The floors keep the farthest outlier inside float32, and a single point from dividing by 0.
    return np.sqrt(max(variance, peak * 1e-24, 1e-280))


@vectorised
def _normalise(x: Array, centres: Array, side: int, factor: float, out: Array, term: Array) -> None:
    """Also fills `term` with the squared distances from the other cloud's centre."""
    for i in range(len(x)):
        term[i] = squared_distance(x, i, centres, 1 - side)
        for axis in range(x.shape[1]):
            out[i, axis] = (x[i, axis] - centres[side, axis]) * factor
