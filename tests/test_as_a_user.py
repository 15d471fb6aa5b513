"""The README's examples as they are written, and the package installed away from the checkout."""

import os
import re
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from reflowbench.results import read_results

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.slow


def code_blocks(heading):
    section = (ROOT / "README.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)


def shell(script, folder, programs=Path(sys.executable).parent):
    environment = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_plugin_example(tmp_path):
    plugin, commands = code_blocks("Your method")
    (tmp_path / "sorted.py").write_text(plugin)
    shell(commands, tmp_path)
    metrics = read_results(tmp_path / "results/custom").metrics
    costs = metrics.query("metric == 'coupling_cost'").groupby("family")["value"].mean()
    assert costs["exact_ot"] < costs["sorted"] < costs["independent"]


def test_the_compare_example(tmp_path):
    (commands,) = code_blocks("Your data")
    output = shell(commands, tmp_path)
    assert re.search(r"1 step: (reflow wins|undecided: reflow)", output)
    assert (tmp_path / "results/digits/report.html").is_file()
    assert len((tmp_path / "new.csv").read_text().splitlines()) == 101


def test_a_wheel_works_outside_the_checkout_and_beside_another_datasets(tmp_path, write):
    venv.create(tmp_path / "env")
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    # The dependencies are borrowed as a plain path, which leaves the editable install behind.
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    (packages / "datasets.py").write_text("THEIRS = True")
    write("mine.py", "class Mine(rb.Method):\n def pair(self, x0, x1, ctx): return x0, x1.flip(0)")
    script = f"""
        '{sys.executable}' -m build --outdir dist '{ROOT}'
        python -m pip install --quiet --no-deps --ignore-installed dist/*.whl
        python -c 'import reflowbench.datasets.moons as m, datasets; print(m, datasets.THEIRS)'
        reflowbench run smoke --plugin mine.py
        reflowbench report results/smoke
    """
    output = shell(script, tmp_path, programs=tmp_path / "env/bin")
    assert f"{packages}/reflowbench/datasets/moons.py'> True" in output
    assert "mine" in (tmp_path / "results/smoke/report.md").read_text()
