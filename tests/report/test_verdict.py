import numpy as np
import pytest

from reflowbench.report import answer
from reflowbench.report.budget import equal_compute
from reflowbench.report.match import find_matches
from reflowbench.report.runs import gather
from reflowbench.report.verdict import Verdict, judge

# Seeds differ far more than methods do, so only a paired interval can tell methods apart.
SEEDS = np.array([1.0, 5.0, 2.0, 9.0, 4.0])
WOBBLE = np.array([0.01, -0.02, 0.015, 0.0, -0.005])


def first_verdict(study):
    return judge(gather(study.results())[0])[0]


@pytest.mark.parametrize("twin", [SEEDS, SEEDS + WOBBLE, SEEDS * (1 + 1e-9)])
def test_two_identical_methods_are_undecided(study, twin):
    verdict = first_verdict(study.scores("one", SEEDS).scores("two", twin))
    assert verdict.winner is None
    assert verdict.outcome in ("undecided: one, two", "undecided: two, one")


def test_a_planted_better_method_wins(study):
    verdict = first_verdict(study.scores("plain", SEEDS).scores("planted", SEEDS - 0.1 + WOBBLE))
    assert answer.standing(verdict) == "planted wins"
    # With two methods the interval is the usual one: t(4) = 2.776.
    gap = verdict.gaps[verdict.rival]
    assert (gap.mean, gap.margin) == pytest.approx(
        (0.1, 2.7764 * WOBBLE.std(ddof=1) / 5**0.5), 1e-4
    )


@pytest.mark.parametrize("methods", [["a", "b"], [*(f"a(batch={n})" for n in range(1, 12)), "b"]])
def test_the_best_of_many_identical_methods_rarely_wins(study, methods):
    for method in methods:
        study.scores(method, SEEDS)
    (case,) = gather(study.results())
    budget, rng, trials = equal_compute(case), np.random.default_rng(0), 1500
    wins = 0
    for _ in range(trials):
        scores = {run: dict(enumerate(SEEDS + rng.normal(size=5))) for run in case.runs}
        wins += Verdict(case, "1 step", budget, scores).winner is not None
    assert 0.01 < wins / trials < 0.065


def test_a_tie_within_a_family_does_not_hide_its_win(study):
    study.scores("independent", SEEDS + 1).scores("exact_ot(batch=16)", SEEDS)
    assert first_verdict(study.scores("exact_ot(batch=64)", SEEDS + WOBBLE)).winner == "exact_ot"


def test_tied_minibatch_couplings_win_together(study):
    study.scores("exact_ot(batch=16)", SEEDS).scores("sinkhorn(batch=16)", SEEDS + WOBBLE + 1e-3)
    assert first_verdict(study).winner is None
    verdict = first_verdict(study.scores("reflow(rounds=1)", SEEDS + 1))
    assert verdict.outcome == "minibatch coupling wins (undecided among exact_ot, sinkhorn)"


def test_undecided_names_who_is_clearly_worse_and_few_seeds_are_provisional(study):
    study.scores("independent", SEEDS[:4] + 1).scores("exact_ot(batch=16)", SEEDS[:4])
    verdict = first_verdict(study.scores("reflow(rounds=1)", (SEEDS + WOBBLE)[:4]))
    expected = "undecided: exact_ot, reflow; clearly worse: independent (provisional)"
    assert answer.standing(verdict) == expected


def test_one_seed_decides_nothing_and_references_never_win(study):
    study.scores("a", [1]).scores("b", [9]).scores("ideal", [0]).scores("oracle", [0])
    assert first_verdict(study).outcome == "undecided: a, b"


def test_a_control_stands_in_for_its_method_at_equal_compute(study):
    study.scores("reflow(rounds=1)", SEEDS, seconds=2.2)
    study.scores("independent", SEEDS + 1, seconds=1)
    short = first_verdict(study)
    assert answer.standing(short) == "reflow wins (unequal compute)"
    assert short.caveats == [
        "the compute of reflow(rounds=1) is 2.2× what independent was ever given"
    ]

    study.scores("independent", SEEDS - 1, steps=200, seconds=2)
    study.scores("independent", SEEDS - 2, steps=2000, seconds=20)
    fair = first_verdict(study)
    assert (fair.winner, fair.leader.steps, fair.caveats) == ("independent", 200, [])
    assert fair.budget.limit == pytest.approx(2.2)


def test_a_control_that_overfits_does_not_hand_the_win_to_reflow(study):
    study.scores("reflow(rounds=1)", SEEDS, seconds=2.2).scores("independent", SEEDS - 1)
    verdict = first_verdict(study.scores("independent", SEEDS + 1, steps=200, seconds=2))
    assert (answer.standing(verdict), verdict.leader.steps) == ("independent wins", 100)


