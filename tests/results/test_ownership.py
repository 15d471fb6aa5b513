"""The product replaces or removes only files that it wrote."""

import json
import os
import shutil
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save

from reflowbench.errors import StoreError
from reflowbench.report import stamp
from reflowbench.results import ownership
from reflowbench.results.format import FILES, METRIC_COLUMNS
from reflowbench.results.store import Store, atomic

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format1"
HEADER = ",".join(METRIC_COLUMNS) + "\n"
KEY = "0123456789abcdef01234567"
REPORT = ("report.html", "report.md", "tables/scores.csv", "figures/time.png")


def put(folder, name, text="mine"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def run(folder, text="one"):
    store = Store(folder)
    with store.exclusive():
        store.put_record(KEY, {"text": text})
        for name in FILES:
            with atomic(folder / name) as file:
                file.write(HEADER + text)


def report(folder, text="one", names=REPORT):
    stamp.replace_outputs(folder, text, dict.fromkeys(names, text.encode()))


def assert_refused(action, folder, name, watched=None):
    before = contents(watched or folder)
    with pytest.raises(StoreError) as caught:
        action(folder)
    assert str(folder / name) in str(caught.value)
    assert contents(watched or folder) == before


@pytest.mark.parametrize("name", [*FILES, "store", "earlier", ".lock", ".results.json"])
@pytest.mark.parametrize("action", [run, ownership.require_room_for_report])
def test_a_run_is_refused_where_the_user_has_one_of_its_names(action, name, tmp_path):
    put(tmp_path, name)
    assert_refused(action, tmp_path, name)


@pytest.mark.parametrize(
    ("name", "text"),
    [("metrics.csv", HEADER), ("metrics.csv", ""), ("manifest.json", '{"format": 1, "name": "a"}')],
)
def test_a_lookalike_in_a_folder_without_a_run_is_the_users(name, text, tmp_path):
    put(tmp_path, name, text)
    assert_refused(run, tmp_path, name)


@pytest.mark.parametrize("name", [*REPORT, "tables", ".report.json"])
@pytest.mark.parametrize("action", [report, ownership.require_room_for_report])
def test_a_report_is_refused_where_the_user_has_one_of_its_names(action, name, tmp_path):
    put(tmp_path, name)
    assert_refused(action, tmp_path, name)


def test_unrelated_files_are_no_obstacle_and_stay(tmp_path):
    names = [".draft.partial", ".metrics.csv.partial", "store/weights/.draft.partial", "notes.md"]
    names += ["store/prices.csv", "earlier/metrics.csv", "tables/notes.txt", "figures/raw/time.png"]
    mine = [put(tmp_path, name) for name in names]
    for text in ("one", "two"):
        ownership.require_room_for_report(str(tmp_path), [str(tmp_path / "notes.md")])
        run(tmp_path, text)
        report(tmp_path, text)
    assert {path.read_text() for path in mine} == {"mine"}
    assert (tmp_path / "metrics.csv").read_text() == HEADER + "two"
    assert os.listdir(tmp_path / "earlier") == ["metrics.csv"]


@pytest.mark.parametrize(
    ("action", "name"), [(run, name) for name in FILES] + [(report, name) for name in REPORT]
)
def test_a_file_that_the_user_has_replaced_is_theirs(action, name, tmp_path):
    action(tmp_path)
    put(tmp_path, name)
    assert_refused(action, tmp_path, name)
    assert not stamp.is_current(tmp_path, "one")
    (tmp_path / name).unlink()
    action(tmp_path)


def test_a_file_that_appears_during_a_run_is_not_replaced(tmp_path):
    with Store(tmp_path).exclusive():
        mine = put(tmp_path, "metrics.csv")
        with pytest.raises(StoreError, match="In the way"), atomic(mine) as file:
            file.write("ours")
    assert mine.read_text() == "mine"


@pytest.mark.parametrize("changed", [HEADER + "o", HEADER + "one, and a note", ""])
def test_a_cut_or_annotated_table_is_kept_and_written_again(changed, tmp_path):
    run(tmp_path)
    put(tmp_path, "metrics.csv", changed)
    run(tmp_path)
    assert (tmp_path / "metrics.csv").read_text() == HEADER + "one"
    assert [path.read_text() for path in tmp_path.glob("earlier/*/*")] == [changed]


def test_a_smaller_report_removes_only_its_own_unchanged_files(tmp_path):
    report(tmp_path)
    put(tmp_path, "figures/time.png")
    put(tmp_path, "figures/other.png")
    report(tmp_path, "two", REPORT[:2])
    assert sorted(path.name for path in tmp_path.glob("*/*")) == ["other.png", "time.png"]
    assert stamp.is_current(tmp_path, "two")
    assert_refused(report, tmp_path, "figures/time.png")


@pytest.mark.parametrize("broken", [False, True])
@pytest.mark.parametrize(
    ("action", "name"),
    [(run, name) for name in ("metrics.csv", ".lock", ".results.json", "store", "store/records")]
    + [(report, name) for name in ("report.md", ".report.json", "tables", "figures/time.png")],
)
def test_a_link_is_never_written_through(action, name, broken, tmp_path):
    out, elsewhere = tmp_path / "out", tmp_path / "elsewhere"
    action(out)
    (out / name).touch()
    (out / name).rename(tmp_path / "aside" if broken else elsewhere)
    (out / name).symlink_to(elsewhere)
    assert_refused(action, out, name, watched=tmp_path)
    assert_refused(ownership.require_room_for_report, out, name, watched=tmp_path)


def test_the_folder_itself_may_be_a_link(tmp_path):
    (tmp_path / "disk").mkdir()
    (tmp_path / "out").symlink_to(tmp_path / "disk")
    run(tmp_path / "out")
    report(tmp_path / "out")
    assert stamp.is_current(tmp_path / "disk", "one")


@pytest.mark.parametrize("name", ["tables/scores.csv", "metrics.csv", "figures"])
def test_an_input_is_never_an_output_even_if_we_wrote_it(name, tmp_path, monkeypatch):
    run(tmp_path)
    report(tmp_path)
    monkeypatch.chdir(tmp_path)
    Path("alias").symlink_to(name)
    ownership.require_room_for_report(".")
    for source in (name, tmp_path / name, "alias"):
        with pytest.raises(StoreError, match="is an input"):
            ownership.require_room_for_report(".", [source])


@pytest.mark.parametrize("action", [run, report])
def test_a_writer_that_is_killed_at_any_moment_can_resume(action, tmp_path, monkeypatch):
    """A copy of the folder at each rename is what a kill there would leave."""
    out, moments, rename = tmp_path / "out", count(), os.replace

    def watched(*paths):
        shutil.copytree(out, tmp_path / f"killed{next(moments)}")
        rename(*paths)
        shutil.copytree(out, tmp_path / f"killed{next(moments)}")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", watched)
        action(out, "one")
        action(out, "two")
    assert next(moments) > 20
    for folder in tmp_path.glob("killed*"):
        action(folder, "three")
        assert sorted(p.name for p in folder.rglob("*")) == sorted(p.name for p in out.rglob("*"))


def test_a_folder_of_format_1_is_ours_and_what_it_held_is_kept(tmp_path):
    folder = Path(shutil.copytree(FORMAT_1, tmp_path / "old"))
    old = {name: (folder / name).read_bytes() for name in FILES if (folder / name).exists()}
    for name in REPORT:
        old[name] = put(folder, name, "old " + name).read_bytes()
    put(folder, ".report.json", json.dumps({"inputs": "old", "files": REPORT}))
    leftover = put(folder, f"store/weights/.{KEY}.safetensors.partial")
    ownership.require_room_for_report(folder)
    run(folder)
    report(folder, names=REPORT[:3])
    assert not leftover.exists()
    assert not (folder / REPORT[3]).exists()
    assert {name: next(folder.glob(f"earlier/*/{name}")).read_bytes() for name in old} == old


def test_a_users_table_in_a_folder_of_format_1_is_theirs(tmp_path):
    folder = Path(shutil.copytree(FORMAT_1, tmp_path / "old"))
    put(folder, "metrics.csv", "dataset,dim,accuracy\n")
    assert_refused(run, folder, "metrics.csv")


@pytest.mark.parametrize("study", ["full", "images", "paper"])
def test_the_published_folders_are_ours(study):
    ownership.require_room_for_report(Path(__file__).parents[2] / "results" / study)


def test_the_data_shelf_keeps_its_entries_apart(tmp_path):
    store, entry = Store(tmp_path), save({"x": np.arange(3)}, {"columns": "a"})
    store.put("data", KEY, entry)
    assert (store.read("data", KEY), store.metadata("data", KEY)) == (entry, {"columns": "a"})
    assert store.metadata("weights", KEY) is None


@pytest.mark.parametrize(
    "name", ["transport/exact/a.py", "verdicts/a.py", "results/migrations/a.py"]
)
def test_a_report_is_built_again_when_its_code_changes(name, tmp_path, monkeypatch):
    monkeypatch.setattr(stamp, "PACKAGE", tmp_path)
    put(tmp_path, name, "a = 1")
    before = stamp.digest([])
    put(tmp_path, name, "a = 2")
    assert stamp.digest([]) != before
