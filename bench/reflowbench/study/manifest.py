"""What manifest.json says of a study."""

import platform
import shutil
import subprocess
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import torch

from reflowbench.evaluation.settings import PLUGIN_SETTINGS
from reflowbench.plugins.dataset import PARTS, Dataset
from reflowbench.plugins.draws import splits_of
from reflowbench.plugins.method import defines
from reflowbench.plugins.specs import spec_of
from reflowbench.results.format import FORMAT
from reflowbench.study.keys import PACKAGE, digest
from reflowbench.study.labels import about_method
from reflowbench.study.plan import Plan, PlannedRun
from reflowbench.study.protocols import network_spec
from reflowbench.training.stage import Stage

LIBRARIES = (
    "reflowbench",
    "torch",
    "numpy",
    "scipy",
    "numba",
    "POT",
    "scikit-learn",
    "torchdiffeq",
)
COLUMNS_NAMED = 64


def identity(plan: Plan) -> str:
    return digest([(run.evaluation_key, run.seeds) for run in plan.reported])


def opening(name: str, identity: str) -> dict[str, Any]:
    """What every manifest starts with."""
    return {
        "format": FORMAT,
        "name": name,
        "identity": identity,
        "versions": {"python": platform.python_version()} | {x: version(x) for x in LIBRARIES},
        "commit": _commit(),
    }


def manifest(plan: Plan, name: str) -> dict[str, Any]:
    shared = plan.study.model_dump(exclude={"datasets", "methods", "training", "extra", "plugins"})
    # As it was written: what is left unset depends on the data set.
    shared["evaluation"] = plan.study.evaluation.model_dump(exclude_unset=True) | {
        "samplers": [spec_of(sampler, complete=True) for sampler in plan.samplers.named]
        + ["*"] * bool(plan.samplers.searched),
        "metrics": [spec_of(metric, complete=True) for metric in plan.metrics],
        "features": plan.features and spec_of(plan.features, complete=True),
    }
    first, *extra = (block | {"training": _written(block["training"])} for block in plan.blocks)
    files = [str(path.resolve()) for path in plan.registry.files]
    by_label = {run.labels["method"]: run for run in plan.reported}
    return (
        opening(name, identity(plan))
        | plan.about
        | {
            "study": shared | first | {"extra": extra, "plugins": files},
            "code": plan.code,
            "samplers": [*map(spec_of, (*plan.samplers.named, *plan.samplers.searched))],
            "datasets": [_about(plan, key) for key in plan.datasets],
            "methods": {label: run.method_key for label, run in by_label.items()},
            "about_methods": {
                label: about_method(run.stage.method) for label, run in by_label.items()
            },
            "flows": [flow_entry(run) for run in plan.reported],
            "cells": plan.cell_count,
            "skipped": plan.skipped,
        }
    )


def flow_entry(run: PlannedRun) -> dict[str, Any]:
    """All that it takes to load the run's weights."""
    stage = run.stage
    return {name: run.labels[name] for name in ("method", "training", "steps")} | {
        "data": run.dataset_key,
        "key": run.training_key,
        "spec": spec_of(stage.method, complete=True),
        "own_sampler": defines(stage.method, "generate"),
        "curves": stage.method.curves,
        "network": network_spec(stage.network, complete=True),
        "inputs": asdict(stage.inputs),
    }


def about_dataset(dataset: Dataset) -> dict[str, Any]:
    images, split = dataset.images(torch.zeros(2, dataset.dimension)), splits_of(dataset)[1]
    columns = [*codec.by_name.values()] if (codec := dataset.codec()) else []
    return {
        "units": dataset.units(),
        "image_shape": None if images is None else list(images.shape[1:]),
        "columns": list(dataset.column_names()[:COLUMNS_NAMED]),
        "kinds": [column.kind for column in columns[:COLUMNS_NAMED]],
        "notes": list(dataset.notes()),
        "rows": split and {part: len(split[part]) for part in PARTS},
    } | ({"timeline": asdict(course.timeline)} if (course := dataset.time_course) else {})


def _about(plan: Plan, key: str) -> dict[str, Any]:
    dataset = plan.datasets[key]
    stages = {n.labels["training"]: n.stage for n in plan.reported if n.dataset_key == key}
    return (
        plan.dataset_labels[key]
        | about_dataset(dataset)
        | {
            "spec": spec_of(dataset, complete=True),
            "fingerprint": key,
            "data": plan.contents[key],
            "evaluation": plan.evaluation_of(key).model_dump(exclude=set(PLUGIN_SETTINGS)),
            "protocol": {label: _protocol(stage) for label, stage in stages.items()},
        }
    )


def _protocol(stage: Stage) -> dict[str, Any]:
    """The settings with every default worked out."""
    network = {"network": network_spec(stage.network).partition("(")[0]}
    own = stage.network.settings(stage.inputs).items()
    network |= {k: v if isinstance(v, int | float) else str(v) for k, v in own}  # type: ignore[misc]
    settings = stage.training.model_dump(exclude={"network", "width", "depth"}, exclude_none=True)
    worked_out = {"learning_rate": stage.learning_rate, "features": spec_of(stage.features)}
    return network | settings | worked_out


def _written(training: dict[str, Any]) -> dict[str, Any]:
    if (network := training.get("network")) is None:
        return training
    several = isinstance(network, list | tuple)
    return training | {
        "network": [*map(network_spec, network)] if several else network_spec(network)
    }


def _commit() -> str | None:
    """The checkout's commit; an installed copy has its version alone."""
    checkout = PACKAGE.parents[1]
    if not (shutil.which("git") and PACKAGE.parent.name == "bench"):
        return None
    command = ["git", "-C", str(checkout), "describe", "--always", "--dirty", "--abbrev=12"]
    return (
        subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip() or None
    )
