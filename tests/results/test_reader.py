"""A table that has lost rows is refused."""

import shutil
from pathlib import Path

import pytest

from reflowbench.errors import StoreError
from reflowbench.results.reader import read_results

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize(
    ("folder", "name", "lines", "characters"),
    [
        ("format1", "metrics.csv", 60, 0),
        ("format1", "metrics.csv", 78, 0),
        ("format1", "datasets.csv", 1, 0),
        ("format1", "datasets.csv", 0, 3),
        *(("format2", name, 1, 0) for name in ("metrics.csv", "curves.csv", "datasets.csv")),
    ],
)
def test_a_cut_table_is_refused(tmp_path, folder, name, lines, characters):
    path = shutil.copytree(FIXTURES / folder, tmp_path / "old") / name
    kept = "".join(path.read_text().splitlines(keepends=True)[: -lines or None])
    path.write_text(kept[: -characters or None])
    with pytest.raises(StoreError, match=name):
        read_results(path.parent)
