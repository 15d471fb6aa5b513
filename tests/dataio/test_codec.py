"""Kinds, robust scales and the way back to the user's values."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

from reflowbench.dataio.codec import Codec
from reflowbench.dataio.prepare import prepare

N = 2000
KINDS = {
    "modes": "positive",
    "signed": "real",
    "student": "real",
    "income": "positive",
    "age": "whole",
    "flag": "binary",
    "reads": "count",
    "rain": "spike",
    "profit": "spike",
    "grade": "bounded",
}
seeds = pytest.mark.parametrize("seed", range(4))


def survey(seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "modes": rng.normal(rng.choice([7, 13], N), 0.4),
            "signed": rng.normal(0, 50, N),
            "student": rng.standard_t(2, N),
            "income": rng.lognormal(0, 1.5, N),
            "age": rng.integers(18, 90, N),
            "flag": rng.binomial(1, 0.15, N),
            "reads": rng.negative_binomial(0.15, 0.025, N),
            "rain": rng.exponential(size=N) * rng.binomial(1, 0.4, N),
            "profit": rng.normal(size=N) * rng.binomial(1, 0.7, N),
            "grade": rng.integers(1, 6, N),
        }
    ).astype(float)


@seeds
@pytest.mark.parametrize("standardise", [True, False])
def test_the_parts_decode_to_the_original_rows(seed, standardise):
    data = survey(seed)
    got = prepare(data, standardise=standardise)
    codec = Codec.from_dict(json.loads(json.dumps(got.codec.to_dict(), allow_nan=False)))
    assert dict(zip(codec.columns, codec.kinds, strict=True)) == KINDS
    back = pd.DataFrame(codec.decode(np.vstack(got.target)), columns=codec.columns)
    back, data = back.sort_values("student"), data.sort_values("student")
    np.testing.assert_allclose(back, data, rtol=1e-5, atol=1e-5)
    exact = ["age", "flag", "reads", "grade"]
    np.testing.assert_array_equal(back[exact], data[exact])
    np.testing.assert_array_equal(back == 0, data == 0)


@seeds
def test_blurred_points_decode_to_valid_values_with_the_right_share_of_zeros(seed):
    data = survey(seed)
    got = prepare(data)
    x = np.vstack(got.target) + np.random.default_rng(seed).normal(0, 0.15, data.shape)
    samples = pd.DataFrame(got.codec.decode(x), columns=got.codec.columns)
    assert abs((samples == 0).mean() - (data == 0).mean()).max() < 0.025
    assert (samples[["age", "reads"]] % 1 == 0).all(axis=None)
    assert (samples[["income", "modes"]] > 0).all(axis=None)
    assert (samples[["reads", "rain"]] >= 0).all(axis=None)
    assert set(samples.flag) == {0, 1}
    assert set(samples.grade) == {1, 2, 3, 4, 5}
    np.testing.assert_allclose(got.codec.snap(x), got.codec.encode(samples), atol=1e-5)
    np.testing.assert_array_equal(got.codec.snap(x)[:, 1], x[:, 1].astype(np.float32))
    assert (got.codec.decode(x, exact=False)[:, 4] % 1 != 0).all()


def test_ordinary_columns_stay_affine():
    data = survey(0)
    x = prepare(data).codec.encode(data)
    for j in (0, 1, 4, 5, 9):
        assert np.corrcoef(x[:, j], data.iloc[:, j])[0, 1] > 1 - 1e-9


@seeds
@pytest.mark.parametrize(("stray", "cells"), [(99999, 1), (-7654, 200), (1e30, 10)])
def test_far_values_leave_the_bulk_alone(seed, stray, cells):
    clean = survey(seed)
    dirty = clean.to_numpy(copy=True)
    dirty.flat[np.random.default_rng(seed).choice(dirty.size, cells, replace=False)] = stray
    got = prepare(pd.DataFrame(dirty, columns=clean.columns))
    assert got.codec.kinds == tuple(KINDS.values())
    shift = abs(got.codec.encode(clean) - prepare(clean).codec.encode(clean))
    light_tails = [0, 1, 4, 5, 7, 8, 9]
    assert shift[:, light_tails].mean(axis=0).max() < 0.03
    assert shift.mean(axis=0).max() < 0.1
    assert abs(got.target.train).max() < 16.5
    back = got.codec.decode(got.target.train)
    assert np.isclose(back, stray, rtol=1e-4).sum() == (abs(back) > 7000).sum()


def test_far_values_are_compressed_in_own_units_too():
    data = survey(0)[["modes"]]
    data.iloc[:5] = 87654
    got = prepare(data, standardise=False)
    x = got.codec.encode(data)
    np.testing.assert_allclose(x[5:], data[5:], rtol=1e-6)
    assert x.max() < 10 + 16 * 3.1
    np.testing.assert_allclose(got.codec.decode(x), data, rtol=1e-4)


def test_held_out_rows_set_nothing():
    data = survey(0)
    got = prepare(data)
    held = np.isin(data.signed.round(3), got.codec.decode(got.target.heldout)[:, 1].round(3))
    for row in np.flatnonzero(held)[:5]:
        changed = data.copy()
        changed.loc[row, "grade"] = 99999
        assert prepare(changed).codec.to_dict() == got.codec.to_dict()


@seeds
def test_a_distant_minority_is_data(seed):
    rng = np.random.default_rng(seed)
    data = rng.normal(size=(N, 1)) + 500 * (np.arange(N) < 0.04 * N)[:, None]
    got = prepare(data)
    assert np.corrcoef(got.codec.encode(data)[:, 0], data[:, 0])[0, 1] > 1 - 1e-9
    assert not any("far from" in note for note in got.notes)


def test_decoding_neither_explodes_nor_hides_a_divergence():
    data = survey(0)
    got = prepare(data)
    beyond = got.codec.decode(got.target.train.max(axis=0) + 0.5)
    assert (beyond < 3 * data.max()).all()
    huge = np.full((2, 10), [[3e38], [-3e38]], np.float32)
    assert np.isfinite(got.codec.decode(huge)).all()
    assert np.isnan(got.codec.decode(np.full(10, np.inf))).all()


def test_kinds_can_be_overruled():
    codec = prepare(survey(0), kinds="*=real, flag=binary").codec
    assert codec.kinds == ("real",) * 5 + ("binary",) + ("real",) * 4
    assert codec.decode(np.full(10, -5.0))[4] < 0


def test_digits_keep_their_range_and_their_border_stays_small():
    pixels = load_digits().data
    got = prepare(load_digits(as_frame=True).frame)
    assert set(got.codec.kinds) == {"bounded", "constant"}
    x, kept = np.vstack(got.target), pixels[:, got.codec.varying]
    assert abs(x).max() < 6
    assert x[:, (kept > 0).mean(axis=0) < 0.01].std(axis=0).max() < 0.2
    samples = got.codec.decode(x + np.random.default_rng(0).normal(0, 0.15, x.shape))
    assert set(samples.ravel()) == set(range(17))
    assert abs((samples == 0).mean(axis=0) - (pixels == 0).mean(axis=0)).max() < 0.05


def test_an_affine_codec():
    codec = Codec.affine([1, 2, 3, 4], [2, 2, 0, 4], "abcd", (2, 2), "Units.", classes=["x", "y"])
    codec = Codec.from_dict(json.loads(json.dumps(codec.to_dict())))
    np.testing.assert_array_equal(codec.decode([[0, 1, 100]]), [[[1, 4], [3, 404]]])
    np.testing.assert_array_equal(codec.encode([[1, 4], [3, 404]]), [0, 1, 100])
    assert codec.encode_condition(["y", "x", "y"]).tolist() == [1, 0, 1]
    vector = Codec.affine(0, 1, "ab", (2,), "Units.", condition_width=2)
    assert vector.encode_condition("1.5,2").tolist() == [[1.5, 2]]
