import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import reflowbench as rb
from reflowbench.errors import InputError, StoreError

FIXTURES = Path(__file__).parents[1] / "fixtures"
MEANS, SDS = [1000, -5, 7], [10, 0.1, 0]
NETWORK = """
class Linear(torch.nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.shift = torch.nn.Parameter(torch.zeros(dim))

    def forward(self, x, t):
        return self.shift.expand_as(x)
"""


@pytest.fixture
def trained(run_here, tmp_path):
    frame = pd.DataFrame(
        np.random.default_rng(0).normal(MEANS, SDS, (2000, 3)), columns=list("abc")
    )
    frame.to_csv(tmp_path / "points.csv", index=False)
    methods = ["independent", "exact_ot(batch=[16,64])"]
    data = rb.data(tmp_path / "points.csv", space="distances")
    return run_here(datasets=data, methods=methods, steps=100).out


@pytest.mark.parametrize("solver", ["euler", "rk4", "dopri5"])
def test_samples_come_in_the_users_units_and_columns(solver, trained, tmp_path):
    rb.sample(trained, 4000, method="exact_ot(batch=64)", solver=solver, out=tmp_path / "new.csv")
    samples = pd.read_csv(tmp_path / "new.csv")
    assert list(samples) == list("abc")
    assert list(samples.mean()) == pytest.approx(MEANS, rel=3e-3)
    assert list(samples.std()) == pytest.approx(SDS, rel=0.08)


def test_trajectories_end_at_the_samples(trained):
    paths = rb.sample(trained, 5, method="independent", nfe=4, trajectories=True)
    assert paths.shape == (5, 5, 3)
    assert paths[:, -1] == pytest.approx(rb.sample(trained, 5, method="independent", nfe=4))


def test_an_unclear_request_is_refused(trained, tmp_path):
    with pytest.raises(InputError, match=r"Choose one method of: .*batch=16.*batch=64"):
        rb.sample(trained, method="exact_ot")
    with pytest.raises(StoreError, match="seed 9"):
        rb.sample(trained, method="independent", seed=9)
    with pytest.raises(InputError, match="no time course"):
        rb.sample(trained, method="independent", time=0.5)
    with pytest.raises(InputError, match="starts from noise"):
        rb.sample(trained, method="independent", source=tmp_path / "points.csv")


def test_a_users_module_can_be_the_network(run_here, write):
    options = {"plugins": write("net.py", NETWORK), "training": {"network": "linear"}}
    out = run_here(datasets="gaussian", steps=300, **options).out
    # A constant field can learn only the target's shift.
    samples = rb.sample(out, 8000)
    assert [*samples.mean(0), *samples.std(0)] == pytest.approx([1, 1, 1, 1], abs=0.06)


def test_a_flow_loads_as_a_module_without_its_training_file(trained, tmp_path):
    rows = pd.read_csv(tmp_path / "points.csv")
    (tmp_path / "points.csv").unlink()
    flow = rb.load(str(trained), method="independent")
    assert isinstance(flow, torch.nn.Module)
    assert flow.decode(flow.encode(rows[["c", "b", "a"]])) == pytest.approx(rows.to_numpy())
    x = x0 = flow.source(5)
    for t in (0, 0.5):
        x = x + flow(x, torch.full((5,), t)) / 2
    torch.testing.assert_close(x, flow.sample(x0, nfe=2))
    assert flow.decode(x) == pytest.approx(rb.sample(trained, 5, method="independent", nfe=2))


def test_with_no_method_the_verdicts_is_taken_and_named(run_here, capsys):
    evaluation = {"points": 64, "solvers": [], "nfe": [], "sweep_batch": 0}
    out = run_here(
        methods=["independent", "exact_ot"], steps=200, seeds=2, evaluation=evaluation
    ).out
    assert rb.verdict(out).set_index("nfe")["use"][1] == "exact_ot(batch=256)"
    assert (rb.sample(out, 3, nfe=1) == rb.sample(out, 3, method="exact_ot", nfe=1)).all()
    assert "Using exact_ot(batch=256) at NFE 1" in capsys.readouterr().err


@pytest.mark.parametrize("methods", [["independent"], ["independent", "exact_ot(batch=4)"]])
def test_a_barred_run_is_never_the_default_and_every_flag_is_said(run_here, capsys, methods):
    out = run_here(methods=methods).out
    table = pd.read_csv(out / "metrics.csv")
    table.assign(flags="copies").to_csv(out / "metrics.csv", index=False)
    for call in (rb.sample, rb.load, rb.refit):
        with pytest.raises(InputError, match=r"flagged copies.*name it with -m"):
            call(out)
    rb.load(out, "independent")
    assert "independent is flagged copies: samples lie closer" in capsys.readouterr().err
    flags = np.where(table["method"] == methods[-1], "strays", "copies")
    table.assign(flags=flags).to_csv(out / "metrics.csv", index=False)
    assert rb.load(out).method == methods[-1]
    assert f"{methods[-1]} is flagged strays" in capsys.readouterr().err


