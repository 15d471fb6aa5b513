"""A results folder as its readers see it. docs/results.md describes the format.

metrics.csv    one row per (cell, metric, solver, nfe, t, part); a cell is CELL below
curves.csv     each cell's validation score, snapshot by snapshot
datasets.csv   facts about each data set that need no training
manifest.json  the resolved study, versions, hardware, fingerprints, failures
pictures.npz   one seed's trajectories, sample images or column summaries, per method
"""

import io
import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reflowbench.errors import StoreError
from reflowbench.migrations import format1_tables

FORMAT = 2
METRICS, CURVES, DATASETS = "metrics.csv", "curves.csv", "datasets.csv"
MANIFEST, PICTURES = "manifest.json", "pictures.npz"
FILES = (MANIFEST, METRICS, CURVES, DATASETS, PICTURES)

CELL = ("dataset", "dim", "training", "method", "steps", "seed")
METRIC_COLUMNS = {
    "dataset": "str",
    "dim": "int64",
    "training": "str",
    "method": "str",
    "family": "str",
    "approach": "str",
    "batch": "float64",
    "round": "int64",
    "steps": "int64",
    "seed": "int64",
    "metric": "str",
    "solver": "str",
    "nfe": "float64",
    "t": "float64",
    "part": "str",
    "value": "float64",
    "stderr": "float64",
    "device": "str",
    "flags": "str",
    "budget": "float64",
    "seconds": "float64",
    "seconds_sample": "float64",
    "seconds_pair": "float64",
    "seconds_train": "float64",
    "seconds_teacher": "float64",
    "seconds_wall": "float64",
    "seconds_evaluate": "float64",
    "total_steps": "int64",
    "solves": "int64",
    "teacher_calls": "int64",
}
CURVE_COLUMNS = {name: METRIC_COLUMNS[name] for name in CELL} | {
    "sampling": "str",
    "step": "int64",
    "seconds": "float64",
    "score": "float64",
    "kept": "bool",
}
DATASET_COLUMNS = {
    name: METRIC_COLUMNS[name] for name in ("dataset", "dim", "metric", "batch", "value", "stderr")
}

SCORE = "score"
# The sampling budgets that curves and verdicts know, and the most network calls that each allows.
SAMPLING = {"1": 1, "4": 4, "many": 32}
# Under `solver`: the converged solve, and a method's own `generate`.
CONVERGED, OWN = "reference", "own"
# Under `approach`: no coupling and no reflow, and a method that reads a data set's truth.
NEITHER, REFERENCE = "neither", "reference"
FLAGS = {
    "above_floor": "the score stays far above its floor: the network has not learned the data",
    "strays": "some samples lie far from all of the data",
    "condition": "the training pairs tie the source to the condition, and sampling does not",
    "identity": "coupling cost minus V is far from C + S: the network has not fitted its coupling",
    "misfit": "the network's residuals are still predictable from the position",
    "unsettled": "the loss was still falling when training ended",
    "unconverged": "the reference solve did not converge, so C, S and solver errors are uncertain",
    "moments": "the generated mean or covariance misses the target's",
    "below_optimum": "the transport cost is below W2², so the flow misses the target",
    "copies": "samples lie closer to the training points than held-out data does",
}

PictureKey = tuple[str, int, str, str, int]
Pictures = dict[PictureKey, dict[str, NDArray[Any]]]


@dataclass(frozen=True)
class Results:
    """Missing numbers are NaN and missing text is ""; pictures are keyed by CELL less the seed."""

    metrics: pd.DataFrame
    curves: pd.DataFrame
    datasets: pd.DataFrame
    manifest: dict[str, Any]
    pictures: Pictures


def read_manifest(folder: str | Path) -> dict[str, Any]:
    path = Path(folder, MANIFEST)
    if not path.is_file():
        raise StoreError(f"{folder} holds no results ({MANIFEST} is missing). Run a study first.")
    try:
        manifest = json.loads(path.read_bytes())
        version = int(manifest["format"])
    except (ValueError, KeyError, TypeError) as error:
        raise _damaged(path, error) from error
    require_format(version, folder)
    return manifest


