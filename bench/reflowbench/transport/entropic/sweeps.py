"""The passes of Sinkhorn's iteration over a padded float32 or float64 matrix.

The plan is u[i] * matrix[i, j] * v[j], and its marginals should be a and b.
"""

import numpy as np

from reflowbench.transport.entropic.schedule import SCALING_LIMIT
from reflowbench.transport.jit import Array, inline, vectorised
from reflowbench.transport.kernels.elementary import exp2
from reflowbench.transport.kernels.products import ROWS
from reflowbench.transport.kernels.simd import (
    LANES,
    add,
    lane,
    load,
    minimum,
    multiply_add,
    smallest,
    splat,
    store,
    total,
)


@vectorised
def exponentiate(matrix: Array, bits: float, bias: Array, a: Array, u: Array, gap: Array) -> None:
    """Turn products into 2 ** (bits * matrix - bias), over each row's largest value.

    Sets u to match a, and `gap` to how many bits each column's largest value lies under 1.
    """
    n, m = matrix.shape
    real = matrix.dtype.type
    slope = real(-bits)
    gap[:] = np.inf
    for i in range(n):
        even = odd = splat(real(np.inf))
        for j in range(0, m, 2 * LANES):
            left, right = load(matrix, i * m + j), load(matrix, i * m + j + LANES)
            even = minimum(multiply_add(left, splat(slope), load(bias, j)), even)
            odd = minimum(multiply_add(right, splat(slope), load(bias, j + LANES)), odd)
        least = lane(smallest(minimum(even, odd)), 0)
        for j in range(0, m, LANES):
            excess = multiply_add(load(matrix, i * m + j), splat(slope), load(bias, j))
            excess = add(excess, splat(-least))
            store(matrix, i * m + j, excess)
            if a[i] > 0:
                store(gap, j, minimum(excess, load(gap, j)))
        row, mass = matrix[i], real(0)
        for j in range(m):
            value = exp2(-row[j])
            row[j] = value
            mass += value
        u[i] = a[i] / mass


@vectorised
def scale_rows(
    matrix: Array,
    a: Array,
    u: Array,
    v: Array,
    sums: Array,
    momentum: float,
    negligible: float,
    backwards: bool,
) -> float:
    """Update u, and sum u * matrix by column while each row is at hand. Returns the rows' error.

    Going `backwards` every other time starts on the rows that are still in the cache.
    """
    n, m = matrix.shape
    zero, error = splat(matrix.dtype.type(0)), 0.0
    u0 = u1 = u2 = u3 = zero
    sums[:] = 0
    # The last rows join the sums while the next ones arrive from memory.
    new = 0
    for done in range(0, n + ROWS, ROWS):
        top = max(n - ROWS - done, 0) if backwards else min(done, n - ROWS)
        new, old = top * m, new
        s0 = s1 = s2 = s3 = zero
        for j in range(0, m, LANES):
            scaling = load(v, j)
            s0 = multiply_add(load(matrix, new + j), scaling, s0)
            s1 = multiply_add(load(matrix, new + m + j), scaling, s1)
            s2 = multiply_add(load(matrix, new + 2 * m + j), scaling, s2)
            s3 = multiply_add(load(matrix, new + 3 * m + j), scaling, s3)
            column = multiply_add(load(matrix, old + j), u0, load(sums, j))
            column = multiply_add(load(matrix, old + m + j), u1, column)
            column = multiply_add(load(matrix, old + 2 * m + j), u2, column)
            store(sums, j, multiply_add(load(matrix, old + 3 * m + j), u3, column))
        if done < n:
            error += _scale_row(a, u, top, lane(total(s0), 0), momentum, negligible)
            error += _scale_row(a, u, top + 1, lane(total(s1), 0), momentum, negligible)
            error += _scale_row(a, u, top + 2, lane(total(s2), 0), momentum, negligible)
            error += _scale_row(a, u, top + 3, lane(total(s3), 0), momentum, negligible)
            u0, u1, u2, u3 = splat(u[top]), splat(u[top + 1]), splat(u[top + 2]), splat(u[top + 3])
    return error


@inline
def _scale_row(
    a: Array, u: Array, i: int, mass: float, momentum: float, negligible: float
) -> float:
    have, want = u[i] * mass + negligible, a[i] + negligible
    extra = _overshoot(have, want, momentum)
    u[i] *= want / have * extra
    return want * abs(extra - 1)


@vectorised
def scale_columns(
    b: Array, v: Array, sums: Array, momentum: float, negligible: float
) -> tuple[float, bool]:
    """Update v. Returns the columns' error before that, and whether v is inside its limits."""
    error, outside = 0.0, 0
    for j in range(len(v)):
        have, want = v[j] * sums[j] + negligible, b[j] + negligible
        error += abs(have - want)
        scaling = v[j] * want / have * _overshoot(have, want, momentum)
        bounded = min(max(scaling, 1 / SCALING_LIMIT), SCALING_LIMIT)
        v[j] = bounded
        outside += bounded != scaling
    return error, outside == 0


@inline
def _overshoot(have: float, want: float, momentum: float) -> float:
    """How far to go past `want`. Less than `have` is short of it, so the dual always rises."""
    larger = max(want, have)
    beyond = larger + momentum * abs(want - have)
    return (beyond if have < want else larger) / (larger if have < want else beyond)


@vectorised
def normalise_rows(matrix: Array, a: Array, b: Array, v: Array, received: Array) -> float:
    """Make each row of matrix * v sum to 1. Returns the columns' error, summed in float64."""
    n, m = matrix.shape
    real = matrix.dtype.type
    for j in range(m):
        v[j] *= b[j] > 0
        received[j] = 0.0
    for i in range(n):
        row, mass = matrix[i], real(0)
        for j in range(m):
            mass += row[j] * v[j]
        factor, weight = real(1) / mass, a[i]
        for j in range(m):
            share = row[j] * v[j] * factor
            row[j] = share
            received[j] += weight * share
    error = 0.0
    for j in range(m):
        error += abs(received[j] - b[j])
    return error
