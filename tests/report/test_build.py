import copy
import html
import io
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from PIL import Image
from rich.console import Console

from reflowbench.errors import InputError, StoreError
from reflowbench.report import stamp
from reflowbench.report.build import build_report
from reflowbench.report.document import table
from reflowbench.report.formats import csv, latex
from reflowbench.report.merge import merge
from reflowbench.report.terminal import print_summary

FIGURES = {"headline", "batch", "dimension", "round", "nfe", "solvers", "compute", "time"}
FIGURES |= {"concentration", "variance_over_t"}


def summary(results):
    console = Console(file=io.StringIO(), width=80)
    print_summary(results, console)
    return console.file.getvalue()


def test_every_figure_is_written_twice_under_a_safe_name(report):
    for suffix in ("png", "pdf"):
        stems = {path.stem for path in report.glob(f"figures/*.{suffix}")}
        assert stems > FIGURES
        assert sorted(stem.split("_")[0] for stem in stems - FIGURES) == ["paths", "samples"]
        assert all(stem.isidentifier() and stem.isascii() for stem in stems)


def test_nothing_is_cut_off_at_the_edge_of_a_figure(report):
    for path in report.glob("figures/*.png"):
        grey = np.array(Image.open(path).convert("L"))
        assert min(grey[[0, -1]].min(), grey[:, [0, -1]].min()) >= 250, path.name


def test_a_plugin_is_in_every_table_of_runs_under_its_own_name(report, rich_study):
    tables = {path.stem: pd.read_csv(path) for path in report.glob("tables/*.csv")}
    listed = {name for name, t in tables.items() if rich_study.hostile in list(t.get("method", []))}
    assert set(tables) - listed == {
        *("verdict", "evidence", "headline", "problems", "ideal", "concentration")
    }
    assert list(tables["recorded"]["'=steps|$"]) == [7]


def test_exported_numbers_are_the_means_and_intervals_of_the_metrics(report):
    raw = pd.read_csv(report / "metrics.csv").query("dim == 2 and method == 'independent'")
    seeds = raw.query("metric == 'straightness'")["value"]
    row = pd.read_csv(report / "tables/geometry.csv").iloc[0]
    assert row["straightness S"] == pytest.approx(seeds.mean(), 1e-4)
    assert row["straightness S ±"] == pytest.approx(4.30265 * seeds.sem(), 1e-4)
    headline = pd.read_csv(report / "tables/headline.csv").query("criterion == 'straightness S'")
    assert list(headline["OT batch"]) == ["256", "none up to 256"]


def test_markdown_keeps_names_as_text_and_says_what_is_missing(report, rich_study):
    page = MarkdownIt().enable("table").render((report / "report.md").read_text(encoding="utf-8"))
    assert f"<td>{html.escape(rich_study.hostile)}</td>" in page
    assert "36 of 50 cells finished; 1 failed; 13 not run yet" in page
    assert "<i>" not in page


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(report, tmp_path):
    long = table("long", "Long", "", [{"name": "[a] *b", "value": 1.0}] * 100)
    parts = [path.read_text() for path in report.glob("tables/*.tex")] + [latex.table(long)]
    start = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text("\n\\clearpage\n".join([start, *parts, r"\end{document}"]))
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1500:]
    assert not re.search(r"Overfull .hbox .[0-9]{2}|Float too large", done.stdout)
    assert latex.escape("a_b 5% é") == r"a\_b 5\% \'{e}"


def test_latex_spells_out_only_a_users_unknown_characters(report):
    text = "".join(path.read_text() for path in report.glob("tables/*.tex"))
    assert set(re.findall(r"U\+\w+", text)) == {f"U+{ord('图'):04X}"}


