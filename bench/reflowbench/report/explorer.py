"""The page's toy: 192 points in the plane, coupled at each batch size, and their flows."""

import base64
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reflowbench.core.ode import solve, trajectory, uniform_times
from reflowbench.report.document import Explorer
from reflowbench.transport.assignment import assign
from reflowbench.transport.crossing import lines_cross
from reflowbench.transport.entropic import sinkhorn

Array = NDArray[Any]
POINTS = 192
BATCHES = (1, 2, 4, 8, 16, 32, 64, 96, 192)
RADIUS, SPREAD, EXTENT = 4.0, 0.35, 5.5
BANDWIDTH, EPSILON, NFE = 0.3, 0.2, 40
# Only part of each flow is stored for drawing, which keeps the page small.
DRAWN_PATHS, DRAWN_TIMES = slice(None, None, 2), slice(None, None, 2)
CAPTION = (
    f"{POINTS} standard normal points are paired with {POINTS} points of eight Gaussians "
    "(grey), in separate batches, by this package's exact solver or by a draw from its Sinkhorn "
    f"plan (epsilon {EPSILON}). No network is trained: the field is the mean velocity of the "
    f"pairing lines under a Gaussian kernel of width {BANDWIDTH}, which is the ideal field for "
    f"that much path noise, solved by the midpoint rule with {NFE} calls. Reflow pairs each source "
    "with its end under the exact-OT flow of that batch, so at batch 1 it is ordinary reflow. The "
    "cost is the mean squared length of the lines, and the error is the RMS distance between one "
    "Euler step and the converged end. The numbers use every point; every second path is drawn."
)


def explore() -> Explorer:
    rng = np.random.default_rng(0)
    x0 = rng.standard_normal((POINTS, 2))
    angles = rng.permutation(POINTS) % 8 * np.pi / 4
    x1 = RADIUS * np.c_[np.cos(angles), np.sin(angles)] + SPREAD * rng.standard_normal((POINTS, 2))
    uniform = rng.random(POINTS)

    states: dict[str, list[dict[str, Any]]] = {"exact OT": [], "Sinkhorn": [], "reflow": []}
    for batch in BATCHES:
        exact, entropic = x1.copy(), x1.copy()
        for rows in np.arange(POINTS).reshape(-1, batch) if batch > 1 else ():
            exact[rows] = x1[rows][assign(x0[rows], x1[rows])]
            entropic[rows] = x1[rows][sinkhorn(x0[rows], x1[rows], EPSILON).draw(uniform[rows])]
        state, landed = describe(x0, exact)
        states["exact OT"].append(state)
        states["Sinkhorn"].append(describe(x0, entropic)[0])
        states["reflow"].append(describe(x0, landed)[0])

    modes = [{"name": name, "states": of_mode} for name, of_mode in states.items()]
    data = {"batches": BATCHES, "source": _pack(x0), "target": _pack(x1), "modes": modes}
    return Explorer(CAPTION, data)


def describe(x0: Array, x1: Array) -> tuple[dict[str, Any], Array]:
    """What the page shows for these pairs, and where their flow takes x0."""
    field = smoothed_field(x0, x1)
    paths = np.stack(list(trajectory(field, x0, "midpoint", uniform_times("midpoint", NFE))))
    euler = solve(field, x0, "euler", 1)
    state = {
        "cost": _mean_square(x1 - x0),
        "crossings": crossings(x0, x1),
        "error": _mean_square(euler - paths[-1]) ** 0.5,
        "ends": _pack(x1),
        "euler": _pack(euler[DRAWN_PATHS]),
        "paths": [_pack(frame) for frame in paths[DRAWN_TIMES, DRAWN_PATHS]],
    }
    return state, paths[-1]


def smoothed_field(x0: Array, x1: Array) -> Callable[[Array, float], Array]:
    """E[x1 - x0 | xt + BANDWIDTH · noise = z] over the given pairs."""
    velocity = x1 - x0

    def field(z: Array, t: float) -> Array:
        xt = x0 + t * velocity
        logits = (z @ xt.T - (xt**2).sum(1) / 2) / BANDWIDTH**2
        weights = np.exp(np.maximum(logits - logits.max(1, keepdims=True), -60))
        return weights @ velocity / weights.sum(1, keepdims=True)

    return field


def crossings(x0: Array, x1: Array) -> int:
    i, j = np.triu_indices(len(x0), 1)
    return int(lines_cross(x0[i], x1[i], x0[j], x1[j]).sum())


def _mean_square(vectors: Array) -> float:
    return round(float((vectors**2).sum(1).mean()), 6)


def _pack(points: Array) -> str:
    fractions = np.clip(points / (2 * EXTENT) + 0.5, 0, 1)
    return base64.b64encode(np.rint(fractions * 65535).astype("<u2").tobytes()).decode()
