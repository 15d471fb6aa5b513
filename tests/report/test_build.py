import copy
import html
import io
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from PIL import Image
from rich.console import Console
from typer.testing import CliRunner

from reflowbench.cli import app
from reflowbench.errors import InputError, StoreError
from reflowbench.report.build import build_report
from reflowbench.report.contents import compose
from reflowbench.report.document import Grid, Table, Text, table
from reflowbench.report.formats import csv, latex
from reflowbench.report.merge import merge
from reflowbench.report.terminal import print_summary
from reflowbench.report.wording import Origin, sample_command
from reflowbench.results.reader import read_results
from reflowbench.verdicts.rule import judge

FORMAT1 = Path(__file__).parents[1] / "fixtures/format1"
FIGURES = {"verdict", "headline", "batch", "dimension", "round", "nfe"}
FIGURES |= {"concentration", "variance_over_t"}


def summary(results):
    console = Console(file=io.StringIO(), width=80)
    print_summary(results, console, "my results")
    return console.file.getvalue()


def words(text):
    return " ".join(text.split())


def test_every_figure_is_written_twice_under_a_safe_name(report):
    for suffix in ("png", "pdf"):
        stems = {path.stem for path in report.glob(f"figures/*.{suffix}")}
        assert stems > FIGURES
        kinds = Counter(stem.split("_")[0] for stem in stems - FIGURES)
        assert kinds == {"compute": 4, "nfe": 4, "paths": 1, "samples": 1, "columns": 1}
        assert all(stem.isidentifier() and stem.isascii() for stem in stems)


def test_every_figure_fits_a_page_of_a_paper(report):
    for path in report.glob("figures/*.pdf"):
        box = re.search(rb"/MediaBox \[ 0 0 (\S+) (\S+)", path.read_bytes())
        assert float(box[1]) / 72 < 7.3
        assert float(box[2]) / 72 < 8.5


def test_every_link_leads_to_a_file_and_every_file_has_a_link(report):
    files = {path.relative_to(report).as_posix() for path in report.glob("*/*")}
    page = (report / "report.html").read_text(encoding="utf-8")
    assert set(re.findall(r'href="((?:tables|figures)/[^"]+)', page)) == files


def test_a_character_that_the_font_lacks_is_spelled_out_and_announced(report):
    (path,) = report.glob("figures/columns_*.png")
    lines = (report / "report.md").read_text(encoding="utf-8").splitlines()
    (caption,) = (line for line in lines if f"figures/{path.stem}.pdf" in line)
    assert "A character that the font lacks" in caption


def test_nothing_is_cut_off_at_the_edge_of_a_figure(report):
    for path in report.glob("figures/*.png"):
        grey = np.array(Image.open(path).convert("L"))
        assert min(grey[[0, -1]].min(), grey[:, [0, -1]].min()) >= 250, path.name


def test_a_plugin_is_in_every_table_of_runs_under_its_own_name(report, hostile):
    tables = {path.stem: pd.read_csv(path) for path in report.glob("tables/*.csv")}
    listed = {name for name, t in tables.items() if hostile in list(t.get("method", []))}
    others = {"verdict", "headline", "problems", "ideal", "concentration", "columns", "reading"}
    assert set(tables) - listed == others
    assert "'=steps|$" in tables["recorded"]
    assert tables["time"]["seconds"].notna().all()


def test_exported_numbers_are_the_means_and_intervals_of_the_metrics(report):
    raw = pd.read_csv(report / "metrics.csv").query("dim == 2 and method == 'independent'")
    seeds = raw.query("metric == 'straightness'")["value"]
    row = pd.read_csv(report / "tables/geometry.csv").iloc[0]
    assert row["straightness S"] == pytest.approx(seeds.mean(), 1e-4)
    assert row["straightness S ±"] == pytest.approx(4.30265 * seeds.sem(), 1e-4)
    columns = pd.read_csv(report / "tables/columns.csv")
    assert set(columns["kind"]) == {"real"}
    ages = columns.query("column == 'age'")
    assert list(ages["values"][:2]) == ["real", "reflow(rounds=1), 1 call"]
    assert list(ages["50%"][:2]) == [25, 30]


