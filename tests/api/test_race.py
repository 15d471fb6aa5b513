import signal
import time
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

import reflowbench as rb
from reflowbench.results.reader import read_manifest, read_results

pytestmark = [pytest.mark.slow, pytest.mark.alone]


@pytest.fixture
def table(tmp_path):
    rng = np.random.default_rng(0)
    np.save(tmp_path / "rows.npy", rng.normal(size=(3000, 3)) + 4 * rng.integers(2, size=(3000, 3)))
    return "rows.npy"


def heed_ctrl_c():
    """A shell's background job ignores it, and hands that on."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def wait_for_rungs(folder, process, count):
    while not (folder / "manifest.json").exists() or (
        len(read_manifest(folder)["race"]["rungs"]) < count
    ):
        assert process.poll() is None, process.communicate()[0]
        time.sleep(0.2)


def test_a_race_can_be_stopped_or_killed_and_its_manifest_repeats_it(
    table, cli, tmp_path, numbers, run_here, monkeypatch
):
    folder = tmp_path / "results/rows"
    process = cli("compare", table, "--budget", "4min", wait=False)
    wait_for_rungs(folder, process, 1)
    process.kill()
    process.communicate()
    assert rb.verdict(folder)["nfe"].tolist() == [1, 2, 4, 32]
    stored = {path: path.stat().st_mtime_ns for path in folder.glob("store/weights/*")}

    # With so much time, the second rung is not the last on any machine.
    process = cli("compare", table, "--budget", "20min", wait=False, preexec_fn=heed_ctrl_c)
    wait_for_rungs(folder, process, 2)
    process.send_signal(signal.SIGINT)
    said = " ".join(process.communicate()[0].split())
    assert process.returncode == 0, said
    assert "the verdict so far" in said
    assert "at 250 steps, with" not in said
    assert stored == {path: path.stat().st_mtime_ns for path in stored}
    assert (folder / "report.html").exists()
    verdicts = rb.verdict(folder)
    assert (verdicts["steps"] > 250).all()
    assert verdicts["held_since"].notna().all()
    assert not verdicts["provisional"].str.contains("unfinished").any()

    # A budget that is spent leads straight to the end, where Ctrl-C may come too.
    summary = Mock(side_effect=[KeyboardInterrupt, None])
    monkeypatch.setattr("reflowbench.api.compare.print_summary", summary)
    monkeypatch.chdir(tmp_path)
    rb.compare(table, budget=30)
    assert summary.call_count == 2

    again = run_here(tmp_path / "again", folder / "manifest.json", methods="independent", seeds=1)
    first = read_results(folder).metrics.query("method == 'independent' and seed == 0")
    pd.testing.assert_frame_equal(numbers(again.metrics), numbers(first))
