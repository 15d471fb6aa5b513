import errno
import json
import os
from functools import partial

import numpy as np
import pandas as pd
import pytest

import reflowbench as rb
from reflowbench.errors import StoreError
from reflowbench.estimators.classifier import Classifier
from reflowbench.evaluation.evaluate import OPTIONAL
from reflowbench.results.format import FORMAT
from reflowbench.results.reader import read_results
from reflowbench.results.store import Store

FLIP = "class Flip(rb.Method):\n def pair(self, x0, x1, ctx): return x0, x1.roll({}, 0)"
REFLOW = "reflow(rounds=1, pairs=256)"

LEAN = {"samplers": ["euler"], "solvers": [], "nfe": [], "sweep_batch": 0, "points": 32}
LEAN |= {"scored": 32, "probes": 8, "convergence": 1, "skip": [metric.name for metric in OPTIONAL]}


@pytest.fixture
def run(run_here, monkeypatch):
    """For tests of what is kept and redone, which need few measurements and no slow one."""
    monkeypatch.setattr(Classifier, "auc", lambda self, samples, real: (0.5, 0.1))
    return partial(run_here, evaluation=LEAN)


def test_a_second_run_does_only_what_is_missing(run, numbers, tmp_path):
    first = run(methods=REFLOW)
    assert first.trained == [("independent", 0), (REFLOW, 0)]
    assert run(methods=REFLOW).evaluated == []
    grown = run(methods=["independent", REFLOW], seeds=2)
    assert grown.trained == [("independent", 0), *[("independent", 1)] * 2, (REFLOW, 1)]
    assert grown.evaluated == [("independent", 0), ("independent", 1), (REFLOW, 1)]
    at_once = run(tmp_path / "other", methods=[REFLOW, "independent"], seeds=[1, 0])
    pd.testing.assert_frame_equal(
        numbers(grown.metrics), numbers(at_once.metrics), rtol=5e-3, atol=1e-3
    )


@pytest.mark.parametrize(("unit", "offset"), [(1e-5, 0), (1, 0), (0.01, 50), (1e5, 0)])
def test_a_stored_picture_keeps_its_detail_in_any_units(run, unit, offset):
    grid = np.random.default_rng(0).integers(8, size=(200, 2))
    data = rb.data(offset + unit * (grid + 0.5), standardise=False)
    (picture,) = run(datasets=data).pictures.values()
    np.testing.assert_allclose((picture["target"] - offset) / unit % 1, 0.5, atol=0.01)


def test_reflow_is_charged_for_a_teacher_that_came_from_the_store(run):
    teacher = run(training={"equal": "steps"}).metrics.iloc[0]
    again = run(methods=REFLOW, training={"equal": "steps"})
    student = again.metrics.iloc[0]
    assert again.trained == [(REFLOW, 0)]
    assert (student["seconds_teacher"], student["total_steps"]) == (teacher["seconds"], 40)


def test_a_new_measurement_retrains_nothing(run):
    run()
    again = run(evaluation=LEAN | {"nfe": [2], "solvers": ["heun"], "skip": []})
    assert (again.trained, again.evaluated) == ([], [("independent", 0)])
    assert set(again.metrics.query("metric == 'solver_error'")["solver"]) == {"heun", "chosen"}


def test_editing_a_plugin_redoes_it_and_its_students_alone(run, write):
    student = "reflow(base=flip, rounds=1, pairs=256)"
    options = {
        "methods": ["independent", "flip", student],
        "plugins": write("p.py", FLIP.format(1)),
    }
    before = run(**options)
    write("p.py", FLIP.format(2))
    after = run(**options)
    assert sorted(set(after.trained)) == after.evaluated == [("flip", 0), (student, 0)]
    assert len(after.metrics) == len(before.metrics)


def test_a_class_from_a_notebook_is_keyed_by_its_code_and_globals(run):
    def cell(shift, expression="by()"):
        names = {"rb": rb, "__name__": "__main__"}
        exec(f"SHIFT = {shift}\ndef by(): return SHIFT\n" + FLIP.format(expression), names)
        return run(methods=names["Flip"]).trained

    assert [len(cell(1)), len(cell(1)), len(cell(2)), len(cell(2, "-by()"))] == [1, 0, 1, 1]