def test_markdown_keeps_names_as_text_and_says_what_is_missing(report, hostile):
    page = MarkdownIt().enable("table").render((report / "report.md").read_text(encoding="utf-8"))
    assert f"<td>{html.escape(hostile)}</td>" in page
    assert "66 of 68 cells (one method and seed on one data set) finished; 2 failed." in page
    assert "Left out &lt;i&gt;id&lt;/i&gt;." in page
    assert "<i>" not in page


def test_the_protocol_gives_each_data_sets_own_numbers(report):
    text = (report / "tables/protocol.md").read_text(encoding="utf-8")
    assert "toy, d = 64 (16 s of counted compute; width 256)" in text
    assert "rows: 700 train, 100 validation, 200 held out" in text
    assert "the same for every method: learning rate 0.003." in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(report, tmp_path):
    long = table("long", "Long", "", [{"data": "toy", "name": "[a] *b", "value": 1.0}] * 100)
    parts = [path.read_text() for path in report.glob("tables/*.tex")] + [latex.table(long)]
    start = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text("\n\\clearpage\n".join([start, *parts, r"\end{document}"]))
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1500:]
    assert not re.search(r"Overfull .hbox .[0-9]{2}|Float too large", done.stdout)
    assert latex.escape("a_b 5% é µ") == r"a\_b 5\% \'{e} $\mu$"


def test_latex_spells_out_only_a_users_unknown_characters(report):
    text = "".join(path.read_text() for path in report.glob("tables/*.tex"))
    assert set(re.findall(r"U\+\w+", text)) == {f"U+{ord(c):04X}" for c in "图细"}


def test_latex_sets_the_best_in_bold_and_flags_beside_their_scores(report):
    text = (report / "tables/scores.tex").read_text()
    rows = {
        line.split(" & ")[0]: line.rstrip(" \\").split(" & ")[1:5]
        for line in text.splitlines()[::-1]
    }
    assert [name for name, cells in rows.items() if cells and "bf" in cells[0]] == [
        "reflow(rounds=1)"
    ]
    assert all(cell.endswith("$^{b}$") for cell in rows[r"exact\_ot(batch=256)"])
    assert "$^b$~strays" in text


def test_a_wide_latex_table_is_split_and_each_part_says_whose_row_it_is():
    rows = [
        {"data": "toy", "method": name} | {f"metric {i}": f"{name} value {i}" for i in range(20)}
        for name in ("one", "two")
    ]
    text = latex.table(table("wide", "Wide", "", rows))
    for row in rows:
        lines = [line[:-3] for line in text.splitlines() if line.startswith(row["method"])]
        assert max(len(line.replace(" & ", "  ")) for line in lines) <= latex.WIDEST
        assert [cell for line in lines for cell in line.split(" & ")[1:]] == list(row.values())[2:]


def test_csv_text_is_never_a_formula_and_negative_numbers_stay_numbers():
    assert csv.table(table("t", "", "", [{"a": "=1+1", "b": -2.0}])) == "a,b\n'=1+1,-2\n"


