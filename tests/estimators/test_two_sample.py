import numpy as np
import ot
import pytest
import torch
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_digits

from reflowbench.core.randomness import draw_rows, stream
from reflowbench.errors import InputError
from reflowbench.estimators.two_sample import TwoSample


def score(real, samples, metric):
    return TwoSample(real).measure(samples, [metric])[0].value


def rivals(points, in_mode, n, rng):
    mean = points.mean(0)
    return {
        "real": points[:n],
        "shrunk": mean + 0.8 * (points[:n] - mean),
        "gaussian": mean
        + torch.randn(n, len(points), generator=rng) @ (points - mean) / len(points) ** 0.5,
        "lacks a mode": points[~in_mode][:n],
    }


def digits(seed):
    data = load_digits()
    rows = draw_rows(torch.tensor(np.c_[data.data, data.target]).float(), 1797, stream(seed))
    return rows[:539, :64], rivals(rows[539:, :64], rows[539:, 64] == seed, 539, stream(seed))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", ["digits", "eight_gaussians", "checkerboard"])
def test_mmd_puts_real_data_first(name, seed, make):
    if name == "digits":
        real, candidates = digits(seed)
    else:
        real, points = make(name).target(3072, stream(seed)).split([1024, 2048])
        candidates = rivals(points, points[:, 0] > points[:, 0].quantile(7 / 8), 1024, stream(seed))
    scores = {kind: score(real, samples, "mmd") for kind, samples in candidates.items()}
    assert min(scores, key=scores.get) == "real"


def test_w2_would_not_do_because_it_rewards_shrinking():
    real, candidates = digits(0)
    assert score(real, candidates["shrunk"], "w2") < score(real, candidates["real"], "w2")


@pytest.mark.parametrize("offset", [0, 1e4])
def test_statistics_equal_their_textbook_forms(offset):
    real, samples = torch.randn(2, 300, 3, generator=stream(0))
    real, samples = real + offset, 1.5 * samples + 0.3 + offset
    y, x = real.double().numpy(), samples.double().numpy()
    near = cdist(x, y) <= np.sort(cdist(y, y))[:, 5]
    expected = {
        "w2": ot.emd2([], [], cdist(x, y, "sqeuclidean")) ** 0.5,
        "energy_distance": 2 * cdist(x, y).mean() - pdist(x).mean() - pdist(y).mean(),
        "variance_ratio": x.var(0).sum() / y.var(0).sum(),
        "precision": near.any(1).mean(),
        "coverage": near.any(0).mean(),
    }
    measured = {row.metric: row.value for row in TwoSample(real).measure(samples, expected)}
    assert measured == pytest.approx(expected, rel=1e-3)


def test_sliced_w2_in_one_dimension_is_w2():
    real, samples = torch.randn(2, 200, 1, generator=stream(0))
    expected = ot.wasserstein_1d(real[:, 0].numpy(), 2 * samples[:, 0].numpy(), p=2) ** 0.5
    assert score(real, 2 * samples, "sliced_w2") == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("metric", ["mmd", "energy_distance", "mean_gap", "covariance_gap"])
def test_real_against_real_is_zero_on_average(metric):
    draws = torch.randn(60, 2, 128, 4, generator=stream(0))
    values = np.array([score(*draw, metric) for draw in draws])
    assert abs(values.mean()) < 3.5 * values.std() / 60**0.5


@pytest.mark.parametrize("metric", ["mmd", "energy_distance"])
@pytest.mark.parametrize(("dim", "scale"), [(2, 1), (2, 0.6), (32, 1), (32, 0.6)])
def test_a_kernel_scores_stderr_is_its_spread_over_draws_at_the_floor_and_off_it(
    metric, dim, scale
):
    draws = torch.randn(200, 2, 128, dim, generator=stream(0))
    rows = [TwoSample(real).measure(scale * samples, [metric])[0] for real, samples in draws]
    typical = np.median([row.stderr for row in rows])
    assert typical == pytest.approx(np.std([row.value for row in rows]), rel=0.3)


def test_a_nan_sample_is_an_error_and_not_a_perfect_score():
    real, samples = torch.randn(2, 64, 2, generator=stream(0))
    samples[5, 1] = torch.nan
    with pytest.raises(InputError, match="5"):
        score(real, samples, "w2")


@pytest.mark.parametrize("metric", ["w2", "sliced_w2", "mean_gap", "covariance_gap"])
@pytest.mark.parametrize(("dim", "scale"), [(2, 1), (2, 0.6), (16, 1), (16, 0.6)])
def test_the_other_stderrs_are_near_their_spread_too(metric, dim, scale):
    draws = torch.randn(100, 2, 256, dim, generator=stream(0))
    rows = [TwoSample(real).measure(scale * x + 1 - scale, [metric])[0] for real, x in draws]
    ratio = np.median([row.stderr for row in rows]) / np.std([row.value for row in rows])
    assert 0.6 < ratio < 1.6
