"""All that knows of older formats. A folder is converted as it is opened, and never written to.

This module converts manifests and tables, one format after the other, and needs no torch. `flows`
opens their trained flows.
"""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from reflowbench.results.format import CURVES, METRIC_COLUMNS, METRICS, TABLES, Results
from reflowbench.results.migrations import format1_tables, format2_tables

# How an older results file may begin, by its ending, where that differs from today's.
OLDER_OPENINGS = format1_tables.OPENINGS


def upgraded_ledger(entry: dict[str, Any]) -> dict[str, Any]:
    return format1_tables.ledger(entry)


def upgraded_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    """With today's keys. Its `format` still says how the other files were written."""
    for convert in [format1_tables.manifest, format2_tables.manifest][manifest["format"] - 1 :]:
        manifest = convert(manifest)
    return manifest


def stored_tables(version: int) -> dict[str, dict[str, str]]:
    """The tables that a folder of this format has, and their columns."""
    later = [format1_tables.NEW_COLUMNS, format2_tables.NEW_COLUMNS][version - 1 :]
    columns = {c: kind for c, kind in METRIC_COLUMNS.items() if not any(c in new for new in later)}
    tables = TABLES | {METRICS: columns}
    return {name: tables[name] for name in tables if version > 1 or name != CURVES}


def picture_index(archive: Mapping[str, Any], version: int) -> dict[str, list[Any]]:
    """What each member of pictures.npz holds: its key, and then its name."""
    if version == 1:
        return format1_tables.picture_index(archive)
    return {str(i): entry for i, entry in enumerate(json.loads(str(archive["index"])))}


def upgraded(results: Results, folder: Path) -> Results:
    version = results.manifest["format"]
    if version == 1:
        results = format1_tables.upgraded(results, folder)
    if version <= 2:
        results = format2_tables.upgraded(results)
    return replace(results, metrics=results.metrics[list(METRIC_COLUMNS)].astype(METRIC_COLUMNS))
