import numpy as np
import ot
import pytest
import torch
from scipy.stats import ks_2samp
from sklearn.datasets import make_moons, make_s_curve

import reflowbench as rb
from reflowbench.core.randomness import stream
from reflowbench.datasets._photographs import crops, tiles
from reflowbench.plugins.dataset import PARTS
from reflowbench.plugins.draws import draw_target

N = 20000


def moons_as_source():
    x = make_moons(N, noise=0.1, random_state=0)[0]
    return (x - x.mean()) / x.std() * 7


@pytest.mark.parametrize(
    ("spec", "end", "published"),
    [
        ("moons", "target", lambda: make_moons(N, noise=0.05, random_state=0)[0] * 2 - [1, 0]),
        ("scurve", "target", lambda: make_s_curve(N, noise=0.05, random_state=0)[0][:, ::2] * 1.5),
        ("moons_to_gaussians", "source", moons_as_source),
    ],
)
def test_the_published_pairs_follow_scikit_learn(spec, end, published, make):
    ours, theirs = getattr(make(spec), end)(N, stream(0)).numpy(), published()
    for direction in ([1, 0], [0, 1], [1, 1], [1, -2]):
        assert ks_2samp(ours @ direction, theirs @ direction).statistic < 0.02


def test_checkerboard_fills_the_dark_squares_alone(make):
    squares = ((make("checkerboard").target(2000, stream(0)) + 4) // 2).unique(dim=0)
    assert len(squares) == 8
    assert (squares.sum(1) % 2 == 0).all()


@pytest.mark.parametrize("covariance", ["diagonal", "correlated", "rotated"])
@pytest.mark.parametrize("dim", [2, 5])
def test_a_gaussian_knows_its_own_truth(covariance, dim, make):
    data = make(f"gaussian(dim={dim}, covariance={covariance})")
    x0, x1 = data.source(200000, stream(0)), data.target(200000, stream(1))
    moments = [x.mean(0).numpy() for x in (x0, x1)] + [np.cov(x.T) for x in (x0, x1)]
    distance = ot.gaussian.bures_wasserstein_distance(*moments)
    assert data.w2_squared() == pytest.approx(distance**2, rel=0.02)
    mapped = data.ot_map()(x0)
    assert np.cov(mapped.T) == pytest.approx(moments[3], abs=0.06)
    assert float((mapped - x0).square().sum(1).mean()) == pytest.approx(distance**2, rel=0.02)


@pytest.mark.parametrize("dim", [1, 2, 16])
def test_the_brenier_map_is_optimal(dim, make):
    data = make(f"brenier(dim={dim})")
    x0 = data.source(200, stream(0)).double()
    plan = ot.emd([], [], ot.dist(x0.numpy(), data.ot_map()(x0).numpy()))
    assert np.trace(plan) == pytest.approx(1)


def test_the_haystacks_w2_is_that_of_its_two_informative_coordinates(make):
    data = make("haystack(dim=5)")
    x0, x1 = (draw(40 * 512, stream(draw.__name__)) for draw in (data.source, data.target))
    assert ks_2samp(x0[:, 2:].flatten(), x1[:, 2:].flatten()).statistic < 0.01
    # Turned into the first eighth of the plane, where sampling noise costs far less.
    points = (torch.view_as_complex(x[:, :2].contiguous()) for x in (x0, x1))
    folded = (torch.view_as_real(z.abs() * (z.sgn() ** 8) ** (1 / 8)) for z in points)
    batches = zip(*(x.double().view(40, 512, 2).numpy() for x in folded), strict=True)
    costs = [ot.emd2([], [], ot.dist(*batch)) for batch in batches]
    assert data.w2_squared() == pytest.approx(np.mean(costs), rel=0.015)


def test_digits_are_split_without_overlap(make):
    data = make("digits")
    parts = [draw_target(data, part, 3000, stream(0)).points.unique(dim=0) for part in PARTS]
    assert [len(part) for part in parts] == pytest.approx([1022, 236, 539], abs=1)
    assert len(torch.cat(parts).unique(dim=0)) == 1797


def test_patches_come_whole_from_regions_that_share_no_pixel(monkeypatch):
    positions = np.arange(96 * 160 * 3, dtype=np.float64).reshape(96, 160, 3)
    monkeypatch.setattr("sklearn.datasets.load_sample_image", lambda name: positions)
    split = tiles("any")
    train, heldout = (crops(regions, 4, 8, 500) for regions in (split.train, split.heldout))
    assert not np.intersect1d(train, heldout).size
    assert np.allclose(train.diff(dim=1) * 127.5, 160 * 3)
    assert np.allclose(train.diff(dim=2) * 127.5, 3)


def test_user_data_come_back_in_their_own_units():
    rows = np.random.default_rng(0).normal([1000, -5], [10, 0.1], (500, 2))
    data = rb.data(rows)
    standard = data.splits[1].train
    assert standard.std(0).tolist() == pytest.approx([1, 1], abs=0.01)
    assert np.abs(data.restore(standard).numpy()[:, None] - rows).sum(2).min(1).max() < 1e-4
