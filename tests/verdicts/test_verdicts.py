import math
import shlex
import subprocess
import sys

import numpy as np
import pytest

from reflowbench.api.verdict import COLUMNS, default_choice, verdict
from reflowbench.verdicts.contest import Standing, judge

JITTER = np.array([1.0, 1.02, 0.98, 1.01, 0.99])


@pytest.fixture
def said(study, tmp_path):
    """The study's verdict at one step."""
    return lambda: verdict(str(study.write(tmp_path))).iloc[0]


def test_a_better_approach_wins_and_a_reference_never_competes(study, said):
    study.run("ot", "coupling", 0.5 * JITTER).run("plain", "neither", JITTER[::-1])
    row = (study.run("ideal", "reference", 0 * JITTER), said())[1]
    assert (row.outcome, row.verdict, row.use, row.nfe) == ("wins", "coupling wins", "ot", 1)
    assert (row.score, row.score_floor, row.score_gaussian) == (pytest.approx(0.5), 0, 2)
    assert (row.provisional, row.notes, row.budget) == ("", "", 16)


@pytest.mark.parametrize(("gaussian", "score", "margin"), [(0.3, 0.15, 0.02), (4.1, 1.1, 0.2)])
def test_the_margin_is_the_largest_of_its_terms(study, said, gaussian, score, margin):
    study.ends = {"score_floor": 0.1, "score_gaussian": gaussian}
    study.run("a", "coupling", score * JITTER)
    assert said().margin == pytest.approx(margin)
    study.run("a", "coupling", [3.1] * 5, dataset="b")
    assert [*judge(study.results()).values()][1][0].margin == pytest.approx(0.3)


def test_validation_chooses_the_run_of_an_approach_and_held_out_scores_only_forbid_a_winner(
    study, said
):
    study.run("lucky", "coupling", 0.1 * JITTER, validation=JITTER)
    study.run("chosen", "coupling", 1.5 * JITTER, validation=0.9 * JITTER)
    study.run("again", "reflow", 0.8 * JITTER)
    assert (said().use, said().outcome) == ("again", "cannot tell")
    study.run("better", "reflow", 0.05 * JITTER)
    assert said().verdict == "reflow wins"


def test_among_equals_the_first_to_arrive_is_used_and_then_the_simplest(study, said):
    study.run("again", "reflow", 0.30 * JITTER, curve={11: 0, 16: 0})
    study.run("plain", "neither", 0.32 * JITTER, curve={2: 1, 4: 1, 8: 0, 16: 0})
    study.run("both", "coupling + reflow", 1.5 * JITTER, curve={1: -1.4, 16: 0})
    row = said()
    assert (row.outcome, row.use) == ("equally good", "plain")
    assert "in 8 s. Clearly worse: coupling + reflow." in row.how_sure
    study.run("ot", "coupling", 0.31 * JITTER, curve={2: 1, 4: 1, 7.7: 0, 16: 0})
    assert said().use == "plain"
    study.run("fast", "other", 0.31 * JITTER, curve={2: 1, 4: 0, 16: 0})
    assert said().use == "fast"


def test_no_side_is_clearly_worse_while_its_mean_beats_one_that_is_not(study):
    study.run("a", "a", 0.5 * JITTER).run("b", "b", 0.9 * JITTER)
    study.run("c", "c", [0.1, 0.2, 0.1, 5, 5]).run("d", "d", 90 * JITTER)
    (first, *_), *_ = judge(study.results()).values()
    expected = [Standing.LEADS, Standing.OPEN, Standing.OPEN, Standing.WORSE]
    assert list(first.standings.values()) == expected


def test_cannot_tell_names_the_seeds_or_the_budget_that_would_settle_it(study, said):
    study.run("a", "coupling", [1.0, 1.0, 1.0]).run("b", "reflow", [1.0, 1.3, 1.6])
    row = said()
    assert (row.outcome, row.use) == ("cannot tell", "a")
    # The sd of the gap is about the gap, and t(n - 1) / √n falls below 1 at n = 7.
    assert row.next_step.startswith(("About 6 seeds", "About 8 seeds"))
    seeds = int(row.next_step.split()[1])
    study.manifest |= {"command": "compare", "wall_budget": 180}
    assert f"compare --budget {seeds}min" in said().next_step


def test_a_lead_that_depends_on_the_held_out_rows_needs_more_rows(study, said):
    luck = np.array([-1.5, 1.5] * 4)
    study.run("a", "coupling", [np.full(8, x) for x in JITTER])
    study.run("b", "reflow", [1.3 * x + luck for x in JITTER])
    assert said().next_step.startswith("Only more rows of data can settle it. reflowbench sample")
    study.rows = [row for row in study.rows if row["metric"] != "score_fold"]
    assert said().verdict == "coupling wins"


def test_a_leader_that_a_gaussian_beats_is_no_winner(study, said):
    study.run("a", "coupling", 2.5 * JITTER).run("b", "reflow", 9 * JITTER)
    assert (said().verdict, said().use) == ("nothing beats a fitted Gaussian", "a")


