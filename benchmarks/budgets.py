"""Does `compare` keep its budget, and how does it spend it? python -m benchmarks.budgets 30 120

It runs the command on a narrow table, on 1,500 columns and on pictures of 64 × 64, at each of
these budgets in seconds, and fails if a race overruns or a refusal is slow.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer
from sklearn.datasets import load_sample_images
from sklearn.feature_extraction.image import extract_patches_2d

import reflowbench as rb
from benchmarks.timing import Row
from reflowbench.results.reader import read_manifest
from reflowbench.study.workers.hardware import choose_slots
from reflowbench.training.cell import Cell

OVERRUN, SLOWEST_REFUSAL = 1.1, 15


def customers():
    rng, n = np.random.default_rng(0), 10_000
    plan, age = rng.integers(3, size=n), rng.integers(18, 80, n)
    income = np.exp(rng.normal(9 + plan / 2 + age / 80, 0.5)).round(-1)
    table = {"plan": np.array(["basic", "plus", "family"])[plan], "age": age, "income": income}
    table["visits"] = rng.poisson(1 + plan * age / 20)
    table["spent"] = (table["visits"] * rng.gamma(2, income / 2000)).round(2)
    return pd.DataFrame(table)


def narrow(path):
    customers().to_csv(path := path.with_suffix(".csv"), index=False)
    return path


def wide(path):
    rng, n = np.random.default_rng(0), 2000
    hidden = rng.normal(size=(n, 8)) + 3 * rng.normal(size=(5, 8))[rng.integers(5, size=n)]
    values = hidden @ rng.normal(size=(8, 1500)) + rng.normal(size=(n, 1500))
    table = pd.DataFrame(values.round(3)).add_prefix("gene")
    table.to_csv(path := path.with_suffix(".csv"), index=False)
    return path


def pictures(path):
    crops = [
        extract_patches_2d(photograph, (64, 64), max_patches=500, random_state=0)
        for photograph in load_sample_images().images
    ]
    np.save(path := path.with_suffix(".npy"), np.concatenate(crops))
    return path


KINDS = {kind.__name__: kind for kind in (narrow, wide, pictures)}


def compare(file, budget, out):
    """The command's wall seconds and its outcome."""
    command = [sys.executable, "-m", "reflowbench", "compare", file, "--budget", f"{budget}s"]
    start = time.perf_counter()
    done = subprocess.run([*command, "--out", out], capture_output=True, text=True, check=False)
    return time.perf_counter() - start, done


def training_seconds(folder):
    """Of every flow in the store: its steps and its pairs, without those of its teachers."""
    cells = [Cell.from_bytes(file.read_bytes()) for file in Path(folder).glob("store/weights/*")]
    # A student's account opens with its teacher's counted seconds, which tells whose it is.
    stepped = {(cell.seed, cell.account.seconds): cell.account.seconds_stepping for cell in cells}
    taught = (stepped.get((cell.seed, cell.account.seconds_teacher), 0) for cell in cells)
    return sum(cell.account.seconds_stepping for cell in cells) - sum(taught)


def race():
    """A race at the default budget, and the whole field run to its last rung."""
    with tempfile.TemporaryDirectory() as folder:
        file, out, grid = narrow(Path(folder, "narrow")), Path(folder, "race"), Path(folder, "grid")
        seconds, done = compare(file, 300, out)
        done.check_returncode()
        workers, log = len(choose_slots(None, None)), read_manifest(out)["race"]
        work = "compare, 5 minutes: all of its workers' time"
        yield Row(work, "its training and pairing", workers * seconds, training_seconds(out), 0.7)

        last, start = log["rungs"][-1], time.perf_counter()
        study = {"methods": log["entrants"], "steps": last["steps"], "seeds": last["seeds"]}
        rb.run(datasets=rb.data(file), **study, out=grid)
        same = (rb.verdict(grid)["use"] == rb.verdict(out)["use"]).sum()
        work = f"compare, to {last['steps']:,} steps ({same} of 4 answers the same)"
        yield Row(work, "the whole grid", seconds, time.perf_counter() - start, 3)


def main(
    budgets: list[int],
    kind: Annotated[list[str] | None, typer.Option(help=", ".join(KINDS))] = None,
    out: Path = Path("results/budgets"),
):
    out.mkdir(parents=True, exist_ok=True)
    missed, workers = 0, len(choose_slots(None, None))
    for name in kind or KINDS:
        file = KINDS[name](out / name)
        for budget in budgets:
            folder = Path(tempfile.mkdtemp(prefix=f"{name}-{budget}-", dir=out))
            seconds, done = compare(file, budget, folder)
            if done.returncode:
                said, kept = done.stderr.strip().splitlines()[-1], seconds <= SLOWEST_REFUSAL
            else:
                rungs, kept = read_manifest(folder)["race"]["rungs"], seconds <= OVERRUN * budget
                said = f"{training_seconds(folder) / (workers * seconds):.0%} training; "
                said += ", ".join(
                    f"{len(r['methods'])} × {r['seeds']} at {r['steps']}" for r in rungs
                )
            missed += not kept
            print(
                f"{name}, {budget} s: {seconds:.0f} s{' MISSED' * (not kept)}. {said}", flush=True
            )
    raise typer.Exit(bool(missed))


if __name__ == "__main__":
    typer.run(main)
