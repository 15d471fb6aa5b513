import math

import numpy as np
import pytest
from matplotlib.figure import Figure

from reflowbench.errors import InputError
from reflowbench.report import explorer
from reflowbench.report.answer import answer, between_times
from reflowbench.report.document import show
from reflowbench.report.figures import sweeps, views
from reflowbench.report.figures.scales import fit_scale
from reflowbench.report.match import find_matches
from reflowbench.report.selection import featured, names_asked, remarks
from reflowbench.report.tables import flows, sampling
from reflowbench.report.wording import Origin
from reflowbench.report.words import number
from reflowbench.verdicts.estimates import Estimate, estimate
from reflowbench.verdicts.rule import judge
from reflowbench.verdicts.runs import gather


def test_an_interval_is_students_and_a_diverged_seed_voids_it():
    assert estimate([1, 2, 3]).margin == pytest.approx(4.30265 / 3**0.5)
    assert show(estimate([1, 2, 3])) == "2 ± 2.5"
    assert show(Estimate(14.9612, 0.032)) == "14.96 ± 0.032"
    assert show(estimate([1.5])) == "1.5"
    assert show(estimate([1, 2, math.inf])) == "not finite"


def test_numbers_keep_their_magnitude():
    values = (1234.5, 999.7, 0.012345, -2.5e-7, -0.0, 3e12)
    assert list(map(number, values)) == ["1234", "1000", "0.0123", "-2.5e-7", "0", "3e12"]


def test_other_lengths_and_floors_are_not_averaged_in(study):
    for seed, floor in enumerate((1.0, 3.0)):
        study.cell("a", seed, {"straightness": 2.0, "w2_floor": floor, "seconds": 0})
        study.cell("a", seed, {"straightness": 8.0}, steps=300)
    (case,) = gather(study.cell("b", 0, {"w2_floor": 1.0}).results())
    assert [run.get("straightness").mean for run in case.runs[:2]] == [2, 8]
    assert [(run.method, run.steps) for run in case.main_runs] == [("a", 100), ("b", 100)]
    assert case.shared("w2_floor").mean == 2
    assert case.runs[0].seconds == 16, "a plugin cannot record its own compute"


def test_a_cases_charts_draw_the_best_so_far_and_euler_beside_the_chosen_sampler(study):
    euler = {("score", "euler", 1): 9, ("score", "euler", 4): 5, ("score", "reference"): 2}
    study.run("plain", "plain", [3.0], curve={4: 2, 8: -1, 16: 0}, values=lambda _: euler)
    study.run("student", "student", {1: [0.5]})
    ((case, verdicts),) = judge(study.results()).items()
    runs = featured(case, verdicts, {})

    def drawn(panel):
        return {label: [(x, y.mean) for x, y in points] for label, points in panel.series.items()}

    first = views.against_compute(case, verdicts, runs).panels[0]
    assert drawn(first)["plain"] == [(4, 5), (8, 2), (16, 2)]
    assert list(map(drawn, views.against_nfe(case, verdicts, runs).panels)) == [
        {"plain": [(1, 3), (2, 3), (4, 3), (32, 3)], "student": [(1, 0.5)]},
        {"plain": [(1, 9), (4, 5), (12, 2)]},
    ]


def test_sweeps_follow_one_series_from_its_own_start(study):
    def add(method, value, approach, **more):
        study.cell(method, 0, {"straightness": value}, approach, **more)

    add("plain", 8, "independent")
    add("ot(batch=4)", 4, "ot")
    add("ot(batch=16)", 2, "ot")
    add("ot(batch=16, cost=cosine)", 7, "ot")
    add("r(rounds=1)", 5, "r", round=1, teacher="plain")
    add("r(ot, rounds=1)", 1, "coupling + reflow", round=1, teacher="ot(batch=16)")
    add("r(ot, rounds=2)", 0.5, "coupling + reflow", round=2, teacher="r(ot, rounds=1)")
    for chart, xs in ((sweeps.against_batch, [1, 4, 16]), (sweeps.against_round, [0, 1, 2])):
        points = chart(gather(study.results())).panels[0].series["straightness S"]
        assert [(x, y.mean) for x, y in points] == list(zip(xs, [1, 0.5, 0.25], strict=True))


