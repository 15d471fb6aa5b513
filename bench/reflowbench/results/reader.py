"""Reading a results folder of any format."""

import io
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from reflowbench.errors import StoreError
from reflowbench.results import migrations
from reflowbench.results.format import (
    CURVES,
    DATASETS,
    FORMAT,
    MANIFEST,
    METRICS,
    PICTURES,
    TABLES,
    Pictures,
    Results,
    damaged,
    empty_table,
)


def read_manifest(folder: str | Path) -> dict[str, Any]:
    path = Path(folder, MANIFEST)
    if not path.is_file():
        raise StoreError(f"{folder} holds no results ({MANIFEST} is missing). Run a study first.")
    try:
        manifest = json.loads(path.read_bytes())
        require_format(manifest["format"], folder)
        return migrations.upgraded_manifest(manifest)
    except (ValueError, KeyError, TypeError) as error:
        raise damaged(path, error) from error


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
    tables = {name: empty_table(columns) for name, columns in TABLES.items()}
    for name, columns in migrations.stored_tables(manifest["format"]).items():
        tables[name] = _read_table(folder / name, columns)
    for name, rows in manifest.get("rows", {}).items():
        if len(tables[name]) != rows:
            raise damaged(folder / name, f"it has {len(tables[name])} rows, and had {rows}")
    pictures = _read_pictures(folder / PICTURES, manifest["format"])
    stored = Results(tables[METRICS], tables[CURVES], tables[DATASETS], manifest, pictures)
    return migrations.upgraded(stored, folder)


def _read_table(path: Path, columns: dict[str, str]) -> pd.DataFrame:
    # Only an empty number is missing: a plugin may well be called `na` or `null`.
    missing = {name: [""] for name, kind in columns.items() if kind == "float64"}
    try:
        content = path.read_bytes()
        if not content.endswith(b"\n"):
            raise damaged(path, "its last line is cut off")
        return pd.read_csv(
            io.BytesIO(content),
            usecols=list(columns),
            dtype=columns,
            keep_default_na=False,
            na_values=missing,
        )
    except (OSError, ValueError) as error:
        raise damaged(path, error) from error


def _read_pictures(path: Path, version: int) -> Pictures:
    pictures: Pictures = {}
    try:
        with np.load(path) as archive:
            for member, (*key, name) in migrations.picture_index(archive, version).items():
                pictures.setdefault(tuple(key), {})[name] = archive[member].astype(np.float32)
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise damaged(path, error) from error
    return pictures
