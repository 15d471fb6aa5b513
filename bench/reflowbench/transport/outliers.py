"""Tell a cloud's few far points from its bulk, so that they set no scale.

This is not the rule of core/outliers.py, which sorts each column. A solver needs weighted radii of
whole points, in every batch, and most batches must cost it no more than one pass.
"""

import numpy as np

from reflowbench.transport.jit import Array, kernel
from reflowbench.transport.kernels.products import locate

_FAR_SHARE = 0.1  # of the mass, at most
_FAR_RADIUS = 10.0  # in root mean squared radii of all nearer points
_GAP = 2.0  # in radii of the next nearer point, so that a long tail stays whole
_ROUNDS = 8
SUSPECT = 8.0
"""By the limits above, a cloud with far points has a squared radius of this many variances."""


def bulk_weights(x: Array, mass: Array) -> Array:
    """The weights (k, n) of a stack (k, n, d), with 0 for far points and again summing to 1."""
    bulk = mass.copy()
    for problem in _squared_radii(x, mass)[1].nonzero()[0]:
        present = np.flatnonzero(mass[problem])
        far = present[_far_points(x[problem, present], mass[problem, present])]
        if len(far):
            bulk[problem, far] = 0
            bulk[problem] /= bulk[problem].sum()
    return bulk


def in_bulk(x: Array) -> Array:
    """Which of the equally heavy points (n, d) are not far."""
    return bulk_weights(x[None], np.full((1, len(x)), 1 / len(x)))[0] > 0


def _far_points(x: Array, mass: Array) -> Array:
    """The indices of the points beyond the first wide gap, going out from the centre."""
    core = mass
    for _ in range(_ROUNDS):  # the farthest points move the mean, and so hide less far ones
        radii = _squared_radii(x[None], core[None] / core.sum())[0][0]
        order = radii.argsort()
        previous, core = core, mass.copy()
        core[order[1:][_outermost(mass[order])]] = 0
        if np.array_equal(core, previous):
            break
    # A point that is most of the cloud, as zero is in sparse data, says nothing about its size.
    common = (x == x[order[mass[order].cumsum().searchsorted(0.5)]]).all(axis=1)
    if mass[common].sum() > 0.5 and not common.all():
        order = order[~common[order]]
    radii, mass = radii[order], mass[order]
    variance = ((mass * radii).cumsum() / mass.cumsum())[:-1]
    beyond = radii[1:] > np.maximum(_FAR_RADIUS**2 * variance, _GAP**2 * radii[:-1])
    return order[1:][np.logical_or.accumulate(_outermost(mass) & beyond & (variance > 0))]


def _outermost(mass: Array) -> Array:
    """For points in order of radius, from the second: which are in the share that may be far."""
    return mass.cumsum()[:-1] > (1 - _FAR_SHARE - 1e-9) * mass.sum()


@kernel
def _squared_radii(x: Array, mass: Array) -> tuple[Array, Array]:
    """Each point's squared distance from its cloud's mean, and which clouds are suspect."""
    k, n, d = x.shape
    radii, suspect, centre = np.empty((k, n)), np.zeros(k, np.bool_), np.empty(d)
    for p in range(k):
        variance = locate(x[p], mass[p], centre, radii[p])
        for i in range(n):
            suspect[p] |= radii[p, i] > SUSPECT * variance
    return radii, suspect
