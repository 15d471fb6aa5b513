import subprocess
import sys

import pandas as pd
import pytest

from reflowbench.comparison import CORE, PILOT_STEPS, _size
from reflowbench.results import read_results


def test_run_report_and_sample(cli, tiny_study, tmp_path):
    command = ["run", tiny_study, "-m", "independent", "-m", "exact_ot(batch=[4,16])", "--cpus", 1]
    assert "3 cells: 0 stored, 3 to run" in cli(*command, "--dry-run").output
    assert not (tmp_path / "results").exists()
    finished = cli(*command)
    assert (finished.status, "exact_ot(batch=16)" in finished.output) == (0, True)
    assert cli("report", "results/tiny").status == 0
    assert "exact_ot(batch=16)" in (tmp_path / "results/tiny/report.html").read_text()
    assert cli("sample", "results/tiny", "-m", "independent", "-n", 7, "--out", "x.csv").status == 0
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
        (["new", "solver", "x"], "dataset, method"),
    ],
)
def test_bad_input_gets_one_message_and_no_traceback(arguments, message, cli):
    refused = cli(*arguments)
    assert refused.status != 0
    assert message in refused.output
    assert "Traceback" not in refused.output


def test_list_shows_fields_and_defaults(cli, write):
    listed = cli("list", "--plugin", write("p.py", "class Mine(rb.Method):\n k: int = 3")).output
    assert all(text in listed for text in ("mine(k=3)", "exact_ot(batch=256", "digits", "quick"))


@pytest.mark.parametrize("module", ["cli", "listing", "report.build", "report.terminal"])
def test_the_light_commands_do_not_import_torch(module):
    code = f"import sys, reflowbench.{module}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("seconds", [40, 150, 600])
def test_a_comparison_is_sized_to_its_budget(seconds):
    methods = [
        *CORE[:2],
        "reflow(pairs=9)",
        "exact_ot(batch=1024)",
        "sinkhorn(batch=256, epsilon=0.05)",
    ]
    timings = {"seconds": PILOT_STEPS * 1e-3, "seconds_teacher": 0, "seconds_evaluate": 0.5}
    size = _size(pd.DataFrame({"method": methods} | timings), seconds)
    runs = len(size["methods"])
    spent = size["seeds"] * ((runs + 4) * size["steps"] * 1e-3 + (runs + 2) * 0.5)
    assert 0.9 * seconds < spent <= seconds
