import math

import numpy as np
import pytest
import torch
from scipy.stats import norm

from reflowbench.core.randomness import stream
from reflowbench.estimators.classifier import Classifier
from reflowbench.estimators.draw import Draw
from reflowbench.plugins.draws import distinct_targets
from reflowbench.plugins.features import PatchFeatures


def normal(*shape, seed=0):
    return torch.randn(*shape, generator=stream("normal", seed))


def two_moons(n, seed, width=0.01):
    """Parameters, given a simulated observation."""
    u = torch.rand(n, 3, generator=stream("moons", seed))
    theta, angle = 2 * u[:, :2] - 1, math.pi * (u[:, 2] - 0.5)
    ring = (0.1 + width * normal(n, 1, seed=seed)) * torch.stack([angle.cos(), angle.sin()], 1)
    centre = torch.stack([-theta.sum(1).abs(), theta[:, 1] - theta[:, 0]], 1) / 2**0.5
    return Draw(theta, ring + centre)


def classes(n, seed, turn=0):
    labels = torch.randint(10, (n,), generator=stream("labels", seed))
    return Draw(normal(10, 20)[(labels + turn) % 10] + normal(n, 20, seed=seed + 1), labels)


def whole_numbers(n, seed, dim):
    return Draw(normal(n, dim, seed=seed).round())


def assert_chance(auc, stderr):
    assert abs(auc - 0.5) < 3 * stderr < 0.2


@pytest.mark.parametrize(("dim", "shift"), [(1, 1.0), (64, 2.0)])
def test_shifted_gaussians_read_near_the_best_auc_that_there_is(dim, shift):
    classifier = Classifier(Draw(normal(2000, dim)))
    samples = Draw(normal(2000, dim, seed=1) + shift * torch.eye(dim)[-1])
    found = classifier.auc(samples, Draw(normal(2000, dim, seed=2)))
    assert found[0] == pytest.approx(norm.cdf(shift / 2**0.5), abs=0.025)
    assert found == classifier.auc(samples, Draw(normal(2000, dim, seed=2)))


def test_real_rows_read_as_chance_with_the_spread_that_the_stderr_states():
    classifier = Classifier(Draw(normal(500, 3)))
    pairs = normal(40, 2, 200, 3, seed=1)
    aucs, stderrs = np.array([classifier.auc(Draw(x), Draw(y)) for x, y in pairs]).T
    assert abs(aucs.mean() - 0.5) < 3 * aucs.std() / 40**0.5
    assert stderrs.mean() == pytest.approx(aucs.std(), rel=0.3)


@pytest.mark.parametrize(
    "draw",
    [
        lambda n, seed: Draw(normal(n, 200, seed=seed)),
        lambda n, seed: Draw(normal(n // 4, 8, seed=seed).repeat(4, 1)),
        lambda n, seed: whole_numbers(n, seed, 1),
        lambda n, seed: whole_numbers(n, seed, 4),
        lambda n, seed: Draw(torch.ones(n, 2)),
        lambda n, seed: Draw(normal(n, 2, seed=seed).relu()),
        classes,
        two_moons,
    ],
    ids=["wide", "copies", "one whole", "four whole", "constant", "spike", "classes", "vectors"],
)
def test_training_rows_read_as_chance_against_held_out_rows(draw):
    training = draw(2000, 1)
    assert_chance(*Classifier(training).auc(training, draw(1000, 5)))


@pytest.mark.parametrize("part", ["training", "real"])
def test_a_sound_flow_reads_as_chance_under_the_repeated_conditions_of_real_rows(part):
    def sound(given, seed):
        return Draw(given[:, :4] + 0.3 * normal(len(given), 4, seed=seed), given)

    rows = {"training": sound(normal(400, 30), 1), "real": sound(normal(600, 30, seed=2), 3)}
    samples = sound(rows[part].condition.repeat(5, 1), 4)
    assert_chance(*Classifier(rows["training"]).auc(samples, rows["real"]))


def test_right_points_under_wrong_conditions_are_caught():
    assert Classifier(classes(2000, 1)).auc(classes(500, 3, turn=1), classes(500, 5))[0] > 0.9
    classifier, real = Classifier(two_moons(4096, 1)), two_moons(1000, 2)
    assert classifier.auc(Draw(two_moons(1000, 3).points, real.condition), real)[0] > 0.95
    # Only the distance from the ring tells them apart: the best AUC is (2 / π) arctan 3, or 0.795.
    assert 0.7 < classifier.auc(two_moons(1000, 3, width=0.03), real)[0] < 0.82


def test_wrong_shares_of_discrete_values_are_caught():
    samples = Draw((normal(1000, 1, seed=1) > 0).float())
    training, real = (Draw((normal(1000, 1, seed=seed) > 1).float()) for seed in (2, 3))
    best = 0.5 + (0.5 - norm.sf(1)) / 2
    assert Classifier(training).auc(samples, real)[0] == pytest.approx(best, abs=0.03)


def test_a_missing_spike_is_caught_but_lying_just_off_a_grid_is_not():
    grid = Classifier(whole_numbers(2000, 1, 8))
    near = Draw(whole_numbers(1000, 2, 8).points + 0.02 * normal(1000, 8, seed=3))
    assert_chance(*grid.auc(near, whole_numbers(1000, 4, 8)))
    training, real = (
        Draw(normal(2000, 1, seed=seed) * (normal(2000, 1, seed=-seed) > 0)) for seed in (1, 2)
    )
    assert Classifier(training).auc(Draw(0.5**0.5 * normal(2000, 1)), real)[0] > 0.7


def test_samples_that_have_collapsed_to_one_point_are_told_apart():
    classifier, real = Classifier(Draw(normal(500, 5))), Draw(normal(500, 5, seed=1))
    assert classifier.auc(Draw(torch.zeros(500, 5)), real)[0] > 0.98


def test_samples_that_are_not_finite_are_told_apart():
    samples = normal(1000, 5, seed=1)
    samples[:200], samples[200:400, 0], samples[400:500] = math.nan, math.inf, -1e38
    auc, _ = Classifier(Draw(normal(1000, 5))).auc(Draw(samples), Draw(normal(1000, 5, seed=2)))
    assert auc == pytest.approx(0.75, abs=0.04)


@pytest.mark.parametrize("rows", [2, 8])
def test_a_few_rows_prove_nothing(rows):
    classifier = Classifier(Draw(normal(8, 12)))
    auc, stderr = classifier.auc(Draw(normal(500, 12, seed=1)), Draw(normal(rows, 12, seed=2)))
    assert abs(auc - 0.5) < 2 * stderr
    assert stderr > 0.1


def test_blurred_pictures_are_caught_in_their_features_and_real_ones_are_not(make):
    digits, patches = make("digits"), PatchFeatures()
    training, real = (distinct_targets(digits, p, 2000, stream()) for p in ("train", "heldout"))
    training = training.resample(len(training), stream())
    fitted = patches.fitted_to(training.points, digits)
    classifier = Classifier(training, lambda x: patches.features(x, fitted))
    assert_chance(*classifier.auc(training, real))
    blurred = Draw(0.7 * training.points + 0.3 * training.points.roll(1, 1))
    assert classifier.auc(blurred, real)[0] > 0.9
