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
        row, total = matrix[i], real(0)
        for j in range(m):
            value = exp2(-row[j])
            row[j] = value
            total += value
        u[i] = a[i] / total


@vectorised
def scale_rows(
    matrix: Array, a: Array, u: Array, v: Array, sums: Array, momentum: float, negligible: float
) -> float:
    """Update u, and sum u * matrix by column while each row is at hand. Returns the rows' error."""
    n, m = matrix.shape
    sums[:] = 0
    error = 0.0
    for top in range(0, n, ROWS):
        r0, r1, r2, r3 = matrix[top], matrix[top + 1], matrix[top + 2], matrix[top + 3]
        s0 = s1 = s2 = s3 = matrix.dtype.type(0)
        for j in range(m):
            s0 += r0[j] * v[j]
            s1 += r1[j] * v[j]
            s2 += r2[j] * v[j]
            s3 += r3[j] * v[j]
        i = top
        for total in (s0, s1, s2, s3):
            have, want = u[i] * total + negligible, a[i] + negligible
            extra = _overshoot(have, want, momentum)
            u[i] *= want / have * extra
            error += want * abs(extra - 1)
            i += 1
        s0, s1, s2, s3 = u[top], u[top + 1], u[top + 2], u[top + 3]
        for j in range(m):
            sums[j] += r0[j] * s0 + r1[j] * s1 + r2[j] * s2 + r3[j] * s3
    return error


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
    return beyond / larger if have < want else larger / beyond


@vectorised
def normalise_rows(matrix: Array, a: Array, b: Array, v: Array, received: Array) -> float:
    """Make each row of matrix * v sum to 1. Returns the columns' error, summed in float64."""
    n, m = matrix.shape
    real = matrix.dtype.type
    for j in range(m):
        v[j] *= b[j] > 0
        received[j] = 0.0
    for i in range(n):
        row, total = matrix[i], real(0)
        for j in range(m):
            total += row[j] * v[j]
        factor, weight = real(1) / total, a[i]
        for j in range(m):
            share = row[j] * v[j] * factor
            row[j] = share
            received[j] += weight * share
    error = 0.0
    for j in range(m):
        error += abs(received[j] - b[j])
    return error
