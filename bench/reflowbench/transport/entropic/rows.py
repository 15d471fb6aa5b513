"""A stack solved on the CPU: its plan, its entropy and draws from it."""

from dataclasses import dataclass

import numpy as np

from reflowbench.transport.entropic.coupling import Rows
from reflowbench.transport.jit import Array, kernel, vectorised
from reflowbench.transport.kernels.elementary import log2
from reflowbench.transport.kernels.products import BLOCK
from reflowbench.transport.memory import require_fit


@dataclass(frozen=True)
class PaddedRows(Rows):
    padded: Array
    n: int
    m: int

    def plan(self, a: Array, double: bool) -> Array:
        rows = self.padded[:, : self.n, : self.m]
        require_fit(self.n, self.m, bytes_per_pair=len(rows) * (8 if double else 4))
        plan = np.empty(rows.shape, np.float64 if double else np.float32)
        if plan.itemsize > rows.itemsize:  # the rows sum to 1 only as closely as float32 can
            a = a / rows.sum(axis=2, dtype=np.float64)
        return np.multiply(rows, a[:, :, None].astype(plan.dtype), out=plan)

    def entropies(self) -> Array:
        return _entropies(self.padded, self.n)

    def draw(self, uniform: Array) -> Array:
        return _inverse_cdf(self.padded, uniform)


@kernel
def _entropies(rows: Array, n: int) -> Array:
    entropies = np.empty((len(rows), n))
    for p in range(len(rows)):
        for i in range(n):
            entropies[p, i] = _entropy_in_bits(rows, p, i) * np.log(2.0)
    return entropies


@vectorised
def _entropy_in_bits(rows: Array, p: int, i: int) -> np.float32:
    row, total = rows[p, i], np.float32(0)
    for j in range(len(row)):
        share = np.float32(row[j])
        total -= share * log2(share)
    return total


@kernel
def _inverse_cdf(rows: Array, uniform: Array) -> Array:
    """For each row, the first column at which its running sum passes `uniform`."""
    k, n = uniform.shape
    targets, blocks = np.empty((k, n), np.int64), np.empty(rows.shape[2] // BLOCK)
    for p in range(k):
        for i in range(n):
            targets[p, i] = _draw(rows, p, i, uniform[p, i], blocks)
    return targets


@vectorised
def _draw(rows: Array, p: int, i: int, uniform: float, blocks: Array) -> int:
    row, total = rows[p, i], 0.0
    for block in range(len(blocks)):
        part, mass = row[block * BLOCK :], 0.0
        for j in range(BLOCK):
            mass += part[j]
        blocks[block] = mass
        total += mass
    block, rest = _pass(blocks, uniform * total)
    j, _ = _pass(row[block * BLOCK : (block + 1) * BLOCK], rest)
    return block * BLOCK + j


@vectorised
def _pass(masses: Array, rest: float) -> tuple[int, float]:
    """Where `rest` runs out and how much was left there; never an entry without mass."""
    found, left = 0, rest
    for index in range(len(masses)):
        if masses[index] > 0:
            found, left = index, rest
            rest -= masses[index]
            if rest < 0:
                break
    return found, left