@pytest.mark.parametrize(("reflow", "batch"), [(9, "1"), (3, "16"), (1, "none up to 16")])
def test_the_smallest_batch_that_matches_reflow(study, reflow, batch):
    study.cell("plain", 0, {"straightness": 8}, "independent")
    study.cell("ot(batch=4)", 0, {"straightness": 4}).cell("ot(batch=16)", 0, {"straightness": 2})
    study.cell("again", 0, {"straightness": reflow}, "again", round=1)
    study.cell("both(batch=4)", 0, {"straightness": 0}, "coupling + reflow", round=1)
    (match,) = find_matches(gather(study.results())[0])
    assert match.smallest(lambda gap: gap.mean <= 0) == batch


def test_a_flagged_batch_matches_nothing(study):
    study.run("again", "again", [1], round=1).run("ot(batch=4)", "ot", [2])
    study.run("ot(batch=16)", "ot", [0.1], flags="copies")
    assert [list(match.gaps) for match in find_matches(gather(study.results())[0])] == [[4]] * 3


def test_figures_show_every_method_and_say_which_runs_they_leave_out(study):
    for i in range(9):
        study.run(f"m{i}", f"m{i}", [1 + i / 10], flags="strays" * (i == 0))
    for batch, scores in {2: (9, 9), 4: (0.1, 8), 8: (8, 0.1)}.items():
        study.run(f"ot(batch={batch})", "ot", {1: scores[:1], 4: scores[1:]})
    ((case, verdicts),) = judge(study.results()).items()
    shown = featured(case, verdicts, {})
    assert list(shown) == [*(f"m{i}" for i in range(9)), "ot(batch=4)", "ot(batch=8)"]
    assert remarks(case, shown) == " Flagged: m0 (strays). Only in the tables: ot(batch=2)."
    case.user_methods = ["ot(batch=2)"]
    assert "ot(batch=2)" in featured(case, verdicts, {})


def test_methods_are_asked_for_by_spec_and_given_labels(study, hostile):
    for method in ("ot(batch=4)", "ot(batch=8)", "r(base=ot(batch=4), rounds=1)", hostile):
        study.run(method, None, [1])
    cases = gather(study.results())
    asked = ["r(rounds=1, base=ot(batch=4))=RF (k=1)", "ot", f"{hostile}=Ours"]
    assert list(featured(cases[0], [], names_asked(asked, cases))) == [
        *("RF (k=1)", "ot(batch=4)", "ot(batch=8)", "Ours")
    ]
    with pytest.raises(InputError, match=r"ot\(batch=4\) and ot\(batch=8\)"):
        names_asked(["ot=OT"], cases)
    with pytest.raises(InputError, match="absent"):
        names_asked(["absent=X"], cases)


@pytest.mark.parametrize(("score", "said"), [(5, "unmoved"), (2, "far from the floor"), (1, None)])
def test_flows_that_miss_the_times_between_are_called_out(study, score, said):
    ends = {"": score, "_unmoved": 4, "_floor": 0.1}
    study.cell("a", 0, {(f"between_score{e}", "", None, 0.5, "day 1"): x for e, x in ends.items()})
    warnings = between_times(gather(study.results())[0])
    assert [said in text and "day 1" in text for text in warnings] == [True] * bool(said)


def test_an_axis_shows_every_mean_whatever_its_sign_and_interval():
    rng, ax = np.random.default_rng(0), Figure().add_subplot()
    for _ in range(200):
        means = 10 ** rng.uniform(-4, 3, size=3) * rng.choice([1, 1, 1, -1], size=3)
        fit_scale(ax, "y", [Estimate(mean, abs(mean) * rng.uniform(0, 2)) for mean in means])
        low, high = ax.get_ylim()
        assert low < means.min() <= means.max() < high
        ax.set_yscale("linear")


