"""A float32 stand-in for an assignment problem, with a bound on how far it is from the truth.

Shifting or scaling either cloud leaves the best pairing alone, so each is centred and brought to
unit size, where float32 loses least. For any prices, up to rounding,

    ‖x0[i] - x1[j]‖² + price[j] = row_term[i] + gain * (cost[i, j] + sketch_price[j])

where price[j] = gain * sketch_price[j] - column_term[j].
"""

from typing import NamedTuple

import numpy as np

from reflowbench.transport.jit import Array, helper, inline, vectorised
from reflowbench.transport.kernels.products import inner_products, roundings, squared_distance

ROUNDING = 2.0**-24
_OUTLIER = 30.0  # in mean squared distances from the centre
_FIRST_OUTLIER = 8.0  # finds a group of far targets, which inflates that mean
_TRIMMING_ROUNDS = 6


class Sketch(NamedTuple):
    cost: Array  # padded; minus the inner products of the normalised points
    gain: float
    row_term: Array
    column_term: Array
    # cost[i, j] is off by at most row_error[i] + column_error[j].
    row_error: Array
    column_error: Array
    far_columns: int


@helper
def sketch_problem(x0: Array, x1: Array, cost: Array, price: Array) -> Sketch:
    """Fill `cost`, and `price` with the prices at which each row wants its nearest column."""
    n, d = x0.shape
    centres = np.empty((2, d))
    norms0, norms1 = np.empty(n), np.empty(n)
    scale0, scale1 = _locate(x0, centres, 0, norms0), _locate(x1, centres, 1, norms1)
    unit0, unit1 = np.zeros((len(cost), d), np.float32), np.empty((n, d), np.float32)
    _normalise(x0, centres[0], -1 / scale0, unit0)
    _normalise(x1, centres[1], 1 / scale1, unit1)
    inner_products(unit0, unit1, cost)

    row_term, column_term = np.empty(n), np.empty(n)
    row_error, column_error = np.empty(n), np.empty(n)
    between = squared_distance(centres, 0, centres, 1)
    # Each rounding, the points' own included, is of at most ‖x‖‖y‖ <= (‖x‖² + ‖y‖²) / 2.
    error = (roundings(d) + 5) * ROUNDING / 2
    price[:], far = np.inf, 0
    for i in range(n):
        row_term[i] = squared_distance(x0, i, centres, 1)
        column_term[i] = squared_distance(x1, i, centres, 0) - between
        row_error[i] = error * (norms0[i] / scale0**2 + ROUNDING)
        column_error[i] = error * (norms1[i] / scale1**2 + ROUNDING)
        price[i] = norms1[i] / scale1**2 / 2
        if 2 * price[i] > _OUTLIER:
            # No row is out there. Products grow only linearly with the distance, and so must this.
            price[i] = np.sqrt(2 * price[i] * _OUTLIER) - _OUTLIER / 2
            far += 1
    return Sketch(cost, 2 * scale0 * scale1, row_term, column_term, row_error, column_error, far)


@inline
def exact_prices(sketch: Sketch, sketch_price: Array, price: Array) -> None:
    """Fill `price` from the sketch's. The most central column's is 0, which keeps all small."""
    central = 0
    for j in range(len(price)):
        price[j] = sketch.gain * sketch_price[j] - sketch.column_term[j]
        if sketch.column_error[j] < sketch.column_error[central]:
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
        variance, peak, used = 0.0, 0.0, 0
        for i in range(n):
            inlier = norms[i] <= cutoff
            norms[i] = squared_distance(x, i, centres, side)
            variance += inlier * norms[i] / count
            peak = max(peak, norms[i])
        cutoff = (_FIRST_OUTLIER if side == 1 and not trimmed else _OUTLIER) * variance
        for i in range(n):
            used += norms[i] <= cutoff
        if used == count:
            break
    # The floors keep the farthest outlier inside float32, and a single point from dividing by 0.
    return np.sqrt(max(variance, peak * 1e-24, 1e-280))


@vectorised
def _normalise(x: Array, centre: Array, factor: float, out: Array) -> None:
    for i in range(len(x)):
        for axis in range(x.shape[1]):
            out[i, axis] = (x[i, axis] - centre[axis]) * factor
