"""Simulated studies: how often a winner is named falsely, and how often nothing is decided."""

import math
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from reflowbench.verdicts.contest import LEAST_MARGIN, Outcome, Verdict
from reflowbench.verdicts.gaps import Scale, Scores, gap
from reflowbench.verdicts.runs import Case, Key, Run, Snapshot

TRIALS = 2000


def simulate(sides, seeds, folds=0.0, validated=True, trials=TRIALS, gaussian=4.0, flag=math.inf):
    """The share of each outcome. `sides` has a list of (true score, relative sd) an approach.

    The margin is at its least, where it hides no false winner. Validation sees each seed's luck
    exactly. A run's luck with a fold is shared by all of its seeds, and some by all runs.
    A run is flagged if a seed's true score passes `flag`.
    """
    rng, outcomes = np.random.default_rng(0), Counter()
    for _ in range(trials):
        flagged = {}
        scores, common, of_seed = {}, rng.normal(0, folds, 8), rng.normal(0, 0.1, seeds)
        for side, runs in enumerate(sides):
            for level, sd in runs:
                run = Run(f"m{len(scores)}", 1, "", f"side {side}", None, 0, 1.0, {})
                truth = level * np.exp(of_seed + rng.normal(0, sd, seeds))
                noise = common + rng.normal(0, folds, 8) + rng.normal(0, folds, (seeds, 8))
                table = truth[:, None] + math.sqrt(level) * noise
                by_fold = dict(enumerate(table.tolist())) if folds else {}
                scores[run] = Scores(dict(enumerate(table.mean(1))), by_fold)
                if truth.max() > flag:
                    flagged[run] = scores[run]
                if validated:
                    run.snapshots["1"] = {s: [Snapshot(1, x, True)] for s, x in enumerate(truth)}
        run.values = {Key("score_floor"): {0: 0.0}, Key("score_gaussian"): {0: gaussian}}
        case = Case("toy", 2, "", list(scores), {}, [], False)
        sound = {run: found for run, found in scores.items() if run not in flagged}
        verdict = Verdict(case, "1", sound or scores, LEAST_MARGIN, flagged)
        # The Gaussian only sets the margin here.
        vars(verdict)["beats_gaussian"] = True
        outcomes[verdict.outcome] += 1 / trials
    return outcomes


SAME, QUIET, BAD = (1.0, 0.4), (1.0, 0.1), (30.0, 0.05)


@pytest.mark.parametrize(
    ("sides", "seeds", "options"),
    [
        ([[SAME]] * 2, 3, {}),
        ([[SAME]] * 4, 5, {}),
        ([[QUIET]] * 2, 5, {"folds": 0.5}),
        ([[QUIET]] * 4, 5, {"folds": 0.5}),
        ([[SAME] * 6, [SAME]], 5, {}),
        ([[SAME] * 3] * 2, 3, {"validated": False, "folds": 0.3}),
        ([[SAME], [SAME], [BAD], [BAD]], 3, {}),
        ([[SAME], [SAME], [(2.0, 0.1)], [(2.0, 0.1)]], 3, {}),
        ([[SAME], [SAME], [(1.4, 0.01)]], 3, {"flag": 1.6}),
        ([[SAME] * 2] * 2, 3, {"flag": 1.5}),
    ],
)
def test_identical_methods_give_a_winner_at_most_one_time_in_twenty(sides, seeds, options):
    assert simulate(sides, seeds, gaussian=0.1, **options)[Outcome.WINS] <= 0.05


def test_a_wild_bad_run_does_not_blur_a_close_contest():
    sides = [[(0.3, 0.15)], [(0.7, 0.15), (1.0, 0.15)], [(80.0, 0.8)]]
    assert simulate(sides, 3, trials=200)[Outcome.WINS] > 0.85


def test_runs_at_the_floor_are_found_equal():
    outcomes = simulate([[(0.05, 0.4)]] * 4, 3, folds=0.1, trials=200)
    assert outcomes[Outcome.EQUAL] > 0.9


def test_on_a_linear_scale_the_interval_is_the_paired_t_interval():
    a, b = np.random.default_rng(0).normal(size=(2, 6))
    found = gap(Scores(dict(enumerate(a))), Scores(dict(enumerate(b))), Scale(0, 1e4))
    assert found.interval() == pytest.approx(stats.ttest_rel(b, a).confidence_interval(), 1e-5)


def test_with_folds_the_interval_covers_the_truth_as_often_as_it_says():
    rng, covered = np.random.default_rng(1), 0
    nothing = Scores(dict.fromkeys(range(4), 0.0), {seed: [0.0] * 8 for seed in range(4)})
    for _ in range(2000):
        table = 1 + rng.normal(0, 0.3, (4, 1)) + rng.normal(0, 1, 8) + rng.normal(0, 1, (4, 8))
        scores = Scores(dict(enumerate(table.mean(1))), dict(enumerate(table.tolist())))
        low, high = gap(nothing, scores, Scale(0, 1e4)).interval()
        covered += (low < 1 < high) / 2000
    assert 0.935 < covered < 0.98
