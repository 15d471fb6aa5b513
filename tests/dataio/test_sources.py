"""A user's rows in, and samples out."""

import numpy as np
import pandas as pd
import pytest

from reflowbench.dataio.prepare import prepare
from reflowbench.dataio.sources import read_sources
from reflowbench.dataio.write import check_output, write_samples
from reflowbench.errors import InputError

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {"t": RNG.normal(size=100), "age": RNG.integers(18, 90, 100), "kind": ["B", "T cell"] * 50}
)
CODEC = prepare(FRAME, condition="kind", space="distances").codec
SAMPLES = np.array([[0.5, 30], [-1.25, 41]])


@pytest.fixture
def load(tmp_path):
    def load(text, codec=CODEC, **options):
        (tmp_path / "rows.csv").write_text(text)
        return read_sources(str(tmp_path / "rows.csv"), codec, **options)

    return load


def test_rows_keep_their_order_and_their_other_columns(load, tmp_path):
    text = "id,age,note,day,kind,t\n007,30,NA,0,T cell,0.5\n5,9,,1,B,1\n1e3,41,1.50,0,B,-1.25\n"
    got = load(text, by="day", source_value=0)
    np.testing.assert_allclose(CODEC.decode(got.points), SAMPLES, atol=1e-6)
    assert "Took the 2 of 3 rows where day = 0." in got.notes
    write_samples(tmp_path / "o.csv", SAMPLES, CODEC, carried=got.carried, condition=got.condition)
    assert (tmp_path / "o.csv").read_text().splitlines() == [
        "id,note,day,t,age,kind",
        "007,NA,0,0.5,30,T cell",
        "1e3,1.50,0,-1.25,41,B",
    ]


@pytest.mark.parametrize("text", ["age,t\n30,0.5\n", "0.5,30\n", "t;age\n0,5;30", "x,0.5,30"])
def test_one_row_is_enough(load, text):
    got = load(text, by="day", source_value=0)
    np.testing.assert_allclose(CODEC.decode(got.points), SAMPLES[:1], atol=1e-6)
    assert got.condition is None
    assert len(got.carried) == 1


def test_unnamed_columns_are_matched_by_position():
    numbers = FRAME[["t", "age"]].to_numpy()
    indexed = np.column_stack([np.arange(100), numbers])
    codec = prepare(indexed).codec
    for data in (numbers, indexed, FRAME):
        np.testing.assert_allclose(
            codec.decode(read_sources(data, codec).points), numbers, atol=1e-6
        )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t,years\n1.5,2\n", "lacks age"),
        ("t,age\n1.5,2\n2.5,old\n3.5,4\n", "line 3, column age: 'old'"),
        ("t,age,kind\n1.5,2,NK\n", "Unknown condition 'NK'"),
        ("1.5,2.5,3.5\n", "3 columns of measurements.*trained on 2"),
        ("t,age\n", "it is empty"),
    ],
)
def test_faults_in_sources_are_named(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet", ".npy"])
def test_written_samples_read_back_exactly_and_are_never_overwritten(tmp_path, suffix):
    path, samples = tmp_path / f"samples{suffix}", FRAME[["t", "age"]].to_numpy()
    write_samples(path, samples, CODEC)
    for refused in (lambda: write_samples(path, SAMPLES, CODEC), lambda: check_output(str(path))):
        with pytest.raises(InputError, match="exists already"):
            refused()
    np.testing.assert_array_equal(
        prepare(path, space="distances").target.train, prepare(samples).target.train
    )


def test_trajectories_are_tidy_and_no_name_collides(tmp_path):
    paths = np.stack([SAMPLES, SAMPLES + 0.5], axis=1)
    write_samples(tmp_path / "o.csv", paths, CODEC, condition=[1, 1], times=[0, 1])
    assert (tmp_path / "o.csv").read_text().splitlines() == [
        "id,t_,t,age,kind",
        "0,0.0,0.5,30.0,T cell",
        "0,1.0,1.0,30.5,T cell",
        "1,0.0,-1.25,41.0,T cell",
        "1,1.0,-0.75,41.5,T cell",
    ]


def test_rows_like_none_in_training_are_named(load):
    got = load("t,age\n0.5,30\n0.5,-9999\n500,30\n0.5,\n3.5,95\n")
    assert got.strange.tolist() == [False, True, True, True, False]
    assert "3 of 5 rows, such as line 3 (age = '-9999'), line 4 (t = '500')" in got.notes[-1]


def test_a_file_gets_its_name_only_when_it_is_whole(tmp_path, monkeypatch):
    write, seen = pd.DataFrame.to_csv, []

    def watched(*arguments, **options):
        write(*arguments, **options)
        seen.append((tmp_path / "o.csv").exists())

    monkeypatch.setattr(pd.DataFrame, "to_csv", watched)
    write_samples(tmp_path / "o.csv", SAMPLES, CODEC)
    assert (seen, [path.name for path in tmp_path.iterdir()]) == ([False], ["o.csv"])


def test_a_failed_write_leaves_no_file(tmp_path):
    with pytest.raises(InputError, match="are written as"):
        check_output(tmp_path / "o.json")
    with pytest.raises(InputError, match="cannot be written"):
        write_samples(tmp_path / "o.parquet", SAMPLES, CODEC, carried=pd.DataFrame({"x": [1, "a"]}))
    assert not list(tmp_path.iterdir())