def test_nfe_to_a_tolerance_holds_for_every_seed_from_there_on(study):
    for seed, errors in enumerate([(0.1, 0.9, 0.4, 0.1), (0.1, 0.9, 0.6, 0.1)]):
        euler = {("solver_error", "euler", 2**i): error for i, error in enumerate(errors)}
        others = {("solver_error", "rk4", 4): 0.7, ("solver_error", "dopri5", 20 + 6 * seed): 0.01}
        study.cell("a", seed, euler | others | {"w2_mean": 10.0})
    (row,) = sampling.solver_table(gather(study.results())).records
    assert (row["euler NFE"], row["rk4 NFE"], row["dopri5 NFE"].mean) == (8, "over 4", 23)
    assert row["dopri5 error"].seeds == 2


def test_learned_over_ideal_pairs_each_method_with_its_own_ideal(study):
    values = {"ideal": 4, "independent": 3, "ideal(epsilon=0.5)": 2, "exact_ot(batch=4)": 1}
    values |= {"sinkhorn(batch=4, epsilon=0.5)": 5, "sinkhorn(batch=4, epsilon=0.05)": 1}
    for method, value in values.items():
        approach = "known answer" if method.startswith("ideal") else None
        steps = 0 if approach else 100
        study.cell(method, 0, {"straightness": value}, approach, total_steps=steps)
    rows = flows.ideal_table(gather(study.results())).records
    assert [(row["over"], row["straightness S"].mean) for row in rows] == [
        ("ideal", 0.75),
        ("ideal(epsilon=0.5)", 2.5),
    ]


def test_published_values_stand_beside_our_mean_and_sd(study):
    for seed, w2 in enumerate((0.2, 0.3, 0.4)):
        study.cell(
            "a", seed, {("w2", "euler", 100): w2, ("w2", "euler", 8): 9, ("w2", "rk4", 128): 9}
        )
    theirs = {"dataset": "toy", "metric": "w2", "mean": 0.2, "sd": 0.05}
    published = {"published": [theirs | {"method": "a"}, theirs | {"method": "absent"}]}
    table = flows.published_table(published, gather(study.results()))
    assert [[show(row.get(c)) for c in table.columns[-3:]] for row in table.records] == [
        ["0.2 ± 0.05", "0.3 ± 0.1", "2"],
        ["0.2 ± 0.05", "no result", ""],
    ]


def test_the_toy_counts_crossings_but_not_shared_ends():
    x0 = np.array([[0.0, 0], [0, 1], [0, 5]])
    assert explorer.crossings(x0, np.array([[1.0, 1], [1, 0], [1, 5]])) == 1
    assert explorer.crossings(x0, np.array([[1.1, 0.7]] * 3)) == 0


def test_the_toy_flow_of_a_translation_is_exact_in_one_step():
    x0 = np.random.default_rng(0).normal(size=(20, 2))
    state, landed = explorer.describe(x0, x0 + np.array([3, 4]))
    assert (state["cost"], state["crossings"], state["error"]) == (25, 0, 0)
    np.testing.assert_allclose(landed - x0, [[3, 4]] * 20)


def test_sweeps_and_rivals_are_shown_at_one_budget(study):
    for dim, steps in ((2, 100), (4, 100), (4, 400)):
        for method, score in (("independent", 0.1), ("ot", 1 - steps / 1000)):
            where = {"dim": dim, "steps": steps, "budget": steps / 5, "seconds": steps / 5}
            study.run(
                method, method, [score] * 3, values=lambda _, s=steps: {"straightness": s}, **where
            )
    judged = judge(study.results())
    _, several = judged
    chart = sweeps.against_dimension(list(judged), {})
    (line,) = (panel.lines["ot"] for panel in chart.panels if panel.lines)
    assert [dim * y.mean for dim, y in line.items()] == [100, 100]
    assert "nearest 100 steps" in chart.caption
    assert "largest budget is 80 s" in answer(several, [], Origin("here", {})).scale
    assert [run.steps for run in featured(several, judged[several], {}).values()] == [100, 100]
