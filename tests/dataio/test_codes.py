"""Codes such as -9999 that stand for a missing value."""

import numpy as np
import pandas as pd
import pytest

from reflowbench.dataio.prepare import prepare
from reflowbench.errors import InputError

RNG = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "heat": RNG.normal(5, 4, 1000),
        "height": RNG.uniform(0, 8000, 1000),
        "change": RNG.normal(0, 500, 1000).round(),
    }
)


def with_code(column, code, count=10):
    data = CLEAN.copy()
    data.loc[6 : 5 + count, column] = code
    return data


def rows_used(got):
    return sum(map(len, got.target))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    ("column", "code", "count"),
    [
        ("heat", -9999, 10),
        ("heat", -99.9, 200),
        ("heat", 999, 3),
        ("height", -999, 10),
        ("change", 99999, 50),
    ],
)
def test_a_coded_row_is_left_out_and_named(column, code, count, dtype):
    got = prepare(with_code(column, code, count).astype(dtype))
    expected = prepare(CLEAN.drop(range(6, 6 + count)).astype(dtype))
    np.testing.assert_equal(tuple(got.target), tuple(expected.target))
    (note,) = (note for note in got.notes if "code for a missing value" in note)
    assert f"left out {count} of 1,000 rows" in note
    assert f"row 7 (counting from 1), column {column} ({code})" in note


@pytest.mark.parametrize(
    ("column", "value"), [("height", 9999), ("height", 999), ("change", -999), ("heat", 99)]
)
def test_nines_that_may_be_true_are_kept(column, value):
    assert rows_used(prepare(with_code(column, value))) == 1000


@pytest.mark.parametrize("options", [{"kinds": "heat=real"}, {"kinds": "*=real"}, {"drop": "heat"}])
def test_a_column_of_a_stated_kind_or_out_of_use_costs_no_row(options):
    assert rows_used(prepare(with_code("heat", -9999), **options)) == 1000


def test_codes_in_most_rows_are_an_error():
    with pytest.raises(InputError, match=r"600 of 1,000 rows .* column heat \(-9999\)"):
        prepare(with_code("heat", -9999, 600))


def test_the_source_and_the_times_between_lose_their_coded_rows_too():
    data = with_code("heat", -9999, 12).assign(day=np.arange(1000) % 4)
    got = prepare(data, by="day", source_value=0, target_value=3)
    sizes = [sum(map(len, got.source)), *(len(rows) for *_, rows in got.between), rows_used(got)]
    assert sizes == [247] * 4
