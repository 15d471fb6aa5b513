"""The network for tables and conditions, against laws that are known."""

import numpy as np
import pandas as pd
import pytest
import torch

import reflowbench as rb
from reflowbench.core.ode import clustered_times, end_point
from reflowbench.core.randomness import stream
from reflowbench.estimators.draw import Draw
from reflowbench.evaluation.paths import converge
from reflowbench.networks._categories import FIRST_WEIGHT, LATER_WEIGHT
from reflowbench.plugins.network import Examples

CPU = torch.device("cpu")
SHARES = {"a": 0.6, "b": 0.3, "c": 0.1}


def linked():
    """The sign of x gives away whether the label is a."""
    rng = np.random.default_rng(0)
    label = rng.choice(list(SHARES), 3000, p=list(SHARES.values()))
    return rb.data(pd.DataFrame({"label": label, "x": rng.normal(4 - 8 * (label == "a"))}))


def solved(flow, x0, condition=None):
    return end_point(flow.field(condition), x0, "midpoint", clustered_times(12))


def test_untrained_it_draws_a_category_exactly_and_the_solve_converges(stage):
    own = stage("mean_flow", data := linked(), network="tabular")
    model, rng = own.model().requires_grad_(False), stream(0)
    x0, x1 = data.source(8000, rng), data.target(8000, rng)
    own.network.fit(model.module, Examples(data.source, data.target, x0, x1, 0, rng))
    solve = converge(model, x0[:1000], 1, 0.003)
    assert solve.change <= 0.003
    shares = solve.fine.end[:, :3].argmax(1).bincount() / 1000
    assert shares.tolist() == pytest.approx(list(SHARES.values()), abs=0.05)
    for t, step in ((1.0, 0.0), (0.0, 1.0), (0.999, 0.001)):
        assert model(30 * x0[:99], t, step).isfinite().all()


@pytest.mark.parametrize(
    "method", ["distil", pytest.param("shortcut(base=exact_ot)", marks=pytest.mark.slow)]
)
def test_one_step_gives_categories_with_their_numbers(method, stage, trained):
    own = stage(method, data := linked(), steps=400, network="tabular", optimiser="muon")
    flow = own.flow(trained(own), CPU)
    x1 = flow.sample(Draw(data.source(2000, stream(0))), flow.chosen(1))[0].points
    label, x = data.restore(x1).T
    assert (label.long().bincount() / 2000).tolist() == pytest.approx([*SHARES.values()], abs=0.07)
    assert ((label == 0) == (x < 0)).float().mean() > 0.9


@pytest.mark.slow
def test_a_posterior_given_a_count_with_a_long_tail(stage, trained):
    rng = np.random.default_rng(0)
    theta = rng.normal(2, 3, 4000)
    data = rb.data(pd.DataFrame({"theta": theta, "n": rng.poisson(np.exp(theta))}), condition="n")
    own = stage("independent", data, steps=500, network=data.default_network(), optimiser="muon")
    given = torch.from_numpy(data.codec().condition.encode([[10.0]])).expand(2000, -1)
    samples = data.restore(solved(own.flow(trained(own), CPU), data.source(2000, stream(0)), given))
    grid = np.linspace(-2, 6, 2000)
    weights = np.exp(10 * grid - np.exp(grid) - (grid - 2) ** 2 / 18)
    mean = np.average(grid, weights=weights)
    sd = np.average((grid - mean) ** 2, weights=weights) ** 0.5
    assert [samples.mean(), samples.std()] == pytest.approx([mean, sd], abs=0.12)


def prices():
    """Neighbouring prices belong to different shops, and a fifth of them are not round."""
    rng = np.random.default_rng(0)
    price = rng.integers(24, size=6000)
    loose = rng.uniform(0, 1, 6000).round(6) * (rng.random(6000) < 0.2)
    columns = {"shop": np.array(["a", "b"])[price % 2], "price": price + loose}
    return rb.data(pd.DataFrame(columns | {"weight": rng.normal(size=6000).round(3)}))


def test_only_a_column_with_many_ties_has_spikes_and_only_from_noise():
    assert prices().spikes() == ((2, 24),)
    assert (
        rb.data(pd.DataFrame({"n": np.arange(200) % 40, "m": np.arange(200) % 41})).spikes() == ()
    )
    counts = pd.DataFrame({"n": np.arange(600) % 5})
    assert (rb.data(counts).spikes(), rb.data(counts, counts).spikes()) == (((0, 5),), ())


