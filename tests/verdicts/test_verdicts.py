import math
import shlex
import subprocess
import sys

import numpy as np
import pytest

import reflowbench as rb
from reflowbench.report.record import COLUMNS
from reflowbench.verdicts.calls import fewest_calls, good_enough, verdict_for
from reflowbench.verdicts.rule import judge

JITTER = np.array([1.0, 1.02, 0.98, 1.01, 0.99])


def test_a_better_method_wins_and_a_known_answer_never_competes(study, tmp_path):
    study.run("ot(batch=4)", "ot", 0.5 * JITTER).run("independent", "independent", JITTER[::-1])
    table = rb.verdict(study.run("ideal", "known answer", 0 * JITTER).write(tmp_path))
    assert list(table["nfe"]) == [1, 2, 4, 32]
    row = table.iloc[0]
    assert (row.outcome, row.verdict, row.use) == ("wins", "ot wins", "ot(batch=4)")
    assert (row.score, row.score_floor, row.score_gaussian) == (pytest.approx(0.5), 0, 2)
    assert (row.provisional, row.notes, row.budget) == ("", "", 16)


def test_a_verdict_names_the_first_seeds_sampler_and_the_calls_that_it_makes(study, said):
    study.run("a", "a", JITTER, sampler=lambda seed: "euler" if seed else "mine", most_calls=3)
    assert [(said(n).sampler, said(n).calls) for n in (2, 32)] == [("mine", 2), ("mine", 3)]


@pytest.mark.parametrize(("score", "margin"), [(0.15, 0.02), (1.1, 0.1)])
@pytest.mark.parametrize("gaussian", [2, 200])
def test_the_margin_does_not_depend_on_the_gaussian(study, said, gaussian, score, margin):
    study.ends = {"score_floor": 0.1, "score_gaussian": gaussian}
    study.run("a", "a", score * JITTER).run("b", "b", (score + 1.5 * margin) * JITTER)
    assert (said().margin, said().outcome) == (pytest.approx(margin), "wins")


def test_a_sure_lead_inside_the_margin_is_no_win_unless_the_manifest_lowers_it(study, said):
    study.run("a", "a", 0.01 * JITTER, round=1).run("b", "b", 0.025 * JITTER)
    assert (said().verdict, said().use) == ("b and a are equally good", "b")
    study.manifest["least_margin"] = 0.001
    assert said().verdict == "a wins"


def test_the_cheapest_is_used_only_within_the_margin_of_every_run(study, said):
    study.run("student", "student", 0.100 * JITTER, round=1)
    study.run("ot(batch=64)", "ot", 0.110 * JITTER).run("ot(batch=4)", "ot", 0.115 * JITTER)
    study.run("independent", "independent", 0.125 * JITTER)
    assert (said().verdict, said().use) == ("ot and student are equally good", "ot(batch=4)")
    study.run("student", "student", 0.105 * JITTER, round=1, steps=50, budget=8, seconds=8)
    assert (said().use, said().steps) == ("student", 50)
    assert " --steps 50 " in said().next_step


def test_a_run_that_is_no_worse_than_any_is_an_answer_while_a_rival_is_still_open(study, said):
    study.run("a", "a", [1.0, 1.0, 1.0]).run("b", "b", [1.0, 1.3, 1.6])
    assert (said().outcome, said().use) == ("as good as any", "a")
    assert "Not clearly worse: b has score 1.3." in said().how_sure


def test_doubt_between_two_runs_of_the_winner_leaves_it_the_winner(study, said):
    study.run("ot(batch=4)", "ot", [0.1, 0.3, 0.2]).run("ot(batch=8)", "ot", [0.3, 0.1, 0.21])
    assert said().outcome == "cannot tell"
    study.run("plain", "plain", [1.9, 1.9, 1.9])
    assert said().verdict == "ot wins"


def test_cannot_tell_names_the_rivals_with_their_scores_and_what_would_settle_it(study, said):
    study.run("a", "a", [1.0, 1.0, 1.0]).run("b", "b", [0.55, 1.05, 1.55])
    row = (study.run("c", "c", [1.8] * 3), said())[1]
    assert (row.verdict, row.use) == ("cannot tell between a and b", "a")
    assert row.how_sure.startswith("a has score 1; b has score 1.05.")
    # The sd of 0.5 over √n has to fall within the lead and the margin, 0.15.
    assert row.next_step.startswith("About 12 seeds should settle it: run --seeds 12.")
    study.manifest |= {"command": "compare", "wall_budget": 180}
    assert "compare --budget 12min" in said().next_step


