import math

import numpy as np
import pytest
from matplotlib.figure import Figure

from reflowbench.report import explorer
from reflowbench.report.estimates import Estimate, estimate, number
from reflowbench.report.figures import compute, curves, sweeps
from reflowbench.report.figures.chart import Point
from reflowbench.report.figures.scales import fit_scale
from reflowbench.report.runs import gather
from reflowbench.report.tables import accounts, flows, sampling


def records(table):
    return [dict(zip(table.columns, row, strict=True)) for row in table.rows]


def test_an_interval_is_students_and_a_diverged_seed_voids_it():
    assert estimate([1, 2, 3]).margin == pytest.approx(4.30265 / 3**0.5)
    assert str(estimate([1, 2, 3])) == "2 ± 2.5"
    assert str(Estimate(14.9612, 0.032)) == "14.96 ± 0.032"
    assert str(estimate([1.5])) == "1.5"
    assert str(estimate([1, 2, math.inf])) == "not finite"


def test_numbers_keep_their_magnitude():
    values = (1234.5, 999.7, 0.012345, -2.5e-7, -0.0, 3e12)
    assert list(map(number, values)) == ["1234", "1000", "0.0123", "-2.5e-7", "0", "3e12"]


def test_controls_and_floors_are_not_averaged_in(study):
    for seed, floor in enumerate((1.0, 3.0)):
        study.cell("a", seed, {"straightness": 2.0, "w2_floor": floor})
        study.cell("a", seed, {"straightness": 8.0}, steps=300)
    (case,) = gather(study.cell("b", 0, {"w2_floor": 1.0}).results())
    assert [run.get("straightness").mean for run in case.runs[:2]] == [2, 8]
    assert [(run.method, run.steps) for run in case.main_runs] == [("a", 100), ("b", 100)]
    assert case.shared("w2_floor").mean == 2


def test_a_figure_draws_the_tables_estimates_for_every_method(rich_study):
    cases = gather(rich_study.results())[:1]
    table = {row["method"]: row["straightness S"] for row in records(flows.geometry_table(cases))}
    for chart in (sweeps.against_batch(cases), sweeps.against_round(cases)):
        panel = chart.rows[0][1]
        assert {point.label: point.y for point in panel.points} | panel.heights == table
    for chart in (curves.euler_curves, curves.solver_curves, compute.quality_against_compute):
        assert rich_study.hostile in {point.label for point in chart(cases).rows[0][0].points}


def test_each_reflow_line_starts_at_its_own_base(study):
    stacked = "reflow(base=exact_ot(batch=16), rounds=1)"
    plain = ["independent", "reflow(rounds=1)", "reflow(rounds=2)"]
    for method in (*plain, "exact_ot(batch=1)", "exact_ot(batch=16)", stacked):
        study.cell(method, 0, {"straightness": 1.0})
    panel = sweeps.against_round(gather(study.results())).rows[0][1]
    chains = [[point.label for point in line] for line in panel.lines if len(line) > 1]
    assert chains == [plain, ["exact_ot(batch=16)", stacked]]


def test_an_axis_shows_every_mean_whatever_its_sign_and_interval():
    rng, ax = np.random.default_rng(0), Figure().add_subplot()
    for _ in range(200):
        means = 10 ** rng.uniform(-4, 3, size=3) * rng.choice([1, 1, 1, -1], size=3)
        fit_scale(ax, "y", [Estimate(mean, abs(mean) * rng.uniform(0, 2)) for mean in means])
        low, high = ax.get_ylim()
        assert low < means.min() <= means.max() < high
        ax.set_yscale("linear")


def test_the_pareto_front_skips_dominated_runs():
    points = [Point("", x, Estimate(y)) for x, y in ((1, 5), (2, 6), (3, 2), (3, 4), (4, 3))]
    assert [(p.x, p.y.mean) for p in compute.pareto_front(points)] == [(1, 5), (3, 5), (3, 2)]


def test_nfe_to_a_tolerance_holds_for_every_seed_from_there_on(study):
    for seed, errors in enumerate([(0.1, 0.9, 0.4, 0.1), (0.1, 0.9, 0.6, 0.1)]):
        euler = {("solver_error", "euler", 2**i): error for i, error in enumerate(errors)}
        others = {("solver_error", "rk4", 4): 0.7, ("solver_error", "dopri5", 20 + 6 * seed): 0.01}
        study.cell("a", seed, euler | others | {"w2_mean": 10.0})
    (row,) = records(sampling.solver_table(gather(study.results())))
    assert (row["euler NFE"], row["rk4 NFE"], row["dopri5 NFE"].mean) == (8, "over 4", 23)
    assert row["dopri5 error"].seeds == 2


def test_learned_over_ideal_pairs_each_method_with_its_own_ideal(study):
    values = {"ideal": 4, "independent": 3, "ideal(epsilon=0.5)": 2, "exact_ot(batch=4)": 1}
    values |= {"sinkhorn(batch=4, epsilon=0.5)": 5, "sinkhorn(batch=4, epsilon=0.05)": 1}
    for method, value in values.items():
        study.cell(method, 0, {"straightness": value})
    rows = records(flows.ideal_table(gather(study.results())))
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
    assert [row[-3:] for row in table.printed] == [
        ["0.2 ± 0.05", "0.3 ± 0.1", "2"],
        ["0.2 ± 0.05", "no result", ""],
    ]


def test_seconds_are_not_averaged_across_devices(study):
    study.cell("a", 0, {"npe": 1}, seconds=2, device="gpu").cell("a", 1, {"npe": 1}, seconds=40)
    rows = records(accounts.time_table(gather(study.results())))
    assert {row["device"]: row["seconds"].mean for row in rows} == {"gpu": 2, "cpu:one": 40}


def test_the_toy_counts_crossings_but_not_shared_ends():
    x0 = np.array([[0.0, 0], [0, 1], [0, 5]])
    assert explorer.crossings(x0, np.array([[1.0, 1], [1, 0], [1, 5]])) == 1
    assert explorer.crossings(x0, np.array([[1.1, 0.7]] * 3)) == 0


def test_the_toy_flow_of_a_translation_is_exact_in_one_step():
    x0 = np.random.default_rng(0).normal(size=(20, 2))
    state, landed = explorer.describe(x0, x0 + np.array([3, 4]))
    assert (state["cost"], state["crossings"], state["error"]) == (25, 0, 0)
    np.testing.assert_allclose(landed - x0, [[3, 4]] * 20)
