from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import reflowbench as rb
import reflowbench.methods
from reflowbench.datasets._collections import PictureCollection
from reflowbench.datasets.mnist import FashionMnist
from reflowbench.errors import InputError
from reflowbench.plugins.registry import Registry
from reflowbench.study.labels import about_method
from reflowbench.study.plan import Plan
from reflowbench.study.presets import presets
from reflowbench.study.study import Study, read_study
from tests.images.stand_ins import write_cifar

SORTED = (
    "class Sorted(rb.Method):\n def pair(self, x0, x1, ctx): return x0.sort(0)[0], x1.sort(0)[0]"
)


def plan(study=None, **flags):
    return Plan(*read_study(study, flags))


def rows(planned):
    return sorted((run.labels["method"], run.labels["steps"]) for run in planned.reported)


def test_flags_alone_run_exactly_that_grid():
    methods = ["independent", "exact_ot(batch=[4,8])", "independent", "reflow(rounds=2)"]
    planned = plan(datasets="mixture(dim=[2,3])", methods=methods, seeds=5, steps=[10, 20])
    assert planned.cell_count == 2 * 4 * 2 * 5
    # Reflow's base and first round are trained as teachers, on their shares of the budget.
    shares = sorted(run.stage.share for run in planned.runs.values() if not run.reported)
    assert shares == [0.5] * 4 + [0.75] * 4


@pytest.mark.parametrize(
    ("spec", "approach"),
    [
        ("independent", "independent"),
        ("sinkhorn", "sinkhorn"),
        ("reflow(rounds=2)", "reflow"),
        ("reflow(base=exact_ot)", "exact_ot + reflow"),
        ("distil(base=reflow)", "reflow + distil"),
        ("mean_flow(base=exact_ot)", "exact_ot + mean_flow"),
        ("shortcut", "shortcut"),
        ("reflow(base=ideal)", "known answer"),
        ("distil(base=mean_flow(base=oracle))", "known answer"),
    ],
)
def test_an_approach_names_every_method_in_the_lineage(spec, approach):
    (run,) = plan(datasets="gaussian", methods=spec).reported
    assert run.labels["approach"] == approach


def test_a_method_declares_its_batch_its_rounds_and_what_its_label_shows():
    class Wide(rb.Method):
        size: int = 8
        laps: int = 1
        quiet: int = 0
        batch_field, round_field, always_shown = "size", "laps", ("size", "laps")

    specs = ["mean_flow(base=wide)", "mean_flow(base=wide(size=4))", "wide", "wide(laps=2)"]
    runs = plan(datasets="moons", methods=specs, plugins=[Wide]).reported
    assert [run.labels["batch"] for run in runs] == [8, 4, 8, 8]
    assert runs[2].labels["method"] == "wide(size=8, laps=1)"
    about = [about_method(run.stage.method) for run in runs]
    assert about[0]["batch_series"] == about[1]["batch_series"] != about[2]["batch_series"]
    assert about[2]["round_series"] == about[3]["round_series"]


def test_training_settings_are_axes_and_a_block_may_have_its_own():
    study = Study(
        datasets="moons",
        methods="independent",
        training={"width": [8, 16], "depth": 2},
        extra=[{"training": {"network": "plain", "width": 4}}],
    )
    found = {
        n.labels["training"]: (n.stage.network.name, n.stage.network.width)
        for n in Plan(study).reported
    }
    assert found == {
        "width=8": ("preconditioned", 8),
        "width=16": ("preconditioned", 16),
        "width=4, network=plain": ("plain", 4),
    }


def test_a_swept_field_is_shown_even_at_its_default():
    labels = [
        method for method, _ in rows(plan(datasets="moons", methods="distil(share=[0.5,0.9])"))
    ]
    assert labels == ["distil(share=0.5)", "distil(share=0.9)"]


def test_two_files_of_one_name_are_told_apart_by_their_folders(tmp_path):
    for seed, folder in enumerate("ab"):
        (tmp_path / folder).mkdir()
        np.save(tmp_path / folder / "cells.npy", np.random.default_rng(seed).normal(size=(99, 2)))
    files = [f'file(target="{tmp_path / folder}/cells.npy")' for folder in "ab"]
    labels = [run.labels["dataset"] for run in plan(datasets=files, methods="independent").reported]
    assert labels == ['file(target="a/cells.npy")', 'file(target="b/cells.npy")']


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_study_file_reads_the_same_however_it_was_saved(encoding, tmp_path):
    text = "# Größe, café\r\ndatasets = 'moons'\r\nmethods = ['independent']\rsteps =\xa07\r\n"
    (tmp_path / "study.toml").write_bytes(text.encode(encoding))
    assert rows(plan(tmp_path / "study.toml")) == [("independent", 7)]


