import numpy as np
import pandas as pd
import pytest
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn.datasets import make_moons

from reflowbench.errors import InputError
from reflowbench.transport.assignment import assign
from reflowbench.transport.conditions import with_conditions
from reflowbench.transport.entropic import epsilon_unit, sinkhorn
from reflowbench.transport.stable import stable_match

cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

# Each writes the classes 0, 1 and 2 in another way.
SPELLINGS = {
    "integers": lambda c: c + 2**60,
    "tensor": torch.tensor,
    "list": lambda c: c.tolist(),
    "text": lambda c: [["T cell", "B cell", "µ"][i] for i in c],
    "series": lambda c: pd.Series(c).map({0: "a", 1: "b", 2: "c"}).astype("category"),
    "booleans": lambda c: np.c_[c == 0, c == 1],
    "one-hot": lambda c: np.eye(3)[c],
    "floats": lambda c: np.array([1e-9, 0, 99999])[c],
    "signed zeros": lambda c: np.copysign(c, np.where(c == 0, np.arange(len(c)) % 2 - 0.5, 1)),
}


def within_classes(x0, x1, classes):
    indices = np.empty(len(x0), int)
    for label in set(classes):
        members = np.flatnonzero(classes == label)
        cost = cdist(x0[members], x1[members], "sqeuclidean")
        indices[members] = members[linear_sum_assignment(cost)[1]]
    return indices


def augmented(x0, x1, condition):
    return [y[0] for y in with_conditions(x0[None], x1[None], np.asarray(condition)[None])]


def mean_cost(x0, x1):
    return ((x0 - x1) ** 2).sum(axis=1).mean()


@pytest.fixture
def modes_and_moons(rng, clusters):
    moons = make_moons(1024, random_state=0)[0] + 0.2 * rng.random((1024, 1))
    return clusters(1024, sd=0.1**0.25), 3 * moons - 1


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_class_is_solved_alone(spelling, rng):
    classes = np.sort(rng.integers(3, size=90))
    x0, x1 = rng.normal(size=(2, 90, 2))
    x1[:, 0] += 10 * classes
    condition, expected = SPELLINGS[spelling](classes), within_classes(x0, x1, classes)
    np.testing.assert_array_equal(assign(x0, x1, condition=condition), expected)
    y0, y1 = augmented(x0, x1, condition)
    np.testing.assert_array_equal(assign(y0, y1), expected)
    np.testing.assert_array_equal(classes[stable_match(y0, y1)], classes)


def test_many_rare_classes_are_still_classes(rng):
    classes = rng.integers(100, size=128)
    x0, x1 = rng.normal(size=(2, 128, 2))
    for condition in (classes, np.eye(100)[classes]):
        indices = assign(x0, x1, "scipy", condition=condition)
        np.testing.assert_array_equal(indices, within_classes(x0, x1, classes))


def test_a_constant_condition_changes_nothing(rng):
    x0, x1 = rng.normal(size=(2, 100, 2))
    constant = np.full((100, 3), 0.7)
    np.testing.assert_array_equal(assign(x0, x1, condition=constant), assign(x0, x1))
    np.testing.assert_array_equal(augmented(x0, x1, constant)[1], np.c_[x1, 0 * constant])


def by_sinkhorn(x0, x1, condition):
    coupling = sinkhorn(*augmented(x0, x1, condition), 0.05 * epsilon_unit(x0, x1), absolute=True)
    return coupling.draw(np.random.default_rng(0).random(len(x0)))


@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize(
    "pair",
    [
        lambda x0, x1, c: assign(x0, x1, condition=c),
        lambda x0, x1, c: stable_match(*augmented(x0, x1, c)),
        by_sinkhorn,
    ],
)
def test_the_source_stays_independent_of_a_continuous_condition(pair, is_sorted, modes_and_moons):
    x0, x1 = modes_and_moons
    x1 = x1[x1[:, 0].argsort()] if is_sorted else x1
    assert np.corrcoef(x0[:, 0], x1[assign(x0, x1), 0])[0, 1] > 0.9
    paired = x1[pair(x0, x1, x1[:, 0])]
    assert np.abs(np.corrcoef(x0.T, paired[:, 0])[2, :2]).max() < 0.1
    assert mean_cost(x0, paired) < 0.9 * mean_cost(x0, x1)


@pytest.mark.parametrize("width", [1, 3, 64])
def test_about_one_swap_in_a_hundred_pays(width, rng):
    x0, x1 = rng.normal(size=(2, 1024, 4))
    cost = cdist(*augmented(x0, x1, rng.normal(size=(1024, width))), "sqeuclidean")
    kept = cost.diagonal()
    assert (cost + cost.T < kept + kept[:, None]).mean() == pytest.approx(0.01, abs=0.003)


def test_units_do_not_matter(modes_and_moons):
    x0, x1 = modes_and_moons
    moved = assign(1e-3 * x0 + 5, 40 * x1 - 1e4, condition=1e6 - 300 * x1[:, 0])
    np.testing.assert_array_equal(moved, assign(x0, x1, condition=x1[:, 0]))


@pytest.mark.parametrize("place", range(3))
def test_far_values_do_not_set_the_weight(place, rng):
    arrays = rng.normal(size=(3, 256, 2))
    clean = augmented(*arrays)[0][3:, 2:].std()
    arrays[place, :3, 0] = 99999
    assert augmented(*arrays)[0][3:, 2:].std() == pytest.approx(clean, rel=0.1)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=cuda)])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float, torch.double])
def test_stacks_of_tensors_are_answered_in_kind(dtype, device, rng):
    x0, x1, c = torch.tensor(rng.normal(size=(3, 2, 200, 3)), dtype=dtype, device=device)
    y0, y1 = with_conditions(x0, x1, c)
    assert (y0.shape, y0.device) == ((2, 200, 6), x0.device)
    assert y1.dtype == torch.promote_types(dtype, torch.float)
    assert y1[:, :, :3].equal(x1.to(y1.dtype))
    alone = torch.stack([assign(a, b, condition=v) for a, b, v in zip(x0, x1, c, strict=True)])
    assert assign(x0, x1, condition=c, stacked=True).equal(alone)
    assert assign(y0, y1, stacked=True).equal(alone)


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ([0, 1], r"must start with \(3,\)"),
        ("cat", "must start with"),
        ([0.5, np.nan, 1], "condition has a NaN .* row 1"),
        ([1j, 2, 3], "real numbers"),
    ],
)
def test_unusable_conditions_are_refused(condition, message):
    with pytest.raises(InputError, match=message):
        assign(np.eye(3), np.eye(3), condition=condition)
