"""Which columns and rows are trained on."""

import numpy as np
import pandas as pd
import pytest

from reflowbench.dataio.prepare import prepare
from reflowbench.errors import InputError

N = 240
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.normal(size=(N, 3)), columns=["a", "b", "c"])
PIXELS = pd.DataFrame(RNG.integers(0, 17, (N, 8))).add_prefix("pixel")
TIMES = np.arange(N) // 60

NOT_FEATURES = {
    "n": np.arange(1, N + 1),
    "restarted": np.arange(N) % 60,
    "shuffled": RNG.permutation(3 * N)[:N],
    "patientID": RNG.integers(10**6, 10**7, N),
    "Unnamed: 0": RNG.integers(0, N, N),
    "samples": TIMES,
    "target": TIMES,
    "cell_type": TIMES,
    "time_h": TIMES / 2,
    "y": TIMES,
    "label": TIMES,
}


@pytest.mark.parametrize("frame", [FRAME, PIXELS], ids=["continuous", "pixels"])
@pytest.mark.parametrize("name", NOT_FEATURES)
def test_ids_and_labels_are_left_out_unless_asked_for(frame, name):
    data = frame.assign(**{name: NOT_FEATURES[name]})
    got = prepare(data)
    assert got.codec.columns == tuple(frame)
    assert any(f"set columns to '*,{name}'" in note for note in got.notes)
    assert prepare(data, columns=f"*,{name}").codec.columns == tuple(data)


def test_text_dates_and_flags_are_left_out():
    hashes = [f"{value:08x}" for value in np.random.default_rng(1).integers(0, 2**32, N)]
    data = FRAME.assign(key=hashes, seen=pd.date_range("2020-01-01", periods=N), ok=TIMES > 1)
    got = prepare(data)
    assert got.codec.columns == ("a", "b", "c")
    assert sum("(text, such as" in note for note in got.notes) == 3


FEATURES = {
    "NO": RNG.integers(0, 300, N),
    "heat_index": RNG.integers(70, 110, N),
    "cups_per_day": RNG.poisson(2, N),
    "sick_days": RNG.poisson(2, N),
    "bedrooms": RNG.integers(1, 6, N),
    "male": RNG.integers(0, 2, N),
    "time": RNG.normal(size=N),
    "target": RNG.normal(size=N),
}


@pytest.mark.parametrize("name", FEATURES)
def test_a_name_alone_drops_no_feature(name):
    assert prepare(FRAME.assign(**{name: FEATURES[name]})).codec.columns == ("a", "b", "c", name)


def test_ages_first_in_a_table_without_names_stay():
    ages = np.random.default_rng(1).integers(18, 90, N)
    assert prepare(np.column_stack([ages, FRAME])).codec.kinds == ("whole", "real", "real", "real")


