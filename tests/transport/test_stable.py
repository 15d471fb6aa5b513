import numpy as np
import pytest
from scipy.spatial.distance import cdist

from reflowbench.transport.stable import stable_match


def gale_shapley(cost):
    choices = [iter(row) for row in cost.argsort(axis=1, kind="stable")]
    suitor, single = {}, list(range(len(cost)))
    while single:
        i = single.pop()
        j = next(choices[i])
        if j in suitor:
            i, rejected = sorted([i, suitor[j]], key=lambda source: (cost[source, j], source))
            single.append(rejected)
        suitor[j] = i
    return sorted(suitor, key=suitor.get)


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize(("n", "d"), [(1, 2), (2, 1), (9, 2), (80, 2), (40, 33)])
def test_equals_proposals_and_rejections(n, d, ties, rng):
    x0, x1 = rng.integers(3, size=(2, 4, n, d)) if ties else rng.normal(size=(2, 4, n, d))
    expected = [gale_shapley(cdist(*pair, "sqeuclidean")) for pair in zip(x0, x1, strict=True)]
    np.testing.assert_array_equal(stable_match(x0, x1, stacked=True), expected)


def test_the_nearest_pair_wins_even_where_that_costs_more():
    assert stable_match([[0], [3]], [[2], [5]]).tolist() == [1, 0]