def test_untrained_it_lands_on_spikes_in_their_shares(stage):
    shares = [0.7, 0.02, 0.25, 0.03]
    data = rb.data(pd.DataFrame({"n": np.random.default_rng(0).choice(4, 9000, p=shares)}))
    own = stage("mean_flow", data, network="tabular")
    model, rng = own.model().requires_grad_(False), stream(0)
    x0, x1 = data.source(8000, rng), data.target(8000, rng)
    own.network.fit(model.module, Examples(data.source, data.target, x0, x1, 0, rng))
    x = end_point(model, x0, "midpoint", clustered_times(24))
    found = data.restore(x)[:, 0].long().bincount() / len(x)
    assert found.tolist() == pytest.approx(shares, abs=0.02)
    assert ((x - x1.unique()).abs().amin(1) < 0.02).float().mean() > 0.95
    for t, step in ((1.0, 0.0), (0.0, 1.0), (0.999, 0.001)):
        assert model(30 * x0[:99], t, step).isfinite().all()


@pytest.mark.slow
def test_a_category_picks_among_neighbouring_spikes(stage, trained):
    own = stage("independent", data := prices(), steps=1000, network="tabular", optimiser="muon")
    x1 = solved(own.flow(trained(own), CPU), data.source(3000, stream(0)))
    shop, price, _ = data.restore(x1).T
    whole = price == price.round()
    assert whole.float().mean() == pytest.approx(0.8, abs=0.15)
    assert (price % 2 == shop)[whole].float().mean() > 0.85


def test_it_is_the_default_for_tables_alone():
    values = np.random.default_rng(0).normal(size=(100, 2))
    given = (values, pd.DataFrame(values, columns=["a", "b"]))
    assert [rb.data(x).default_network() for x in given] == ["preconditioned", "tabular"]


def test_wide_data_keep_all_axes_where_their_rows_suffice():
    values = np.random.default_rng(0).normal(size=(5000, 770)).astype(np.float32)
    found = [rb.data(values[:rows]).default_network() for rows in (500, 5000)]
    assert found == ["tabular(axes=64)", "preconditioned"]


def factors(dim, rows):
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(rows, 3)) * [3, 2, 1]
    values = hidden @ rng.normal(size=(3, dim)) + rng.normal(size=(rows, dim))
    return pd.DataFrame(values).add_prefix("gene")


@pytest.mark.parametrize(("dim", "network"), [(200, "tabular"), (800, "tabular(axes=64)")])
def test_a_table_of_hundreds_of_columns_takes_a_step_from_its_gaussian(
    dim, network, stage, trained
):
    data = rb.data(frame := factors(dim, 1200))
    assert data.default_network() == network
    own = stage("independent", data, steps=1, network=network, optimiser="muon")
    samples = data.restore(solved(own.flow(trained(own), CPU), data.source(1500, stream(0))))
    ours, theirs = (np.linalg.svdvals(np.cov(np.asarray(x).T)) for x in (samples, frame))
    assert [*ours[:3], ours.sum()] == pytest.approx([*theirs[:3], theirs.sum()], rel=0.15)


def test_each_of_very_many_columns_of_counts_keeps_its_zeros(stage, trained):
    counts = pd.DataFrame(np.random.default_rng(0).poisson(0.15, (1000, 150))).add_prefix("gene")
    own = stage("independent", data := rb.data(counts), steps=10, network="tabular(axes=8)")
    samples = data.restore(solved(own.flow(trained(own), CPU), data.source(300, stream(0))))
    assert (samples == 0).float().mean() == pytest.approx(np.exp(-0.15), abs=0.025)


def test_training_weighs_categories_less_but_has_the_same_velocity_and_derivative(stage):
    model = stage(dataset=linked(), network="tabular").model().module
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.1, generator=stream(0))
    model.dropout, x, t = 0, torch.randn(9, 4, generator=stream(1)), torch.full((9, 1), 0.3)

    def observed(training):
        model.train(training)
        along = torch.func.jvp(lambda x: model(x, t), (x,), (torch.ones_like(x),))
        stacked = torch.vmap(model)(x[None], t[None])[0]
        ends = stacked[:, 0].sum(), stacked[:, 3].sum()
        return along, [torch.autograd.grad(y, model.first.bias, retain_graph=True)[0] for y in ends]

    (ours, (label, number)), (plain, gradients) = observed(True), observed(False)
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close([label / (FIRST_WEIGHT + 0.3 * LATER_WEIGHT), number], gradients)


@pytest.mark.slow
def test_a_peak_too_fine_for_the_score_is_not_lost_to_an_early_snapshot(run_here):
    out = run_here(datasets="gaussian_mixture", steps=2000).out
    offsets = rb.sample(out, 4000, nfe=32, condition=[3, -2]) - [3, -2]
    # Half of the posterior has sd 0.1, and the other half sd 1.
    within = 1 - (np.exp(-(0.3**2) / 2) + np.exp(-(3**2) / 2)) / 2
    assert (np.hypot(*offsets.T) < 0.3).mean() == pytest.approx(within, abs=0.15)
