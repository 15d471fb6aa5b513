"""`run`: a study, from its name or its parts to its table."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from reflowbench.results.reader import read_results
from reflowbench.study.plan import Plan
from reflowbench.study.presets import default_folder
from reflowbench.study.runner import checked_metrics, run_plan
from reflowbench.study.study import read_study


def run(
    study: str | Path | None = None,
    *,
    datasets: Any = None,
    methods: Any = None,
    seeds: int | Sequence[int] | None = None,
    steps: int | Sequence[int] | None = None,
    plugins: Any = None,
    training: Mapping[str, Any] | None = None,
    evaluation: Mapping[str, Any] | None = None,
    cpus: int | None = None,
    gpus: Sequence[int] | None = None,
    scheduler: str | None = None,
    out: str | Path | None = None,
) -> pd.DataFrame:
    """Run what `out` lacks of a study, and return the table that out/metrics.csv holds.

    `study` is a preset's name, a TOML file or a manifest.json, and the arguments override it.
    Data sets and methods are specs, classes or instances; plugins are files or classes. If cells
    fail, the others finish and are stored, and FailedCells is raised.
    """
    overrides = {"datasets": datasets, "methods": methods, "seeds": seeds, "steps": steps}
    overrides |= {"plugins": plugins, "training": training, "evaluation": evaluation}
    plan, folder = Plan(*read_study(study, overrides)), Path(out or default_folder(study))
    run_plan(plan, folder, cpus=cpus, gpus=gpus, scheduler=scheduler)
    return checked_metrics(read_results(folder))