def test_equal_specs_find_the_same_run(run_here):
    out = run_here(methods="sliced(directions=[8,2])").out
    specs = ["sliced", "sliced(directions=8)", "sliced(batch=256)", "sliced(directions=2)"]
    first, *others = (rb.sample(out, 3, method=spec) for spec in specs)
    assert [(first == other).all() for other in others] == [True, True, False]


@pytest.fixture
def course(run_here, tmp_path):
    """Cells that move 5 a day along x."""
    rng = np.random.default_rng(0)
    day = rng.permutation(np.repeat([0, 1, 2], 300))
    frame = pd.DataFrame({"cell": [f"c{i:04}" for i in range(900)], "day": day})
    frame = frame.assign(x=rng.normal(5 * day), y=rng.normal(size=900))
    frame.to_csv(tmp_path / "course.csv", index=False)
    data = rb.data(tmp_path / "course.csv", by="day", source_value=0, target_value=2)
    return frame, run_here(datasets=data, methods="exact_ot", steps=100)


def test_the_users_rows_are_moved_in_order_with_their_ids(course, tmp_path):
    frame, run = course
    frame[["y", "day", "x", "cell"]].to_csv(tmp_path / "mine.csv", index=False)
    rb.sample(run.out, source=tmp_path / "mine.csv", out=tmp_path / "ends.csv")
    start, ends = frame.query("day == 0"), pd.read_csv(tmp_path / "ends.csv")
    assert list(ends["cell"]) == list(start["cell"])
    assert np.abs(ends[["x", "y"]].to_numpy() - start[["x", "y"]].to_numpy() - [10, 0]).mean() < 0.3
    rb.sample(run.out, source=start, nfe=2, trajectories=True, out=tmp_path / "paths.csv")
    paths = pd.read_csv(tmp_path / "paths.csv")
    assert list(paths["t"][:4]) == [0, 0.5, 1, 0]
    assert list(paths.query("t == 0")["x"]) == pytest.approx(list(start["x"]), abs=1e-4)


def test_no_source_row_is_repeated_unless_asked_for(course, capsys):
    samples = rb.sample(course[1].out, 1000)
    assert len(samples) == len(np.unique(samples, axis=0)) == 300
    assert "300 distinct rows" in capsys.readouterr().err
    assert len(rb.sample(course[1].out, 1000, repeat=True)) == 1000


def test_a_flow_is_scored_at_the_times_between(course):
    rows = course[1].metrics.query("part == '1' and t == 0.5").set_index("metric")["value"]
    assert max(rows["between_score"], rows["between_score_ot"]) < rows["between_score_unmoved"] / 10


def test_rows_like_none_in_training_get_no_prediction(course, capsys):
    start = course[0].query("day == 0")
    coded = start.assign(y=start["y"].mask(np.arange(300) < 10, -9999))
    empty = np.isnan(rb.sample(course[1].out, source=coded)).all(1)
    assert list(np.flatnonzero(empty)) == list(range(10))
    assert "nothing like 10 of 300 rows" in capsys.readouterr().err
    with pytest.raises(InputError, match="units of the training data"):
        rb.sample(course[1].out, source=start.assign(y=1000 * start["y"]))


def test_a_whole_table_comes_back(run_here, tmp_path):
    rng = np.random.default_rng(0)
    kind, employed = rng.choice(["T cell", "007", "b,c"], 1500), rng.random(1500) < 0.7
    frame = pd.DataFrame({"name": [f"p{i}" for i in range(1500)], "employed": employed})
    frame["kind"], frame["sector"] = kind, np.where(employed, rng.choice(["a", "b"], 1500), None)
    frame["age"] = rng.normal(40 + 30 * (kind == "007"), 5).round().astype(int)
    frame["hours"] = np.where(employed, rng.choice([20, 40], 1500), np.nan)
    out = run_here(datasets=rb.data(frame, condition="kind"), steps=450).out
    returned = rb.sample(out, 2000, nfe=32, out=tmp_path / "new.csv")
    samples = pd.read_csv(tmp_path / "new.csv", dtype={"kind": str})
    assert list(samples) == list(returned) == list(frame)[1:]
    assert (set(samples["kind"]), set(samples["hours"].dropna())) == (set(kind), {20, 40})
    assert samples["employed"].mean() == pytest.approx(0.7, abs=0.06)
    for name in ("sector", "hours"):
        assert (samples[name].notna() == samples["employed"]).mean() > 0.97
    assert rb.sample(out, 500, condition="007")["age"].mean() == pytest.approx(70, abs=3)
    with pytest.raises(InputError, match="Did you mean T cell"):
        rb.sample(out, condition="T cel")
    with pytest.raises(InputError, match="cannot hold text"):
        rb.sample(out, 5, out=tmp_path / "new.npy")


