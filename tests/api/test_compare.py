from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import reflowbench as rb
from reflowbench.api.compare import _free_folder
from reflowbench.api.question import Question
from reflowbench.errors import InputError
from reflowbench.plugins.scaffold import write_plugin
from reflowbench.results.reader import read_results
from reflowbench.study.rungs import Rung


@pytest.fixture
def table(tmp_path, monkeypatch):
    """A conditional table, beside a network and a coupling of the user's."""
    monkeypatch.chdir(tmp_path)
    write_plugin("network", "net")
    write_plugin("method", "mine")
    rng = np.random.default_rng(0)
    kind = rng.integers(2, size=600)
    frame = pd.DataFrame(rng.normal(size=(600, 3)) + 3 * kind[:, None], columns=["x", "y", "dose"])
    frame.assign(kind=np.where(kind, "a", "b")).to_csv("table.csv", index=False)
    return "table.csv"


def test_two_files_of_one_name_keep_their_own_results(run_here, tmp_path, monkeypatch):
    def folder_of(path):
        return _free_folder(Question(rb.data(path)).plan, path)

    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate("ab"):
        Path(name).mkdir()
        np.savetxt(f"{name}/cells.csv", np.random.default_rng(seed).normal(size=(99, 2)))
    run_here(folder_of("a/cells.csv"), datasets=rb.data("a/cells.csv"))
    assert folder_of("a/cells.csv") == Path("results/cells")
    assert folder_of("b/cells.csv") == Path("results/b-cells")


def test_the_users_methods_are_named_as_the_study_labels_them(table):
    data, plugins = rb.data(table, condition="kind"), ["net.py", "mine.py"]
    assert Question(data, "net", plugins=plugins).own_labels == ["mine(batch=256)"]
    question = Question(data, "net(width=8)", "reflow(share=[0.5, 0.6])", plugins)
    runs = question.plan_of([Rung(100, 1, ["independent", *question.own_labels])]).reported
    assert {run.labels["method"] for run in runs} == {"independent", *question.own_labels}
    assert (len(runs), {run.stage.network.width for run in runs}) == (3, {8})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"plugins": "mine.py", "condition": "dose"}, "mine.* cannot be run"),
        ({"plugins": "net.py", "network": "net(width=[8, 16])"}, "one network"),
        ({"plugins": "table.csv"}, "Cannot use table.csv"),
        ({"methods": "mine"}, "Unknown method"),
        ({"step_seconds": 0}, "step_seconds"),
        ({"network": "plain(width=4096)", "budget": 30}, r"takes about .* Use --budget \d+min"),
    ],
)
def test_what_could_not_be_run_is_refused_before_the_race(options, message, table):
    with pytest.raises(InputError, match=message):
        rb.compare(table, **options)
    assert not Path("results").exists()


@pytest.mark.slow
@pytest.mark.alone
def test_one_command_compares_the_users_network_and_coupling_on_a_conditional_table(table, cli):
    own = ("--plugin", "net.py", "--network", "net", "--plugin", "mine.py", "-m", "mine")
    done = cli("compare", table, "--condition", "kind", *own, "--budget", "2min")
    assert (done.status, "mine(batch=256)" in done.output) == (0, True), done.output
    results = read_results("results/table")
    assert {"mine", "independent", "distil"} <= set(results.metrics["family"])
    assert all(flow["network"].startswith("net(") for flow in results.manifest["flows"])
    first = rb.verdict("results/table").iloc[0]
    said = " ".join(done.output.split())
    assert f" 1 {first['use']} {first['sampler'].partition('(')[0]} " in said
