"""What a results folder holds. docs/results.md describes the format.

metrics.csv    one row per (cell, metric, solver, nfe, t, part); a cell is CELL below
curves.csv     each cell's validation score, snapshot by snapshot
datasets.csv   facts about each data set that need no training
manifest.json  the resolved study, versions, hardware, fingerprints, failures
pictures.npz   one seed's trajectories, sample images or column summaries, per method
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reflowbench.errors import StoreError

FORMAT = 3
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
    "sampler": "str",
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
TABLES = {METRICS: METRIC_COLUMNS, CURVES: CURVE_COLUMNS, DATASETS: DATASET_COLUMNS}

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


def empty_table(columns: dict[str, str]) -> pd.DataFrame:
    return pd.DataFrame(columns=list(columns)).astype(columns)


def picture_members(pictures: Pictures) -> dict[str, NDArray[Any]]:
    """The members of pictures.npz: numbered arrays, and an index that says what each is."""
    entries = [(*key, name) for key, arrays in pictures.items() for name in arrays]
    arrays = (array for arrays in pictures.values() for array in arrays.values())
    return {"index": np.array(json.dumps(entries))} | {str(i): a for i, a in enumerate(arrays)}


def damaged(path: Path, cause: Exception | str) -> StoreError:
    return StoreError(f"Cannot read {path} ({cause}). Run the study again to rewrite it.")