def require_format(version: int, folder: str | Path) -> None:
    if version > FORMAT:
        raise StoreError(
            f"{folder} has format {version}, and this reflowbench reads up to format {FORMAT}. "
            "Upgrade reflowbench."
        )


def read_results(folder: str | Path) -> Results:
    """The folder's tables in today's format, whichever it was written in."""
    folder = Path(folder)
    manifest = read_manifest(folder)
    if manifest["format"] == 1:
        return _read_format1(folder, manifest)
    tables = {METRICS: METRIC_COLUMNS, CURVES: CURVE_COLUMNS, DATASETS: DATASET_COLUMNS}
    read = {name: _read_table(folder / name, columns) for name, columns in tables.items()}
    for name, rows in manifest.get("rows", {}).items():
        if len(read[name]) != rows:
            raise _damaged(folder / name, f"it has {len(read[name])} rows, and had {rows}")
    pictures = _read_pictures(folder / PICTURES)
    return Results(read[METRICS], read[CURVES], read[DATASETS], manifest, pictures)


def empty_table(columns: dict[str, str]) -> pd.DataFrame:
    return pd.DataFrame(columns=list(columns)).astype(columns)


def picture_members(pictures: Pictures) -> dict[str, NDArray[Any]]:
    """The members of pictures.npz: numbered arrays, and an index that says what each is."""
    entries = [(*key, name) for key, arrays in pictures.items() for name in arrays]
    arrays = (array for arrays in pictures.values() for array in arrays.values())
    return {"index": np.array(json.dumps(entries))} | {str(i): a for i, a in enumerate(arrays)}


def _read_format1(folder: Path, manifest: dict[str, Any]) -> Results:
    old = {c: kind for c, kind in METRIC_COLUMNS.items() if c not in format1_tables.NEW_COLUMNS}
    metrics = _read_table(folder / METRICS, old)
    datasets = _read_table(folder / DATASETS, DATASET_COLUMNS)
    pictures = _read_pictures(folder / PICTURES, format1=True)
    runs = metrics[["dataset", "dim", "method", "steps"]].drop_duplicates()
    pictured = {(dataset, dim, method, steps) for dataset, dim, _, method, steps in pictures}
    if format1_tables.metrics_are_cut(metrics) or pictured - set(runs.itertuples(index=False)):
        raise _damaged(folder / METRICS, "its last rows are missing")
    if format1_tables.datasets_are_cut(datasets, manifest):
        raise _damaged(folder / DATASETS, "its last rows are missing")
    metrics = format1_tables.metrics(metrics)[list(METRIC_COLUMNS)].astype(METRIC_COLUMNS)
    manifest = format1_tables.manifest(manifest)
    return Results(metrics, empty_table(CURVE_COLUMNS), datasets, manifest, pictures)


def _read_table(path: Path, columns: dict[str, str]) -> pd.DataFrame:
    # Only an empty number is missing: a plugin may well be called `na` or `null`.
    missing = {name: [""] for name, kind in columns.items() if kind == "float64"}
    try:
        content = path.read_bytes()
        if not content.endswith(b"\n"):
            raise _damaged(path, "its last line is cut off")
        return pd.read_csv(
            io.BytesIO(content),
            usecols=list(columns),
            dtype=columns,
            keep_default_na=False,
            na_values=missing,
        )
    except (OSError, ValueError) as error:
        raise _damaged(path, error) from error


def _read_pictures(path: Path, format1: bool = False) -> Pictures:
    pictures: Pictures = {}
    try:
        with np.load(path) as archive:
            if format1:
                index = format1_tables.picture_index(archive)
            else:
                index = {str(i): name for i, name in enumerate(json.loads(str(archive["index"])))}
            for member, (*key, name) in index.items():
                pictures.setdefault(tuple(key), {})[name] = archive[member].astype(np.float32)
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise _damaged(path, error) from error
    return pictures


def _damaged(path: Path, cause: Exception | str) -> StoreError:
    return StoreError(f"Cannot read {path} ({cause}). Run the study again to rewrite it.")
