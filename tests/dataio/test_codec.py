"""The way from a table's values to points and back. A perfect flow is a blur of the points."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from sklearn.datasets import load_digits

from reflowbench.dataio.codec import Codec
from reflowbench.dataio.prepare import prepare

N = 4000
spaces = pytest.mark.parametrize("space", ["ranks", "distances"])


def survey(seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "signed": rng.normal(0, 50, N),
            "income": rng.lognormal(10, 1.5, N).round(),
            "hours": np.where(rng.random(N) < 0.47, 40, rng.integers(1, 80, N)),
            "term": rng.choice([12, 36, 60], N),
            "day": rng.integers(1, 32, N),
            "weight": rng.normal(1.5, 0.3, N).round(2),
            "grams": 25 * rng.integers(100, 260, N),
            "rain": rng.exponential(size=N) * rng.binomial(1, 0.4, N),
            "age": np.where(rng.random(N) < 0.2, np.nan, rng.integers(18, 90, N)),
        }
    )


def sampled(data, blur=0.05, **options):
    got = prepare(data, **options)
    x = np.tile(got.target.train, (5, 1))
    codec = Codec.from_dict(json.loads(json.dumps(got.codec.to_dict())))
    return codec.frame(codec.decode(x + np.random.default_rng(0).normal(0, blur, x.shape)))


@spaces
def test_training_rows_come_back(space):
    data = survey()
    got = prepare(data, space=space)
    back = pd.DataFrame(got.codec.decode(got.target.train), columns=data.columns)
    rows = abs(back["signed"].to_numpy()[:, None] - data["signed"].to_numpy()).argmin(axis=1)
    np.testing.assert_allclose(back, data.iloc[rows], rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(got.codec.snap(got.target.train), got.target.train, atol=1e-4)


@spaces
def test_any_row_can_be_encoded_and_decoded_loosely(space):
    codec, rows = prepare(survey(), space=space).codec, 1.5 * survey(1)
    back = codec.decode(codec.encode(rows), exact=False)
    np.testing.assert_allclose(back[:, :2], rows.iloc[:, :2], rtol=1e-4, atol=1e-3)


def test_spikes_ranges_precision_and_gaps_are_the_datas():
    data, samples = survey(), sampled(survey())
    assert (samples["hours"] == 40).mean() == pytest.approx(0.47, abs=0.03)
    assert (samples["rain"] == 0).mean() == pytest.approx(0.6, abs=0.02)
    assert samples["age"].isna().mean() == pytest.approx(0.2, abs=0.02)
    assert (set(samples["term"]), set(samples["day"])) == ({12, 36, 60}, set(range(1, 32)))
    assert samples["weight"].equals(samples["weight"].round(2))
    assert not (samples["grams"] % 25).any()
    assert (samples.min() >= data.min()).all()
    assert (samples.max() <= data.max()).all()


def test_a_long_tail_is_the_datas_and_gives_no_row_away():
    incomes = np.random.default_rng(0).lognormal(10, 1.5, N).round(2)
    codec = prepare(pd.DataFrame({"income": incomes})).codec
    samples = codec.decode(np.random.default_rng(1).normal(size=(200_000, 1)))[:, 0]
    assert samples.mean() == pytest.approx(incomes.mean(), rel=0.08)
    assert not np.isin(np.sort(incomes)[-10:], samples).any()


@spaces
@pytest.mark.parametrize(
    ("far", "sd", "share"), [(100, 1, 0.015), (9.96921e36, 0, 0.08), (-9999, 0, 0.03)]
)
def test_far_values_keep_their_share_and_leave_the_bulk_alone(space, far, sd, share):
    rng = np.random.default_rng(0)
    values = np.where(np.arange(N) < share * N, rng.normal(far, sd, N), rng.normal(size=N))
    assert sum(map(len, prepare(values, space=space).target)) == N
    samples = sampled(values, space=space)["c1"]
    assert np.isclose(samples, far, atol=5).mean() == pytest.approx(share, rel=0.3)
    bulk = samples[abs(samples) < 5]
    assert [len(bulk) / len(samples), bulk.std()] == pytest.approx([1 - share, 1], abs=0.04)


def test_no_row_is_left_out_for_a_value_that_looks_like_a_code():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"fee": rng.choice([0, 999], N), "x": rng.normal(size=N)})
    data["price"] = rng.choice([9.99, 19.99, 99.99, 999.99], N)
    assert sum(map(len, prepare(data).target)) == N
    samples = sampled(data)
    assert (set(samples["fee"]), set(samples["price"])) == ({0, 999}, set(data["price"]))


def test_arrays_and_flows_between_data_keep_their_distances_unless_told_otherwise():
    values = np.random.default_rng(0).uniform(size=(400, 4)) ** 3
    frame = pd.DataFrame(values, columns=list("abcd"))

    def is_affine(*data, **options):
        x = prepare(*data, **options).codec.encode(values)
        return np.corrcoef(x[:, 0], values[:, 0])[0, 1] > 1 - 1e-9

    assert [is_affine(values), is_affine(frame, frame), is_affine(frame)] == [True, True, False]
    assert is_affine(frame, space="distances")
    assert not is_affine(values, space="ranks")
    assert not is_affine(frame, frame, space="ranks")
    assert "ranks" in prepare(frame).codec.units


def test_digits_keep_their_range_and_their_border_stays_small():
    pixels = load_digits().data
    x, samples = prepare(pixels).codec.encode(pixels), sampled(pixels, blur=0.2)
    assert np.corrcoef(pdist(x[:300]), pdist(pixels[:300]))[0, 1] > 0.85
    assert set(samples.to_numpy().ravel()) == set(range(17))


@pytest.mark.parametrize("standardise", [True, False])
def test_a_stray_cell_sets_no_scale(standardise):
    clean = np.random.default_rng(0).normal(10, 3, (N, 2))
    dirty = clean.copy()
    dirty[:5, 0] = 87654
    ours, theirs = (prepare(x, standardise=standardise) for x in (dirty, clean))
    np.testing.assert_allclose(ours.codec.encode(clean), theirs.codec.encode(clean), atol=0.05)
    assert abs(ours.target.train).max() < 60
    assert any("far values" in note and "c1" in note for note in ours.notes)


def test_features_of_a_window_keep_their_own_scales():
    windows = np.random.default_rng(0).normal([20, 1e6], [1.4, 1e5], (1000, 12, 2))
    got = prepare(windows)
    x = got.target.train[:].numpy() + np.random.default_rng(1).normal(0, 0.1, (650, 24))
    first = got.codec.decode(x)[..., 0]
    assert [first.mean(), first.std()] == pytest.approx([20, 1.4], abs=0.05)


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y %H:%M", "%Y%m%d", None])
def test_dates_come_back_as_they_were_written(form):
    days = pd.Timestamp("2021-03-01") + pd.to_timedelta(np.arange(300) ** 2 % 701, "D")
    data = pd.DataFrame({"seen": days.strftime(form) if form else days, "x": np.arange(300) / 7})
    samples = sampled(data)["seen"]
    assert (samples.dtype.kind == "M") == (form is None)
    samples = pd.to_datetime(samples, format=form)
    assert samples.between(days.min(), days.max()).all()
    assert (samples == samples.dt.normalize()).all()
    assert abs(samples.mean() - days.mean()).days < 30


@pytest.mark.parametrize("every", ["MS", "ME", "QS", "W"])
@pytest.mark.parametrize("form", ["%d %b %Y", None])
def test_dates_keep_their_place_in_the_calendar(every, form):
    days = pd.date_range("1961-01-01", periods=200, freq=every)
    given = pd.Series(days.strftime(form) if form else days).mask(np.arange(200) % 9 == 0)
    samples = sampled(pd.DataFrame({"seen": given, "x": np.arange(200) / 7}))["seen"]
    assert samples.isna().mean() == pytest.approx(1 / 9, abs=0.06)
    assert pd.to_datetime(samples.dropna(), format=form).isin(days).all()
    assert samples.nunique() > 150


def test_durations_and_times_with_a_zone_come_back():
    waits = pd.to_timedelta(np.arange(300) ** 2 % 701, "D")
    data = pd.DataFrame({"wait": waits, "at": pd.Timestamp("2021-03-01", tz="Asia/Tokyo") + waits})
    samples = sampled(data, blur=0)
    assert samples["wait"].isin(waits).all()
    assert (samples["at"] - samples["wait"] == data["at"][0]).all()


def test_a_value_that_a_row_or_two_hold_among_gaps_is_never_sampled():
    data = pd.DataFrame({"x": np.arange(300) / 7})
    for row in range(0, 300, 60):
        assert sampled(data.assign(bonus=pd.Series({row: 1234.5})))["bonus"].isna().all()


def test_a_label_that_a_row_or_two_hold_is_never_sampled():
    towns = ["Ayr"] * 150 + ["Bath"] * 100 + [None] * 46 + ["Crail"] * 2 + ["Diss", "Ely"]
    samples = sampled(pd.DataFrame({"town": towns, "x": np.arange(300) / 7}), blur=1)["town"]
    assert set(samples.dropna()) == {"Ayr", "Bath"}
    assert samples.isna().any()


@spaces
def test_held_out_rows_set_nothing(space):
    data = survey()
    got = prepare(data, space=space)
    held = got.codec.decode(got.target.heldout, exact=False)[0, 0]
    data.loc[abs(data["signed"] - held).idxmin(), "day"] = 99999
    assert prepare(data, space=space).codec.to_dict() == got.codec.to_dict()


@spaces
def test_decoding_neither_explodes_nor_hides_a_divergence(space):
    codec = prepare(survey().drop(columns="age"), space=space).codec
    assert np.isfinite(codec.decode(np.full((2, 8), [[3e38], [-3e38]], np.float32))).all()
    diverged = np.full((1, 8), np.inf, np.float32)
    assert np.isnan(codec.decode(diverged)).all()
    assert not np.isfinite(codec.snap(diverged)).any()


def test_an_affine_codec():
    codec = Codec.affine([1, 2, 3, 4], [2, 2, 0, 4], "abcd", (2, 2), "Units.")
    codec = Codec.from_dict(json.loads(json.dumps(codec.to_dict())))
    np.testing.assert_array_equal(codec.decode([[0, 1, 100]]), [[[1, 4], [3, 404]]])
    np.testing.assert_array_equal(codec.encode([[1, 4], [3, 404]]), [0, 1, 100])


@spaces
def test_snapping_is_the_way_to_the_values_and_back_but_for_fine_rounding(space):
    got = prepare(survey(), space=space)
    x = got.target.train + np.random.default_rng(0).normal(0, 0.3, got.target.train.shape)
    x, codec = x.astype(np.float32), got.codec
    misses = abs(codec.snap(x) - codec.encode(codec.decode(x)))
    assert misses.mean(axis=0).max() < 0.003 < abs(codec.snap(x) - x).mean()
