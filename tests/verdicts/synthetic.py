"""Results whose right answers are known by construction. tests/report uses them too."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd

from reflowbench.results import format as stored

JUDGED = {1: "1", 2: "2", 4: "4", 32: "many"}
DEFAULTS = {"dataset": "toy", "dim": 2, "training": "", "steps": 100}
FACTS = {"round": 0, "device": "cpu:one", "flags": "", "budget": 16.0, "seconds": 16.0}
FACTS |= {"seconds_sample": 1, "seconds_pair": 3, "seconds_train": 12, "seconds_teacher": 0}
FACTS |= {"seconds_wall": 20, "seconds_evaluate": 1, "total_steps": 100, "solves": 0}
FACTS |= {"teacher_calls": 0}


class Study:
    """Runs added one at a time, then read as results or written as a folder."""

    def __init__(self, floor=0.0, gaussian=2.0):
        self.ends = {"score_floor": floor, "score_gaussian": gaussian}
        self.rows, self.curves, self.facts, self.pictures = [], [], [], {}
        self.manifest = {"format": stored.FORMAT, "name": "made up", "command": "run", "study": {}}
        self.manifest |= {"datasets": [], "failures": [], "skipped": [], "about_methods": {}}

    def cell(self, method, seed, values, approach=None, teacher=None, sampler="euler", **columns):
        """`values` is keyed by metric, or by (metric, solver, nfe[, t, part])."""
        batch = re.search(r"batch=(\d+)", method)
        cell = (
            DEFAULTS | FACTS | {"method": method, "seed": seed, "family": method.partition("(")[0]}
        )
        cell |= {"approach": approach or cell["family"], "batch": batch and int(batch[1])} | columns
        for key, value in (self.ends | values).items():
            key = (key,) if isinstance(key, str) else key
            names = ("metric", "solver", "nfe", "t", "part")
            labels = {"solver": "", "part": ""} | dict(zip(names, key, strict=False))
            labels["sampler"] = sampler * (labels["solver"] == "chosen")
            self.rows.append(cell | labels | {"value": value})
        self.manifest["about_methods"][method] = {
            "summary": f"What {cell['family']} does.",
            "batch_series": re.sub(r"batch=\d+", "batch=B", method),
            "round_series": re.sub(r"rounds=\d+", "rounds=R", method),
            "teacher": teacher,
            "settings": dict(re.findall(r"(epsilon)=([\d.]+)", method)),
        }
        data = {"dataset": cell["dataset"], "dim": cell["dim"]}
        if not any(data.items() <= known.items() for known in self.manifest["datasets"]):
            spec = f"{cell['dataset']}(dim={cell['dim']})"
            self.manifest["datasets"].append(data | {"spec": spec, "fingerprint": spec})
        return self

    def run(self, method, approach, scores, auc=None, curve=None, most_calls=32, **more):
        """`scores` has a number, or a list of folds, for each seed; or is a dict of such by calls.

        The validation curve adds `curve[seconds]` to the score.
        """
        values, sampler = more.pop("values", lambda _: {}), more.pop("sampler", lambda _: "euler")
        scores, aucs = (
            x if isinstance(x, dict) else dict.fromkeys(JUDGED, x) for x in (scores, auc)
        )
        curve = curve or {more.get("seconds", 16.0): 0}
        where = DEFAULTS | {name: more[name] for name in DEFAULTS if name in more}
        for seed in range(len(next(iter(scores.values())))):
            measured = {}
            for nfe, by_seed in scores.items():
                score = measured["score", "chosen", nfe] = np.mean(by_seed[seed])
                measured["calls", "chosen", nfe] = min(nfe, most_calls)
                if aucs.get(nfe) is not None:
                    measured["classifier_auc", "chosen", nfe] = aucs[nfe][seed]
                for fold, value in enumerate(by_seed[seed] if np.ndim(by_seed[seed]) else ()):
                    measured["score_fold", "chosen", nfe, None, str(fold)] = value
                for seconds, excess in curve.items() if nfe in JUDGED else ():
                    shot = {"sampling": JUDGED[nfe], "step": int(10 * seconds), "seconds": seconds}
                    shot |= {"score": score + excess, "kept": seconds == max(curve)}
                    self.curves.append(where | {"method": method, "seed": seed} | shot)
            self.cell(
                method, seed, values(seed) | measured, approach, sampler=sampler(seed), **more
            )
        return self

    def fail(self, method, seed, error="boom", **where):
        cell = DEFAULTS | where | {"method": method, "seed": seed, "error": error}
        self.manifest["failures"].append(cell)
        return self

    def results(self):
        tables = (
            pd.DataFrame(rows, columns=list(columns)).astype(columns)
            for rows, columns in (
                (self.rows, stored.METRIC_COLUMNS),
                (self.curves, stored.CURVE_COLUMNS),
                (self.facts, stored.DATASET_COLUMNS),
            )
        )
        return stored.Results(*tables, self.manifest, self.pictures)

    def write(self, folder):
        folder, results = Path(folder), self.results()
        folder.mkdir(parents=True, exist_ok=True)
        tables = {stored.METRICS: results.metrics, stored.CURVES: results.curves}
        tables[stored.DATASETS] = results.datasets
        for name, table in tables.items():
            table.to_csv(folder / name, index=False)
        np.savez(folder / stored.PICTURES, **stored.picture_members(self.pictures))
        rows = {name: len(table) for name, table in tables.items()}
        (folder / stored.MANIFEST).write_text(json.dumps(self.manifest | {"rows": rows}))
        return folder
