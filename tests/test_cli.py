import signal
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from reflowbench.cli import main
from reflowbench.results.reader import read_results


@pytest.fixture
def here(tmp_path, monkeypatch, capsys):
    """The command in this process, where an error that would print a traceback fails the test."""

    def command(*arguments):
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as ended:  # noqa: PT012
            patch.chdir(tmp_path)
            patch.setenv("COLUMNS", "200")
            patch.setattr(sys, "argv", ["reflowbench", *map(str, arguments)])
            # The handler would outlast the test.
            patch.setattr(signal, "signal", lambda number, handler: None)
            main()
        return SimpleNamespace(status=ended.value.code, output="".join(capsys.readouterr()))

    return command


def test_run_report_and_sample(cli, here, tiny_study, tmp_path):
    command = ["run", tiny_study, "-m", "independent", "-m", "exact_ot(batch=[4,16])", "--cpus", 1]
    assert "3 cells: 0 stored, 3 to run" in here(*command, "--dry-run").output
    assert not (tmp_path / "results").exists()
    finished = cli(*command)
    assert (finished.status, "Calls Use " in finished.output) == (0, True)
    assert here("report", "results/tiny").status == 0
    assert "exact_ot(batch=16)" in (tmp_path / "results/tiny/report.html").read_text()
    assert (
        here("sample", "results/tiny", "-m", "independent", "-n", 7, "--out", "x.csv").status == 0
    )
    assert pd.read_csv(tmp_path / "x.csv").shape == (7, 2)
    assert read_results(tmp_path / "results/tiny").metrics["device"].str.startswith("cpu:").all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "qiuck"], "Did you mean quick"),
        (["run", "smoke", "--gpus", "64"], "GPU 64"),
        (["compare", "gone.csv"], "gone.csv"),
        (["compare", "gone.csv", "--budget", "soon"], "90s, 5min"),
        (["report", "."], "holds no results"),
        (["new", "solver", "x"], "Valid: cost, dataset, method"),
    ],
)
def test_bad_input_gets_one_message_and_no_traceback(arguments, message, here):
    refused = here(*arguments)
    assert refused.status != 0
    assert message in refused.output


def test_compare_hands_the_held_out_share_to_the_reader(here, tmp_path):
    pd.DataFrame({"x": range(0, 600, 7)}).to_csv(tmp_path / "rows.csv")
    assert "between 0 and 1; got 2.0" in here("compare", "rows.csv", "--heldout", 2).output


def test_list_shows_fields_and_defaults(here, write):
    listed = here("list", "--plugin", write("p.py", "class Mine(rb.Method):\n k: int = 3")).output
    assert all(text in listed for text in ("mine(k=3)", "exact_ot(batch=256", "digits", "quick"))


def test_the_light_commands_do_not_import_torch():
    light = ["cli", "api.listing", "api.verdict", "report.build", "report.terminal"]
    modules = ", ".join(f"reflowbench.{module}" for module in light)
    code = f"import sys, {modules}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_compare_refuses_before_training_to_replace_the_users_files(here, tmp_path):
    (tmp_path / "tables").mkdir()
    np.savetxt(tmp_path / "tables/scores.csv", np.random.default_rng(0).normal(size=(99, 2)))
    (tmp_path / "report.md").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    refused = here("compare", "tables/scores.csv", "--out", ".")
    assert (refused.status, "is an input" in refused.output) == (1, True)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_a_dry_run_names_the_columns_and_refuses_too_few_rows(here, tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["NO", "CO"])
    frame.assign(site="north").to_csv(tmp_path / "air.csv", index=False)
    frame[:37].to_csv(tmp_path / "few.csv", index=False)
    air, few = (
        here("run", "-d", f'file(target="{name}.csv")', "-m", "independent", "--dry-run")
        for name in ("air", "few")
    )
    assert ("features: NO, CO" in air.output, "samples: site" in air.output) == (True, True)
    assert (few.status, "50" in few.output) == (2, True)


@pytest.mark.parametrize("command", [[], ["compare"], ["sample"]])
def test_help_is_shown(command, here):
    shown = here(*command, "--help")
    assert (shown.status, "Usage" in shown.output) == (0, True)
