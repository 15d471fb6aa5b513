"""Couple within conditions, so that the source stays independent of the condition.

After Cheng and Schwing, "The Curse of Conditions" (ICCV 2025): source i takes the condition of
target i, and may pair only with targets whose condition is the same, or near.
"""

import math
import sys

import numpy as np

from reflowbench.errors import InputError
from reflowbench.transport.clouds import (
    Clouds,
    Points,
    is_tensor,
    like,
    require_finite,
    to_array,
    to_float64,
)
from reflowbench.transport.eager import eager
from reflowbench.transport.jit import Array, kernel
from reflowbench.transport.kernels.duplicates import first_copies
from reflowbench.transport.outliers import in_bulk

_TARGET_RATIO = 0.01  # the share of all swaps of two partners that the weight leaves worth making
_SAMPLE = 256  # points whose swaps are counted
_FEW_VALUES = 32
_POINTS_PER_CLASS = 8


@eager
def with_conditions(x0: Points, x1: Points, condition: Points) -> tuple[Points, Points]:
    """Stacks (k, n, d) with x1's conditions (k, n, c) weighted and appended to both: (k, n, d + c).

    Squared distance between the results is ‖x0[i] - x1[j]‖² + w ‖c[i] - c[j]‖², with a weight w
    for each problem. Classes are set so far apart that, far outliers aside, no exact or stable
    matching joins two. The results are of x0's kind and on its device, in float32 or wider.

    The appended axes would swamp a relative epsilon, so give `sinkhorn` an absolute one, in
    multiples of `epsilon_unit(x0, x1)`.
    """
    clouds = Clouds.read(x0, x1, stacked=True)
    values, labelled = read_conditions(condition, clouds)
    extra = np.empty_like(values)
    for p, (source, target) in enumerate(zip(clouds.x0, clouds.x1, strict=True)):
        if labelled or are_classes(values[p]):
            extra[p] = _separated(source, target, values[p])
        else:
            extra[p] = weighted(source, target, values[p])
    extra *= clouds.unit[:, None, None]
    return _append(x0, extra, x0), _append(x1, extra, x0)


def read_conditions(condition: Points, clouds: Clouds) -> tuple[Array, bool]:
    """Conditions as finite float64 (k, n, c), and whether they were labels rather than floats."""
    k, n = len(clouds.x1), clouds.equal_count()
    array, leading = to_array(condition, "condition"), (k, n) if clouds.stacked else (n,)
    if array.shape[: len(leading)] != leading or array.size == 0:
        raise InputError(
            f"condition has shape {array.shape}. It needs one label or vector for each point of "
            f"x1, so its shape must start with {leading}."
        )
    labelled = array.dtype.kind not in "fc"
    if labelled:
        labels = array.astype(str) if array.dtype == object else array
        array = np.unique(labels, return_inverse=True)[1]
    values = to_float64(array, "condition").reshape(k, n, -1)
    require_finite(values, "condition")
    return values, labelled


def are_classes(values: Array) -> bool:
    """Whether floats (n, c) stand for classes: few distinct rows, or two values a column."""
    distinct = np.count_nonzero(class_ids(values) == np.arange(len(values)))
    if distinct <= max(_FEW_VALUES, len(values) / _POINTS_PER_CLASS):
        return True
    return bool(((values == values.min(axis=0)) | (values == values.max(axis=0))).all())


@kernel
def class_ids(values: Array) -> Array:
    """For each row of (n, c), the index of the first row that equals it."""
    return first_copies(values)


def weighted(x0: Array, x1: Array, values: Array) -> Array:
    """One problem's continuous conditions (n, c), centred and times the root of their weight.

    Swapping the partners of i and j changes the cost by 2 (x0[i] - x0[j])·(x1[i] - x1[j]) and the
    penalty by 2 w ‖c[i] - c[j]‖², so the w that leaves a given share of swaps is a quantile.
    """
    from scipy.spatial.distance import pdist, squareform

    centred = values - np.median(values, axis=0)
    centred /= np.abs(centred).max()
    bulk = np.flatnonzero(in_bulk(x0) & in_bulk(x1))
    sample = np.random.default_rng(0).permutation(bulk)[:_SAMPLE]  # the batch may be sorted
    products = (x0[sample] - x0[sample[0]]) @ (x1[sample] - x1[sample[0]]).T
    one_way = products - products.diagonal()
    change = np.abs(squareform(one_way + one_way.T, checks=False))
    distance = pdist(centred[sample], "sqeuclidean")
    counted = (distance > 0) & (change > 0)
    if not counted.any():
        return _separated(x0, x1, values)
    # Without signs, the order of the batch cannot matter. Half of the changes are gains.
    weight = np.quantile(change[counted] / distance[counted], 1 - 2 * _TARGET_RATIO)
    return math.sqrt(weight) * centred


def _separated(x0: Array, x1: Array, values: Array) -> Array:
    """The ranks of classes (n, c), in steps longer than any distance within the clouds' bulk."""
    order = values.argsort(axis=0)
    ordered = np.take_along_axis(values, order, axis=0)
    ranks = np.empty_like(values)
    rises = np.diff(ordered, axis=0, prepend=ordered[:1]) > 0
    np.put_along_axis(ranks, order, rises.cumsum(axis=0), axis=0)
    points = np.vstack([x0[in_bulk(x0)], x1[in_bulk(x1)]])
    radius = np.linalg.norm(points - points.mean(axis=0), axis=1).max()
    return ranks * (2.1 * radius or 1.0)


def _append(x: Points, extra: Array, template: Points) -> Points:
    shape = *extra.shape[:2], -1
    if not is_tensor(template):
        x = to_array(x, "x").reshape(shape)
        return np.concatenate([x, extra], axis=2, dtype=np.result_type(x, np.float32))
    torch = sys.modules["torch"]
    x = like(x, template).reshape(shape)
    dtype = torch.promote_types(x.dtype, torch.float32)
    return torch.cat([x.to(dtype), torch.as_tensor(extra, dtype=dtype, device=x.device)], dim=2)
