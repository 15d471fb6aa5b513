"""Time courses, from the table to the verdict and the moved cells."""

import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import reflowbench as rb
from reflowbench.errors import InputError
from reflowbench.plugins.registry import Registry
from reflowbench.results.reader import read_results
from reflowbench.results.store import Store
from reflowbench.study.plan import Plan
from reflowbench.study.runner import run_on
from reflowbench.study.study import read_study
from reflowbench.training.cell import Cell
from tests.conftest import TINY, InProcess
from tests.courses import cells, write_h5ad

LEAN = TINY | {"probes": 8, "convergence": 0.2, "nfe": []}
LEAN["skip"] = ["acceleration", "euler_bound", "solver_error", "target_variance"]


def study(out, data, methods, steps=60, **evaluation):
    given = {"datasets": data, "methods": methods, "steps": steps, "seeds": 1}
    plan = Plan(*read_study(None, given | {"evaluation": LEAN | evaluation}))
    run_on(InProcess(), plan, out)
    assert read_results(out).manifest["failures"] == []
    return plan


def w1(a, b):
    cost = cdist(a, b)
    return cost[linear_sum_assignment(cost)].mean()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("course")
    study(out, rb.data(cells(), by="day"), "exact_ot(batch=64)", steps=150)
    return out


def test_the_baselines_are_in_the_files_units_over_all_cells(folder):
    at = {day: own[["x", "y"]].to_numpy() for day, own in cells().groupby("day")}
    found = read_results(folder).metrics.groupby(["metric", "part"])["value"].mean()
    for before, day, after in [(0, 1, 3), (1, 3, 4)]:
        ends = at[after][linear_sum_assignment(cdist(at[before], at[after], "sqeuclidean"))[1]]
        lines = at[before] + (day - before) / 3 * (ends - at[before])
        expected = {"lines": w1(lines, at[day]), "unmoved": w1(at[before], at[day])}
        for name, value in expected.items():
            assert found[f"left_out_w1_{name}", str(day)] == pytest.approx(value, rel=0.02)
        assert found["left_out_w1", str(day)] < expected["unmoved"] / 8
    mean = found["left_out_w1"][["1", "3"]].mean()
    assert found["left_out_w1", ""] == pytest.approx(mean, rel=1e-5)


def test_the_verdict_is_about_the_left_out_times(folder):
    verdict, metrics = rb.verdict(folder).set_index("nfe"), read_results(folder).metrics
    own = metrics.query("metric == 'left_out_w1' and part == ''").set_index("nfe")["value"]
    assert list(verdict["w1"]) == list(own)
    assert verdict["verdict"].str.endswith("no flow beats straight lines").all()
    assert "--time 0.5" in verdict["next_step"][32]


@pytest.mark.slow
def test_the_report_has_the_paths_and_the_baselines(folder):
    page = rb.build_report(folder).read_text()
    assert "predicting day 1 and day 3" in page
    assert "Paths through" in page
    assert "(unmoved cells)" in (folder / "tables/prediction.csv").read_text()


@pytest.mark.parametrize("time", [0, 0.5, 2, 4])
def test_cells_move_from_their_own_day_to_any_time_and_keep_their_names(time, folder, tmp_path):
    frame = cells()
    frame.to_csv(tmp_path / "cells.csv", index=False)
    rb.sample(folder, source=tmp_path / "cells.csv", time=time, out=tmp_path / "moved.csv")
    moved = pd.read_csv(tmp_path / "moved.csv")
    assert (
        moved[["name", "from_day"]].to_numpy().tolist()
        == frame[["name", "day"]].to_numpy().tolist()
    )
    assert set(moved["day"]) == {time}
    assert list(moved.groupby("from_day")["x"].mean()) == pytest.approx([4 * time] * 4, abs=0.5)
    assert np.corrcoef(moved["y"], frame["y"])[0, 1] > 0.8


