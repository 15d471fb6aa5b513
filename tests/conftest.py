import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from reflowbench.plugins.registry import Registry
from reflowbench.plugins.specs import resolve
from reflowbench.results.format import CELL
from reflowbench.results.reader import read_results
from reflowbench.study.plan import Plan
from reflowbench.study.protocols import resolve_networks
from reflowbench.study.runner import run_on
from reflowbench.study.study import read_study
from reflowbench.study.workers.work import execute
from reflowbench.training.loop import train
from reflowbench.training.protocol import Training
from reflowbench.training.sampling import Candidates
from reflowbench.training.stage import Stage

torch.set_num_threads(1)

TINY = {
    "samplers": ["euler"],
    "points": 32,
    "scored": 64,
    "solvers": ["euler"],
    "nfe": [1, 4],
    "sweep_batch": 0,
}
TINY_TOML = """
seeds = 1
steps = 20
datasets = ["eight_gaussians"]
methods = ["independent"]
[evaluation]
points = 32
scored = 64
samplers = ["euler"]
solvers = ["euler"]
nfe = [1, 4]
sweep_batch = 0
"""


class InProcess:
    """Workers that run each task here and now, and keep a list of the jobs."""

    def __init__(self, device="cpu"):
        self.device, self.jobs, self.ended = device, [], []
        self.gpus = int(device == "cuda")

    def free(self):
        return [] if self.ended else [self.device]

    def submit(self, ticket, packed):
        self.jobs.append(ticket)
        self.ended.append((ticket, execute(packed, self.device, 1)))

    def collect(self):
        ended, self.ended = self.ended, []
        return ended


@pytest.fixture(scope="session")
def make():
    """A built-in plugin from its spec."""
    registry = Registry()

    def plugin(spec):
        kinds = ("method", "sampler", "network", "data set")
        kind = next((k for k in kinds if spec.partition("(")[0] in registry.names(k)), kinds[-1])
        (built,) = resolve(spec, kind, registry)
        return built

    return plugin


@pytest.fixture(scope="session")
def stage(make):
    """A stage from specs or plugins, and training settings."""

    def build(
        method="independent",
        dataset="eight_gaussians",
        steps=150,
        samplers=("midpoint",),
        **training,
    ):
        (network,) = resolve_networks(training.get("network", "preconditioned"), Registry())
        method, dataset = (make(x) if isinstance(x, str) else x for x in (method, dataset))
        candidates = Candidates(tuple(map(make, samplers)))
        return Stage(method, dataset, network, Training(**training), steps, samplers=candidates)

    return build


@pytest.fixture(scope="session")
def trained():
    """A stage's run for one seed, after its teachers'."""

    def run(stage, seed=0):
        teachers = [run(stage.teacher(), seed)] if stage.teacher() else []
        return train(stage, [seed], torch.device("cpu"), teachers=teachers)[0]

    return run


@pytest.fixture
def run_here(tmp_path):
    """Run a tiny study without worker processes; the results, and what was computed."""

    def run(out=tmp_path / "out", study=None, device="cpu", **overrides):
        defaults = {
            "datasets": "eight_gaussians",
            "methods": "independent",
            "seeds": 1,
            "steps": 20,
        }
        settings = overrides if study else defaults | {"evaluation": TINY} | overrides
        workers = InProcess(device)
        run_on(workers, Plan(*read_study(study, settings)), out)

        def cells(kind):
            jobs = [job for job in workers.jobs if type(job).__name__ == kind]
            return sorted((job.run.labels["method"], seed) for job in jobs for seed in job.seeds)

        results = read_results(out)
        return SimpleNamespace(
            **vars(results),
            out=out,
            jobs=workers.jobs,
            trained=cells("TrainJob"),
            evaluated=cells("EvaluateJob"),
        )

    return run


@pytest.fixture
def tiny_study(tmp_path):
    path = tmp_path / "tiny.toml"
    path.write_text(TINY_TOML)
    return path


@pytest.fixture
def cli(tmp_path):
    """Run the command in a process of its own, in the test's folder."""

    def command(*arguments, wait=True, **options):
        process = subprocess.Popen(
            [sys.executable, "-m", "reflowbench", *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | {"COLUMNS": "200"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            **options,
        )
        if not wait:
            return process
        output = process.communicate(timeout=1200)[0]
        return SimpleNamespace(status=process.returncode, output=output)

    return command


@pytest.fixture
def write(tmp_path):
    """Write a plugin file, with the usual imports on top."""

    def plugin_file(name, body):
        path = Path(tmp_path, name)
        path.write_text("import os\nimport torch\nimport reflowbench as rb\n\n" + body)
        return path

    return plugin_file


@pytest.fixture(scope="session")
def numbers():
    """A table's measured values in a fixed order, without its timings."""

    def values(metrics):
        keys = [*CELL, "metric", "solver", "nfe", "t", "part"]
        return metrics.sort_values(keys)[[*keys, "value"]].reset_index(drop=True)

    return values