@pytest.mark.parametrize(
    "strays", [{5: 99999}, {11: 99999, 900: -1e6}, dict.fromkeys(range(0, 4000, 100), -7654)]
)
def test_a_few_far_values_leave_scores_and_samples_within_noise(strays, run_here, tmp_path):
    def outcome(points, name):
        evaluation = {"solvers": [], "nfe": [], "sweep_batch": 0}
        run = run_here(tmp_path / name, datasets=rb.data(points), steps=600, evaluation=evaluation)
        # A sampler that is fitted for 1 or 2 calls differs by a third between clean seeds.
        rows = run.metrics.query(
            "metric in ('score', 'mmd') and not (solver == 'chosen' and nfe < 4)"
        )
        rows = rows.set_index(["metric", "nfe"])["value"]
        return rows, np.quantile(rb.sample(run.out, 4000), [0.05, 0.3, 0.7, 0.95], axis=0)

    rng = np.random.default_rng(0)
    clean = rng.normal(rng.choice([7, 13], (2000, 1)), 0.5, (2000, 2))
    dirty = clean.copy()
    dirty.flat[list(strays)] = list(strays.values())
    (ours, our_samples), (theirs, their_samples) = outcome(dirty, "a"), outcome(clean, "b")
    # Clean seeds differ as much. In 1% of the cells, the strays are a part of the data to learn.
    if len(strays) < 10:
        ours, theirs = (rows.drop(("score", 4)) for rows in (ours, theirs))
        assert list(ours) == pytest.approx(list(theirs), rel=0.25, abs=0.03)
    assert our_samples == pytest.approx(their_samples, abs=0.3)


def test_heavy_tails_are_learned(run_here):
    points = np.random.default_rng(0).standard_t(2, (6000, 2))
    samples = rb.sample(run_here(datasets=rb.data(points), steps=1500).out, 20000, nfe=64)
    levels = [0.5, 0.9, 0.99]
    assert np.quantile(abs(samples), levels) == pytest.approx(
        np.quantile(abs(points), levels), rel=0.3
    )


def test_refit_trains_on_the_held_out_rows_too(run_here, tmp_path):
    class Apart(rb.FiniteDataset):
        def load(self):
            x = torch.randn(600, 2, generator=torch.Generator().manual_seed(0))
            return None, rb.Split(x[:300], x[300:] + 6)

    out = run_here(datasets=Apart, methods="reflow", steps=200).out
    assert rb.sample(out).mean() == pytest.approx(0, abs=0.3)
    refitted = rb.refit(out, plugins=[Apart])
    assert rb.sample(refitted).mean() == pytest.approx(3, abs=0.5)
    with pytest.raises(InputError, match="holds results already"):
        rb.refit(out, plugins=[Apart], out=out)


@pytest.mark.parametrize("name", ["table", "plain"])
def test_format_1_flows_on_a_users_file_sample_as_they_did(name, tmp_path):
    folder = shutil.copytree(FIXTURES / f"format1_{name}", tmp_path / "old")
    samples = rb.sample(folder, 16, dataset=rb.data(folder / "points.csv"), nfe=4)
    assert samples == pytest.approx(np.load(folder / "samples.npy"), rel=1e-4, abs=1e-4)


def test_rows_that_differ_by_their_condition_already_are_refused(run_here):
    rng = np.random.default_rng(0)
    day, kind, dose = rng.integers(2, size=(3, 600))
    frame = pd.DataFrame({"day": day, "x": rng.normal(8 * kind), "y": rng.normal(size=600)})
    options = {"by": "day", "source_value": 0, "target_value": 1, "condition": "k"}
    out = run_here(datasets=rb.data(frame.assign(k=kind), **options)).out
    with pytest.raises(InputError, match="one flow for each class"):
        rb.sample(out, source=frame.assign(k=kind))
    assert len(rb.sample(out, source=frame.assign(k=dose))) == (day == 0).sum()


def test_a_discrete_source_reaches_the_whole_target(run_here):
    rng = np.random.default_rng(0)
    source, target = rng.binomial(1, [0.2, 0.2], (800, 2)), rng.binomial(1, [0.6, 0.5], (800, 2))
    out = run_here(datasets=rb.data(target, source), methods="exact_ot", steps=400).out
    for samples in (rb.sample(out, source=source), rb.sample(out, 800)):
        assert samples.mean(0) == pytest.approx(target.mean(0), abs=0.07)


def test_what_a_module_draws_when_it_is_built_belongs_to_its_seed(run_here):
    class Drawn(torch.nn.Module):
        def __init__(self, dim):
            super().__init__()
            self.offset = 3 * torch.randn(dim)
            self.shift = torch.nn.Parameter(torch.zeros(dim))

        def forward(self, x, t):
            return (self.offset + 10 * self.shift).expand_as(x)

    run = run_here(
        datasets="gaussian",
        seeds=2,
        steps=300,
        training={"network": Drawn},
        evaluation={"solvers": [], "nfe": [], "sweep_batch": 0},
    )
    assert (run.metrics.query("metric == 'mean_gap'")["value"] < 0.02).all()
    samples = rb.sample(run.out, 4000, seed=1, plugins=[Drawn])
    assert samples.mean(0) == pytest.approx([1, 1], abs=0.15)