def test_an_h5ad_files_cells_keep_their_names(folder, tmp_path):
    frame = cells()
    source = write_h5ad(tmp_path / "cells.h5ad", frame)
    moved = rb.sample(folder, source=source, source_value=1, time=2, out=tmp_path / "moved.csv")
    assert list(pd.read_csv(tmp_path / "moved.csv")["cell"]) == list(
        frame.query("day == 1")["name"]
    )
    assert moved == pytest.approx(rb.sample(folder, source=frame.query("day == 1"), time=2))


def test_a_loaded_course_is_one_flow_in_the_datas_own_time(folder):
    flow = rb.load(folder)
    x = x0 = flow.source(20)
    for t in np.arange(0, 2, 1 / 32):
        x = x + flow(x, t) / 32
    torch.testing.assert_close(x, flow.sample(x0, time=2), atol=0.02, rtol=0)
    torch.testing.assert_close(flow.sample(x, start=2, time=0), x0, atol=0.05, rtol=0)
    paths = rb.sample(folder, 20, time=2, nfe=4, trajectories=True)
    assert paths[:, -1] == pytest.approx(rb.sample(folder, 20, time=2, nfe=4))
    with pytest.raises(InputError, match="no time within the course"):
        rb.sample(folder, time=4.5)


def test_rows_from_off_the_course_get_no_prediction(folder, capsys):
    frame = cells()[:5].assign(day=[0, 9, None, 1, 3.5])
    assert list(np.isnan(rb.sample(folder, source=frame)).all(1)) == [0, 1, 1, 0, 0]
    assert "2 rows are left empty" in capsys.readouterr().err
    with pytest.raises(InputError, match="no time within the course"):
        rb.sample(folder, source=frame[1:2])


@pytest.mark.slow
def test_the_flow_passes_through_a_detour_that_its_fold_cannot_know(tmp_path):
    """Day 1 lies 3 off the way, up for one arm and down for the other."""
    frame = cells(days=(0, 1, 2), rows=160).assign(arm=np.arange(480) % 2)
    frame["y"] += 3 * (frame["day"] == 1) * (2 * frame["arm"] - 1)
    study(tmp_path, rb.data(frame, by="day", condition="arm"), "distil", steps=240)
    assert rb.verdict(tmp_path)["w1"].min() > 2.7
    start = frame.query("day == 0")
    heights = rb.sample(tmp_path, source=start, time=1)[:, 1] * (2 * start["arm"] - 1)
    assert heights.mean() == pytest.approx(3, abs=0.4)
    assert rb.sample(tmp_path, time=0.5, condition=0)[:, 1].mean() == pytest.approx(-1.5, abs=0.3)
    # A map has no way back.
    stranded = np.isnan(rb.sample(tmp_path, source=frame, time=1)).all(1)
    assert list(stranded) == list(frame["day"] == 2)


@pytest.mark.slow
def test_no_held_out_row_and_no_left_out_time_shapes_a_flow(tmp_path):
    class Shifted(rb.FiniteDataset):
        shift: float

        def load_course(self):
            days = {d: torch.tensor(own[["x", "y"]].to_numpy()) for d, own in frame.groupby("day")}
            course = rb.Course.of(days)
            for (split,) in course.rows:
                split.heldout.add_(self.shift)
            if self.shift > 1:
                course.rows[1][0].train.add_(1)
                course.rows[1][0].validation.add_(1)
            return course

    def flows(shift):
        out = tmp_path / str(shift)
        (run,) = study(
            out, Shifted(shift=shift), "independent", 20, samplers=["euler", "midpoint"]
        ).reported
        stored = (Store(out).read("weights", one.weights_key(0)) for one in (run, *run.folds))
        states = map(Cell.from_bytes, stored)
        return [(s.samplers, [x.tolist() for x in s.weights.values()]) for s in states]

    frame = cells(days=(0, 1, 2))
    (whole, fold), other_heldout, other_day = flows(0.0), flows(1.0), flows(2.0)
    assert other_heldout == [whole, fold]
    assert (other_day[0] == whole, other_day[1] == fold) == (False, True)


