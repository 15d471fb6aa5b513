"""Verdicts on a time course, from made-up marks. The floor is 0.8 and the lines have 1."""

import numpy as np
import pytest

LUCK = np.linspace(-0.2, 0.2, 8)


def add(study, method, w1, score=0.1, at_the_ends=0.0, paths=True):
    """The luck of the real cells is large, and the same for every prediction."""

    def values(seed):
        marks = {"left_out_w1": w1 + 1e-3 * (seed - 1), "left_out_score": score}
        found = {"left_out_w1_lines": 1, "left_out_w1_floor": 0.8, "left_out_w1_unmoved": 2}
        found |= {"left_out_score_floor": 0} | ({"straightness": 0} if paths else {})
        for i, luck in enumerate(LUCK):
            found["left_out_w1_lines_fold", "", None, None, str(i)] = 1 + luck
            for judge, mark in marks.items():
                found[f"{judge}_fold", "chosen", 1, None, str(i)] = mark + luck
        return found | {(judge, "chosen", 1): mark for judge, mark in marks.items()}

    study.run(method, method, {1: [at_the_ends] * 3}, values=values)


@pytest.mark.parametrize(("w1", "beats"), [(0.9, True), (0.99, False), (1.1, False)])
def test_the_left_out_times_decide_and_are_set_against_the_lines(w1, beats, study, said):
    add(study, "independent", 1.5, at_the_ends=0)
    add(study, "exact_ot", w1, at_the_ends=1)
    verdict = said()
    assert (verdict["use"], verdict["outcome"], verdict["beats_lines"]) == (
        "exact_ot",
        "wins",
        beats,
    )
    assert ("no flow beats straight lines" in verdict["verdict"]) != beats


@pytest.mark.parametrize(("w1", "use"), [(1.01, "reflow"), (1.1, "exact_ot")])
def test_the_score_decides_only_within_the_margin_of_w1(w1, use, study, said):
    add(study, "exact_ot", 1, score=1)
    add(study, "reflow", w1, score=0.5)
    assert said()["use"] == use


def test_among_equals_a_flow_with_paths_is_used(study, said):
    add(study, "distil", 1, paths=False)
    add(study, "reflow", 1.005)
    assert (said()["outcome"], said()["use"]) == ("equally good", "reflow")


def test_flows_that_are_no_better_than_unmoved_cells_are_a_warning(study, said):
    add(study, "exact_ot", 2.1)
    assert "leaving the cells unmoved" in said()["notes"]
