"""Exact minibatch optimal transport: the cheapest one-to-one pairing under squared distance."""

from typing import Literal, get_args

import numpy as np

from reflowbench.errors import unknown
from reflowbench.transport.clouds import Clouds, Points, like
from reflowbench.transport.conditions import are_classes, class_ids, read_conditions, weighted
from reflowbench.transport.eager import eager
from reflowbench.transport.exact.peers import solve_with_pot, solve_with_scipy
from reflowbench.transport.exact.solver import solve_with_auction
from reflowbench.transport.jit import Array

Solver = Literal["auction", "scipy", "pot"]


@eager
def assign(
    x0: Points,
    x1: Points,
    solver: Solver = "auction",
    *,
    condition: Points | None = None,
    stacked: bool = False,
) -> Points:
    """The permutation of least total squared distance: x0[i] pairs with x1[indices[i]].

    x0 and x1 are numpy arrays or torch tensors of one shape, of any real dtype, on any device.
    The first axis is the batch, whatever follows: (n,), (n, d) or (n, C, H, W). With `stacked`
    they are k separate problems, (k, n, ...).

    `condition` holds a label or a vector for each point of x1, and condition[indices] stays
    independent of x0. Classes are solved one by one, so condition[indices] equals condition.
    Continuous conditions add a weighted squared distance to the cost, so it is near condition.

    Returns int64 indices, (n,) or (k, n), of x0's kind and on its device. Every solver is exact;
    where several pairings are equally cheap, they may choose different ones.
    """
    if solver not in get_args(Solver):
        raise unknown("solver", solver, get_args(Solver))
    clouds = Clouds.read(x0, x1, stacked)
    clouds.equal_count()
    if condition is None:
        indices = _solve(clouds.x0, clouds.x1, solver)
    else:
        values, labelled = read_conditions(condition, clouds)
        problems = zip(clouds.x0, clouds.x1, values, strict=True)
        indices = np.stack([_solve_given(*problem, labelled, solver) for problem in problems])
    return like(indices if stacked else indices[0], x0)


def _solve(x0: Array, x1: Array, solver: Solver) -> Array:
    if solver == "auction":
        return solve_with_auction(x0, x1)
    solve = solve_with_scipy if solver == "scipy" else solve_with_pot
    return np.stack([solve(*pair) for pair in zip(x0, x1, strict=True)])


def _solve_given(x0: Array, x1: Array, values: Array, labelled: bool, solver: Solver) -> Array:
    """One problem (n, d), given its conditions (n, c)."""
    if not (labelled or are_classes(values)):
        extra = weighted(x0, x1, values)
        return _solve(np.hstack([x0, extra])[None], np.hstack([x1, extra])[None], solver)[0]
    ids, indices = class_ids(values), np.arange(len(x0), dtype=np.int64)
    for repeated in np.flatnonzero(np.bincount(ids) > 1):
        members = np.flatnonzero(ids == repeated)
        indices[members] = members[_solve(x0[members][None], x1[members][None], solver)[0]]
    return indices
