"""Awkward tables through a trained flow, as a user meets them."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.spatial.distance import cdist
from sklearn.datasets import load_wine

import reflowbench as rb

N = 4000
pytestmark = pytest.mark.slow


def test_each_awkward_column_comes_back_as_it_is(run_here, tmp_path):
    rng = np.random.default_rng(0)
    rare = np.arange(N) < 0.045 * N
    data = pd.DataFrame(
        {
            "kind": np.where(rare, "rare", "usual"),
            "test": np.where(rare, np.nan, rng.normal(size=N)),
            "age": np.where(rng.random(N) < 0.2, np.nan, rng.integers(18, 90, N)),
            "hours": np.where(rng.random(N) < 0.47, 40, rng.integers(1, 40, N)),
            "term": rng.choice([12, 36, 60], N),
            "far": rng.normal(100 * (rng.permutation(N) < 0.015 * N)),
            "income": rng.lognormal(10, 1, N).round(2),
            "filled": np.where(rng.random(N) < 0.08, 9.96921e36, rng.normal(500, 90, N)),
            "fee": rng.choice([0, 999], N, p=[0.63, 0.37]),
        }
    )
    data.assign(remark=[f"seen on visit {i}" for i in range(N)]).to_csv(
        path := tmp_path / "d.csv.bz2", index=False
    )
    out = run_here(datasets=rb.data(path), steps=1000).out
    made = rb.sample(out, 10_000, nfe=64)

    def shares(x):
        of_rare = x["test"][x["kind"] == "rare"].isna()
        common = x["age"].isna(), x["hours"] == 40, x["term"] == 36, x["fee"] == 999, of_rare
        seldom = x["kind"] == "rare", x["far"].between(95, 105), x["filled"] == 9.96921e36
        return [[own.mean() for own in part] for part in (common, seldom)]

    assert list(made) == list(data)
    assert shares(made)[0] == pytest.approx(shares(data)[0], abs=0.05)
    assert shares(made)[1] == pytest.approx(shares(data)[1], rel=0.35)
    assert made["income"].mean() == pytest.approx(data["income"].mean(), rel=0.1)
    bulk = made["filled"][made["filled"].between(0, 1000)]
    assert [bulk.mean(), bulk.std()] == pytest.approx([500, 90], abs=10)
    assert made["filled"].between(1000, 9e36).mean() < 0.002
    assert not made["income"].isin(data["income"].nlargest(10)).any()


def test_every_built_in_method_trains_on_a_table_with_labels_and_gaps(run_here):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"kind": rng.choice(["a", "b", "c"], 600), "x": rng.normal(size=600)})
    data["y"] = data["x"].mask(data["kind"] == "a")
    methods = ["independent", "exact_ot", "sinkhorn", "sliced", "stable", "loom", "semidiscrete"]
    methods += ["reflow", "distil", "shortcut", "mean_flow", "w_flow"]
    out = run_here(datasets=rb.data(data), methods=methods, steps=30).out
    for method in methods:
        made = rb.sample(out, 300, method=method, nfe=4)
        assert set(made["kind"]) == {"a", "b", "c"}, method
        assert 0 < made["y"].isna().mean() < 1, method


def test_a_long_run_on_a_small_table_keeps_its_distance_from_the_training_rows(run_here):
    rows = load_wine(as_frame=True).data.iloc[:, :6]
    data = rb.data(rows)
    made = rb.sample(run_here(datasets=data, steps=600).out, 1000, nfe=32)
    split, variances = data.splits[1], rows.var().to_numpy()
    train, unseen = (
        data.restore(split.train),
        data.restore(torch.cat([split.validation, split.heldout])),
    )
    ours, theirs = (
        np.median(cdist(x, train, "seuclidean", V=variances).min(1)) for x in (made, unseen)
    )
    assert ours / theirs > 0.8
