"""Folders that earlier versions wrote open whole, and give the samples that they gave then."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import reflowbench as rb
from reflowbench.errors import InputError
from reflowbench.results.format import CELL, METRIC_COLUMNS
from reflowbench.results.reader import read_results
from reflowbench.study.study import read_study

FIXTURES = Path(__file__).parents[1] / "fixtures"
FOLDERS = sorted(path.parent.name for path in FIXTURES.glob("*/manifest.json"))
REQUESTS = {
    f"{path.parent.name}/samples/{name}": request
    for path in sorted(FIXTURES.glob("*/requests.json"))
    for name, request in json.loads(path.read_text()).items()
}
CLOSE = {"rtol": 1e-4, "atol": 1e-4}


def chosen(name, metric, method=""):
    table = read_results(FIXTURES / name).metrics.query("solver == 'chosen' and metric == @metric")
    return table[table["method"].str.startswith(method)]


@pytest.mark.parametrize("name", REQUESTS)
def test_a_flow_gives_the_samples_that_it_gave(name, tmp_path, monkeypatch):
    then = FIXTURES / name
    folder, now = then.parents[1], tmp_path / then.name
    monkeypatch.chdir(folder)
    rb.sample(folder, **REQUESTS[name], plugins=[*folder.glob("*.py")], out=now)
    if then.suffix == ".csv":
        pd.testing.assert_frame_equal(pd.read_csv(now), pd.read_csv(then), **CLOSE)
    else:
        read = np.load if then.suffix == ".npy" else lambda path: np.array(Image.open(path))
        np.testing.assert_allclose(read(now), read(then), **CLOSE)


@pytest.mark.parametrize("name", ["format1", "format2"])
def test_a_flow_on_a_built_in_data_set_gives_the_samples_that_it_gave(name):
    samples = rb.sample(FIXTURES / name, 16, method="exact_ot", nfe=4)
    np.testing.assert_allclose(samples, np.load(FIXTURES / name / "samples.npy"), **CLOSE)


def test_a_bare_name_still_means_the_run_at_its_defaults(tmp_path):
    folder = shutil.copytree(FIXTURES / "format2", tmp_path / "old")
    manifest = json.loads((folder / "manifest.json").read_text())
    stored = manifest["flows"][1]
    manifest["flows"][0] |= {x: stored[x].replace("=16", "=256") for x in ("method", "spec")}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    assert rb.load(folder, "exact_ot").method == "exact_ot(batch=256)"


@pytest.mark.parametrize("name", ["format1_table", "format1_plain"])
def test_format_1_finds_its_units_in_the_unchanged_file(name, tmp_path):
    folder = FIXTURES / name
    moved = shutil.copy(folder / "points.csv", tmp_path / "moved.csv")
    samples = rb.sample(folder, 16, dataset=rb.data(moved), nfe=4)
    np.testing.assert_allclose(samples, np.load(folder / "samples.npy"), **CLOSE)
    pd.read_csv(moved)[1:].to_csv(moved, index=False)
    with pytest.raises(InputError, match="have changed"):
        rb.sample(folder, dataset=rb.data(moved))


@pytest.mark.parametrize("name", FOLDERS)
def test_no_stored_number_is_lost(name):
    stored = pd.read_csv(FIXTURES / name / "metrics.csv")
    results = read_results(FIXTURES / name)
    assert list(results.metrics) == list(METRIC_COLUMNS)
    # Before format 3, the folds belonged to Euler's rows.
    folds = (stored["metric"] == "score_fold") & (stored["solver"] != "chosen")
    kept = results.metrics[: (~folds).sum()]
    for column in ("method", "metric", "value"):
        assert list(kept[column]) == list(stored[column][~folds])
    every_fold = stored["value"][stored["metric"] == "score_fold"]
    assert set(chosen(name, "score_fold")["value"]) == set(every_fold)
    assert len(results.pictures) == len(stored.drop_duplicates(list({*CELL} & {*stored})))


@pytest.mark.parametrize("name", FOLDERS)
def test_the_verdict_names_a_stored_run_and_the_study_can_be_read(name):
    methods = set(pd.read_csv(FIXTURES / name / "metrics.csv")["method"])
    if len(methods) > 1:
        assert set(rb.verdict(FIXTURES / name)["use"]) <= methods
    assert read_study(FIXTURES / name / "manifest.json", {})[0].seeds == [0]


@pytest.mark.parametrize("name", ["format2_table", "format2_pictures"])
def test_an_older_folder_is_reported(name, tmp_path):
    page = rb.build_report([FIXTURES / name], tmp_path).read_text()
    assert all(m in page for m in set(pd.read_csv(FIXTURES / name / "metrics.csv")["method"]))


@pytest.mark.parametrize(
    ("method", "approach", "sampler", "calls"),
    [
        ("reflow", "exact_ot + reflow", "euler", {1: 1, 2: 2, 4: 4, 32: 32}),
        ("distil", "distil", "own", dict.fromkeys([1, 2, 4, 8, 16, 32], 1)),
        ("mean_flow", "mean_flow", "own", {1: 1, 2: 2, 4: 4, 32: 32}),
        ("shortcut", "shortcut", "own", {1: 1, 2: 2, 4: 4, 16: 16, 32: 16}),
    ],
)
def test_only_what_was_measured_counts_as_chosen(method, approach, sampler, calls):
    rows = chosen("format2_table", "calls", method)
    assert dict(zip(rows["nfe"], rows["value"], strict=True)) == calls
    assert {*rows["approach"], *rows["sampler"]} == {approach, sampler}


@pytest.mark.parametrize(("name", "metric"), [("format1", "mmd"), ("format2_table", "score")])
def test_the_converged_solve_stands_for_many_calls_unless_euler_was_judged_as_fully(name, metric):
    stored = pd.read_csv(FIXTURES / name / "metrics.csv").query("metric == @metric")
    scores = chosen(name, "score").query("sampler == 'euler'")
    for nfe, source in ((4, "solver == 'euler' and nfe == 4"), (32, "solver == 'reference'")):
        assert list(scores["value"][scores["nfe"] == nfe]) == list(stored.query(source)["value"])


def test_pictures_have_a_gap_at_two_calls():
    (images,) = (p["images"] for p in read_results(FIXTURES / "format2_pictures").pictures.values())
    assert [bool(np.isnan(entry).all()) for entry in images] == [False, True, False, False]


@pytest.mark.parametrize(
    ("spec", "rounds", "approach", "teacher"),
    [
        ("independent", 0, "independent", None),
        ("semidiscrete", 0, "semidiscrete", None),
        ("reflow(rounds=1)", 1, "reflow", "independent"),
        ("reflow(rounds=2, nfe=8)", 2, "reflow", "independent"),
        ("reflow(base=loom(a=1, b=2), rounds=1)", 1, "loom + reflow", "loom(a=1, b=2)"),
        ("reflow(base=ideal, rounds=1)", 1, "known answer", "ideal"),
        ("idealist(tag=oracle)", 0, "idealist", None),
    ],
)
def test_format_1_approaches_are_read_off_the_spec(spec, rounds, approach, teacher, tmp_path):
    folder = shutil.copytree(FIXTURES / "format1_table", tmp_path / "old")
    (folder / "pictures.npz").unlink()
    np.savez(folder / "pictures.npz")
    table = pd.read_csv(folder / "metrics.csv")
    table.assign(method=spec, round=rounds).to_csv(folder / "metrics.csv", index=False)
    manifest = folder / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"independent"', json.dumps(spec)))
    results = read_results(folder)
    assert set(results.metrics["approach"]) == {approach}
    assert results.manifest["about_methods"][spec]["teacher"] == teacher
