"""Which columns and rows are trained on."""

import numpy as np
import pandas as pd
import pytest

from reflowbench.errors import InputError
from reflowbench.files.prepare import prepare

N = 120
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.normal(size=(N, 3)), columns=["a", "b", "c"])
PIXELS = pd.DataFrame(RNG.integers(0, 17, (N, 8))).add_prefix("pixel")
TIMES = np.arange(N) // 30

NOT_FEATURES = {
    "n": np.arange(1, N + 1),
    "restarted": np.arange(N) % 60,
    "shuffled": RNG.permutation(3 * N)[:N],
    "patientID": RNG.integers(10**6, 10**7, N),
    "Unnamed: 0": RNG.integers(0, N, N),
    "time": RNG.normal(size=N),
    "time_h": TIMES / 2,
    "y": TIMES,
    "label": TIMES,
}


@pytest.mark.parametrize("frame", [FRAME, PIXELS], ids=["continuous", "pixels"])
@pytest.mark.parametrize("name", NOT_FEATURES)
def test_ids_and_labels_are_left_out_unless_asked_for(frame, name):
    data = frame.assign(**{name: NOT_FEATURES[name]})
    got = prepare(data)
    assert got.columns == tuple(frame)
    assert any(f"set columns to '*,{name}'" in note for note in got.notes)
    assert prepare(data, columns=f"*,{name}").columns == tuple(data)


def test_text_dates_and_flags_are_left_out():
    hashes = [f"{value:08x}" for value in np.random.default_rng(1).integers(0, 2**32, N)]
    data = FRAME.assign(key=hashes, seen=pd.date_range("2020-01-01", periods=N), ok=TIMES > 1)
    got = prepare(data)
    assert got.columns == ("a", "b", "c")
    assert sum("(text, such as" in note for note in got.notes) == 3


def test_a_lone_integer_column_is_left_out_even_across_two_files():
    assert prepare(FRAME.assign(k=TIMES)).columns == ("a", "b", "c")
    got = prepare(FRAME.assign(k=3), FRAME.assign(k=0))
    assert got.columns == ("a", "b", "c")
    assert got.source_train.shape == (96, 3)


def test_measurements_stay():
    rng = np.random.default_rng(1)
    data = FRAME.assign(reads=rng.integers(0, 10**6, N), reaction_time=rng.random(N))
    assert prepare(data).columns == tuple(data)
    assert prepare(PIXELS.to_numpy()).shape == (8,)


def test_a_filtered_index_among_headerless_pixels_is_left_out():
    index = np.random.default_rng(1).choice(10**5, N, replace=False)
    assert prepare(np.column_stack([index, PIXELS])).columns == tuple(f"c{j}" for j in range(2, 10))


def test_a_sparse_rising_index_is_left_out_whatever_its_name():
    data = pd.concat([pd.Series(np.arange(N) ** 2, name="X"), PIXELS], axis=1)
    assert prepare(data).columns == tuple(PIXELS)


def test_classes_appended_to_headerless_counts_are_left_out():
    counts = np.random.default_rng(1).poisson(2, (N, 30))
    assert prepare(counts).shape == (30,)
    assert prepare(np.column_stack([counts, TIMES])).columns == prepare(counts).columns


def test_a_stray_word_among_zeros_and_ones_is_an_error():
    with pytest.raises(InputError, match=r"row 120 .*column flag: 'yes'"):
        prepare(FRAME.assign(flag=["0", "1"] * 59 + ["0", "yes"]))


def test_columns_and_drop():
    assert prepare(FRAME, columns="c, a").columns == ("c", "a")
    assert prepare(FRAME.assign(b=np.nan), drop="b").columns == ("a", "c")


@pytest.mark.parametrize("value", [3, 3.0, "3", "3.0"])
@pytest.mark.parametrize("dtype", [int, float, str])
def test_by_picks_rows(value, dtype):
    data = FRAME.assign(step=TIMES.astype(dtype))
    data.loc[40, "a"] = np.nan  # in a row that is not picked
    got = prepare(data, by="step", target_value=value, source_value=0)
    for rows, parts in [
        (FRAME[90:], [got.target_train, got.target_heldout]),
        (FRAME[:30], [got.source_train, got.source_heldout]),
    ]:
        restored = got.restore(np.vstack(parts))
        np.testing.assert_allclose(np.sort(restored, axis=0), np.sort(rows, axis=0), atol=1e-6)


def test_source_columns_are_matched_by_name_or_else_by_position():
    for source in (FRAME[["c", "a", "b"]], FRAME.to_numpy()):
        got = prepare(FRAME, source)
        np.testing.assert_array_equal(got.source_train, got.target_train)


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
        ({"heldout": 1}, "between 0 and 1"),
    ],
)
def test_wrong_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        prepare(FRAME.assign(step=TIMES), **options)
