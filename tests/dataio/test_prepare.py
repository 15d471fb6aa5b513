"""Formats, the split, conditions and the times between source and target."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch

import reflowbench as rb
from reflowbench.dataio.conditions import decode_condition, encode_condition
from reflowbench.dataio.prepare import prepare
from reflowbench.errors import InputError

DATA = np.random.default_rng(0).normal([1, -200, 0], [1, 30, 0.01], (200, 3))
NAMES = ("a", "b", "c")
FRAME = pd.DataFrame(DATA, columns=NAMES)


def positions(got, x):
    """Which rows of DATA these are."""
    return np.abs(got.codec.decode(x, exact=False)[:, None, 0] - DATA[:, 0]).argmin(axis=1)


def test_the_parts_cover_every_row_and_ignore_rounding():
    got, rounded = prepare(DATA), prepare(DATA.astype(np.float32))
    assert [len(part) for part in got.target] == [130, 30, 40]
    order = positions(got, np.vstack(got.target))
    assert sorted(order) == list(range(200))
    np.testing.assert_array_equal(positions(rounded, np.vstack(rounded.target)), order)


@pytest.mark.parametrize("seed", range(5))
def test_nothing_depends_on_the_order_of_rows(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "x": rng.normal(size=600).round(1),
            "reads": rng.poisson(0.6, 600),
            "kind": rng.choice(["T", "B"], 600),
            "day": rng.integers(0, 3, 600),
        }
    )
    options = {"condition": "kind", "by": "day", "source_value": 0, "target_value": 2}
    one, other = prepare(data, **options), prepare(data.sample(frac=1, random_state=1), **options)
    assert one.codec.to_dict() == other.codec.to_dict()
    for field in ("target", "source", "condition", "between"):
        np.testing.assert_equal(tuple(getattr(one, field)), tuple(getattr(other, field)))


def test_one_transform_is_fitted_on_the_training_rows_of_both_sides():
    got = prepare(DATA, DATA[:100] + np.array([3, 0, 0]))
    pooled = np.vstack([got.target.train, got.source.train])
    assert pooled.dtype == np.float32
    np.testing.assert_allclose(pooled.mean(axis=0), 0, atol=1e-5)
    np.testing.assert_allclose(pooled.std(axis=0), 1, atol=1e-5)
    assert got.source.train[:, 0].mean() > got.target.train[:, 0].mean() + 1


def test_a_large_offset_is_undone_and_constants_are_put_back():
    data = np.column_stack([DATA + 1e9, np.full(200, 0.1)])
    got = prepare(data)
    assert got.target.train.shape == (130, 3)
    np.testing.assert_allclose(got.codec.decode(got.codec.encode(data)), data, rtol=0, atol=1e-4)
    np.testing.assert_array_equal(got.codec.decode(np.ones((5, 2, 3)))[..., 3], 0.1)


def test_own_units():
    got = prepare(DATA, standardise=False)
    np.testing.assert_allclose(got.target.train, DATA[positions(got, got.target.train)], rtol=1e-6)
    with pytest.raises(InputError, match="column c2: beyond float32"):
        prepare(DATA * [1, 1e40, 1], standardise=False)


def test_the_documented_limit_leaves_eight_rows_in_each_part():
    assert [len(part) for part in prepare(DATA[:50]).target] == [32, 8, 10]
    for data in (DATA[:49], np.vstack([DATA[:49]] * 2)):
        with pytest.raises(InputError, match=r"too few rows: 49.*at least 50"):
            prepare(data)


def test_most_rows_may_be_held_out():
    rows = np.random.default_rng(0).normal(size=(1600, 2))
    assert [len(part) for part in prepare(rows, heldout=0.9).target] == [130, 30, 1440]


def test_images_share_one_scale_and_keep_every_pixel(tmp_path):
    images = np.random.default_rng(1).integers(0, 256, (60, 2, 4, 3), dtype=np.uint8)
    images[:, 0, 0] = 0
    np.savez_compressed(tmp_path / "d.npz", images=images, labels=np.arange(60) % 2)
    with pytest.raises(InputError, match=r"\['images', 'labels'\]. Set array"):
        prepare(tmp_path / "d.npz")
    got = prepare(tmp_path / "d.npz", condition="labels")
    raw = got.codec.decode(got.target.train[:])
    assert raw.shape == (39, 2, 4, 3)
    labels = {image.tobytes(): i % 2 for i, image in enumerate(images.astype(float))}
    assert [labels[image.tobytes()] for image in raw] == got.condition.train.tolist()
    expected = (raw - raw.mean()) / raw.std()
    np.testing.assert_allclose(got.target.train[:], expected.reshape(39, 24), atol=0.5 / raw.std())
    assert set(got.codec.decode(np.full((2, 24), [[-5], [5]])).ravel()) == {0, 255}


def test_an_array_of_an_npz_picks_rows_and_gives_the_times_between(tmp_path):
    day = np.repeat([0, 1, 2, 4, 7], [60, 30, 5, 60, 45])
    np.savez(tmp_path / "d.npz", pcs=DATA, day=day)
    got = prepare(tmp_path / "d.npz", array="pcs", by="day", source_value=4, target_value=0)
    assert sorted(positions(got, np.vstack(got.target))) == list(range(60))
    assert sorted(positions(got, np.vstack(got.source))) == list(range(95, 155))
    ((label, time, points),) = got.between
    assert (label, time) == ("1", 0.75)
    assert sorted(positions(got, points)) == list(range(60, 90))


def test_sparse_matrices_and_vector_fields():
    records = np.zeros(200, [("position", float, 2), ("mass", float)])
    records["position"], records["mass"] = DATA[:, :2], DATA[:, 2]
    assert prepare(records).codec.names == ("position_1", "position_2", "mass")
    expected = prepare(DATA).target.train
    for data in (records, scipy.sparse.csr_matrix(DATA)):
        np.testing.assert_array_equal(prepare(data, space="distances").target.train, expected)
    assert np.array_equal(rb.data(torch.tensor(DATA, requires_grad=True)).load()[1].train, expected)


def test_a_table_of_genes_by_cells_can_be_transposed(tmp_path):
    cells = np.random.default_rng(1).normal(size=(500, 60))
    genes = [f"gene{j}" for j in range(60)]
    pd.DataFrame(cells.T, genes).add_prefix("cell").to_csv(tmp_path / "d.csv")
    assert any("set transpose" in note for note in prepare(tmp_path / "d.csv").notes)
    got = prepare(tmp_path / "d.csv", transpose=True)
    assert got.codec.names == tuple(genes)
    np.testing.assert_array_equal(got.target.train, prepare(cells, space="ranks").target.train)
    with pytest.raises(InputError, match=r"too few rows.*set transpose"):
        prepare(cells.T[:10])


@pytest.mark.parametrize(
    "labels", [["B cell", "NA", "T, naive"], [2, 10, 11], [False, True], ["007", "08"]], ids=str
)
def test_classes_follow_their_rows_and_come_back_as_written(tmp_path, labels):
    column = np.random.default_rng(1).choice(labels, 200)
    FRAME.assign(kind=column).to_csv(tmp_path / "d.csv", index=False)
    for got in (
        prepare(tmp_path / "d.csv", condition="kind", space="distances"),
        prepare(FRAME.assign(kind=column), DATA, condition="kind"),
        prepare(FRAME.to_numpy(), condition=column),
    ):
        assert len(got.codec.names) == 3
        assert got.codec.classes == tuple(map(str, labels))
        for points, classes in zip(got.target, got.condition, strict=True):
            assert classes.dtype == np.int64
            expected = column[positions(got, points)].astype(str)
            assert decode_condition(got.codec, classes).iloc[:, 0].tolist() == expected.tolist()
        assert encode_condition(got.codec, labels[1]).tolist() == [1]
        with pytest.raises(InputError, match="Unknown condition 'NK'"):
            encode_condition(got.codec, "NK")


def test_a_class_of_one_row_is_trained_on_and_noted():
    got = prepare(FRAME.assign(kind=["rare"] + ["usual"] * 199), condition="kind")
    assert (got.condition.train == 0).sum() == 1
    assert any("under 10 rows" in note and "rare" in note for note in got.notes)


def test_a_condition_may_be_several_columns_of_any_kind():
    rng = np.random.default_rng(0)
    plan, count = rng.choice(["basic", "pro, yearly"], 200), rng.poisson(np.exp(3 * DATA[:, 0]))
    got = prepare(FRAME.assign(plan=plan, count=count), condition="plan,count", space="ranks")
    rows, back = positions(got, got.target.train), decode_condition(got.codec, got.condition.train)
    assert got.codec.names == NAMES
    assert back.to_numpy().tolist() == [*map(list, zip(plan[rows], count[rows], strict=True))]
    # Counts of 8 and 12 stay apart, though the largest is thousands.
    low, high = encode_condition(got.codec, [["basic", 8], ["basic", 12]])[:, 2]
    assert 0.05 < high - low < 0.5
    for asked in ('"pro, yearly",7.5', ["pro, yearly", 7.5], {"count": 7.5, "plan": "pro, yearly"}):
        one = decode_condition(got.codec, encode_condition(got.codec, asked))
        assert one.to_numpy().tolist() == [["pro, yearly", 7.5]]
    wrong = {"1": "2 value", "basic,x": "'x' is not", "gold,1": "plan = 'gold'", "basic,1e9": "1e9"}
    for asked, message in wrong.items():
        with pytest.raises(InputError, match=message):
            encode_condition(got.codec, asked)


def test_a_condition_may_be_an_array_for_each_row():
    given = np.random.default_rng(0).normal(size=(200, 5, 2))
    codec = prepare(DATA, condition=given).codec
    asked = np.arange(10) / 10
    assert decode_condition(codec, encode_condition(codec, asked)).iloc[0].tolist() == list(asked)
    assert np.array_equal(encode_condition(codec, given[0]), encode_condition(codec, given[:3])[:1])


def test_times_may_be_written_with_letters():
    data = FRAME.assign(day=np.repeat(["D0", "D2", "D7"], [70, 60, 70]))
    ((label, time, points),) = prepare(data, by="day", source_value="D0", target_value="D7").between
    assert (label, time, len(points)) == ("D2", 2 / 7, 60)


def test_kinds_decides_between_classes_and_numbers():
    data = FRAME.assign(few=np.arange(200) // 50, many=np.arange(200) // 8)
    assert prepare(data, condition="few", kinds="few=real").condition.train.shape == (130, 1)
    assert prepare(data, condition="many").codec.classes == ()
    assert len(prepare(data, condition="many", kinds="many=class").codec.classes) == 25


def test_a_parquet_index_is_not_data(tmp_path):
    FRAME.set_axis(DATA[:, 0] * 2).to_parquet(tmp_path / "d.parquet")
    assert prepare(tmp_path / "d.parquet").codec.names == NAMES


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


@pytest.mark.parametrize("name", ["d.npy", "d.npz", "d.parquet", "d.xlsx", "d.csv.gz", "d.h5"])
def test_a_damaged_or_foreign_file_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(b"not what the name says")
    with pytest.raises(InputError, match=name):
        prepare(tmp_path / name)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.where(DATA[6, 1] == DATA, np.inf, DATA), "row 7 .*column c2: 'inf'"),
        (np.where(DATA > 3, np.nan, DATA)[:, None], "not finite"),
        (DATA + 1j, "real numbers"),
        (np.ones((50, 3)), "all equal"),
        (np.ones((50, 3, 3)), "all equal"),
        (pd.DataFrame({"a": []}), "too few rows"),
        (pd.DataFrame({"a": DATA[:, 0], "embedding": list(DATA)}), "column embedding"),
    ],
)
def test_unusable_values_are_named(data, message):
    with pytest.raises(InputError, match=message):
        prepare(data)
