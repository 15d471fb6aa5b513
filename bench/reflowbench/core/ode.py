"""Fixed-step solvers of dz/dt = v(z, t) on [0, 1], at a counted number of field calls.

They use arithmetic alone, so they take numpy arrays and torch tensors alike.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal, TypeVar

from reflowbench.errors import InputError, unknown

Points = TypeVar("Points", bound=Any)
FixedSolver = Literal["euler", "midpoint", "heun", "rk4"]


@dataclass(frozen=True)
class Scheme:
    """A Runge-Kutta scheme whose stage i starts at t + nodes[i] h, along the last stage's slope."""

    nodes: tuple[float, ...]
    weights: tuple[float, ...]


SCHEMES = {
    "euler": Scheme((0,), (1,)),
    "midpoint": Scheme((0, 1 / 2), (0, 1)),
    "heun": Scheme((0, 1), (1 / 2, 1 / 2)),
    "rk4": Scheme((0, 1 / 2, 1 / 2, 1), (1 / 6, 1 / 3, 1 / 3, 1 / 6)),
}


def uniform_times(solver: str, nfe: int) -> list[float]:
    """The equal steps on which `solver` calls the field exactly `nfe` times."""
    if solver not in SCHEMES:
        raise unknown("solver", solver, SCHEMES)
    calls = len(SCHEMES[solver].nodes)
    if nfe < 1 or nfe % calls:
        raise InputError(
            f"{solver} needs an NFE that is a positive multiple of {calls}, not {nfe}."
        )
    steps = nfe // calls
    return [i / steps for i in range(steps + 1)]


def clustered_times(steps: int) -> list[float]:
    """Steps that shorten towards both ends, where narrow data bend the paths."""
    return [math.sin(i / steps * math.pi / 2) ** 2 for i in range(steps + 1)]


def trajectory(
    field: Callable[[Points, float], Points], z: Points, solver: str, times: Sequence[float]
) -> Iterator[Points]:
    """Yield z at each of `times`, the first included."""
    scheme = SCHEMES[solver]
    yield z
    for start, end in pairwise(times):
        h = end - start
        slope = field(z, start)
        moved = z + (h * scheme.weights[0]) * slope
        for node, weight in zip(scheme.nodes[1:], scheme.weights[1:], strict=True):
            slope = field(z + (h * node) * slope, min(start + h * node, end))
            moved += (h * weight) * slope
        z = moved
        yield z


def end_point(
    field: Callable[[Points, float], Points], z: Points, solver: str, times: Sequence[float]
) -> Points:
    return deque(trajectory(field, z, solver, times), maxlen=1)[0]


def solve(field: Callable[[Points, float], Points], z0: Points, solver: str, nfe: int) -> Points:
    """Z1 from Z0, with exactly `nfe` calls of the field."""
    return end_point(field, z0, solver, uniform_times(solver, nfe))