@pytest.mark.parametrize(
    "cells",
    [
        pd.date_range("2021-12-16", periods=N).strftime("%d.%m.%Y"),
        pd.date_range("2021-05-25", periods=N).strftime("%d-%b"),
        pd.date_range("2021-05-25", periods=N).strftime("%d %b"),
        pd.date_range("2021-05-25", periods=N, freq="min").strftime("%H:%M"),
        ["ctrl", "10uM"] * (N // 2),
        ["1A", "2B"] * (N // 2),
        ["NA"] * N,
        ["x" * 140_000] + ["y"] * (N - 1),
    ],
    ids=lambda cells: cells[0][:10],
)
def test_dates_and_labels_with_digits_are_left_out(tmp_path, cells):
    FRAME.assign(extra=cells).to_csv(tmp_path / "d.csv", index=False)
    got = prepare(tmp_path / "d.csv")
    assert got.codec.columns == ("a", "b", "c")
    assert any("left out extra" in note for note in got.notes)


def test_a_name_in_an_option_may_hold_a_comma():
    data = FRAME.rename(columns={"b": "mass, kg"})
    assert prepare(data, drop="mass, kg").codec.columns == ("a", "c")
    assert prepare(data, columns="c,mass, kg").codec.columns == ("c", "mass, kg")
    assert prepare(abs(data), kinds="mass, kg=real, a=real").codec.kinds[1:] == ("real", "positive")


def test_a_column_that_only_tells_two_files_apart_is_left_out():
    got = prepare(FRAME.assign(k=3), FRAME.assign(k=0))
    assert got.codec.columns == ("a", "b", "c")
    assert got.source.train.shape == (156, 3)


def test_measurements_stay():
    rng = np.random.default_rng(1)
    data = FRAME.assign(reads=rng.integers(0, 10**6, N), reaction_time=rng.random(N))
    assert prepare(data).codec.columns == tuple(data)
    assert prepare(PIXELS.to_numpy()).codec.shape == (8,)


def test_a_filtered_index_among_headerless_pixels_is_left_out():
    index = np.random.default_rng(1).choice(10**5, N, replace=False)
    assert prepare(np.column_stack([index, PIXELS])).codec.columns == tuple(
        f"c{j}" for j in range(2, 10)
    )


def test_a_sparse_rising_index_is_left_out_whatever_its_name():
    data = pd.concat([pd.Series(np.arange(N) ** 2, name="X"), PIXELS], axis=1)
    assert prepare(data).codec.columns == tuple(PIXELS)


def test_classes_appended_to_headerless_counts_are_left_out():
    counts = np.random.default_rng(1).poisson(2, (N, 30))
    assert prepare(counts).codec.shape == (30,)
    assert prepare(np.column_stack([counts, TIMES])).codec.columns == prepare(counts).codec.columns


def test_a_stray_word_among_zeros_and_ones_is_an_error():
    with pytest.raises(InputError, match=r"row 240 .*column flag: 'yes'"):
        prepare(FRAME.assign(flag=["0", "1"] * 119 + ["0", "yes"]))


def test_columns_and_drop():
    assert prepare(FRAME, columns="c, a").codec.columns == ("c", "a")
    assert prepare(FRAME.assign(b=np.nan), drop="b").codec.columns == ("a", "c")


@pytest.mark.parametrize("value", [3, 3.0, "3", "3.0"])
@pytest.mark.parametrize("dtype", [int, float, str])
def test_by_picks_rows(value, dtype):
    data = FRAME.assign(step=TIMES.astype(dtype))
    data.loc[70, "a"] = np.nan  # in a row that is not picked
    got = prepare(data, by="step", target_value=value, source_value=0)
    for rows, parts in [
        (FRAME[180:], got.target),
        (FRAME[:60], got.source),
    ]:
        restored = got.codec.decode(np.vstack(parts))
        np.testing.assert_allclose(np.sort(restored, axis=0), np.sort(rows, axis=0), atol=1e-6)


def test_source_columns_are_matched_by_name_or_else_by_position():
    for source in (FRAME[["c", "a", "b"]], FRAME.to_numpy()):
        got = prepare(FRAME, source)
        np.testing.assert_array_equal(got.source.train, got.target.train)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "step", "target_value": 7}, "no row has step = 7.*holds 0, 1, 2, 3"),
        ({"by": "step"}, "by needs target-value.*holds 0, 1, 2, 3"),
        ({"by": "stp", "target_value": 1}, "Did you mean step"),
        ({"by": "step", "target_value": 1, "source_value": "1.0"}, "the same rows"),
        ({"by": "step", "target_value": 1, "columns": "a,step"}, "cannot also be in columns"),
        ({"source_value": 1}, "need by"),
        ({"columns": "a,z"}, "in columns: 'z'"),
        ({"drop": "z"}, "in drop: 'z'"),
        ({"drop": "a,b,c,step"}, "no column of numbers"),
        ({"source": FRAME.rename(columns={"c": "z"})}, "target DataFrame has c.*source .* has z"),
        ({"source": np.ones((30, 2, 2))}, r"shape \(4,\).*\(2, 2\)"),
        ({"heldout": 1}, "between 0 and 0.85"),
        ({"heldout": 0.01}, "at least 800"),
        ({"kinds": "a=binary"}, "Column a .* cannot be binary"),
        ({"kinds": "a=integer"}, "Unknown kind 'integer'"),
        ({"kinds": "z=real"}, "column in kinds: 'z'"),
        ({"kinds": "real"}, "kinds is written as"),
        ({"condition": "stp"}, "in condition: 'stp'. Did you mean step"),
        ({"condition": np.arange(5)}, "has 5 rows, but .* has 240"),
        ({"condition": [f"cell {i}" for i in range(N)]}, "as an ID has"),
        ({"condition": "a", "columns": "a,b"}, "cannot also be in columns"),
    ],
)
def test_wrong_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        prepare(FRAME.assign(step=TIMES), **options)
