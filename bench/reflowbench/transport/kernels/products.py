"""Distances between points, and the matrix of inner products that stands in for them.

‖x - y‖² and -2 x·y differ by a term in x and a term in y, which no coupling can change.
"""

import math
from typing import Any

import numpy as np

from reflowbench.transport.jit import Array, helper, inline, vectorised
from reflowbench.transport.kernels.simd import (
    LANES,
    PANEL,
    add,
    load_wide,
    multiply_add,
    splat_wide,
    store,
)

ROWS = 4
"""Matrices have a multiple of this many rows, so that loops need no remainder."""
BLOCK = 4 * LANES
"""And a multiple of this many columns."""
_CACHED_ROWS = 128
_CACHED_BYTES = 2**19
_CACHED_AXES = 128


def aligned_stack(k: int, n: int, m: int, dtype: np.dtype[Any]) -> Array:
    """k uninitialised matrices of at least n by m, padded, with every row on a cache line."""
    shape = k, -(-n // ROWS) * ROWS, -(-m // BLOCK) * BLOCK
    buffer = np.empty(math.prod(shape) * dtype.itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, buffer, -buffer.__array_interface__["data"][0] % 64)


@helper
def aligned(size: int, like: Array) -> Array:
    """An uninitialised vector of `like`'s type that starts on a cache line."""
    buffer = np.empty(size + 16, like.dtype)
    skip = (64 - np.int64(buffer.ctypes.data) % 64) % 64 // buffer.itemsize
    return buffer[skip : skip + size]


@vectorised
def squared_distance(x: Array, i: int, y: Array, j: int) -> float:
    """‖x[i] - y[j]‖² from the differences, so that it is accurate however close the points are."""
    total = 0.0
    for axis in range(x.shape[1]):
        total += (x[i, axis] - y[j, axis]) ** 2
    return total


@vectorised
def locate(x: Array, weights: Array, centre: Array, radii: Array) -> float:
    """Fill in a cloud's weighted mean and squared distances from it. Returns the variance."""
    n, d = x.shape
    anchor = 0  # sums start from a point that counts, so that identical points give exactly 0
    for i in range(n):
        anchor = i if weights[i] > weights[anchor] else anchor
    centre[:] = 0.0
    for i in range(n):
        for axis in range(d):
            centre[axis] += weights[i] * (x[i, axis] - x[anchor, axis])
    for axis in range(d):
        centre[axis] += x[anchor, axis]
    variance = 0.0
    for i in range(n):
        radius = 0.0
        for axis in range(d):
            radius += (x[i, axis] - centre[axis]) ** 2
        radii[i] = radius
        variance += weights[i] * radius
    return variance


@inline
def roundings(d: int) -> int:
    """The most roundings that one term of an inner product goes through."""
    return min(d, _CACHED_AXES) + d // _CACHED_AXES + 1


@helper
def inner_products(x: Array, y: Array, out: Array) -> None:
    """out[i, j] = x[i]·y[j], and 0 beyond y's last point. x and out have the same padded rows."""
    multiply_packed(x, pack(y, out.shape[1]), out)


@helper
def pack(y: Array, width: int) -> Array:
    """y's points, padded with zeros to `width`, in the order in which products read them."""
    m, d = y.shape
    panels = aligned(width * d, y)
    panels[m // PANEL * PANEL * d :] = 0
    for panel in range(0, m, PANEL):
        for first in range(0, d, LANES):  # a few cache lines on each side of the transposition
            for j in range(panel, min(panel + PANEL, m)):
                for axis in range(first, min(first + LANES, d)):
                    place = panel * (d - 1) + axis * PANEL + j
                    panels[np.uint64(place)] = y[np.uint64(j), np.uint64(axis)]
    return panels


@helper
def multiply_packed(x: Array, panels: Array, out: Array) -> None:
    """`inner_products` with a y that has been through `pack`."""
    rows, width = out.shape
    d = x.shape[1]
    # If y fits the cache, rows are written in order. If not, many rows share each read of it.
    step = ROWS if panels.size * panels.itemsize <= _CACHED_BYTES else _CACHED_ROWS
    for top in range(0, rows, step):
        for panel in range(width // PANEL):
            for first in range(0, d, _CACHED_AXES):
                for i in range(top, min(top + step, rows), ROWS):
                    _tile(x, i, first, min(_CACHED_AXES, d - first), panels, panel, out)


@inline
def _tile(x: Array, i: int, first: int, axes: int, panels: Array, panel: int, out: Array) -> None:
    """Four rows by one panel of columns, over some axes: as many sums as stay in registers."""
    row0, row1, row2, row3 = x[i, first:], x[i + 1, first:], x[i + 2, first:], x[i + 3, first:]
    a = b = c = d = splat_wide(out.dtype.type(0))
    for axis in range(axes):
        columns = load_wide(panels, (panel * x.shape[1] + first + axis) * PANEL)
        a = multiply_add(splat_wide(row0[axis]), columns, a)
        b = multiply_add(splat_wide(row1[axis]), columns, b)
        c = multiply_add(splat_wide(row2[axis]), columns, c)
        d = multiply_add(splat_wide(row3[axis]), columns, d)
    width = out.shape[1]
    offset = i * width + panel * PANEL
    if first:
        a, b = add(a, load_wide(out, offset)), add(b, load_wide(out, offset + width))
        c = add(c, load_wide(out, offset + 2 * width))
        d = add(d, load_wide(out, offset + 3 * width))
    store(out, offset, a)
    store(out, offset + width, b)
    store(out, offset + 2 * width, c)
    store(out, offset + 3 * width, d)