def test_a_reflow_is_labelled_with_its_round_and_the_batch_of_its_base():
    (run,) = plan(
        datasets="mixture(dim=3)", methods="reflow(base=exact_ot(batch=8), rounds=2)"
    ).reported
    labels = [run.labels[name] for name in ("dataset", "dim", "family", "batch", "round")]
    assert labels == ["mixture", 3, "reflow", 8, 2]


def test_a_method_is_skipped_where_it_does_not_apply():
    planned = plan(datasets=["moons", "brenier"], methods="oracle")
    assert [run.labels["dataset"] for run in planned.reported] == ["brenier"]
    assert [skip["dataset"] for skip in planned.skipped] == ["moons"]


@pytest.mark.parametrize("name", presets())
def test_every_preset_resolves(name, tmp_path, monkeypatch):
    if name == "images" and not FashionMnist.system_folder.is_dir():
        pytest.skip("needs Debian's dataset-fashion-mnist")
    monkeypatch.setattr(PictureCollection, "system_folder", write_cifar(tmp_path))
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(99, 2)), columns=["a", "b"])
    monkeypatch.setattr(Registry().find("data set", "magic").__base__, "rows", lambda *_: table)
    monkeypatch.setattr("pooch.create", lambda *_, **__: pytest.fail("a test must not download"))
    assert plan(name).cell_count > 0


@pytest.mark.parametrize("study", ["smoke", "quick"])
def test_a_new_file_in_methods_joins_and_a_broken_one_harms_only_itself(study, write, monkeypatch):
    folder = write("sorted.py", SORTED).parent
    write("unparsable.py", "class (")
    write("raises.py", "1 / 0\nclass Raises(rb.Method): pass")
    monkeypatch.setattr(
        reflowbench.methods, "__path__", [*reflowbench.methods.__path__, str(folder)]
    )
    planned = plan(study)
    assert {"sorted", "independent", "reflow"} <= {run.labels["family"] for run in planned.reported}
    assert all(
        name in " ".join(planned.warnings) for name in ("unparsable.py", "ZeroDivisionError")
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sedes = 3", "Did you mean seeds"),
        ("[training]\nwidht = 3", r"\[training\].*Did you mean width"),
        ("[[extra]]\nmethod = 'x'", "Did you mean methods"),
        ("[training]\nnetwork = 'plian'", "Did you mean plain"),
        ("[training]\noptimiser = 'lion'", "'sgd' or 'muon'"),
        ("[evaluation]\nsolvers = ['rk5']", "rk4"),
        ("steps = 'many'", "steps = 'many'.*integer"),
        ("[evaluation]\nskip = ['transport']", "Valid: acceleration"),
        ("[training]\nwidth = []", "empty list"),
        ("steps = 1.5", "integer"),
        ("seeds = 0", "number of seeds"),
        ("seeds = true", "integer"),
        ("seeds = 1000000000000", "limit"),
        ("seeds = 60000\nsteps = [1, 2]", "120,000 cells"),
        ("seeds = = 3", "line 3"),
        ("plugins = 'gone.py'", "gone.py does not exist"),
        ("[[extra]]\nmethods = [3]", "3 is not a method"),
    ],
)
def test_a_mistake_in_a_study_is_refused_with_its_cause(text, message, tmp_path):
    path = tmp_path / "study.toml"
    path.write_text(f"datasets = 'moons'\nmethods = 'independent'\n{text}")
    with pytest.raises(InputError, match=message):
        plan(path)


@pytest.mark.parametrize(
    ("body", "flags", "message"),
    [
        ("Bad(rb.Method): batch: int = 0", {"methods": "bad"}, "batch=0"),
        ("Bad(rb.Method):\n def teacher(self): 1 / 0", {"methods": "bad"}, "bad.py, line 6"),
        ("Bad(rb.Dataset): dim: int = 2", {"datasets": "bad"}, "must define target"),
        ("Moons(rb.Dataset): pass", {}, "defined twice"),
    ],
)
def test_a_faulty_plugin_is_refused_before_training(body, flags, message, write):
    grid = {"datasets": "moons", "methods": "independent"} | flags
    with pytest.raises(InputError, match=message):
        plan(plugins=write("bad.py", f"class {body}"), **grid)


def test_a_study_saved_on_windows_finds_its_files_beside_it(tmp_path, write):
    write("sorted.py", SORTED)
    (tmp_path / "points.csv").write_text(
        "a,b\n" + "".join(f"{i**0.5},{i % 7 + 0.5}\n" for i in range(99))
    )
    text = "plugins = ['sorted.py']\r\nmethods = ['sorted']\r\n"
    text += "datasets = ['file(target=\"points.csv\")']"
    (tmp_path / "study.toml").write_bytes(text.encode("utf-8-sig"))
    assert Path.cwd() != tmp_path
    (run,) = plan(tmp_path / "study.toml").reported
    assert (run.labels["dataset"], run.labels["dim"]) == ('file(target="points.csv")', 2)
