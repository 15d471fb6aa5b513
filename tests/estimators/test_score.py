import numpy as np
import pytest
import torch
from scipy.cluster.vq import kmeans2

from reflowbench.core.precision import full_precision
from reflowbench.core.randomness import draw_rows, stream
from reflowbench.estimators.draw import Draw
from reflowbench.estimators.score import Scorer
from reflowbench.plugins.cost import SquaredEuclidean
from reflowbench.plugins.draws import distinct_targets
from reflowbench.training.validation import make_scorer

SHIPPED = [
    *("eight_gaussians", "moons", "moons_to_gaussians", "scurve", "checkerboard", "colors"),
    *("mixture(dim=32)", "haystack(dim=64)", "brenier(dim=16)", "patches(dim=64)", "digits"),
]


def normal(*shape, seed=0):
    return torch.randn(*shape, generator=stream("normal", seed))


@pytest.mark.parametrize("name", SHIPPED)
def test_real_rows_rank_above_each_kind_of_fake_by_three_standard_errors(name, make):
    data, rng = make(name), stream(0)
    scorer = make_scorer(data, SquaredEuclidean(), torch.device("cpu"))
    heldout = scorer.summarise(distinct_targets(data, "heldout", 8192, rng))
    real = scorer.training.points[-4096:]
    mean, mode = real.mean(0), torch.from_numpy(kmeans2(real.numpy(), 8, minit="++", seed=0)[1])
    fakes = {
        "gaussian": scorer.gaussian(4096, rng).points,
        "lost mode": real[mode != mode.bincount().argmax()],
        "shrunk": mean + 0.8 * (real - mean),
        "noisy": real + 0.5 * real.std(0) * normal(*real.shape),
    }
    ours = scorer.score(Draw(real), heldout)
    margins = {}
    for kind, points in fakes.items():
        theirs = scorer.score(Draw(points), heldout)
        margins[kind] = (theirs.value - ours.value) / theirs.stderr
    assert min(margins.values()) > 3, margins


@pytest.mark.parametrize("scale", [1, 0.8])
def test_the_score_is_unbiased_and_its_stderr_and_folds_show_its_spread(scale):
    scorer = Scorer(Draw(normal(1000, 4)), None)
    fixed = Draw(scale * normal(4096, 4, seed=1))
    draws = [
        (Draw(scale * x), scorer.summarise(Draw(y))) for x, y in normal(100, 2, 256, 4, seed=2)
    ]
    scores = [scorer.score(*draw) for draw in draws]
    values = np.array([score.value for score in scores])
    assert np.median([score.stderr for score in scores]) == pytest.approx(values.std(), rel=0.3)
    assert (abs(values.mean()) < 3 * values.std() / 10) == (scale == 1)
    if scale != 1:
        on_fixed = [scorer.score(fixed, real) for _, real in draws]
        by_folds = np.mean([np.std(score.folds, ddof=1) / 8**0.5 for score in on_fixed])
        assert by_folds == pytest.approx(np.std([score.value for score in on_fixed]), rel=0.3)


@pytest.mark.parametrize("copies", [0, 1000])
def test_the_floor_is_what_returning_the_training_rows_scores(copies):
    gaps = []
    for seed in range(8):
        rows = torch.cat([normal(1000, 3, seed=seed), torch.ones(copies, 3)])
        train, heldout = draw_rows(rows, len(rows), stream(seed)).chunk(2)
        scorer = Scorer(Draw(train), len(train))
        real, picks = (
            scorer.summarise(Draw(heldout)),
            torch.randint(len(train), (8192,), generator=stream(0)),
        )
        gaps.append(scorer.floor(real).value - scorer.score(Draw(train[picks]), real).value)
    assert np.mean(gaps) == pytest.approx(0, abs=0.3 * scorer.resampling_noise(real) + 0.01)


@pytest.mark.parametrize("vector", [False, True])
def test_a_flow_that_ignores_or_swaps_its_conditions_scores_badly(vector):
    def labelled(seed):
        label = torch.randint(2, (2000,), generator=stream(seed))
        points = normal(2000, 3, seed=seed) + 3 * label[:, None]
        return Draw(points, label[:, None] + 0.2 * normal(2000, 1, seed=-seed) if vector else label)

    scorer, right = Scorer(labelled(1), None), labelled(2)
    real = scorer.summarise(labelled(3))
    ignoring, swapping = (
        Draw(right.points, right.condition.flip(0)),
        Draw(right.points, 1 - right.condition),
    )
    scores = [scorer.score(draw, real).value for draw in (right, ignoring, swapping)]
    assert 5 * abs(scores[0]) < 0.3 < scores[1] < scores[2]


@pytest.mark.parametrize("seed", range(3))
def test_a_few_far_values_leave_the_score_alone(seed):
    def scored(rows):
        scorer = Scorer(Draw(rows[:1500]), 1500)
        return scorer.score(
            Draw(0.7 * normal(2000, 3, seed=9)), scorer.summarise(Draw(rows[1500:]))
        )

    clean = normal(2500, 3, seed=seed)
    cells = torch.randint(clean.numel(), (6,), generator=stream(seed))
    dirty = clean.flatten().index_fill(0, cells, 99999).view_as(clean)
    assert scored(dirty).value == pytest.approx(scored(clean).value, abs=2 * scored(clean).stderr)


@pytest.fixture
def tf32():
    before = torch.backends.cuda.matmul.fp32_precision
    torch.backends.cuda.matmul.fp32_precision = "tf32"
    yield
    torch.backends.cuda.matmul.fp32_precision = before


def test_measurements_switch_reduced_precision_off_and_back(tf32):
    with full_precision():
        assert torch.backends.cuda.matmul.fp32_precision == "ieee"
    assert torch.backends.cuda.matmul.fp32_precision == "tf32"


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_a_gpu_multiplies_in_full_precision_while_measuring(tf32):
    x = normal(512, 512).cuda()
    with full_precision():
        torch.testing.assert_close(x @ x, (x.double() @ x.double()).float(), atol=1e-3, rtol=0)


def test_a_few_far_conditions_leave_the_gaussian_alone():
    def baseline(condition):
        scorer = Scorer(Draw(points, condition)[:1000], 1000)
        real = scorer.summarise(Draw(points, condition)[1000:])
        return scorer.score(scorer.gaussian(4096, stream(0)), real).value

    clean = normal(2000, 1)
    points = 2 * clean + normal(2000, 2, seed=1)
    assert baseline(clean.index_fill(0, torch.arange(200, 208), 99999)) == pytest.approx(
        baseline(clean), abs=0.03
    )
