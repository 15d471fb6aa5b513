"""Simulated studies: how often a winner is named falsely, and how often nothing is decided."""

import math
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from reflowbench.verdicts.gaps import Marks, lead
from reflowbench.verdicts.rule import Outcome, Verdict
from reflowbench.verdicts.runs import Case, Key, Run


def simulate(sides, seeds, folds=0.0, auc=0.0, trials=1000):
    """Verdicts on `sides`, which has a list of (true score, relative sd) for each approach.

    Seeds are lognormal. A run's luck with a fold is shared by all of its seeds, and some by all
    runs. With `auc`, a classifier marks every run alike, but for noise of that sd.
    """
    rng = np.random.default_rng(0)
    for _ in range(trials):
        runs, common, of_seed = [], rng.normal(0, folds, 8), rng.normal(0, 0.1, seeds)
        for side, level, sd in ((i, *run) for i, own in enumerate(sides) for run in own):
            run = Run(f"m{len(runs)}", 1, "", f"side {side}", None, 0, 1.0, {"truth": level})
            truth = level * np.exp(of_seed + rng.normal(-(sd**2) / 2, sd, seeds))
            noise = common + rng.normal(0, folds, 8) + rng.normal(0, folds, (seeds, 8))
            table = truth[:, None] + math.sqrt(level) * noise
            by_fold = dict(enumerate(table.tolist())) if folds else {}
            run.marks = {("score", 1): Marks(dict(enumerate(table.mean(1).tolist())), by_fold)}
            if auc:
                run.marks["classifier_auc", 1] = Marks(dict(enumerate(rng.normal(0.7, auc, seeds))))
            run.values = {Key("seconds"): {0: 1.0}}
            runs.append(run)
        yield Verdict(Case("toy", 2, "", runs, {}, [], False), 1, runs)


def share(outcome, verdicts):
    outcomes = Counter(verdict.outcome for verdict in verdicts)
    return outcomes[outcome] / outcomes.total()


SAME, SKEWED, QUIET, BAD = (1.0, 0.4), (1.0, 1.2), (1.0, 0.1), (30.0, 0.05)


@pytest.mark.parametrize(
    ("sides", "seeds", "options"),
    [
        ([[SAME]] * 2, 3, {}),
        ([[SKEWED]] * 2, 5, {}),
        ([[SAME]] * 2, 5, {"auc": 0.1}),
        ([[SKEWED]] * 4, 5, {"trials": 400}),
        ([[QUIET]] * 2, 5, {"folds": 0.5}),
        ([[SAME] * 4, [SAME]], 5, {"trials": 400}),
        ([[SAME], [SAME], [BAD]], 3, {}),
    ],
)
def test_identical_methods_give_a_winner_at_most_one_time_in_twenty(sides, seeds, options):
    assert share(Outcome.WINS, simulate(sides, seeds, **options)) <= 0.05


@pytest.mark.parametrize("gap", [0.01, 0.02, 0.03])
def test_a_true_gap_near_the_margin_is_no_reason_not_to_tell(gap):
    sides = [[(0.1, 0.1)], [(0.1 + gap, 0.1)]]
    assert share(Outcome.CANNOT_TELL, simulate(sides, 5, trials=200)) < 0.02


def test_seven_noisy_runs_near_the_floor_are_decided_and_the_choice_is_seldom_poor():
    levels = (0.05, 0.05, 0.05, 0.06, 0.07, 0.08, 0.09)
    verdicts = list(simulate([[(level, 0.02 / level)] for level in levels], 5, trials=200))
    assert share(Outcome.CANNOT_TELL, verdicts) < 0.1
    assert all(v.score(v.use) <= v.score(v.leader) + v.margins["score"] for v in verdicts)
    assert np.mean([v.decided and v.use.about["truth"] > 0.07 for v in verdicts]) < 0.05


def test_a_wild_bad_run_does_not_stop_a_decision():
    verdicts = list(simulate([[(0.3, 0.15)], [(0.7, 0.15)], [(80.0, 1.5)]], 3, trials=200))
    assert all(verdict.decided and verdict.use.method == "m0" for verdict in verdicts)


def test_the_interval_is_scipys_paired_t_interval():
    a, b = np.random.default_rng(0).normal(size=(2, 6))
    found = lead(Marks(dict(enumerate(a))), Marks(dict(enumerate(b)) | {9: 100.0}))
    ends = found.mean - found.reach(0.025), found.mean + found.reach(0.025)
    assert ends == pytest.approx(stats.ttest_rel(b, a).confidence_interval())


@pytest.mark.parametrize(("of_seeds", "of_rows"), [(0.3, 1), (1, 0.1), (0.01, 1)])
def test_with_folds_the_interval_covers_the_truth_at_least_as_often_as_it_says(of_seeds, of_rows):
    rng, covered = np.random.default_rng(1), 0
    nothing = Marks(dict.fromkeys(range(4), 0.0), {seed: [0.0] * 8 for seed in range(4)})
    for _ in range(1000):
        table = rng.normal(1, of_seeds, (4, 1)) + rng.normal(0, of_rows, 8)
        table += rng.normal(0, of_rows / 2, (4, 8))
        found = lead(
            nothing, Marks(dict(enumerate(table.mean(1))), dict(enumerate(table.tolist())))
        )
        covered += (abs(found.mean - 1) < found.reach(0.025)) / 1000
    assert 0.935 < covered < 0.985
