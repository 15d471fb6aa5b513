"""The tables of a format 2 folder, whose flows were sampled by Euler's rule or their own."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from reflowbench.core.terms import (
    CHOSEN,
    CONVERGED,
    INDEPENDENT,
    KNOWN_ANSWER,
    LADDER,
    OWN,
    SAMPLING,
    SCORE,
)
from reflowbench.results.format import CELL, Pictures, Results

NEW_COLUMNS = ("sampler",)
EULER, FOLD, MANY = "euler", "score_fold", SAMPLING["many"]
JUDGED = (1, 4, MANY)
BY_SAMPLING = ("images", "columns")
Row = dict[str, Any]


def manifest(old: dict[str, Any]) -> dict[str, Any]:
    study = old.get("study", {})
    evaluation = study.get("evaluation", {}) | {"samplers": [EULER]}
    return old | {"study": study | {"evaluation": evaluation}}


def upgraded(old: Results) -> Results:
    specs = {flow["method"]: flow["spec"] for flow in old.manifest.get("flows", [])}
    methods = old.metrics.drop_duplicates("method").itertuples()
    names = {m.method: _approach(m.approach, specs.get(m.method, m.method)) for m in methods}
    table = old.metrics.assign(sampler="", approach=old.metrics["method"].map(names))
    judged = table["metric"].isin([SCORE, FOLD, "solver_error"])
    cells: dict[tuple[Any, ...], list[Row]] = {}
    for row in table[judged & table["solver"].isin([EULER, OWN, CONVERGED])].to_dict("records"):
        cells.setdefault(tuple(row[name] for name in CELL), []).append(row)
    asked = {*JUDGED, *old.manifest.get("study", {}).get("evaluation", {}).get("nfe", [])}
    chosen = [row for rows in cells.values() for row in _chosen(rows, asked)]
    added = pd.DataFrame(chosen, columns=table.columns).astype(table.dtypes)
    metrics = pd.concat([table[table["metric"] != FOLD], added], ignore_index=True)
    return replace(old, metrics=metrics, pictures=_pictures(old.pictures))


def _chosen(rows: list[Row], asked: set[int]) -> Iterator[Row]:
    """One cell's rows for each allowance at which it was scored. No other is made up."""
    solves: dict[tuple[str, int], list[Row]] = {}
    for row in rows:
        calls = MANY if row["solver"] == CONVERGED else int(row["nfe"])
        solves.setdefault((row["solver"], calls), []).append(row)
    measured = {solve: {row["metric"] for row in rows} for solve, rows in solves.items()}
    own = sorted(calls for solver, calls in solves if solver == OWN)
    for nfe in LADDER:
        solve = EULER, nfe
        if within := [calls for calls in own if calls <= nfe]:
            # A method's own sampler may take fewer calls than it is allowed.
            solve = OWN, within[-1] if nfe in asked or within == own else nfe
        elif nfe == MANY:
            # A score goes with its own folds, and Euler's had none here.
            needed = measured.get((CONVERGED, MANY), set()) & {SCORE, FOLD}
            solve = solve if needed <= measured.get(solve, set()) else (CONVERGED, MANY)
        for row in solves[solve] if SCORE in measured.get(solve, ()) else []:
            row = row | {"solver": CHOSEN, "nfe": nfe, "sampler": OWN if own else EULER}
            if row["metric"] != FOLD or nfe in JUDGED:
                yield row
            if row["metric"] == SCORE:
                yield row | {"metric": "calls", "value": solve[1], "stderr": np.nan}


def _approach(old: str, spec: str) -> str:
    """Every coupling was called "coupling", and a method with no remedy "neither"."""
    if renamed := {"neither": INDEPENDENT, "reference": KNOWN_ANSWER}.get(old):
        return renamed
    words = old.split(" + ")
    bases = reversed(re.findall(r"(?:^|\bbase=)(\w+)", spec))
    couplings = [name for name in bases if name not in (*words, INDEPENDENT)]
    names = (couplings if word == "coupling" else [word] for word in words)
    return " + ".join(dict.fromkeys(name for some in names for name in some)) or INDEPENDENT


def _pictures(old: Pictures) -> Pictures:
    """Nothing was drawn at 2 calls, so that entry is NaN."""
    return {
        key: {
            name: np.insert(array, 1, np.nan, axis=0) if name in BY_SAMPLING else array
            for name, array in arrays.items()
        }
        for key, arrays in old.items()
    }