def test_an_overspent_run_is_named_and_left_out_and_a_smaller_budget_enters(study, said):
    study.run("greedy", "reflow", 0.1 * JITTER, seconds=16.4).run("plain", "neither", JITTER)
    study.run("ot", "coupling", 0.5 * JITTER, steps=50, budget=8, seconds=9)
    study.run("ot", "coupling", 1.5 * JITTER, seconds=16.3)
    row = said()
    assert (row.verdict, row.steps) == ("coupling wins", 50)
    assert row.notes == "greedy is left out: it spent 16.4 s of 16 s."
    assert " --steps 50 " in row.next_step


def test_equal_steps_are_not_passed_off_as_equal_compute(study, said):
    study.run("ot", "coupling", JITTER, budget=math.nan, seconds=3)
    study.run("again", "reflow", 0.5 * JITTER, budget=math.nan, seconds=7)
    assert said().notes == "Compute was not equal: reflow 7 s, coupling 3 s."


def test_with_one_approach_its_methods_compete(study, said):
    study.run("ot(batch=4)", "coupling", JITTER)
    assert said().outcome == "only one method"
    study.run("ot(batch=64)", "coupling", 0.5 * JITTER)
    assert said().verdict == "ot(batch=64) wins"


def test_the_lead_changes_hands_only_beyond_noise_and_margin(study, said):
    study.run("ot", "coupling", JITTER, curve={1: 3, 2: 1, 4: 0.3, 8: 0.1, 11: 0, 16: 0})
    study.run("plain", "neither", 1.9 * JITTER, curve={1: 2.05, 2: 1, 4: 0, 8: 0, 16: 0})
    assert said().lead_changes == ""
    study.run("again", "reflow", 0.5 * JITTER, curve={4: 2, 8: 0.57, 11: 0.2, 16: 0})
    assert said().lead_changes == "coupling below 8 s, reflow above"
    study.run("student", "distil", 0.47 * JITTER, curve={16: 0})
    assert said().lead_changes == "coupling below 8 s, reflow or distil above"


def test_a_late_lead_within_the_margin_is_no_change(study, said):
    study.run("ot", "coupling", JITTER, curve={1: 3, 4: 0.3, 16: 0})
    study.run("again", "reflow", 0.95 * JITTER, curve={16: 0})
    assert said().lead_changes == ""


def test_the_reasons_for_doubt_stand_in_the_row(study, said):
    study.run("a", "coupling", [0.5, 0.51, math.inf]).fail("c", 0)
    study.run("b", "reflow", [1.5, 1.5, 1.5]).manifest["cells"] = 9
    assert said().provisional == (
        "it rests on 2 seeds; the study is unfinished; seeds of c and a failed"
    )


def test_the_next_step_survives_a_shell(study, tmp_path):
    method = 'mine(tag="it\'s $HOME; `x`")'
    study.run(method, "coupling", JITTER, training="width=8").run("b", "b", JITTER, dataset="other")
    folder = study.write(tmp_path / "my results")
    assert shlex.split(verdict(folder).next_step[2]) == [
        *("reflowbench", "sample", str(folder), "-d", "toy(dim=2)", "--training", "width=8"),
        *("-m", method, "--nfe", "32", "--out", "new.csv"),
    ]


def test_the_default_choice_takes_the_fewest_steps_that_are_as_good(study):
    study.run("plain", "neither", {"1": 9 * JITTER, "4": 1.5 * JITTER, "many": 0.2 * JITTER})
    study.run("ot", "coupling", {"1": 1.5 * JITTER, "4": 0.25 * JITTER, "many": 0.25 * JITTER})
    study.run("student", "reflow + distil", 0.6 * JITTER, rows={"1": ("own", 1)})

    def choice(nfe, training=""):
        return default_choice(study.results(), "toy", 2, training, nfe)

    assert [choice(nfe) for nfe in (None, 1, 2, 8, 100)] == [
        *(("ot", 100, 4), ("student", 100, 1), ("student", 100, 1)),
        *(("ot", 100, 8), ("plain", 100, 100)),
    ]
    assert choice(None, "width=8") is None


def test_a_one_step_student_leaves_every_budget_to_be_chosen_by_validation(study):
    study.run("student", "distil", JITTER, rows={"1": ("own", 1)}).run("ot", "coupling", JITTER)
    (verdicts,) = judge(study.results()).values()
    assert [(len(v.ranking), v.validated) for v in verdicts] == [(2, True)] * 3


def test_a_measured_flow_has_no_verdict(study, tmp_path):
    study.run("mine", "neither", [0.5]).manifest["command"] = "measure"
    table = verdict(study.write(tmp_path))
    assert (len(table), tuple(table)) == (0, COLUMNS)


def test_verdicts_load_neither_torch_nor_matplotlib():
    script = (
        "import sys, reflowbench.api.verdict\nassert not {'torch', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
