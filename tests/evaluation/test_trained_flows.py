"""Trained networks against ideal values, and the checks that mark those that miss them."""

import math

import pytest
import torch

import reflowbench as rb
from reflowbench.core.randomness import draw_rows, stream
from reflowbench.core.terms import FLAGS
from reflowbench.estimators.measurement import Measurement
from reflowbench.estimators.neighbours import nearest_rows
from reflowbench.evaluation.checks import failed_checks, loss_drop
from reflowbench.evaluation.metrics.samples import copy_ratio
from reflowbench.evaluation.variance import _unshared, target_variance
from reflowbench.training.protocol import DEFAULT_STEPS

SCALARS = {"solvers": [], "nfe": [], "sweep_batch": 0}
CSV = ["transport_cost", "straightness", "target_variance"]


def means(metrics):
    return metrics.pivot_table("value", "method", "metric")


def test_eight_gaussians_meets_its_ideal_and_both_remedies_straighten_it(run_here):
    methods = ["ideal", "independent", "exact_ot(batch=256)", "reflow(rounds=1)"]
    metrics = run_here(methods=methods, steps=DEFAULT_STEPS, evaluation=SCALARS).metrics
    table = means(metrics)
    assert list(table.loc["independent", CSV]) == pytest.approx(
        list(table.loc["ideal", CSV]), rel=0.05
    )
    assert (
        table.loc[methods[2:], "straightness"] < table.loc["independent", "straightness"] / 10
    ).all()
    assert set(metrics["flags"]) == {""}


@pytest.mark.slow
def test_reflow_stops_short_where_minibatch_ot_goes_on(run_here):
    methods = ["ideal", "reflow(rounds=[1,2,3])", "exact_ot(batch=1024)"]
    data = "gaussian(covariance=rotated)"
    run = run_here(datasets=data, methods=methods, steps=DEFAULT_STEPS, evaluation=SCALARS)
    table = means(run.metrics)
    cost = table["transport_cost"]
    assert list(cost.filter(like="reflow")) == pytest.approx([cost["ideal"]] * 3, rel=0.03)
    assert cost["exact_ot(batch=1024)"] == pytest.approx(table["w2_squared"].iloc[0], rel=0.03)


