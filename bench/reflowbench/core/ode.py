"""Fixed-step solvers of dz/dt = v(z, t) on [0, 1], at a counted number of field calls.

They use arithmetic alone, so they take numpy arrays and torch tensors alike.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from reflowbench.errors import InputError, unknown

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
    return even_times(nfe // calls)


def even_times(steps: int) -> list[float]:
    return [i / steps for i in range(steps + 1)]


def clustered_times(steps: int) -> list[float]:
    """Steps that shorten towards both ends, where narrow data bend the paths."""
    return [math.sin(i / steps * math.pi / 2) ** 2 for i in range(steps + 1)]


def shifted(times: Sequence[float], shift: float) -> list[float]:
    """Each time with its odds multiplied by `shift`. Below 1, that shortens the first steps."""
    return [min(shift * t / (1 + (shift - 1) * t), 1.0) for t in times]


def adams[Points: Any](
    field: Callable[[Points, float], Points], z: Points, times: Sequence[float], order: int
) -> Iterator[Points]:
    """Yield z at each of `times`, by integrating the polynomial through the last `order` slopes."""
    slopes: deque[Points] = deque(maxlen=order)
    yield z
    for i, (start, end) in enumerate(pairwise(times)):
        slopes.append(field(z, start))
        h = end - start
        nodes = (np.array(times[i + 1 - len(slopes) : i + 1]) - start) / h
        powers = np.arange(len(slopes))
        weights = np.linalg.solve(nodes ** powers[:, None], h / (powers + 1))
        for weight, slope in zip(weights.tolist(), slopes, strict=True):
            z = z + weight * slope
        yield z


def trajectory[Points: Any](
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


def end_point[Points: Any](
    field: Callable[[Points, float], Points], z: Points, solver: str, times: Sequence[float]
) -> Points:
    return deque(trajectory(field, z, solver, times), maxlen=1)[0]


def solve[Points: Any](
    field: Callable[[Points, float], Points], z0: Points, solver: str, nfe: int
) -> Points:
    """Z1 from Z0, with exactly `nfe` calls of the field."""
    return end_point(field, z0, solver, uniform_times(solver, nfe))