def test_a_better_method_that_nothing_matches_in_compute_is_named_but_not_compared(study):
    study.scores("independent", SEEDS).scores("exact_ot(batch=4)", SEEDS + 1, seconds=1.1)
    verdict = first_verdict(study.scores("exact_ot(batch=4096)", SEEDS - 1, seconds=30))
    assert verdict.winner == "independent"
    assert verdict.caveats == [
        "exact_ot(batch=4096) has a lower mean but is over the budget (30 s)"
    ]


def test_seconds_from_different_devices_are_not_compared(study):
    study.scores("a", SEEDS, seconds=1, device="gpu").scores("b", SEEDS + 1, seconds=50)
    verdict = first_verdict(study.scores("a", SEEDS - 1, steps=900, seconds=9, device="gpu"))
    assert (verdict.budget.limit, verdict.leader.steps) == (100, 100)
    assert "total steps" in answer.caveats([verdict])[0]


def test_failed_and_flagged_seeds_qualify_a_win(study):
    study.scores("lucky", [*(SEEDS - 1), np.nan], flags="moments").fail("lucky", 6)
    verdict = first_verdict(study.scores("steady", [*SEEDS, 3, 3]))
    assert answer.standing(verdict) == "lucky wins (provisional, flagged)"
    assert verdict.caveats == [
        "lucky failed on 2 seeds, which its score leaves out",
        "lucky is flagged: moments",
    ]


def test_a_failure_in_two_runs_of_one_method_is_noted_once(study):
    study.scores("b", SEEDS + 1, seconds=2)
    for steps in (100, 200):
        study.scores("a", SEEDS, steps=steps, seconds=steps / 100).fail("a", 5, steps=steps)
    assert answer.caveats(judge(gather(study.results())[0])) == [
        "a failed on 1 seed, which its score leaves out"
    ]


def test_a_winner_that_a_fitted_gaussian_beats_is_noted(study):
    for seed, level in enumerate(SEEDS):
        for method, extra in (("a", 0), ("b", 1)):
            scores = {("mmd", "euler", 1): level + extra + 3, ("mmd", "euler", 4): level + extra}
            study.cell(method, seed, scores | {"mmd_gaussian": level + 2})
    assert answer.caveats(judge(gather(study.results())[0])) == [
        "no run scores better than a fitted Gaussian (at 1 step)"
    ]


@pytest.mark.parametrize(("excess", "noted"), [(0, False), (0.5, True)])
def test_a_converged_leader_clearly_above_the_floor_is_noted(study, excess, noted):
    for seed, (floor, wobble) in enumerate(zip(SEEDS, WOBBLE, strict=True)):
        scores = {("mmd", "euler", 1): floor + 9, ("mmd", "reference"): floor + excess + wobble}
        study.cell("a", seed, scores | {"mmd_floor": floor})
    one_step, converged = judge(gather(study.results())[0])
    assert one_step.caveats == []
    assert any("0.5 ± 0.017 above the floor" in note for note in converged.caveats) == noted
    assert len(converged.caveats) == noted


def test_a_rival_that_only_failed_is_not_forgotten(study):
    verdict = first_verdict(study.scores("a", SEEDS).scores("b", SEEDS + 1).fail("c", 0))
    assert answer.standing(verdict) == "a wins (provisional)"
    assert verdict.caveats == ["c at 100 steps has only failed seeds and is not compared"]


def test_a_win_in_an_unfinished_study_is_provisional(study):
    study.scores("a", SEEDS).scores("b", SEEDS + 1).manifest["cells"] = 15
    assert answer.standing(first_verdict(study)) == "a wins (provisional)"


def test_a_plugin_cannot_record_its_own_compute(study):
    (case,) = gather(study.cell("a", 0, {"seconds": 0.001}, seconds=9).results())
    assert case.cost(case.runs[0]) == 9


@pytest.mark.parametrize(
    ("reflow", "expected"),
    [(20, (1, 1, 1)), (3, (64, 64, 64)), (2.001, (64, 64, 256)), (0.5, (None, None, None))],
)
def test_the_smallest_batch_that_matches_reflow(study, reflow, expected):
    study.scores("independent", SEEDS + 10).scores("reflow(rounds=1)", SEEDS + reflow)
    for batch, level in ((16, 4), (64, 2), (256, 1)):
        study.scores(f"exact_ot(batch={batch})", SEEDS + WOBBLE + level)
    # None of these is the plain method at the same steps.
    study.scores("exact_ot(batch=4, cost=pca)", SEEDS).scores(
        "exact_ot(batch=16)", SEEDS, steps=300
    )
    study.scores("reflow(base=exact_ot(batch=4), rounds=1)", SEEDS).scores(
        "reflow(rounds=2)", SEEDS
    )
    match = find_matches(gather(study.results())[0])[0]
    assert (match.possibly, match.batch, match.surely) == expected
    assert match.describe(None) == "none up to 256"
