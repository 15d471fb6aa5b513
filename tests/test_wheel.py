"""The package installed away from the checkout."""

import os
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.slow


def shell(script, folder, programs=Path(sys.executable).parent):
    environment = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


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
