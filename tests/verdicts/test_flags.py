"""No verdict rests on a flagged run, and leaving one out makes no winner."""

import numpy as np
import pytest

from reflowbench.api.verdict import default_choice, verdict
from reflowbench.core.terms import FLAGS

JITTER = np.array([1.0, 1.02, 0.98, 1.01, 0.99])


@pytest.fixture
def said(study, tmp_path):
    """The study's verdict for so many calls of the network."""
    return lambda nfe=32: verdict(study.write(tmp_path)).set_index("nfe").loc[nfe]


@pytest.mark.parametrize("flag", [*FLAGS, "a_future_flag"])
def test_a_flag_on_one_seed_leaves_a_run_out_and_the_verdict_says_why(study, said, flag):
    study.run("best", "coupling", 0.1 * JITTER).run("next", "coupling", 0.3 * JITTER)
    study.run("plain", "neither", JITTER)
    for row in study.rows:
        row["flags"] = flag * ((row["method"], row["seed"]) == ("best", 3))
    row = said()
    assert (row.outcome, row.use, row["flags"], row.provisional) == ("wins", "next", "", "")
    assert row.notes == f"Left out for flags: best ({flag})."
    assert default_choice(study.results(), "toy", 2, "", 32)[0] == "next"


def test_a_flagged_run_is_no_rival_to_win_against(study, said):
    study.run("ot(batch=4)", "coupling", JITTER).run("ot(batch=64)", "coupling", 0.2 * JITTER)
    study.run("plain", "neither", 9 * JITTER, flags="misfit")
    row = said()
    assert (row.outcome, row.use) == ("cannot tell", "ot(batch=64)")
    assert row.verdict == "cannot tell, since flags leave out “neither”"
    study.run("again", "reflow", 1.5 * JITTER)
    assert (said().verdict, said().provisional) == ("coupling wins", "flags leave out “neither”")


@pytest.mark.parametrize(
    ("score", "flag", "outcome"),
    [
        (0.1, "unsettled", "cannot tell"),
        (0.5, "unsettled", "cannot tell"),
        (1.0, "unsettled", "wins"),
        (0.1, "copies", "wins"),
    ],
)
def test_a_winner_must_beat_those_left_out_unless_they_cheat(study, said, score, flag, outcome):
    study.run("ot", "coupling", 0.5 * JITTER).run("poor", "reflow", 1.5 * JITTER)
    study.run("good", "reflow", score * JITTER[::-1], flags=flag)
    assert (said().outcome, said().use) == (outcome, "ot")


def test_a_tie_stands_unless_a_flagged_run_is_far_better(study, said):
    study.run("ot", "coupling", 0.5 * JITTER).run("plain", "neither", 0.51 * JITTER)
    study.run("again", "reflow", 0.48 * JITTER, flags="strays")
    assert said().outcome == "equally good"
    study.run("twice", "reflow", 0.1 * JITTER, flags="strays")
    assert said().outcome == "cannot tell"
    assert "twice, which is flagged, scores 0.1." in said().how_sure


def test_if_every_run_is_flagged_it_cannot_tell_and_says_what_to_do(study, said):
    study.run("ot", "coupling", 0.5 * JITTER, flags="moments+above_floor")
    study.run("again", "reflow", JITTER, flags="above_floor", round=1)
    row = said(1)
    assert (row.verdict, row.use) == ("cannot tell, since every run is flagged", "ot")
    assert (row["flags"], row.notes) == (
        "above_floor+moments",
        "ot is flagged: above_floor, moments.",
    )
    assert row.next_step.startswith("Train for longer, as with run --steps 400.")
    study.manifest["wall_budget"] = 300
    assert "compare --budget 20min" in said().next_step


def test_nothing_beats_a_gaussian_is_said_only_if_no_flagged_run_does(study, said):
    study.run("ot", "coupling", 3 * JITTER, flags="above_floor")
    assert said().outcome == "does not beat a Gaussian"
    study.run("plain", "neither", 4 * JITTER)
    assert (said().outcome, said().use) == ("does not beat a Gaussian", "plain")
    study.run("again", "reflow", JITTER, flags="strays")
    assert said().outcome == "cannot tell"


@pytest.mark.parametrize("kind", [{"round": 1}, {"rows": {"1": ("own", 1)}}])
def test_a_student_may_give_up_its_best_quality_for_few_steps(study, said, kind):
    study.run("plain", "neither", {"1": 9 * JITTER, "4": JITTER, "many": 0.1 * JITTER})
    study.run("ot", "coupling", {"1": 3 * JITTER, "4": JITTER, "many": 0.1 * JITTER})
    study.run("student", "distil", 0.7 * JITTER, flags="above_floor", **kind)
    assert (said(1).verdict, said(1)["flags"]) == ("distil wins", "above_floor")
    assert (said().outcome, said().provisional) == ("equally good", "")
    assert "Left out for flags: student" in said().notes
    study.run("broken", "distil", 0.1 * JITTER, flags="above_floor+strays", **kind)
    assert (said(1).use, said(1).notes.endswith("broken (strays).")) == ("student", True)


def test_an_unconverged_solve_spoils_only_the_score_that_it_gives(study, said):
    study.run("ot", "coupling", 0.5 * JITTER, flags="unconverged").run("plain", "neither", JITTER)
    assert [said(nfe).outcome for nfe in (1, 4, 32)] == ["wins", "wins", "cannot tell"]