@pytest.mark.slow
def test_curved_paths_cut_no_corner(tmp_path):
    """The means follow y = day²."""
    frame = cells(days=(0, 1, 2, 3))
    frame["y"] += frame["day"] ** 2
    data = rb.data(frame, by="day")
    study(tmp_path, data, "curved(base=exact_ot(batch=256))", steps=100)
    verdict = rb.verdict(tmp_path).iloc[-1]
    assert verdict["w1_lines"] == pytest.approx(1, abs=0.15)
    assert max(verdict["w1"], verdict["w1_curved"]) < 0.6
    flow = rb.load(tmp_path)
    x0 = flow.source(100)
    halfway = [flow.sample(x0, time=t) for t in (0.495, 0.5, 0.505)]
    assert flow.decode(halfway[1])[:, 1].mean() == pytest.approx(0.25, abs=0.14)
    slope = (halfway[2] - halfway[0]) / 0.01
    torch.testing.assert_close(flow(halfway[1], 0.5), slope, atol=0.03, rtol=0)


@pytest.mark.slow
def test_one_wild_value_does_not_rule_w1(tmp_path):
    frame = cells(days=(0, 1, 2))
    frame.loc[frame["day"].eq(1).idxmax(), "x"] = 99999
    study(tmp_path, rb.data(frame, by="day"), "independent", steps=2)
    assert rb.verdict(tmp_path)["w1_unmoved"][0] == pytest.approx(4, abs=0.2)


def test_a_cell_whose_fold_fails_fails_once_and_is_not_scored(run_here):
    class Fussy(rb.Method):
        def prepare(self, x1, ctx):
            assert len(ctx.dataset.classes()) == 3

        def pair(self, x0, x1, ctx):
            return x0, x1

    methods = [Fussy, "exact_ot(conditions=ignore)"]
    run = run_here(datasets=rb.data(cells(), by="day"), methods=methods, evaluation=LEAN, steps=2)
    assert (len(run.manifest["failures"]), len(run.metrics)) == (1, 0)
    assert "mix up the times" in run.manifest["skipped"][0]["reason"]


@pytest.mark.slow
@pytest.mark.parametrize("method", sorted({*Registry().names("method")} - {"ideal", "oracle"}))
def test_every_method_follows_a_course(method, tmp_path):
    study(tmp_path, rb.data(cells(days=(0, 1, 3), rows=200), by="day"), method, 300, samplers=["*"])
    found = read_results(tmp_path).metrics.groupby("metric")["value"].min()
    assert found["left_out_w1"] < found["left_out_w1_unmoved"] / 8
    for time in (0.5, 2, 3):
        mean = rb.sample(tmp_path, method=method, time=time).mean(0)
        assert mean == pytest.approx([4 * time, 0], abs=0.4)


@pytest.mark.slow
@pytest.mark.parametrize("sampler", Registry().names("sampler"))
def test_every_sampler_follows_a_course(sampler, folder):
    for time in (0.5, 2, 4):
        fine, few = (
            rb.sample(folder, time=time, solver=s, nfe=n) for s, n in [("rk4", 32), (sampler, 8)]
        )
        assert np.abs(few - fine).mean() < 0.1


@pytest.mark.slow
def test_a_course_can_be_trained_again_on_all_rows(folder, tmp_path):
    out = rb.refit(folder, dataset=rb.data(cells(), by="day"), out=tmp_path / "all")
    assert rb.sample(out, time=2).mean(0) == pytest.approx([8, 0], abs=0.4)


@pytest.mark.slow
def test_the_verdict_orders_methods_as_their_true_errors_do(tmp_path):
    methods = ["independent", "exact_ot(batch=4)", "exact_ot(batch=256)"]
    study(tmp_path, "branching", methods, steps=500, samplers=["midpoint"])
    rows = read_results(tmp_path).metrics.query("nfe == 32 and part == ''")
    means = rows.pivot_table("value", "method", "metric")
    for a, b in itertools.combinations(means.to_dict("records"), 2):
        assert (a["left_out_w1"] < b["left_out_w1"]) == (a["left_out_error"] < b["left_out_error"])
    assert rb.verdict(tmp_path)["use"].iloc[-1] == means["left_out_error"].idxmin()
