"""Synthetic results whose right answers are known by construction."""

import json
import re
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from reflowbench import results as stored
from reflowbench.report.build import build_report

HOSTILE = r'_my(tag="<b>&$x^$ [/red] a|b *c* 5% #1 \x{ é图</script>")'
NFES = (1, 2, 4, 8, 16, 32)
ORDERS = {"euler": 1, "midpoint": 2, "heun": 2, "rk4": 4}
QUALITY = ("mmd", "w2", "sliced_w2", "energy_distance", "variance_ratio", "precision", "coverage")
DIAGNOSTICS = (
    *("heldout_loss", "npe", "identity_residual", "loss_drop", "reference_error", "mean_gap"),
    *("covariance_gap", "acceleration", "lipschitz", "monotonicity_violations"),
    *("source_marginal_shift", "target_marginal_shift"),
)


class Study:
    """Cells added one method at a time, then written as a results folder."""

    hostile = HOSTILE

    def __init__(self):
        self.rows, self.facts, self.pictures = [], [], {}
        self.manifest = {
            "format": 1,
            "name": "synthetic",
            "study": {"seeds": [], "steps": [], "training": {"width": 64}, "evaluation": {}},
            "versions": {"torch": "2.13"},
            "hardware": ["one CPU"],
            "datasets": [],
            "methods": {},
            "cells": 0,
            "failures": [],
            "skipped": [],
        }

    def cell(self, method, seed, values, dataset="toy", dim=2, steps=100, seconds=1.0, **columns):
        """`values` maps a metric, or (metric, solver, nfe, t), to its value."""
        field = {key: int(n) for key, n in re.findall(r"(batch|rounds)=(\d+)", method)}
        cell = {
            "dataset": dataset,
            "dim": dim,
            "method": method,
            "steps": steps,
            "seed": seed,
            "family": method.split("(")[0],
            "batch": field.get("batch"),
            "device": "cpu:one",
            "round": field.get("rounds", 0),
            "flags": "",
            "solves": 0,
            "teacher_calls": 0,
            "seconds": seconds,
            "seconds_train": 0.7 * seconds,
            "seconds_pair": 0.2 * seconds,
            "seconds_sample": 0.1 * seconds,
            "seconds_teacher": 0.0,
            "seconds_evaluate": 0.3,
            "total_steps": steps * (1 + field.get("rounds", 0)),
            **columns,
        }
        for key, value in values.items():
            where = (key,) if isinstance(key, str) else key
            named = dict(zip(("metric", "solver", "nfe", "t"), where, strict=False))
            self.rows.append({"solver": "", **cell, **named, "value": value})
        self.manifest["cells"] += 1
        return self

    def scores(self, method, scores, **columns):
        """One cell a seed, with the same score at 1, 4 and many steps."""
        keys = ("mmd", "euler", 1), ("mmd", "euler", 4), ("mmd", "reference")
        for seed, score in enumerate(scores):
            self.cell(method, seed, dict.fromkeys(keys, score), **columns)
        return self

    def flow(self, method, bend, seeds=3, dataset="toy", dim=2, steps=100, seconds=1.0, **columns):
        """Every metric and picture, for a flow whose straightness is about `bend`."""
        for seed in range(seeds):
            rng = np.random.default_rng(zlib.crc32(f"{method}{dataset}{dim}{steps}{seed}".encode()))
            values = {key: x * rng.normal(1, 0.03) for key, x in _metrics(bend, dim).items()}
            values |= {key: x + rng.normal(0, 1e-4) for key, x in values.items() if "mmd" in key}
            values |= {"w2_squared": 7.0 * dim, "mmd_floor": 1e-4 * (seed - 1.2), "w2_floor": 0.2}
            values |= {"mmd_gaussian": 0.02, "w2_gaussian": 1.5, "w2_mean": 4.0}
            values[("solver_error", "dopri5", 20 + 6 * seed)] = 1e-4
            cost = seconds * rng.normal(1, 0.02)
            self.cell(method, seed, values, dataset, dim, steps, cost, **columns)
        if dim in (2, 64):
            self.pictures[dataset, dim, method, steps] = _picture(bend, dim, rng)
        return self

    def fail(self, method, seed, dataset="toy", dim=2, steps=100, error="diverged"):
        cell = {"dataset": dataset, "dim": dim, "method": method, "steps": steps, "seed": seed}
        self.manifest["failures"].append(cell | {"error": error, "traceback": ""})
        self.manifest["cells"] += 1
        return self

    def concentrate(self, dataset, dim):
        self.facts.append((dataset, dim, "cost_spread", None, 1.2 / dim**0.5, 0.01))
        for batch in (1, 4, 16, 64, 256, 1024, 4096):
            share = 0.5 * (1 - batch ** (-1 / dim**0.5))
            self.facts.append((dataset, dim, "cost_removed", batch, share, 0.002))
        return self

    def write(self, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        for name, rows, columns in (
            (stored.METRICS, self.rows, stored.METRIC_COLUMNS),
            (stored.DATASETS, self.facts, stored.DATASET_COLUMNS),
        ):
            pd.DataFrame(rows, columns=list(columns)).to_csv(folder / name, index=False)
        (folder / stored.MANIFEST).write_text(json.dumps(self.manifest))
        arrays = {
            stored.picture_name(key, name): array
            for key, picture in self.pictures.items()
            for name, array in picture.items()
        }
        np.savez(folder / stored.PICTURES, **arrays)
        return folder

    def results(self) -> stored.Results:
        metrics = pd.DataFrame(self.rows, columns=list(stored.METRIC_COLUMNS))
        facts = pd.DataFrame(self.facts, columns=list(stored.DATASET_COLUMNS))
        metrics = metrics.astype(stored.METRIC_COLUMNS)
        return stored.Results(metrics, facts, self.manifest, self.pictures)


def _metrics(bend, dim):
    values = {"straightness": bend, "target_variance": 3 * bend, "transport_cost": 7 * dim + bend}
    values |= {"coupling_cost": 7 * dim + 5 * bend} | dict.fromkeys(DIAGNOSTICS, 0.1 * bend)
    values |= {(metric, "reference"): 0.3 for metric in QUALITY} | {("mmd", "reference"): 1e-4}
    values |= {("target_variance_at", "", None, t): bend * (4 - 3 * t) for t in (0.1, 0.4, 0.9)}
    for solver, order in ORDERS.items():
        values["solver_order", solver] = order
        for nfe in NFES[order // 2 :]:
            values["solver_error", solver, nfe] = bend * (order / nfe) ** order
            values["w2", solver, nfe] = 0.3 + bend * (order / nfe) ** order
    for nfe in NFES:
        values["mmd", "euler", nfe] = 1e-4 + 0.1 * bend / nfe**2
        values["euler_bound", "euler", nfe] = 9 * bend / nfe
    return values


def _picture(bend, dim, rng):
    if dim > 2:
        return {"images": rng.random((3, 12, 8, 8)), "real": rng.random((12, 8, 8))}
    x0, t = rng.normal(size=(256, 2)), np.linspace(0, 1, 17)[:, None, None]
    x1 = 4 * x0 / np.linalg.norm(x0, axis=1, keepdims=True) + 0.3 * x0
    paths = x0 + t * (x1 - x0) + min(bend, 2) * t * (1 - t) * x1[:, ::-1]
    return {"paths": paths, "samples": x1, "target": x1 + 0.2 * rng.normal(size=x1.shape)}


@pytest.fixture
def study():
    return Study()


@pytest.fixture(scope="session")
def rich_study():
    """Every kind of method, a plugin with a hostile name, and each way to be half done."""
    study = Study()
    methods = {"independent": 3.0, "exact_ot(batch=16)": 0.5, "exact_ot(batch=256)": 0.01}
    methods |= {"reflow(rounds=1)": 0.05, HOSTILE: 1.0, "ideal": 3.0}
    for dim in (2, 64):
        for method, bend in methods.items():
            seconds = {"reflow(rounds=1)": 2.0, "ideal": 0.0}.get(method, 1.0)
            harder = 30 if dim > 2 and "exact_ot" in method else 1
            study.flow(method, bend * harder, dataset=f"../{HOSTILE}", dim=dim, seconds=seconds)
        study.concentrate(f"../{HOSTILE}", dim)
    study.cell(HOSTILE, 0, {"=steps|$": 7.0}, f"../{HOSTILE}")
    study.fail("exact_ot(batch=16)", 3, f"../{HOSTILE}", error="<i>boom</i> [/x]\n$")
    study.manifest["skipped"].append({"dataset": "a", "dim": 2, "method": "b", "reason": "too big"})
    study.manifest["cells"] = 50
    return study


@pytest.fixture(scope="session")
def report(rich_study, tmp_path_factory):
    """The folder that holds the report of `rich_study`."""
    return build_report([rich_study.write(tmp_path_factory.mktemp("report"))]).parent
