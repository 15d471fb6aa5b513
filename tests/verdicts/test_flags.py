"""One rule for flags, whatever the method."""

import numpy as np
import pytest

from reflowbench.core.terms import FLAGS, UNEARNED

JITTER = np.array([1.0, 1.02, 0.98, 1.01, 0.99])


@pytest.mark.parametrize("student", [0, 1])
@pytest.mark.parametrize("flag", ["copies", "condition", "moments", "a_future_flag"])
def test_an_unearned_score_bars_a_run_and_any_other_flag_is_only_said(study, said, flag, student):
    study.run("best", "best", 0.1 * JITTER, flags=flag, round=student)
    row = (study.run("next", "next", 0.3 * JITTER).run("plain", "plain", JITTER), said(32))[1]
    assert (row.outcome, row.provisional) == ("wins", "")
    if flag in UNEARNED:
        assert (row.use, row.notes) == ("next", f"Barred by flags: best ({flag}).")
    else:
        assert (row.use, row["flags"]) == ("best", flag)
        assert f"best is flagged {flag}: {FLAGS.get(flag, '')}" in row.notes


@pytest.mark.parametrize(("seeds", "use"), [(1, "best"), (2, "best"), (3, "next")])
def test_a_run_has_a_flag_when_most_of_its_seeds_raise_it(study, said, seeds, use):
    study.run("best", "best", 0.1 * JITTER).run("next", "next", JITTER)
    for row in study.rows:
        row["flags"] = "copies" * (row["method"] == "best" and row["seed"] < seeds)
    assert (said().use, said()["flags"]) == (use, "")


def test_a_flagged_rival_is_named(study, said):
    study.run("a", "a", 0.1 * JITTER).run("b", "b", JITTER, flags="strays")
    assert said().notes == "Flagged rivals: b (strays)."


def test_if_every_run_is_barred_there_is_none_to_use(study, said):
    study.run("a", "a", 0.5 * JITTER, flags="copies").run("b", "b", JITTER, flags="copies")
    row = said()
    assert (row.outcome, row.use, np.isnan(row.score)) == ("cannot tell", "", True)
    assert row.next_step == "They copy their training rows, and need more rows of data."


def test_a_verdict_between_networks_that_do_not_fit_says_so(study, said):
    study.run("a", "a", 0.5 * JITTER, flags="moments").run("b", "b", JITTER, flags="above_floor")
    assert (said().use, said().provisional) == ("a", "no network fits")
    assert said().next_step.startswith("Train for longer, as with run --steps 400.")
    study.manifest["wall_budget"] = 300
    assert "compare --budget 20min" in said().next_step
    study.run("c", "c", JITTER, flags="unconverged")
    assert said().provisional == ""


@pytest.mark.parametrize(
    ("floor", "at_many", "fits"), [(0.5, 0.9, False), (0.5, 0.6, True), (0.85, 0.9, True)]
)
def test_no_network_fits_if_a_classifier_catches_each_at_any_calls(
    study, said, floor, at_many, fits
):
    study.ends["classifier_auc_floor"] = floor
    study.run("a", "a", 0.1 * JITTER, auc=[0.95] * 5)
    study.run("b", "b", JITTER, auc={1: [0.97] * 5, 32: [at_many] * 5})
    assert said().provisional == "no network fits" * (not fits)
