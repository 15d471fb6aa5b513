"""Every example of the README and the manual, page by page, as it is written."""

import os
import re
import subprocess
import sys
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.linalg import sqrtm
from scipy.spatial.transform import Rotation

import reflowbench as rb
from reflowbench.api.velocity import all_samplers
from reflowbench.core.randomness import stream
from reflowbench.estimators.draw import Draw
from reflowbench.plugins.registry import Registry
from reflowbench.study.plan import Plan
from reflowbench.study.study import read_study
from reflowbench.training.flow import Chosen
from reflowbench.training.validation import make_scorer

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TUTORIAL, IDEAS, RECIPES = (ROOT / f"docs/{name}.md" for name in ("tutorial", "ideas", "recipes"))
# Blocks with no language are usage lines and commands that need a checkout or a cluster.
BLOCK = re.compile(r"(?:`(\w+\.\w+)`:\n\n)?```(python|bash|toml)\n(.*?)```", re.DOTALL)


def blocks(page):
    return [block for block in BLOCK.findall(page.read_text()) if "dask_jobqueue" not in block[2]]


def run_page(page, folder, afterwards=""):
    """Run a page's blocks as one script, and return what it printed."""
    script = ["import subprocess"]
    for saved_as, language, code in blocks(page):
        if saved_as:
            (folder / saved_as).write_text(code)
        elif language == "toml":
            for name in tomllib.loads(code).get("plugins", []):
                (folder / name).write_text("import reflowbench as rb\nclass Mine(rb.Method): ...")
            (folder / "study.toml").write_text(code)
            assert Plan(*read_study(folder / "study.toml", {})).cell_count
        elif language == "python":
            script.append(code)
        else:
            script.append(f"subprocess.run(['bash', '-ec', {code!r}], check=True)")
    (folder / "page.py").write_text("\n".join([*script, afterwards]))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [sys.executable, "page.py"],
        cwd=folder,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[pytest.mark.alone] * ("--budget" in str(blocks(page))))
        for page in PAGES
        if blocks(page) and page not in (TUTORIAL, RECIPES)
    ],
    ids=lambda p: p.name,
)
def test_the_examples_of_a_page_run(page, tmp_path):
    run_page(page, tmp_path)


@pytest.mark.slow
@pytest.mark.alone
def test_the_tutorial_runs_and_ends_as_it_says(tmp_path):
    printed = run_page(TUTORIAL, tmp_path, afterwards="mine.to_csv('mine.csv')")
    (quoted,) = re.findall(r"```text\n(.*?)```", TUTORIAL.read_text(), re.DOTALL)
    for line in quoted.splitlines():
        assert line in " ".join(printed.split())

    one_step = rb.verdict(tmp_path / "results/colours").set_index("nfe").loc[1]
    assert "exact_ot" in one_step["approach"]
    assert one_step["score"] < one_step["score_gaussian"]
    new = pd.read_csv(tmp_path / "new.csv")
    assert (list(new), len(new)) == (["red", "green", "blue"], 1000)

    mine = pd.read_csv(tmp_path / "mine.csv", index_col="nfe")
    assert mine.loc[1, ["ot", "reflow"]].max() < mine.loc[1, "plain"] / 10
    assert np.ptp(mine.loc[32]) < 0.1


@pytest.mark.slow
@pytest.mark.parametrize("method", re.findall(r"^## ([a-z_]+)$", RECIPES.read_text(), re.MULTILINE))
def test_a_recipe_works_after_the_setup_alone_and_as_well_as_the_suite(method, stage, trained):
    script = {}
    for heading in ("Setup", method):
        code = BLOCK.search(RECIPES.read_text().partition(f"## {heading}\n")[2])[3]
        exec(code, script)
    x = torch.view_as_complex(script["samples"].detach().contiguous())
    # Eight clusters of sd 1 on a ring of radius 5, in equal shares.
    assert (x.abs().mean(), x.abs().std()) == pytest.approx((5.1, 1), abs=0.5)
    shares = (x.angle() * 4 / torch.pi).round().remainder(8).long().bincount() / len(x)
    assert shares.tolist() == pytest.approx([1 / 8] * 8, abs=0.04)

    # A recipe that ends with no `sample` takes one step of its own.
    asked, cpu = re.search(r"nfe=(\d+)\)\n$", code), torch.device("cpu")
    suite = stage(method, steps=1500, network="plain", equal="steps")
    suite = replace(suite, samplers=all_samplers() if asked else suite.samplers)
    flow, scorer = suite.flow(trained(suite), cpu), make_scorer(suite.dataset, suite.features, cpu)
    chosen = flow.chosen(int(asked[1])) if asked else Chosen(None, 1)
    real = scorer.summarise(Draw(suite.dataset.target(8192, stream("real"))))
    ours = scorer.score(Draw(script["samples"].detach()), real).value
    theirs = scorer.score(flow.sample(Draw(script["noise"]), chosen)[0], real).value
    # Seeds of one method differ by a factor of two, and a verdict's margin is 0.02.
    assert ours < max(theirs + 0.02, 2 * theirs)


def test_every_method_that_can_be_recommended_has_a_recipe():
    written = re.findall(r"^## ([a-z_]+)$", RECIPES.read_text(), re.MULTILINE)
    # The references read the truth, and the recipe of `curved` is with the time courses.
    assert set(Registry().names("method")) - set(written) == {"ideal", "oracle", "curved"}


@pytest.mark.slow
def test_the_script_draws_the_pictures_that_the_ideas_show(tmp_path):
    subprocess.run([sys.executable, ROOT / "docs/pictures/draw.py", tmp_path], check=True)
    shown = re.findall(r"\(pictures/(\w+\.png)\)", IDEAS.read_text())
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(shown)


def test_the_table_of_the_ideas_has_the_closed_forms():
    turn = Rotation.from_euler("z", 60, degrees=True).as_matrix()[:2, :2]
    source = np.diag([4, 0.25])
    target = turn @ source @ turn.T
    both = np.trace(source + target)
    g = np.trace(sqrtm(target @ np.linalg.inv(source)) @ source)
    least = both - 2 * np.trace(sqrtm(sqrtm(source) @ target @ sqrtm(source)))
    expected = [both - 2 * g, (2 - np.pi / 2) * g, np.pi / 2 * g, both - 2 * g, 0, 0, least, 0, 0]
    stated = re.findall(r"(?<=\| )([\d.]+) \| ([\d.]+) \| ([\d.]+) \|", IDEAS.read_text())
    assert np.ravel(stated).astype(float) == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
        ]
