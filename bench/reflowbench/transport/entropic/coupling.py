"""A solved entropic problem, or a stack of them, and what can be read from it."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from reflowbench.errors import InputError
from reflowbench.transport.clouds import Points, like, to_float64
from reflowbench.transport.eager import eager
from reflowbench.transport.jit import Array


class Rows(ABC):
    """Each source's distribution over the targets, (k, n, m), wherever it was solved."""

    @abstractmethod
    def plan(self, a: Array, double: bool) -> Points:
        """The rows, each scaled to its weight in `a`."""

    @abstractmethod
    def entropies(self) -> Array:
        """Each row's entropy in nats, (k, n)."""

    @abstractmethod
    def draw(self, uniform: Array) -> Points:
        """Each row's inverse CDF at `uniform`, (k, n)."""


class Solved(NamedTuple):
    rows: Rows
    marginal_errors: Array  # (k,)
    iterations: Array  # (k,)


@dataclass(frozen=True, eq=False)
class EntropicCoupling:
    """A converged entropic plan.

    `marginal_error`, `iterations` and `entropy` are numbers for one problem, and numpy arrays of
    shape (k,) for a stack. `plan` and draws are of x0's kind and on its device.
    """

    marginal_error: Any
    """The L1 error of the plan's column sums. Its row sums are exact."""
    iterations: Any
    _rows: Rows = field(repr=False)
    _a: Array = field(repr=False)
    _b: Array = field(repr=False)
    _template: Points = field(repr=False)  # an empty array of x0's kind, dtype and device
    _stacked: bool = field(repr=False)

    @cached_property
    @eager
    def plan(self) -> Points:
        """(n, m) or (k, n, m), each summing to 1: float64 for 64-bit points, else float32."""
        double = self._template.dtype.itemsize == 8
        return self._unstack(self._rows.plan(self._a, double))

    @cached_property
    @eager
    def entropy(self) -> Any:
        """Renormalised: 0 for a permutation, 1 for independence.

        It is 2 H(plan) / (H(a) + H(b)) - 1, which for B equal weights is H(plan) / ln B - 1
        (arXiv 2506.05526). One point a side counts as a permutation.
        """
        of_a, of_b = _entropy(self._a), _entropy(self._b)
        of_plan = of_a + (self._a * self._rows.entropies()).sum(axis=1)
        of_product = of_a + of_b
        entropy = (2 * of_plan - of_product) / np.where(of_product > 0, of_product, math.inf)
        entropy = entropy.clip(0, 1)
        return entropy if self._stacked else float(entropy[0])

    @eager
    def draw(self, uniform: Points) -> Points:
        """One int64 target index for each source, from one U[0, 1) number for each source.

        `uniform` has shape (n,) or (k, n), and goes through the inverse CDF of the source's row.
        """
        levels = to_float64(uniform, "uniform")
        shape = self._a.shape if self._stacked else self._a.shape[1:]
        if levels.shape != shape:
            raise InputError(f"uniform has shape {levels.shape}; one per source is {shape}.")
        if not (levels.min() >= 0 and levels.max() < 1):
            raise InputError("uniform must hold numbers from 0 up to, but not including, 1.")
        return self._unstack(self._rows.draw(levels.reshape(self._a.shape)))

    def _unstack(self, result: Points) -> Points:
        return like(result if self._stacked else result[0], self._template)


def _entropy(weights: Array) -> Array:
    return -(weights * np.log(weights + 1e-300)).sum(axis=1)