def test_a_wide_latex_table_is_split_and_each_part_says_whose_row_it_is():
    rows = [
        {"data": "toy", "method": name} | {f"metric {i}": f"{name} value {i}" for i in range(20)}
        for name in ("one", "two")
    ]
    text = latex.table(table("wide", "Wide", "", rows))
    lines = [line.removesuffix(r" \\") for line in text.splitlines() if line.startswith("toy")]
    assert max(map(len, lines)) <= latex.WIDEST
    for row in rows:
        parts = [line.split(" & ") for line in lines if line.startswith(f"toy & {row['method']} ")]
        assert [cell for part in parts for cell in part[2:]] == list(row.values())[2:]


def test_csv_text_is_never_a_formula_and_negative_numbers_stay_numbers():
    assert csv.table(table("t", "", "", [{"a": "=1+1", "b": -2.0}])) == "a,b\n'=1+1,-2\n"


def test_an_unchanged_report_and_the_summary_load_no_plotting_library(report):
    script = f"""
import sys, pathlib, rich.console
from reflowbench.report import build, terminal
from reflowbench.results import read_results
folder = pathlib.Path({str(report)!r})
build.build_report([folder])
terminal.print_summary(read_results(folder), rich.console.Console())
assert "matplotlib" not in sys.modules
from reflowbench.report import contents
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.DEVNULL)


def test_one_cell_replaces_a_larger_report_and_spares_other_files(report, study, tmp_path):
    out = shutil.copytree(report, tmp_path / "out")
    (out / "figures/mine.png").write_text("mine")
    folder = study.scores("only", [0.5]).write(tmp_path / "one")
    assert build_report([folder], out) == out / "report.html"
    assert {path.stem for path in out.glob("figures/*")} == {"mine", "nfe", "compute", "time"}
    assert "nothing to compare only with" in (out / "tables/verdict.csv").read_text()

    assert stamp.is_current(out, stamp.digest([folder]))
    assert not stamp.is_current(out, stamp.digest([report]))
    (out / "tables/verdict.tex").unlink()
    assert not stamp.is_current(out, stamp.digest([folder]))


def test_a_run_in_which_every_cell_failed_is_reported(study, tmp_path):
    page = build_report([study.fail("a", 0, error="out of memory").write(tmp_path)])
    for text in (page.read_text(encoding="utf-8"), summary(study.results())):
        assert "No verdict" in text
        assert "seed 0: out of memory" in text


def test_a_folder_without_results_is_refused_and_left_alone(tmp_path):
    with pytest.raises(StoreError, match="holds no results"):
        build_report([tmp_path])
    assert not list(tmp_path.iterdir())


def test_the_summary_fits_80_columns_and_shows_names_as_they_are(rich_study):
    text = summary(rich_study.results())
    assert max(map(len, text.splitlines())) <= 80
    assert "…" not in text
    words = " ".join(text.split())
    for expected in (
        "1 step: reflow wins (provisional, unequal compute)",
        "<i>boom</i> [/x]",
        "[/red]",
        "too big",
    ):
        assert expected in words


def test_folders_merge_with_each_cell_once(study):
    other = copy.deepcopy(study).scores("a", [9, 9, 3])
    study.scores("a", [1, 2]).fail("a", 2)
    study.manifest["cells"] = other.manifest["cells"] = 4
    merged = merge({"one": study.results(), "two": other.results()})
    assert list(merged.metrics.query("solver == 'reference'")["value"]) == [1, 2, 3]
    assert (merged.manifest["failures"], merged.manifest["cells"]) == ([], 4)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"study": {"training": {"width": 128}}}, "training setting width is 64 in one and 128"),
        ({"methods": {"a": "y"}}, "fingerprint of a"),
        ({"datasets": [{"dataset": "toy", "dim": 2, "fingerprint": "y"}]}, "of toy at d = 2"),
    ],
)
def test_folders_that_measure_different_things_are_refused(study, tmp_path, change, cause):
    study.manifest["methods"] = {"a": "x"}
    study.manifest["datasets"] = [{"dataset": "toy", "dim": 2, "fingerprint": "x"}]
    first = study.scores("a", [1]).write(tmp_path / "one")
    study.manifest |= change
    with pytest.raises(InputError, match=cause):
        build_report([first, study.write(tmp_path / "two")])