def test_a_failed_cell_takes_its_student_with_it_and_only_they_are_retried(run, monkeypatch):
    class Frail(rb.Method):
        def pair(self, x0, x1, ctx):
            return x0, x1 * float(os.getenv("FRAIL_FACTOR"))

    student = "reflow(base=frail, rounds=1, pairs=256)"
    options = {"methods": ["independent", "frail", student], "plugins": [Frail]}
    monkeypatch.setenv("FRAIL_FACTOR", "nan")
    errors = {
        failure["method"]: failure["error"] for failure in run(**options).manifest["failures"]
    }
    assert ("diverged" in errors["frail"], "teacher failed" in errors[student]) == (True, True)
    monkeypatch.setenv("FRAIL_FACTOR", "1")
    again = run(**options)
    assert (again.evaluated, again.manifest["failures"]) == ([("frail", 0), (student, 0)], [])


def test_data_count_by_content_and_folders_can_move(run, tmp_path):
    points = np.random.default_rng(0).normal(size=(200, 2))
    np.save(tmp_path / "a.npy", points)
    run(datasets=rb.data(tmp_path / "a.npy"))
    moved, data = (tmp_path / "out").rename(tmp_path / "moved"), tmp_path / "b.npy"
    (tmp_path / "a.npy").rename(data)
    assert run(moved, datasets=rb.data(data)).evaluated == []
    np.save(data, points**3)
    assert len(run(moved, datasets=rb.data(data)).trained) == 1


def test_another_study_in_the_same_folder_loses_nothing(run):
    first = run()
    second = run(training={"width": 8})
    assert len(second.trained) == 1
    (earlier,) = (first.out / "earlier").iterdir()
    pd.testing.assert_frame_equal(read_results(earlier).metrics, first.metrics)
    assert run().evaluated == []


def test_the_manifest_reproduces_every_number(run_here, numbers, tmp_path):
    first = run_here(methods="reflow(base=sinkhorn(batch=16))", training={"width": [8, 16]})
    again = run_here(tmp_path / "again", study=first.out / "manifest.json")
    pd.testing.assert_frame_equal(numbers(first.metrics), numbers(again.metrics))


def test_training_that_pauses_at_checkpoints_gives_the_same_numbers(run, numbers, tmp_path):
    paused = run(steps=400, checkpoint_seconds=1e-9)
    assert len(paused.trained) > 1
    assert not list(paused.out.glob("store/checkpoints/*"))
    unbroken = run(tmp_path / "unbroken", steps=400)
    pd.testing.assert_frame_equal(numbers(paused.metrics), numbers(unbroken.metrics))


@pytest.mark.parametrize(("shelves", "trained"), [(["records"], 0), (["records", "weights"], 1)])
def test_a_truncated_file_is_computed_again(shelves, trained, run, numbers):
    first = run()
    for path in (path for shelf in shelves for path in (first.out / "store" / shelf).iterdir()):
        os.truncate(path, path.stat().st_size - 9)
    again = run()
    assert (len(again.trained), len(again.evaluated)) == (trained, 1)
    pd.testing.assert_frame_equal(numbers(first.metrics), numbers(again.metrics))


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_disk_is_named_and_harms_nothing(code, run, monkeypatch):
    def refuse(descriptor):
        raise OSError(code, os.strerror(code))

    first = run()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", refuse)
        with pytest.raises(StoreError, match=os.strerror(code)):
            run(seeds=2)
    assert not list(first.out.rglob("*.partial"))
    pd.testing.assert_frame_equal(read_results(first.out).metrics, first.metrics)
    assert run(seeds=2).trained == [("independent", 1)]


def test_a_second_study_in_a_busy_folder_is_refused(run, tmp_path):
    with Store(tmp_path / "out").exclusive(), pytest.raises(StoreError, match="is writing"):
        run()


def test_a_newer_format_is_refused(run):
    path = run().out / "manifest.json"
    path.write_text(json.dumps({"format": FORMAT + 1}))
    for attempt in (run, lambda: read_results(path.parent)):
        with pytest.raises(StoreError, match="Upgrade"):
            attempt()
