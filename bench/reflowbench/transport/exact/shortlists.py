"""Exact offers, ‖x0[i] - x1[j]‖² + price[j], and the few columns for which a row needs them.

The sketch rules a column out only if it is too dear by more than all rounding could explain.
"""

from typing import NamedTuple

import numpy as np

from reflowbench.transport.exact.sketch import ROUNDING, Sketch
from reflowbench.transport.jit import Array, helper, inline
from reflowbench.transport.kernels.products import BLOCK, squared_distance
from reflowbench.transport.kernels.simd import LANES, add, at_most, first_bit, load, splat

_FLOAT64_ROUNDING = 2.0**-53
_KEPT_PER_ROW = 8


class Duals(NamedTuple):
    x0: Array
    x1: Array
    sketch: Sketch
    price: Array
    floor: Array  # float32: the prices in the sketch's terms, less all error of the column's making
    listed: Array  # the shortlists, end to end
    spans: Array  # where each row's starts and stops; an extra row holds the first unused place
    complete_to: Array  # the offer up to which each row's shortlist misses nothing


@helper
def start_duals(x0: Array, x1: Array, sketch: Sketch, price: Array) -> Duals:
    n = len(price)
    floor, complete_to = np.empty(sketch.cost.shape[1], np.float32), np.empty(n)
    floor[:], complete_to[:] = np.inf, -np.inf
    listed, spans = np.empty((_KEPT_PER_ROW + 1) * n, np.int64), np.zeros((n + 1, 2), np.int64)
    duals = Duals(x0, x1, sketch, price, floor, listed, spans, complete_to)
    for j in range(n):
        raise_price(duals, j, 0.0)
    return duals


@inline
def offer(duals: Duals, i: int, j: int) -> float:
    return squared_distance(duals.x0, i, duals.x1, j) + duals.price[j]


@inline
def raise_price(duals: Duals, j: int, rise: float) -> None:
    """Prices never fall, which is why a shortlist can be kept."""
    sketch = duals.sketch
    duals.price[j] += rise
    value = (duals.price[j] + sketch.column_term[j]) / sketch.gain
    error = sketch.column_error[j] + 4 * ROUNDING * abs(value)
    error += _float64_error(duals, abs(duals.price[j]) + abs(sketch.column_term[j]))
    duals.floor[j] = min(max(value - error, -1e37), 1e37)


@inline
def shortlist(duals: Duals, i: int, limit: float) -> range:
    """The places in `duals.listed` of every column whose offer to row i may be at most `limit`."""
    sketch, spans = duals.sketch, duals.spans
    if limit <= duals.complete_to[i]:
        return range(spans[i, 0], spans[i, 1])
    limit += sketch.gain * (2 * sketch.row_error[i] + 64 * ROUNDING)  # enough for most later calls
    value = (limit - sketch.row_term[i]) / sketch.gain
    error = sketch.row_error[i] + 4 * ROUNDING * abs(value)
    error += _float64_error(duals, abs(limit) + sketch.row_term[i])
    ceiling = splat(np.float32(min(max(value + error, -1e36), 1e38)))
    start = stop = spans[-1, 0]
    width = sketch.cost.shape[1]
    for j in range(0, width, BLOCK):
        found = 0
        for part in range(0, BLOCK, LANES):
            offers = add(load(sketch.cost, i * width + j + part), load(duals.floor, j + part))
            found |= at_most(offers, ceiling) << part
        while found:
            duals.listed[stop] = j + first_bit(found)
            stop += 1
            found &= found - 1
    if stop <= _KEPT_PER_ROW * len(duals.price):
        spans[i, 0], spans[i, 1], spans[-1, 0], duals.complete_to[i] = start, stop, stop, limit
    return range(start, stop)


@inline
def _float64_error(duals: Duals, size: float) -> float:
    """The rounding of squared distances and prices of this size, in the sketch's terms."""
    return 4 * (duals.x0.shape[1] + 4) * _FLOAT64_ROUNDING * size / duals.sketch.gain