def test_a_run_that_leads_only_by_its_missing_seeds_is_not_decided_on(study, said):
    study.run("a", "a", [0.5] * 3).run("b", "b", [0.3, 0.3, 0.3, 1.5, 1.5])
    assert said().outcome == "cannot tell"
    assert said().next_step.startswith("Some runs lack seeds")


def test_a_lead_that_depends_on_the_held_out_rows_needs_more_rows(study, said):
    luck = np.array([-1.5, 1.5] * 4)
    study.run("a", "a", [np.full(8, x) for x in JITTER])
    study.run("b", "b", [1.3 * x + luck for x in JITTER])
    study.manifest["datasets"][0]["rows"] = {"heldout": 40}
    assert said().next_step.startswith("Only more rows of data can settle it. reflowbench sample")
    study.rows = [row for row in study.rows if row["metric"] != "score_fold"]
    assert (said().verdict, "held-out rows" in said().provisional) == ("a wins", True)


@pytest.mark.parametrize(
    ("score", "auc", "outcome", "use"),
    [
        (0.01, 0.61, "equally good", "independent"),
        (0.01, 0.70, "wins", "student"),
        (-0.005, 0.70, "wins", "student"),
        (-0.1, 0.80, "cannot tell", "student"),
        (-0.1, 0.70, "cannot tell", "independent"),
        (-0.1, 0.61, "wins", "independent"),
    ],
)
def test_the_classifier_has_to_agree(study, said, score, auc, outcome, use):
    study.run("student", "student", 0.11 * JITTER, auc=0.6 * JITTER, round=1)
    study.run("independent", "independent", 0.11 * JITTER + score, auc=auc * JITTER)
    row = said()
    assert (row.outcome, row.use) == (outcome, use)
    assert row.classifier_auc == pytest.approx(0.6 if use == "student" else auc)
    assert ("disagree" in row.next_step) == (outcome == "cannot tell")


def test_a_run_that_is_far_behind_is_never_the_one_to_start_with(study, said):
    study.run("ot", "ot", 0.6 * JITTER, auc=[1.0] * 5)
    study.run("plain", "plain", 1.2 * JITTER, auc=[0.98] * 5)
    study.run("student", "student", 1.5 * JITTER, auc=[0.96] * 5)
    assert (said().outcome, said().use) == ("cannot tell", "ot")


def test_among_equals_pairing_a_batch_is_simpler_than_any_other_addition(study, said):
    study.run("shortcut", "shortcut", 0.1 * JITTER).run("ot(batch=256)", "ot", 0.105 * JITTER)
    assert (said().outcome, said().use) == ("equally good", "ot(batch=256)")


def test_on_real_data_the_classifiers_own_error_counts(study, said):
    study.run("a", "a", [[0.1] * 8] * 5, auc=0.6 * JITTER)
    study.run("b", "b", [[0.1] * 8] * 5, auc=0.7 * JITTER)
    assert said().outcome == "wins"
    for row in study.rows:
        row["stderr"] = 0.06
    assert (said().outcome, said().use) == ("as good as any", "a")


def test_a_gaussian_is_said_to_do_as_well_only_if_no_score_is_below_its_own(study, said):
    study.ends["score_gaussian"] = 0.227
    study.run("a", "a", 0.25 * JITTER).run("b", "b", 9 * JITTER)
    assert (said().outcome, said().use) == ("does not beat a Gaussian", "a")
    study.run("ot", "ot", [0.02, 0.3, 0.02, 0.375, 0.02])
    assert (said().outcome, said().use) == ("as good as any", "ot")
    assert "Gaussian, which needs no training, is close: 0.227" in said().notes


def test_runs_that_overspend_or_diverge_are_named_and_left_out(study, said):
    study.run("greedy", "greedy", 0.1 * JITTER, seconds=16.4).run("plain", "plain", JITTER)
    study.run("wild", "wild", [0.1, 0.1, math.inf]).run("ot", "ot", 0.5 * JITTER, seconds=16.3)
    assert said().verdict == "ot wins"
    assert said().notes == (
        "Left out, with no finite score on some seed: wild. "
        "greedy is left out: it spent 16.4 s of 16 s."
    )