def test_an_unchanged_report_and_the_summary_load_no_plotting_library(report):
    script = f"""
import sys, pathlib, rich.console
from reflowbench.report import build, terminal
from reflowbench.results.reader import read_results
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
    folder = study.run("only", "only", [0.5]).write(tmp_path / "one")
    assert build_report(str(folder), str(out)) == out / "report.html"
    stems = {path.stem for path in out.glob("figures/*")}
    assert stems == {"mine", "verdict", "nfe_toy_d2", "compute_toy_d2"}
    assert "nothing to compare" in (out / "tables/verdict.csv").read_text()


def test_the_command_shows_the_methods_asked_for_under_their_labels(study, tmp_path):
    folder = study.run("a(k=1)", "a", [1]).run("b", "b", [1.5], flags="strays").write(tmp_path)
    for label in ("Theirs", "Ours (k=1)"):
        assert CliRunner().invoke(app, ["report", str(folder), "-m", f"b={label}"]).exit_code == 0
        page = (folder / "report.md").read_text(encoding="utf-8")
        assert f"Flagged: {label} (strays). Only in the tables: a(k=1)." in page


def test_a_format_1_folder_is_reported_and_says_what_stands_in(tmp_path):
    page = build_report([str(FORMAT1)], tmp_path).read_text(encoding="utf-8")
    for text in (page, words(summary(read_results(FORMAT1)))):
        assert "mmd stands in" in text
        assert "Compute was not equal" in text
    assert (tmp_path / "figures/paths_moons_d2.pdf").exists()


def test_a_measured_flow_is_reported_from_its_table_with_no_verdict(study, tmp_path):
    nothing = dict.fromkeys(["seconds", "seconds_sample", "seconds_pair", "seconds_train"], 0)
    study.run("mine", "plain", [0.5], flags="moments", budget=None, total_steps=0, **nothing)
    study.manifest["command"] = "measure"
    measured = pd.read_csv(study.write(tmp_path / "saved") / "metrics.csv")
    page = build_report(measured, tmp_path / "out").read_text(encoding="utf-8")
    for text in (page, words(summary(study.results()))):
        assert "mine scores 0.5 at 1 call" in text
        assert "mine is flagged moments: the generated mean" in text
        assert "reflowbench sample" not in text
    with pytest.raises(InputError, match="out="):
        build_report(measured)
    with pytest.raises(InputError, match=r"lacks these columns.*value"):
        build_report(measured.drop(columns="value"), tmp_path)


def test_a_run_in_which_every_cell_failed_is_reported(study, tmp_path):
    page = build_report(study.fail("a", 0, error="out of memory").write(tmp_path))
    for text in (page.read_text(encoding="utf-8"), summary(study.results())):
        assert "0 of 1 cell" in text
        assert "out of memory" in text


def test_a_folder_without_results_is_refused_and_left_alone(tmp_path):
    with pytest.raises(StoreError, match="holds no results"):
        build_report([tmp_path])
    assert not list(tmp_path.iterdir())


def test_the_summary_of_several_cases_is_a_grid_with_the_warnings(rich_study):
    text = summary(rich_study.results())
    assert all(len(line) <= 80 for line in text.splitlines())
    assert re.search(r"toy, d = 2 +reflow +reflow +", text)
    for once in (
        "Next: reflowbench report 'my results'",
        "no flow does better than leaving the source rows unmoved at time 1 (",
        "every flow stays far from the floor at time 2 (",
        *("* Provisional", "<i>boom</i> [/x]", "too big", " cells "),
    ):
        assert words(text).count(once) == 1, once


def test_the_summary_of_one_case_is_a_dozen_lines_and_says_a_shared_doubt_once(study):
    study.run("plain", "plain", [1.5] * 2).run("ot", "ot", [0.2] * 2, most_calls=2)
    study.run("mine", "mine", [1.9] * 2).manifest["user_methods"] = ["mine"]
    lines = summary(study.results()).splitlines()
    assert len(lines) <= 12
    assert "mine scores 1.9 at 1 call, 1.9 at 2 calls, 1.9 at 4 calls, 1.9 at 32 calls." in lines
    assert words(lines[2]) == "Calls Use Sampler Score Outcome"
    assert words(lines[5]) == "4 ot euler 0.2 wins"
    assert lines.count("Provisional, because it rests on 2 seeds.") == 1
    assert lines[-1] == "Next: reflowbench sample 'my results' -m ot --nfe 1 --out new.csv"


def test_a_study_with_the_score_alone_shows_nothing_empty(study, tmp_path):
    for dim in (16, 784):
        study.run("plain", "plain", [3, 3.1], dim=dim)
        study.run("reflow", "reflow", [1, 1.1], dim=dim, round=1, teacher="plain")
        study.run("ot(batch=16)", "ot", [2, 2.1], dim=dim)
    page = build_report(study.write(tmp_path)).read_text(encoding="utf-8")
    tables = {path.stem: pd.read_csv(path) for path in tmp_path.glob("tables/*.csv")}
    assert set(tables) == {"verdict", "evidence", "scores", "samplers", "headline", "time"}
    assert not any(table.isna().all().any() for table in tables.values())
    kinds = {path.stem.partition("_toy")[0] for path in tmp_path.glob("figures/*")}
    assert kinds == {"verdict", "headline", "compute", "nfe"}
    for text in (re.sub(r"(?s)<script.*?</script>|src=\S+", "", page), summary(study.results())):
        assert not re.search(r"\b(nan|None|not finite|straightness|[CS]:)", text)


def test_tables_give_the_steps_taken_the_samplers_chosen_and_the_calls_needed(report, hostile):
    scores = pd.read_csv(report / "tables/scores.csv").query("d == 64").set_index("method")
    assert list(scores.loc["exact_ot(batch=256)", ["budget", "steps"]]) == [100, 41]
    assert re.search(r"batch=256.* & 41 ", (report / "tables/scores.tex").read_text())
    # The level over the cube of the calls has to fall within the margin, 0.02.
    assert list(scores.loc[["independent", "reflow(rounds=1)"], "calls needed"]) == [16, 4]
    samplers = pd.read_csv(report / "tables/samplers.csv").set_index(["d", "method"])
    row = samplers.sort_index().loc[2, hostile].set_index("calls allowed").loc[2]
    assert row["chosen"] == "my_rule(a=1) × 1; euler × 2"
    assert row["Euler's score"] == pytest.approx(2 * row["score"] - 0.05, 0.001)
    assert row["Euler's error"] == pytest.approx(5 / 60, 0.05)


def test_only_the_case_with_equal_steps_is_said_to_have_them(study):
    for method in ("a", "b"):
        study.run(method, method, [1] * 3).run(method, method, [1] * 3, dim=3, budget=None)
    document = compose(study.results(), "out")
    (verdicts,) = (block for block in document.every(Table) if block.name == "verdict")
    assert {(row["d"], row["equal"]) for row in verdicts.records} == {(2, "compute"), (3, "steps")}
    (grid,) = document.every(Grid)
    assert [said.choices[0].caveats for said in grid.answers] == [[], ["unequal compute"]]
    text = next(block.text for block in document.every(Text) if block.name == "protocol")
    assert "d = 2 (16 s of counted compute); toy, d = 3 (100 training steps a stage)" in text


def test_a_latex_page_breaks_between_cases_and_a_spec_after_a_bracket():
    spec = "reflow(base=exact_ot(batch=256), rounds=1)"
    rows = [{"data": data, "method": spec, "x": 1.0} for data in ("one", "two") for _ in range(12)]
    text = latex.table(table("t", "T", "", rows))
    assert list(map(text.count, ("itshape one", "itshape two", "toprule"))) == [1, 1, 2]
    assert r"reflow(base=exact\_ot(\\batch=256), rounds=1)" in text


def test_folders_merge_with_each_cell_once(study):
    other = copy.deepcopy(study).run("a", "reflow", [1.9, 1.9, 1.3]).run("b", "ot", [0.1] * 3)
    study.run("a", "reflow", [1.1, 1.2]).fail("a", 2)
    merged = merge({"one": study.results(), "two": other.results()})
    for rows, column in (
        (merged.metrics.query("nfe == 1 and metric == 'score'"), "value"),
        (merged.curves, "score"),
    ):
        found = rows.query("method == 'a'").groupby("seed")[column].agg(set)
        assert list(found) == [{1.1}, {1.2}, {1.3}]
    assert (merged.manifest["failures"], merged.manifest["cells"]) == ([], 6)
    ((verdict, *_),) = judge(merged).values()
    assert sample_command(verdict, Origin("one", merged.manifest)).split()[2:5] == [
        "two",
        "-m",
        "b",
    ]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"study": {"training": {"width": 128}}}, "training setting width is 64 in one and 128"),
        ({"methods": {"a": "y"}}, "fingerprint of a"),
        ({"datasets": [{"dataset": "toy", "dim": 2, "fingerprint": "y"}]}, "of toy at d = 2"),
    ],
)
def test_folders_that_measure_different_things_are_refused(study, tmp_path, change, cause):
    study.manifest |= {"methods": {"a": "x"}, "study": {"training": {"width": 64}}}
    study.manifest["datasets"] = [{"dataset": "toy", "dim": 2, "fingerprint": "x"}]
    first = study.run("a", "ot", [1]).write(tmp_path / "one")
    study.manifest |= change
    with pytest.raises(InputError, match=cause):
        build_report([first, study.write(tmp_path / "two")])
