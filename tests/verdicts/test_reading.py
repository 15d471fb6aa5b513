"""Results folders of both formats, whole and cut."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from reflowbench.api.verdict import verdict
from reflowbench.errors import StoreError
from reflowbench.results.format import METRIC_COLUMNS
from reflowbench.results.migrations import format1_tables
from reflowbench.results.reader import read_results

FORMAT1 = Path(__file__).parents[1] / "fixtures/format1"


def test_a_format_1_folder_opens_with_mmd_for_its_score():
    results, old = read_results(str(FORMAT1)), pd.read_csv(FORMAT1 / "metrics.csv")
    assert list(results.metrics) == list(METRIC_COLUMNS)
    assert list(results.metrics["value"][: len(old)]) == list(old["value"])
    scores = results.metrics.query("metric == 'score'")
    assert list(scores["value"]) == list(old.query("metric == 'mmd'")["value"])
    assert results.pictures["moons", 2, "", "independent", 100]["paths"].shape[-1] == 2

    row = verdict(FORMAT1).iloc[1]
    assert row.margin == pytest.approx(0.05 * (row.score_gaussian - row.score_floor))
    assert "Compute was not equal" in row.notes
    assert "mmd stands in" in row.notes


@pytest.mark.parametrize(
    ("spec", "rounds", "approach", "teacher"),
    [
        ("independent", 0, "neither", None),
        ("semidiscrete", 0, "coupling", None),
        ("reflow(rounds=1)", 1, "reflow", "independent"),
        ("reflow(rounds=2, nfe=8)", 2, "reflow", "reflow(rounds=1, nfe=8)"),
        ("reflow(base=loom(a=1, b=2), rounds=1)", 1, "coupling + reflow", "loom(a=1, b=2)"),
        ("reflow(base=reflow(rounds=1), rounds=1)", 2, "reflow", "reflow(rounds=1)"),
        ("reflow(base=ideal, rounds=1)", 1, "reference", "ideal"),
        ("oracle", 0, "reference", None),
        ("idealist(tag=oracle)", 0, "coupling", None),
    ],
)
def test_format_1_approaches_follow_the_lineage(spec, rounds, approach, teacher):
    old = pd.read_csv(FORMAT1 / "metrics.csv", nrows=1).assign(method=spec, round=rounds)
    assert format1_tables.metrics(old)["approach"][0] == approach
    about = format1_tables.manifest({"methods": {spec: ""}})["about_methods"]
    assert about[spec]["teacher"] == teacher


def cut(path, lines, characters=0):
    kept = "".join(path.read_text().splitlines(keepends=True)[: -lines or None])
    path.write_text(kept[: -characters or None])


@pytest.mark.parametrize(
    ("name", "lines", "characters"),
    [
        ("metrics.csv", 60, 0),
        ("metrics.csv", 78, 0),
        ("datasets.csv", 1, 0),
        ("datasets.csv", 0, 3),
    ],
)
def test_a_cut_table_of_format_1_is_refused(tmp_path, name, lines, characters):
    folder = shutil.copytree(FORMAT1, tmp_path / "old")
    cut(folder / name, lines, characters)
    with pytest.raises(StoreError, match=name):
        read_results(folder)


@pytest.mark.parametrize("name", ["metrics.csv", "curves.csv", "datasets.csv"])
def test_a_cut_table_of_format_2_is_refused(study, tmp_path, name):
    study.facts.append({"dataset": "toy", "dim": 2, "metric": "cost_spread", "value": 1})
    read_results(study.run("a", "coupling", [1, 2]).write(tmp_path))
    cut(tmp_path / name, 1)
    with pytest.raises(StoreError, match=f"{name}.*rows"):
        read_results(tmp_path)
