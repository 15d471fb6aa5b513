import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import reflowbench as rb
from reflowbench.dataio.prepare import prepare
from reflowbench.errors import InputError
from tests.courses import cells, write_h5ad


@pytest.mark.parametrize(
    ("labels", "times"),
    [
        ([10, 2, -1], (-1, 2, 10)),
        (["D10", "D2", "D-1"], (-1, 2, 10)),
        (["day-10", "day-2", "day-0"], (0, 2, 10)),
        (["E8.5", "E7", "E6.75"], (6.75, 7, 8.5)),
        (["12 h", "1 h", "0 h"], (0, 1, 12)),
        ([-1.5, -2, -3], (-3, -2, -1.5)),
    ],
)
def test_times_are_ordered_by_their_numbers(labels, times):
    frame = cells(days=(0, 1, 2))
    got = prepare(frame.assign(day=np.array(labels)[frame["day"]]), by="day")
    assert got.timeline.times == times
    assert [got.timeline.time_of(label) for label in labels] == list(times[::-1])
    means = [got.codec.decode(parts.train)[:, 0].mean() for parts in got.course]
    assert means == pytest.approx([8, 4, 0], abs=0.3)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda f: f[f["day"] < 2], {}, r"needs target-value, or .* 3 times.*0 \(100\), 1"),
        (lambda f: f.replace({"day": {0: "12h", 1: "1d", 3: "3d", 4: "4d"}}), {}, "such as D0"),
        (lambda f: f, {"condition": "y"}, "one column of classes"),
        (lambda f: f.assign(arm=f["day"] > 0), {"condition": "arm"}, "day = 0 and arm = True"),
    ],
)
def test_what_makes_no_course_is_refused(change, options, message):
    with pytest.raises(InputError, match=message):
        prepare(change(cells()), by="day", **options)


def test_thin_times_rows_without_one_and_other_clocks_are_left_out_with_a_note():
    frame = pd.concat([cells(), cells(days=(2,), rows=9), cells(days=(7,), rows=3)])
    frame = frame.assign(hours=24.0 * frame["day"], day=frame["day"].where(frame["day"] < 7))
    got = prepare(frame, by="day", drop="name")
    assert (got.timeline.labels, got.codec.names) == (("0", "1", "3", "4"), ("x", "y"))
    for note in ("left out day = 2", "3 row(s) with no day", "left out hours"):
        assert note in " ".join(got.notes)


@pytest.mark.parametrize("nested", [False, True])
def test_a_group_stays_in_one_part_at_all_times(nested):
    """Twenty donors who are seen on every day, or three mice a day."""
    frame = cells()
    frame["donor"] = 3 * frame["day"] + frame.index % 3 if nested else frame.index % 20
    got = prepare(frame.assign(y=frame["donor"] + frame["y"] / 100), by="day", group="donor")
    parts = [np.vstack(own) for own in zip(*got.course, strict=True)]
    donors = [set(got.codec.decode(rows)[:, 1].round()) for rows in parts]
    assert sum(map(len, donors)) == len(set().union(*donors)) == frame["donor"].nunique()


@pytest.mark.parametrize("array", [None, "counts", "X_pca", "obsm/X_pca"])
def test_an_h5ad_file_gives_the_course_that_its_table_does(array, tmp_path):
    frame = cells(rows=200).assign(arm=lambda f: np.where(f.index % 2, "a", "b"))
    frame["donor"], values = np.arange(800) % 40, frame[["x", "y"]].to_numpy("float32")
    held = [values if array in own else -values for own in ([None], ["counts"], [])]
    path = write_h5ad(
        tmp_path / "cells.h5ad",
        frame,
        X=scipy.sparse.csr_matrix(held[0]),
        layers={"counts": held[1]},
        obsm={"X_pca": values},
    )
    options = {"by": "day", "condition": "arm", "group": "donor"}
    ours, theirs = rb.data(path, array=array, **options), rb.data(frame, **options)
    assert ours.time_course.timeline == theirs.time_course.timeline
    for a, b in zip(ours.splits, theirs.splits, strict=True):
        np.testing.assert_allclose(a.rows(), b.rows(), atol=1e-5)
    assert ours.column_names() == (("x", "y") if array in (None, "counts") else ("c1", "c2"))


def test_what_an_h5ad_file_lacks_is_named(tmp_path, monkeypatch):
    frame = cells()
    path = write_h5ad(tmp_path / "cells.h5ad", frame, obsm={"X_pca": np.ones((400, 3))})
    with pytest.raises(InputError, match="X_pca"):
        prepare(path, array="pca")
    with pytest.raises(InputError, match=r"obs.*days.*day"):
        prepare(path, by="days")
    (broken := tmp_path / "broken.h5ad").write_bytes(path.read_bytes()[:999])
    with pytest.raises(InputError, match="cannot be read"):
        prepare(broken)
    monkeypatch.setitem(sys.modules, "anndata.io", None)
    with pytest.raises(InputError, match=r"reflowbench\[h5ad\]"):
        prepare(path)
