"""Every example of the README and the manual, page by page, as it is written."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from reflowbench.grid.plan import Plan
from reflowbench.grid.study import read_study

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# Blocks with no language are usage lines and commands that need a checkout or a cluster.
BLOCK = re.compile(r"(?:`(\w+\.\w+)`:\n\n)?```(python|bash|toml)\n(.*?)```", re.DOTALL)


def blocks(page):
    return [block for block in BLOCK.findall(page.read_text()) if "dask_jobqueue" not in block[2]]


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda p: p.name)
def test_the_examples_of_a_page_run(page, tmp_path):
    script = ["import subprocess"]
    for saved_as, language, code in blocks(page):
        if saved_as:
            (tmp_path / saved_as).write_text(code)
        elif language == "toml":
            for name in tomllib.loads(code).get("plugins", []):
                (tmp_path / name).write_text("import reflowbench as rb\nclass Mine(rb.Method): ...")
            (tmp_path / "study.toml").write_text(code)
            assert Plan(*read_study(tmp_path / "study.toml", {})).cell_count
        else:
            script += [
                code
                if language == "python"
                else f"subprocess.run(['bash', '-ec', {code!r}], check=True)"
            ]
    (tmp_path / "page.py").write_text("\n".join(script))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [sys.executable, "page.py"],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
        ]