def test_equal_steps_are_not_passed_off_as_equal_compute(study, said):
    study.run("ot", "ot", JITTER, budget=math.nan, seconds=3)
    study.run("again", "again", 0.5 * JITTER, budget=math.nan, seconds=7)
    assert said().notes == "Compute was not equal: again 7 s, ot 3 s."


def test_with_one_approach_its_methods_compete(study, said):
    study.run("ot(batch=4)", "ot", JITTER)
    assert said().outcome == "only one method"
    study.run("ot(batch=64)", "ot", 0.5 * JITTER)
    assert said().verdict == "ot(batch=64) wins"


def test_the_lead_changes_hands_only_beyond_noise_and_margin(study, said):
    study.run("ot", "ot", JITTER, curve={1: 3, 2: 1, 4: 0.3, 8: 0.1, 11: 0, 16: 0})
    study.run("plain", "plain", 1.9 * JITTER, curve={1: 2.05, 2: 1, 4: 0, 8: 0, 16: 0})
    study.run("late", "late", 0.95 * JITTER, curve={16: 0})
    assert said().lead_changes == ""
    study.run("again", "again", 0.5 * JITTER, curve={4: 2, 8: 0.57, 11: 0.2, 16: 0})
    assert said().lead_changes == "ot below 8 s, again above"


def test_the_reasons_for_doubt_stand_in_the_row(study, said):
    study.run("a", "a", [0.5, 0.51]).fail("a", 2).fail("c", 0)
    study.run("b", "b", [1.5, 1.5, 1.5]).manifest["cells"] = 9
    assert said().provisional == (
        "it rests on 2 seeds; the study is unfinished; seeds of c and a failed"
    )


def test_the_next_step_survives_a_shell(study, tmp_path):
    method = 'mine(tag="it\'s $HOME; `x`")'
    study.run(method, "mine", JITTER, training="width=8").run("b", "b", JITTER, dataset="other")
    folder = study.write(tmp_path / "my results")
    assert shlex.split(rb.verdict(folder).next_step[3]) == [
        *("reflowbench", "sample", str(folder), "-d", "toy(dim=2)", "--training", "width=8"),
        *("-m", method, "--nfe", "32", "--out", "new.csv"),
    ]


def test_a_request_gets_the_verdict_that_it_covers_or_the_fewest_calls_that_are_enough(study):
    def add(name, *scores, **more):
        by_calls = {nfe: x * JITTER for nfe, x in zip((1, 2, 4, 8, 32), scores, strict=True)}
        study.run(name, name, by_calls, **more)

    add("plain", 9, 5, 1.5, 0.21, 0.2)
    add("ot", 1.5, 0.4, 0.21, 0.21, 0.25)
    add("student", *[0.6] * 5, most_calls=1)
    ((case, verdicts),) = judge(study.results()).items()
    found = [verdict_for(verdicts, nfe) for nfe in (None, 1, 3, 31, 100)]
    assert [(v.use.method, v.nfe) for v in found] == [
        *(("ot", 4), ("student", 1), ("ot", 2), ("ot", 4), ("plain", 32))
    ]
    needed = {run.method: fewest_calls(run, good_enough(verdicts[-1])) for run in case.runs}
    assert needed == {"plain": 8, "ot": 4, "student": None}


def test_fewer_calls_are_enough_only_if_the_classifier_agrees(study):
    study.run("a", "a", 0.1 * JITTER, auc={1: [0.8] * 5, 2: [0.7] * 5, 4: [0.6] * 5, 32: [0.6] * 5})
    (verdicts,) = judge(study.results()).values()
    assert verdict_for(verdicts).nfe == 4


def test_a_measured_flow_has_no_verdict(study, tmp_path):
    study.run("mine", "mine", [0.5]).manifest["command"] = "measure"
    table = rb.verdict(study.write(tmp_path))
    assert (len(table), tuple(table)) == (0, COLUMNS)


def test_a_study_that_repeats_a_published_table_has_no_verdict(study):
    study.run("a", "a", 0.1 * JITTER).run("b", "b", 0.5 * JITTER)
    assert all(judge(study.results()).values())
    study.manifest["study"]["published"] = [{"method": "a"}]
    assert not any(judge(study.results()).values())


def test_verdicts_load_neither_torch_nor_matplotlib():
    script = (
        "import sys, reflowbench.api.verdict\nassert not {'torch', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
