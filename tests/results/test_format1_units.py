"""expected.json holds what version 0.1.0, which wrote format 1, made of the files beside it."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from reflowbench.errors import InputError
from reflowbench.results.migrations.format1_units import format1_data

FOLDER = Path(__file__).parents[1] / "fixtures" / "format1_files"
CASES = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: "-".join(case["options"]))
def test_the_units_of_format_1_are_rebuilt(case, monkeypatch):
    monkeypatch.chdir(FOLDER)
    codec, source = format1_data(case["options"], case["dim"], case["data"])
    assert list(codec.names) == case["columns"]
    np.testing.assert_allclose(codec.decode(case["point"]), case["restored"], rtol=1e-12)
    assert (source if source is None else source.tolist()) == case["source"]


@pytest.mark.parametrize(
    "change",
    [
        lambda air: air.assign(CO=air.CO * 2),
        lambda air: air[::-1],
        lambda air: air[:1],
        lambda air: air.drop(columns="ozone"),
        lambda air: air[["name"]],
    ],
)
def test_changed_data_are_refused(change, tmp_path):
    change(pd.read_csv(FOLDER / "air.csv")).to_csv(tmp_path / "air.csv", index=False)
    with pytest.raises(InputError, match="have changed"):
        format1_data({"target": tmp_path / "air.csv"}, CASES[0]["dim"], CASES[0]["data"])
