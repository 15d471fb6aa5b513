"""Writing the folder's tables and manifest from the store: the study's current cells, no others."""

import csv
import json
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from reflowbench.core.terms import SAMPLING
from reflowbench.results import format as results
from reflowbench.results.format import TABLES
from reflowbench.results.store import Store, atomic
from reflowbench.study.folds import with_folds
from reflowbench.study.keys import digest
from reflowbench.study.manifest import manifest
from reflowbench.study.plan import Plan, PlannedRun

Row = dict[str, Any]
MEASURED = ("metric", "value", "stderr", "solver", "nfe", "t", "part", "sampler")
PICTURES_KEPT = 400


def keep_earlier_tables(store: Store, identity: str) -> Path | None:
    """Copy the tables aside if what is about to be written is not the same study. Returns where."""
    before = store.manifest()
    present = [name for name in results.FILES if (store.folder / name).exists()]
    if not present or (before.get("identity") == identity and store.root.exists()):
        return None
    stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime((store.folder / present[0]).stat().st_mtime))
    return store.keep_copies(present, f"{stamp}-{digest(before)[:6]}")


def export(plan: Plan, store: Store, failures: list[dict[str, Any]]) -> None:
    cells = (
        (run.labels | {"seed": seed}, record)
        for run in plan.reported
        for seed in run.seeds
        if (record := cell_record(store, run, seed))
    )
    facts = (
        labels | dict(zip(("metric", "batch", "value", "stderr"), row, strict=True))
        for key, labels in plan.dataset_labels.items()
        for row in (store.record(plan.sweep_key(key)) or {"rows": []})["rows"]
    )
    about = manifest(plan, store.folder.resolve().name) | {"failures": failures}
    write_results(store, cells, facts, about)


def cell_record(store: Store, run: PlannedRun, seed: int) -> Row | None:
    """None until the cell has finished, with all of its folds."""
    record, *folds = (store.record(one.record_key(seed)) or {} for one in (run, *run.folds))
    return with_folds(record, folds) if record and all(folds) else None


def write_results(
    store: Store, cells: Iterable[tuple[Row, Row]], facts: Iterable[Row], about: Row
) -> None:
    """`cells` are labels and records. They stream, so memory does not grow with the grid."""
    pictures: results.Pictures = {}
    devices, counts = set(), dict.fromkeys(TABLES, 0)
    # The files take their places together at the end, so that they seldom disagree.
    with ExitStack() as files:
        about_file = files.enter_context(atomic(store.folder / results.MANIFEST))
        writers = {
            name: csv.writer(files.enter_context(atomic(store.folder / name)), lineterminator="\n")
            for name in TABLES
        }

        def write(name: str, rows: Iterable[Row]) -> None:
            lines = [[_digits(row[column], column) for column in TABLES[name]] for row in rows]
            writers[name].writerows(lines)
            counts[name] += len(lines)

        for name, columns in TABLES.items():
            writers[name].writerow(columns)
        for labels, record in cells:
            write(results.METRICS, metric_rows(labels, record))
            write(results.CURVES, _curve_rows(labels, record))
            devices.add(record["facts"]["device"])
            key: Any = tuple(labels[column] for column in results.CELL[:-1])
            if record["picture"] and key not in pictures and len(pictures) < PICTURES_KEPT:
                pictures[key] = {name: _compact(name, x) for name, x in record["picture"].items()}
        write(results.DATASETS, facts)
        archive = files.enter_context(atomic(store.folder / results.PICTURES, "wb"))
        np.savez_compressed(archive, **results.picture_members(pictures))  # type: ignore[arg-type]
        json.dump(
            about | {"hardware": sorted(devices - {""}), "rows": counts}, about_file, indent=1
        )


def metric_rows(labels: Row, record: Row) -> Iterator[Row]:
    cell = labels | record["facts"]
    return (cell | dict(zip(MEASURED, row, strict=True)) for row in record["rows"])


def _curve_rows(labels: Row, record: Row) -> Iterator[Row]:
    for step, seconds, scores in record["curve"]:
        point = labels | {"step": step, "seconds": seconds, "kept": step == record["kept_step"]}
        for sampling, score in zip(SAMPLING, scores, strict=True):
            yield point | {"sampling": sampling, "score": score}


def _digits(value: Any, column: str) -> Any:
    digits = {"value": 7, "stderr": 3}.get(column, 4)
    return f"{value:.{digits}g}" if isinstance(value, float) else value


def _compact(name: str, values: Sequence[Any]) -> Any:
    """Half precision where it is ample: not for data that are tiny, huge or far from the origin."""
    array = np.array(values, dtype=np.float32)
    spread = array.reshape(-1, array.shape[-1]).std(0).max()
    ample = spread > 1e-3 and np.abs(array).max() < min(64 * spread, 1e4)
    return array.astype(np.float16) if ample and not name.startswith("columns") else array
