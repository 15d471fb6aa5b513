"""Writing the folder's tables and manifest from the store: the study's current cells, no others."""

import csv
import json
import platform
import shutil
import subprocess
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from reflowbench import results
from reflowbench.grid.fingerprints import PACKAGE, digest
from reflowbench.grid.plan import Plan, dataset_labels
from reflowbench.grid.store import Store, atomic
from reflowbench.plugins.catalogue import snake_case
from reflowbench.plugins.specs import spec_of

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
MEASURED = ("metric", "value", "stderr", "solver", "nfe", "t")
PICTURES_KEPT = 400


def keep_earlier_tables(plan: Plan, store: Store) -> Path | None:
    """Copy the tables aside if this run could not write them again. Returns where."""
    manifest = store.manifest()
    present = [name for name in results.FILES if (store.folder / name).exists()]
    if not present or (manifest.get("identity") == _identity(plan) and store.root.exists()):
        return None
    stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime((store.folder / present[0]).stat().st_mtime))
    earlier = store.folder / "earlier" / f"{stamp}-{digest(manifest)[:6]}"
    for name in present:
        with (store.folder / name).open("rb") as old, atomic(earlier / name, "wb") as copy:
            shutil.copyfileobj(old, copy)
    return earlier


def export(plan: Plan, store: Store, failures: list[dict[str, Any]]) -> None:
    """Rows stream from the store one cell at a time, so memory does not grow with the grid."""
    pictures: dict[str, Any] = {}
    devices = set()
    with atomic(store.folder / results.METRICS) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(results.METRIC_COLUMNS)
        for node in plan.reported:
            picture = None
            for seed in plan.seeds:
                if record := store.record(node.record_key(seed)):
                    writer.writerows(_rows(node.labels | {"seed": seed}, record))
                    devices.add(record["facts"]["device"])
                    picture = picture or record["picture"]
            key: Any = tuple(node.labels[column] for column in results.CELL[:-1])
            if picture and len(pictures) < 3 * PICTURES_KEPT:
                for array, values in picture.items():
                    pictures[results.picture_name(key, array)] = _compact(values)

    with atomic(store.folder / results.DATASETS) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(results.DATASET_COLUMNS)
        for key, dataset in plan.datasets.items():
            for row in (store.record(plan.sweep_key(key)) or {"rows": []})["rows"]:
                writer.writerow([*dataset_labels(dataset).values(), *map(_digits, row)])

    with atomic(store.folder / results.PICTURES, "wb") as file:
        np.savez_compressed(file, **pictures)

    manifest = _manifest(plan, store.folder.resolve().name) | {
        "hardware": sorted(devices),
        "failures": failures,
    }
    with atomic(store.folder / results.MANIFEST) as file:
        json.dump(manifest, file, indent=1)


def _rows(labels: dict[str, Any], record: dict[str, Any]) -> list[list[Any]]:
    cell = labels | {name: _digits(value, 4) for name, value in record["facts"].items()}
    rows = (cell | dict(zip(MEASURED, row, strict=True)) for row in record["rows"])
    rounded = (
        row | {"value": _digits(row["value"]), "stderr": _digits(row["stderr"], 3)} for row in rows
    )
    return [[row[column] for column in results.METRIC_COLUMNS] for row in rounded]


def _digits(value: Any, digits: int = 7) -> Any:
    return f"{value:.{digits}g}" if isinstance(value, float) else value


def _compact(values: Any) -> Any:
    """Half precision where it is ample: not for data that are tiny, huge or far from the origin."""
    array = np.array(values, dtype=np.float32)
    spread = array.reshape(-1, array.shape[-1]).std(0).max()
    ample = spread > 1e-3 and np.abs(array).max() < min(64 * spread, 1e4)
    return array.astype(np.float16) if ample else array


def _identity(plan: Plan) -> str:
    return digest([node.evaluation_key for node in plan.reported], plan.seeds)


def _manifest(plan: Plan, name: str) -> dict[str, Any]:
    study = plan.study.model_dump(exclude={"datasets", "methods", "controls", "extra", "plugins"})
    if isinstance(network := study["training"]["network"], type):
        study["training"]["network"] = snake_case(network.__name__)
    files = [str(path.resolve()) for path in plan.registry.files]
    return {
        "format": results.FORMAT,
        "name": name,
        "identity": _identity(plan),
        "study": study | plan.blocks[0] | {"extra": plan.blocks[1:], "plugins": files},
        "code": plan.code,
        "versions": {"python": platform.python_version()} | {x: version(x) for x in LIBRARIES},
        "commit": _commit(),
        "datasets": [_about(plan, key) for key in plan.datasets],
        "methods": {node.labels["method"]: node.method_key for node in plan.reported},
        "flows": [
            {name: node.labels[name] for name in ("method", "steps")}
            | {"data": node.dataset_key, "key": node.training_key}
            for node in plan.reported
        ],
        "cells": plan.cell_count,
        "skipped": plan.skipped,
    }


def _about(plan: Plan, key: str) -> dict[str, Any]:
    dataset = plan.datasets[key]
    images = dataset.images(torch.zeros(2, dataset.dimension))
    return dataset_labels(dataset) | {
        "spec": spec_of(dataset, complete=True),
        "fingerprint": key,
        "data": plan.contents[key],
        "units": dataset.units(),
        "image_shape": None if images is None else list(images.shape[1:]),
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
