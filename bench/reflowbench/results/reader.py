"""Reading a results folder of any format."""

import io
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from reflowbench.errors import StoreError
from reflowbench.results.format import (
    CURVE_COLUMNS,
    CURVES,
    DATASET_COLUMNS,
    DATASETS,
    FORMAT,
    MANIFEST,
    METRIC_COLUMNS,
    METRICS,
    PICTURES,
    Pictures,
    Results,
    empty_table,
)
from reflowbench.results.migrations import format1_tables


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
