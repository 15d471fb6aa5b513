"""Formats, the split, the units and the way back to a file."""

import pickle

import numpy as np
import pandas as pd
import pytest

from reflowbench.errors import InputError
from reflowbench.files.prepare import prepare
from reflowbench.files.write import write_samples

DATA = np.random.default_rng(0).normal([5, -200, 0], [1, 30, 0.01], (200, 3))
NAMES = ("a", "b", "c")


def positions(got, x):
    """Which rows of DATA these are."""
    return np.abs(got.restore(x)[:, None, 0] - DATA[:, 0]).argmin(axis=1)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet", ".npy"])
def test_written_samples_read_back_exactly_and_are_never_overwritten(tmp_path, suffix):
    path = tmp_path / f"samples{suffix}"
    write_samples(path, DATA, NAMES)
    with pytest.raises(InputError, match="exists already"):
        write_samples(path, DATA[:50], NAMES)
    got = prepare(path)
    assert got.columns == (("c1", "c2", "c3") if suffix == ".npy" else NAMES)
    np.testing.assert_array_equal(got.target_train, prepare(DATA).target_train)


def test_the_split_covers_every_row_and_ignores_rounding():
    got, rounded = prepare(DATA), prepare(DATA.astype(np.float32))
    held = positions(got, got.target_heldout)
    assert len(held) == 40
    assert sorted([*held, *positions(got, got.target_train)]) == list(range(200))
    np.testing.assert_array_equal(positions(rounded, rounded.target_heldout), held)


def test_duplicates_stay_on_one_side():
    zero = np.repeat([0.0, -0.0], 200)
    got = prepare(np.column_stack([np.vstack([DATA, DATA[::-1]]), zero]))
    assert len(got.target_heldout) == 80
    assert not set(got.target_train[:, 0]) & set(got.target_heldout[:, 0])


def test_one_transform_is_fitted_on_the_training_rows_of_both_sides():
    got = prepare(DATA, DATA[:100] + 3)
    pooled = np.vstack([got.target_train, got.source_train])
    assert pooled.dtype == np.float32
    np.testing.assert_allclose(pooled.mean(axis=0), 0, atol=1e-5)
    np.testing.assert_allclose(pooled.std(axis=0), 1, atol=1e-5)
    assert got.source_train[:, 0].mean() > got.target_train[:, 0].mean() + 1


def test_restore_undoes_a_large_offset_and_puts_constants_back():
    data = np.column_stack([DATA + 1e9, np.full(200, 0.1)])
    got = pickle.loads(pickle.dumps(prepare(data)))
    assert got.target_train.shape == (160, 3)
    assert got.shape == (4,)
    np.testing.assert_allclose(got.restore(got.transform(data)), data, rtol=0, atol=1e-5)
    np.testing.assert_array_equal(got.restore(np.ones((5, 2, 3)))[..., 3], np.full((5, 2), 0.1))


def test_own_units():
    got = prepare(DATA, standardise=False)
    expected = DATA[positions(got, got.target_train)].astype(np.float32)
    np.testing.assert_array_equal(got.target_train, expected)
    with pytest.raises(InputError, match="column c2: beyond float32"):
        prepare(DATA * [1, 1e40, 1], standardise=False)


def test_a_nearly_constant_pixel_makes_no_outlier():
    split = prepare(DATA)
    pixels = np.random.default_rng(1).integers(0, 17, (200, 6))
    pixels[:, 5] = 0
    pixels[positions(split, split.target_train)[:2], 5] = 1
    pixels[positions(split, split.target_heldout)[0], 5] = 16  # 144 standard deviations
    assert 2 < prepare(pixels).target_heldout[:, 5].max() < 4


def test_images_share_one_scale_and_keep_every_pixel(tmp_path):
    images = np.random.default_rng(1).integers(0, 256, (50, 2, 4, 3), dtype=np.uint8)
    images[:, 0, 0] = 0
    np.savez_compressed(tmp_path / "d.npz", images=images, labels=np.arange(50))
    with pytest.raises(InputError, match=r"\['images', 'labels'\]. Set array"):
        prepare(tmp_path / "d.npz")
    got = prepare(tmp_path / "d.npz", array="images")
    raw = got.restore(got.target_train).round()
    assert raw.shape == (40, 2, 4, 3)
    assert {image.tobytes() for image in raw.astype(np.uint8)} < {i.tobytes() for i in images}
    expected = (raw - raw.mean()) / raw.std()
    np.testing.assert_allclose(got.target_train, expected.reshape(40, 24), atol=1e-6)


def test_a_parquet_index_is_not_data(tmp_path):
    pd.DataFrame(DATA, index=DATA[:, 0] * 2, columns=NAMES).to_parquet(tmp_path / "d.parquet")
    assert prepare(tmp_path / "d.parquet").columns == NAMES


def test_pickles_are_refused(tmp_path):
    np.save(tmp_path / "d.npy", DATA.astype(object))
    with pytest.raises(InputError, match="pickled objects"):
        prepare(tmp_path / "d.npy")


def test_a_huge_array_is_refused_from_its_header(tmp_path):
    with (tmp_path / "d.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**8, 100)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(InputError, match="10,000,000,000 values"):
        prepare(tmp_path / "d.npy")


@pytest.mark.parametrize("name", ["d.npy", "d.npz", "d.parquet", "d.xlsx"])
def test_a_damaged_or_foreign_file_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(b"not what the name says")
    with pytest.raises(InputError, match=name):
        prepare(tmp_path / name)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.where(DATA[6, 1] == DATA, np.nan, DATA), "row 7 .*column c2: 'nan'"),
        (np.ma.masked_equal(DATA, DATA[6, 1]), "row 7 .*column c2: 'nan'"),
        (DATA + 1j, "real numbers"),
        (np.ones((50, 3)), "1 distinct"),
        (pd.DataFrame({"a": []}), "too few rows"),
        (pd.DataFrame({"a": DATA[:, 0], "embedding": list(DATA)}), "column embedding"),
    ],
)
def test_unusable_values_are_named(data, message):
    with pytest.raises(InputError, match=message):
        prepare(data)