@pytest.mark.parametrize(
    ("training", "steps"),
    [
        ({}, DEFAULT_STEPS // 10),
        ({}, 40),
        ({}, 1),
        ({"network": "plain", "width": 64}, DEFAULT_STEPS // 10),
    ],
)
def test_an_underfit_network_is_marked_wherever_it_is_off(training, steps, run_here):
    options = {"methods": ["ideal", "independent"], "training": training, "evaluation": SCALARS}
    metrics = run_here(datasets="mixture(dim=128)", steps=steps, **options).metrics
    table = means(metrics)
    off = (table.loc["independent", CSV] / table.loc["ideal", CSV] - 1).abs().max()
    flags = metrics.groupby("method")["flags"].first()
    assert flags["ideal"] == ""
    assert (off > 0.1) == (flags["independent"] != "")


def test_a_network_that_finds_only_a_gaussian_in_the_haystack_is_marked(run_here):
    options = {"methods": ["ideal", "independent"], "steps": 3, "evaluation": SCALARS}
    flags = run_here(datasets="haystack(dim=64)", **options).metrics.groupby("method")["flags"]
    assert flags.first()["ideal"] == ""
    assert "above_floor" in flags.first()["independent"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("data", "closed"), [("haystack(dim=64)", 0.9), ("patches(dim=64)", 0.9), ("digits", 0.7)]
)
def test_the_default_network_goes_most_of_the_way_to_the_floor(data, closed, run_here):
    metrics = run_here(datasets=data, steps=DEFAULT_STEPS, evaluation=SCALARS).metrics
    row = means(metrics[metrics["solver"].isin(["", "reference"])]).iloc[0]
    assert row["score"] < row["score_gaussian"] - closed * (
        row["score_gaussian"] - row["score_floor"]
    )
    assert set(metrics["flags"]) == {""}


def test_a_metric_plugin_adds_rows_where_its_needs_are_met(run_here):
    class Speed(rb.Metric):
        needs = ("trajectories",)

        def measure(self, trial):
            yield rb.Measurement(
                "speed", trial.velocity(trial.start.points, 0.0).square().sum(1).mean()
            )
            yield rb.Measurement("score", -1)

    evaluation = SCALARS | {"skip": ["euler_bound"]}
    results = run_here(methods=["ideal", "distil"], plugins=[Speed], evaluation=evaluation)
    table = means(results.metrics)
    # At t = 0 the ideal field is -x, for a target of mean 0.
    assert table.loc["ideal", "speed"] == pytest.approx(2, rel=0.06)
    assert (table.loc["ideal", "speed_score"], "lipschitz" in table) == (-1, False)
    assert table.loc["distil", ["speed", "straightness", "target_variance"]].isna().all()


def test_a_coupling_that_misses_the_target_cannot_win_unmarked(run_here):
    class Nearest(rb.Method):
        def pair(self, x0, x1, ctx):
            return x0, x1[torch.cdist(x0, x1).argmin(1)]

    metrics = run_here(methods=Nearest, steps=200, evaluation=SCALARS).metrics
    assert {"below_optimum", "moments"} <= set(metrics["flags"][0].split("+"))
    shifts = means(metrics).iloc[0]
    assert shifts["target_marginal_shift"] > 0.3 > 10 * abs(shifts["source_marginal_shift"])


def test_a_coarse_teacher_makes_reflow_drift(run_here):
    methods = "reflow(solver=euler, nfe=[2, 32])"
    metrics = run_here(methods=methods, steps=800, evaluation=SCALARS).metrics
    coarse, fine = means(metrics)["variance_ratio"].sort_values()
    assert coarse < 0.75 < 0.85 < fine


def test_target_variance_removes_the_error_of_the_network(make):
    data = make("gaussian(covariance=rotated)")
    x0, x1 = (
        draw(16384, stream(draw.__name__)).view(64, 256, 2) for draw in (data.source, data.target)
    )
    ideal = data.ideal_field()

    def measure(field):
        return {row.metric: row.value for row in target_variance(field, x0, x1, exact=False)}

    exact, wrong = measure(ideal), measure(lambda x, t: ideal(x, t) + torch.sin(x + math.pi * t))
    assert wrong["heldout_loss"] > 1.2 * exact["heldout_loss"]
    assert wrong["target_variance"] == pytest.approx(exact["heldout_loss"], rel=0.01)
    assert exact["target_variance"] == pytest.approx(exact["heldout_loss"], rel=0.003)


def test_each_check_fires_on_its_own_sign():
    training, heldout = torch.randn(2, 256, 8, generator=stream(0))
    floors = {
        "mean_gap_floor": 0,
        "covariance_gap_floor": 0,
        "variance_ratio_floor": 1,
        "w2_squared": 9,
        "target_variance": 5,
        "path_energy": 9,
        "score_floor": 0,
        "score_gaussian": 1,
        "stray_share": 0,
        "stray_share_floor": 0.001,
    }
    sound = [Measurement(*item) for item in floors.items()]
    signs = {
        "above_floor": Measurement("score", 0.5, 0.02, solver="reference"),
        "strays": Measurement("stray_share", 0.01, 0.002),
        "condition": Measurement("condition_dependence", 0.3, 0.01),
        "identity": Measurement("identity_residual", -0.2, 0.01),
        "misfit": Measurement("fit_error", 1, 0.01),
        "unsettled": loss_drop(torch.linspace(2, 1, 400), coupling_cost=1),
        "unconverged": Measurement("reference_error", 0.1),
        "moments": Measurement("covariance_gap", 0.2, 0.01),
        "below_optimum": Measurement("transport_cost", 8, 0.01),
        "copies": copy_ratio(
            *(nearest_rows(x, training)[0] for x in (training + 0.01, heldout)), 1
        )[0],
    }
    assert {name: failed_checks([*sound, row], 8, False, 5e-3) for name, row in signs.items()} == {
        name: [name] for name in FLAGS
    }
    assert failed_checks([*sound, Measurement("identity_residual", 0.2, 0.1)], 8, False, 5e-3) == []


def test_repeated_real_points_do_not_explain_their_own_residuals(make):
    data, ratios = make("gaussian(dim=16)"), []
    for seed in range(8):
        x1 = draw_rows(data.target(100, stream(seed)), 4096, stream(seed)).view(16, 256, 16)
        x0 = data.source(4096, stream("source", seed)).view_as(x1)
        variance, loss, *_ = target_variance(data.ideal_field(), x0, x1, exact=False)
        ratios.append(variance.value / loss.value)
    assert sum(ratios) / 8 == pytest.approx(1, abs=0.015)


def test_a_diagnostic_cannot_pose_as_a_built_in_metric(run_here):
    class Noisy(rb.Method):
        def pair(self, x0, x1, ctx):
            for name in ("coupling_cost", "straightness", "mine"):
                ctx.record(name, -1)
            return x0, x1

    row = means(run_here(methods=Noisy).metrics).iloc[0]
    assert set(row.index[row == -1]) == {"noisy_coupling_cost", "noisy_straightness", "mine"}


@pytest.mark.parametrize("device", ["cpu", *["cuda"] * torch.cuda.is_available()])
def test_equal_rows_are_found_exactly_and_near_ones_are_not(device):
    rows = torch.randn(100, 129, generator=stream(0))
    repeated = _unshared(torch.stack([rows, rows.flip(0)]).to(device))
    assert (repeated[0] + repeated[1].flip(0) == 2).all()
    assert set(repeated.flatten().tolist()) == {0, 2}
    # No sum of floats could tell these apart.
    near = rows.clone().index_fill_(1, torch.tensor([0]), 1e-30)
    assert (
        _unshared(torch.stack([near, near.index_fill(1, torch.tensor([0]), 2e-30)]).to(device)) == 1
    ).all()
