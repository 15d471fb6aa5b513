import numpy as np
import pytest

from reflowbench.dataio.splitting import split_rows
from reflowbench.errors import InputError

shapes = pytest.mark.parametrize("shape", [(1000, 1), (2000, 2), (500, 300)], ids=str)


def normal(shape, seed=0):
    return np.random.default_rng(seed).normal(3, 2, shape)


def sides(points, labels=None):
    """0 for each training row, 1 for validation and 2 for held out."""
    side = np.full(len(points), -1)
    for i, part in enumerate(split_rows(points, 0.2, 0.15, labels)):
        side[part] = i
    return side


@pytest.mark.parametrize(
    ("shares", "sizes"), [((0.2, 0.15), [650, 150, 200]), ((0, 0.1), [900, 100, 0])]
)
def test_the_parts_have_their_shares_and_cover_every_row(shares, sizes):
    parts = split_rows(normal((1000, 3)), *shares)
    assert [len(part) for part in parts] == sizes
    assert sorted(np.concatenate(parts)) == list(range(1000))


def test_the_parts_are_fair_samples_in_no_order():
    points = np.sort(normal((20000, 1)), axis=0)
    for part in split_rows(points, 0.2, 0.15):
        assert abs(points[part].mean() - 3) < 4 * 2 / len(part) ** 0.5
        assert abs(np.corrcoef(part[1:], part[:-1])[0, 1]) < 4 / len(part) ** 0.5


@shapes
@pytest.mark.parametrize("digits", [0, 2, 15])
def test_the_order_of_rows_does_not_matter(shape, digits):
    points = normal(shape).round(digits)
    shuffled = np.random.default_rng(1).permutation(points)
    for one, other in zip(*(split_rows(p, 0.2, 0.15) for p in (points, shuffled)), strict=True):
        np.testing.assert_array_equal(points[one], shuffled[other])


@shapes
def test_rounding_hardly_matters(shape):
    points = normal(shape)
    for same in (points.astype(np.float32), points.round(12)):
        np.testing.assert_array_equal(sides(same), sides(points))
    assert (sides(points.round(6)) != sides(points)).mean() < 0.005


@shapes
@pytest.mark.parametrize("row", range(5))
def test_a_changed_cell_moves_few_other_rows(shape, row):
    points, changed = normal(shape), normal(shape)
    changed[row, 0] = 99999
    assert (sides(changed) != sides(points)).sum() <= 6


def test_accidental_copies_stay_together():
    points = np.column_stack([normal((300, 2)), np.zeros(300)])
    doubled = sides(np.vstack([points, points * [1, 1, -1]]))
    np.testing.assert_array_equal(doubled, np.tile(sides(points), 2))
    few = sides(np.vstack([points, points[:30], points[:30]]))
    np.testing.assert_array_equal(few[300:], np.tile(few[:30], 2))


def test_common_rows_lie_in_all_parts():
    side = sides(np.vstack([np.ones((1000, 2)), normal((1000, 2))]))
    np.testing.assert_allclose(np.bincount(side[:1000]), [650, 150, 200], atol=1)
    values = np.arange(400) % 4
    side = sides(values[:, None])
    for value in range(4):
        np.testing.assert_allclose(np.bincount(side[values == value]), [65, 15, 20], atol=1)


def test_classes_are_spread_in_proportion_and_always_trained_on():
    labels = np.concatenate([np.repeat(["a", "b", "c"], [800, 160, 20]), np.arange(20).astype(str)])
    side = sides(normal((1000, 2)), labels)
    assert (side[980:] == 0).all()
    for label in "abc":
        own = side[labels == label]
        np.testing.assert_allclose(np.bincount(own) / len(own), [0.65, 0.15, 0.2], atol=0.051)


def test_shares_that_leave_nothing_are_refused():
    with pytest.raises(InputError, match="leave rows to train on"):
        split_rows(normal((10, 2)), 0.5, 0.5)
