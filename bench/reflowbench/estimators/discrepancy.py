"""The unbiased squared maximum mean discrepancy under a kernel, with its standard error."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from reflowbench.estimators.measurement import squared_distances

Kernel = Callable[[Tensor], Tensor]
"""A function of squared distances, which it may overwrite."""


@dataclass(frozen=True)
class Similarity:
    """A kernel matrix's row and column means, and the variance that they leave unexplained."""

    rows: Tensor
    columns: Tensor
    interaction: float


def similarity(x: Tensor, y: Tensor, kernel: Kernel) -> Similarity:
    """Between centred points (n, d) and (m, d). If x is y, no point is paired with itself."""
    at_once = max(2**16 // len(y), 32) if x.is_cpu else 2048
    rows, columns = (x.new_zeros(len(points), dtype=torch.float64) for points in (x, y))
    squares = rows.new_zeros(())
    for start in range(0, len(x), at_once):
        values = kernel(squared_distances(x[None, start : start + at_once], y[None]))[0]
        if x is y:
            values.diagonal(start).zero_()
        rows[start : start + at_once] = values.sum(1)
        columns += values.sum(0)
        squares += values.square_().sum()
    rows, columns = rows / (len(y) - (x is y)), columns / (len(x) - (x is y))
    explained = rows.mean() ** 2 + rows.var(correction=0) + columns.var(correction=0)
    left = squares / (len(x) * (len(y) - (x is y))) - explained
    return Similarity(rows, columns, max(float(left), 0))


def discrepancy(xx: Similarity, yy: Similarity, xy: Similarity) -> tuple[float, float]:
    """MMD² and its standard error, from both terms of a U-statistic's variance.

    The first term, in 1/n, vanishes as the two laws meet; the second, in 1/n², then remains.
    """
    on_x, on_y = xx.rows - xy.rows, yy.rows - xy.columns
    n, m = len(on_x), len(on_y)
    within = xx.interaction / (n * (n - 1)) + yy.interaction / (m * (m - 1))
    second = 2 * within + 4 * xy.interaction / (n * m)
    # The noise in the points' means adds twice the second term to their variance.
    first = 4 * float(on_x.var() / n + on_y.var() / m) - 2 * second
    return float(on_x.mean() + on_y.mean()), math.sqrt(max(first, 0) + second)
