"""A results folder as its readers see it. docs/results.md describes the format.

metrics.csv    one row per (cell, metric, solver, nfe, t); a cell is CELL below
datasets.csv   facts about each data set that need no training
manifest.json  the resolved study, versions, hardware, fingerprints, failures
pictures.npz   one seed's trajectories or sample images, per method
"""

import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reflowbench.errors import StoreError

FORMAT = 1
METRICS, DATASETS = "metrics.csv", "datasets.csv"
MANIFEST, PICTURES = "manifest.json", "pictures.npz"
FILES = (MANIFEST, METRICS, DATASETS, PICTURES)

CELL = ("dataset", "dim", "method", "steps", "seed")
METRIC_COLUMNS = {
    "dataset": "str",
    "dim": "int64",
    "method": "str",
    "family": "str",
    "batch": "float64",
    "round": "int64",
    "steps": "int64",
    "seed": "int64",
    "metric": "str",
    "solver": "str",
    "nfe": "float64",
    "t": "float64",
    "value": "float64",
    "stderr": "float64",
    "device": "str",
    "flags": "str",
    "seconds": "float64",
    "seconds_sample": "float64",
    "seconds_pair": "float64",
    "seconds_train": "float64",
    "seconds_teacher": "float64",
    "seconds_evaluate": "float64",
    "total_steps": "int64",
    "solves": "int64",
    "teacher_calls": "int64",
}
DATASET_COLUMNS = {
    name: METRIC_COLUMNS[name] for name in ("dataset", "dim", "metric", "batch", "value", "stderr")
}

SCORE = "mmd"
REFERENCE_FAMILIES = ("ideal", "oracle")
FLAGS = {
    "identity": "coupling cost minus V is far from C + S: the network has not fitted its coupling",
    "misfit": "the network's held-out residuals are still predictable from the position",
    "unsettled": "the loss was still falling when training ended",
    "unconverged": "the reference solve did not converge, so C, S and solver errors are uncertain",
    "moments": "the generated mean or covariance misses the target's",
    "below_optimum": "the transport cost is below W2², so the flow misses the target",
    "copies": "samples lie closer to the training points than held-out data does",
}

PictureKey = tuple[str, int, str, int]


@dataclass(frozen=True)
class Results:
    """Missing numbers are NaN and missing text is ""; pictures are keyed by CELL less the seed."""

    metrics: pd.DataFrame
    datasets: pd.DataFrame
    manifest: dict[str, Any]
    pictures: dict[PictureKey, dict[str, NDArray[Any]]]


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    if not path.is_file():
        raise StoreError(f"{folder} holds no results ({MANIFEST} is missing). Run a study first.")
    try:
        manifest = json.loads(path.read_bytes())
        version = int(manifest["format"])
    except (ValueError, KeyError, TypeError) as error:
        raise _damaged(path, error) from error
    require_format(version, folder)
    return manifest


def require_format(version: int, folder: Path) -> None:
    if version > FORMAT:
        raise StoreError(
            f"{folder} has format {version}, and this reflowbench reads up to format {FORMAT}. "
            "Upgrade reflowbench."
        )


def read_results(folder: Path) -> Results:
    manifest = read_manifest(folder)
    return Results(
        metrics=_read_table(folder / METRICS, METRIC_COLUMNS),
        datasets=_read_table(folder / DATASETS, DATASET_COLUMNS),
        manifest=manifest,
        pictures=_read_pictures(folder / PICTURES),
    )


def picture_name(key: PictureKey, array: str) -> str:
    """The member of pictures.npz that holds one array."""
    return json.dumps([*key, array])


def _read_table(path: Path, columns: dict[str, str]) -> pd.DataFrame:
    # Only an empty number is missing: a plugin may well be called `na` or `null`.
    missing = {name: [""] for name, kind in columns.items() if kind == "float64"}
    try:
        return pd.read_csv(
            path, usecols=list(columns), dtype=columns, keep_default_na=False, na_values=missing
        )
    except (OSError, ValueError) as error:
        raise _damaged(path, error) from error


def _read_pictures(path: Path) -> dict[PictureKey, dict[str, NDArray[Any]]]:
    pictures: dict[PictureKey, dict[str, NDArray[Any]]] = {}
    try:
        with np.load(path) as archive:
            for name in archive:
                dataset, dim, method, steps, array = json.loads(name)
                picture = pictures.setdefault((dataset, dim, method, steps), {})
                picture[array] = archive[name].astype(np.float32)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise _damaged(path, error) from error
    return pictures


def _damaged(path: Path, error: Exception) -> StoreError:
    return StoreError(f"Cannot read {path} ({error}). Run the study again to rewrite it.")
