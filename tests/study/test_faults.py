"""Failures and interruptions, with real processes."""

import json
import os
import random
import signal
import time
from contextlib import suppress
from functools import partial

import pandas as pd
import psutil
import pytest

import reflowbench as rb
from reflowbench.errors import FailedCells
from reflowbench.results.reader import read_results

FAULTY = """
from pathlib import Path
from reflowbench.core.randomness import stream

class Faulty(rb.Method):
    fault: str = "none"

    def pair(self, x0, x1, ctx):
        seed_one = ctx.rng.initial_seed() == stream(1, "pair", 0, 0).initial_seed()
        if seed_one and not Path(__file__).with_name("mended").exists():
            if self.fault == "kill":
                os.kill(os.getpid(), 9)
            if self.fault == "error":
                raise RuntimeError("planted [bold]fault")
            if self.fault == "memory":
                torch.empty(2**60, dtype=torch.uint8)
            if self.fault == "nan":
                return x0, x1 * torch.nan
        return x0, x1
"""
LONG = ["-m", "exact_ot(batch=16)", "-m", "reflow(pairs=512)", "--seeds", 2, "--out", "out"]


def cells(metrics):
    return set(zip(metrics["method"], metrics["seed"], strict=True))


@pytest.mark.slow
def test_a_fault_fails_its_own_cell_and_a_rerun_retries_only_that(
    cli, run_here, tiny_study, write, tmp_path
):
    specs = ["faulty(fault=[kill,error,memory,nan])", "reflow(base=faulty(fault=nan), pairs=256)"]
    plugin = write("faulty.py", FAULTY)
    command = ["run", tiny_study, "--plugin", plugin, "--seeds", 2, "--cpus", 1, "--out", "out"]
    command += [word for spec in specs for word in ("-m", spec)]
    first = cli(*command)
    results = read_results(tmp_path / "out")
    failures = {failure["method"]: failure for failure in results.manifest["failures"]}
    assert first.status == 1
    assert [failure["seed"] for failure in failures.values()] == [1] * 5
    assert cells(results.metrics) == {(method, 0) for method in failures}
    assert "worker died" in failures["faulty(fault=kill)"]["error"]
    assert "diverged" in failures["faulty(fault=nan)"]["error"]
    assert (
        "teacher failed" in failures["reflow(base=faulty(fault=nan), rounds=1, pairs=256)"]["error"]
    )
    assert 'raise RuntimeError("planted' in failures["faulty(fault=error)"]["traceback"]
    assert "planted [bold]fault" in first.output
    assert "planted" in rb.build_report([tmp_path / "out"]).read_text()

    (tmp_path / "mended").touch()
    again = run_here(study=tiny_study, plugins=plugin, methods=specs, seeds=2)
    assert again.evaluated == sorted((method, 1) for method in failures)
    assert (len(cells(again.metrics)), again.manifest["failures"]) == (10, [])


def test_in_python_a_failure_raises_and_carries_the_other_cells(tiny_study, tmp_path):
    class Raises(rb.Method):
        def pair(self, x0, x1, ctx):
            raise ValueError("planted")

    with pytest.raises(FailedCells, match="planted") as caught:
        rb.run(tiny_study, methods=["independent", Raises], cpus=1, out=tmp_path / "out")
    assert cells(caught.value.metrics) == {("independent", 0)}


def interrupt(process, number, ready):
    """Signal the run once `ready()`, and check that it leaves no process behind."""
    deadline = time.monotonic() + 120
    while process.poll() is None and not ready():
        assert time.monotonic() < deadline
        time.sleep(0.02)
    family = []
    with suppress(psutil.NoSuchProcess, ProcessLookupError):
        family = psutil.Process(process.pid).children(recursive=True)
        # A terminal sends Ctrl-C to the whole group.
        (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
    output = process.communicate(timeout=30)[0]
    alive = psutil.wait_procs(family, timeout=0.5)[1]
    assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []
    return output


def stored(folder, shelf):
    contents = {}
    for path in folder.glob(f"out/store/{shelf}/[!.]*"):
        # A running study removes each checkpoint that it has finished with.
        with suppress(FileNotFoundError):
            contents[path] = path.read_bytes()
    return contents


@pytest.mark.slow
def test_a_run_stopped_by_any_signal_resumes_to_the_same_numbers(
    cli, tiny_study, run_here, numbers, tmp_path
):
    tiny_study.write_text("checkpoint_seconds = 0.01" + tiny_study.read_text())
    command = ["run", tiny_study, *LONG, "--steps", 1200, "--cpus", 1]
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
        before = stored(tmp_path, "checkpoints")
        # A shell's background job ignores Ctrl-C, and its children would inherit that.
        heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        process = cli(*command, wait=False, start_new_session=True, preexec_fn=heed)
        output = interrupt(process, number, lambda b=before: stored(tmp_path, "checkpoints") != b)
        assert process.returncode != 0
        assert "Traceback" not in output
    assert stored(tmp_path, "checkpoints")
    grid = {"study": tiny_study, "methods": [LONG[1], LONG[3]], "seeds": 2, "steps": 1200}
    resumed = run_here(**grid).metrics
    assert not list(tmp_path.rglob("*.partial")) + list(stored(tmp_path, "checkpoints"))
    unbroken = run_here(tmp_path / "unbroken", methods=[LONG[1], LONG[3]], seeds=2, steps=1200)
    pd.testing.assert_frame_equal(numbers(resumed), numbers(unbroken.metrics), rtol=1e-3, atol=1e-4)
    assert sorted(resumed["seconds"]) == sorted(unbroken.metrics["seconds"])


@pytest.mark.slow
def test_twenty_kills_lose_no_finished_cell(cli, tiny_study, run_here, numbers, tmp_path):
    tiny_study.write_text("checkpoint_seconds = 0.2" + tiny_study.read_text())
    steps, moments, finished = list(range(500, 516)), random.Random(0), {}
    command = ["run", tiny_study, *LONG, "-m", "independent", "--cpus", 2]
    command += [word for n in steps for word in ("--steps", n)]
    for kill in range(20):
        # Most kills fall soon after any work is stored; some after a cell ends, or in start-up.
        awaited = "records" if kill % 10 == 4 else "*"
        before, delay, began = stored(tmp_path, awaited), moments.uniform(0, 0.5), []

        def ready(awaited=awaited, before=before, delay=delay, began=began, early=kill % 5 == 0):
            if not began and (early or stored(tmp_path, awaited) != before):
                began.append(time.monotonic())
            return began and time.monotonic() > began[0] + delay * (12 if early else 1)

        process = cli(*command, wait=False)
        interrupt(process, signal.SIGKILL, ready)
        assert process.returncode == -signal.SIGKILL
        assert stored(tmp_path, "records").items() >= finished.items()
        finished = stored(tmp_path, "records")
    assert [json.loads(record) for record in finished.values()]
    assert cli(*command).status == 0
    methods = [LONG[1], LONG[3], "independent"]
    unbroken = run_here(tmp_path / "unbroken", methods=methods, seeds=2, steps=steps)
    resumed = read_results(tmp_path / "out").metrics
    pd.testing.assert_frame_equal(numbers(resumed), numbers(unbroken.metrics), rtol=1e-3, atol=1e-4)
