"""The tables of a format 1 folder as format 2 had them.

Format 1 did not store a method's approach or series, so they are read off its spec.
"""

import json
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from reflowbench.results.format import DATASETS, METRICS, Results, damaged

NEW_COLUMNS = {"training": "", "approach": "", "part": "", "budget": None, "seconds_wall": None}
STAND_IN = "mmd"
OPENINGS = {
    ".json": rb'\{\s*"format": 1,\s*"name": ".*",\s*"study": ',
    ".csv": rb"dataset,dim,method,family,",
    ".npz": rb'(?s)PK\x03\x04.{26}\["',
}
CELL = ["dataset", "dim", "method", "steps", "seed"]


def upgraded(old: Results, folder: Path) -> Results:
    runs = set(old.metrics[CELL[:-1]].itertuples(index=False))
    pictured = {(dataset, dim, method, steps) for dataset, dim, _, method, steps in old.pictures}
    if _metrics_are_cut(old.metrics) or pictured - runs:
        raise damaged(folder / METRICS, "its last rows are missing")
    if _datasets_are_cut(old.datasets, old.manifest):
        raise damaged(folder / DATASETS, "its last rows are missing")
    return replace(old, metrics=_metrics(old.metrics))


def _metrics(table: pd.DataFrame) -> pd.DataFrame:
    methods = table.drop_duplicates("method").itertuples()
    approaches = {row.method: _approach(row.method, row.round, row.batch) for row in methods}
    table = table.assign(**NEW_COLUMNS).assign(
        approach=table["method"].map(approaches), seconds_wall=table["seconds"]
    )
    # A coupling may have recorded a number of its own under the name that is now taken.
    table["metric"] = table["metric"].replace("score", "score (recorded)")
    names = {STAND_IN + end: "score" + end for end in ("", "_floor", "_gaussian")}
    scores = table[table["metric"].isin(names)]
    return pd.concat([table, scores.assign(metric=scores["metric"].map(names))], ignore_index=True)


def manifest(old: dict[str, Any]) -> dict[str, Any]:
    about = {
        spec: {
            "summary": "",
            "batch_series": re.sub(r"\bbatch=\d+", "batch=B", spec, count=1),
            "settings": dict(re.findall(r"\b(?!batch=)(\w+)=([^,()]+)", spec)),
            "round_series": re.sub(r"\brounds=\d+", "rounds=R", spec, count=1),
            "teacher": _teacher(spec),
        }
        for spec in old.get("methods", {})
    }
    flows = [_flow(flow, old) for flow in old.get("flows", [])]
    # A file's hash is checked when its units are rebuilt, and cannot be compared before.
    datasets = [
        data | {"takes_any_file": data["spec"].startswith("file(")} for data in old["datasets"]
    ]
    return old | {
        "command": "run",
        "study": _study(old["study"]),
        "datasets": datasets,
        "about_methods": about,
        "flows": flows,
        "score_is": STAND_IN,
        "least_margin": 0.001,
    }


def _study(study: dict[str, Any]) -> dict[str, Any]:
    """Its `steps` counted steps a stage, and it had controls, which no study needs now."""

    def without_controls(block: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in block.items() if key != "controls"}

    return without_controls(study) | {
        "extra": [without_controls(block) for block in study.get("extra", [])],
        "training": study.get("training", {}) | {"equal": "steps"},
    }


def _flow(flow: dict[str, Any], old: dict[str, Any]) -> dict[str, Any]:
    dim = next(data["dim"] for data in old["datasets"] if data["fingerprint"] == flow["data"])
    network = old["study"]["training"]["network"]
    added = {"training": "", "spec": flow["method"], "own_sampler": False, "network": network}
    return flow | added | {"inputs": {"dim": dim}}


def picture_index(members: Iterable[str]) -> dict[str, list[Any]]:
    """What each member of pictures.npz holds, which was its name."""
    named = {member: json.loads(member) for member in members}
    return {member: [*name[:2], "", *name[2:]] for member, name in named.items()}


def _metrics_are_cut(table: pd.DataFrame) -> bool:
    """No count of rows was kept, but a cell's last rows are known."""
    if table.empty:
        return False
    last = table.iloc[-1]
    run = table[(table[CELL[:-1]] == last[CELL[:-1]]).all(axis=1)]
    *others, own = (set(rows) for _, rows in run.groupby("seed", sort=False)["metric"])
    closing = {"identity_residual"} | ({"loss_drop"} if last["total_steps"] else set())
    shared = set.intersection(*others) if others else set()
    # These three are left out of a seed where they cannot be estimated.
    return bool((closing | shared) - own - {"npe", "copy_ratio", "solver_order"})


def _datasets_are_cut(table: pd.DataFrame, old: dict[str, Any]) -> bool:
    """Each data set's rows end with the largest batch of the sweep."""
    largest = old["study"].get("evaluation", {}).get("sweep_batch", 0)
    return not table.empty and not 2 * table["batch"].iloc[-1] > largest


def ledger(entry: dict[str, Any]) -> dict[str, Any]:
    """A report's list of its files had no hashes."""
    return {"hashes": {name: [] for name in entry["files"]}} | entry


def _approach(spec: str, rounds: int, batch: float) -> str:
    lineage = re.findall(r"(?:^|\bbase=)(\w+)", spec)
    if {"ideal", "oracle"} & set(lineage):
        return "reference"
    # A student whose spec names no base has the default one.
    named_base = len(lineage) > 1 or not rounds
    coupled = batch > 1 or (named_base and lineage[-1] not in ("independent", "reflow"))
    return " + ".join(["coupling"] * coupled + ["reflow"] * bool(rounds)) or "neither"


def _teacher(spec: str) -> str | None:
    found = re.fullmatch(r"reflow\((?:base=(.*), )?rounds=\d+.*\)", spec)
    return (found[1] or "independent") if found else None
