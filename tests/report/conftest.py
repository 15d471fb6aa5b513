"""One synthetic study with something of everything, and its report."""

import runpy
import zlib
from pathlib import Path

import numpy as np
import pytest

from reflowbench.report.build import build_report

Study = runpy.run_path(str(Path(__file__).parents[1] / "verdicts/synthetic.py"))["Study"]
HOSTILE = r'_my(tag="<b>&$x^$ [/red] a|b *c* 5% #1 \x{ é图</script>")'
TIMES = (0.5, 1, 2, 4, 8, 11.3, 16)
# Approach, the score at one step, and other columns.
METHODS = {
    "independent": ("independent", 40, {}),
    "exact_ot(batch=16)": ("exact_ot", 3, {}),
    "exact_ot(batch=256)": ("exact_ot", 0.6, {"flags": "strays", "total_steps": 41}),
    "reflow(rounds=1)": ("reflow", 0.2, {"round": 1, "teacher": "independent"}),
    "reflow(rounds=2)": ("reflow", 0.3, {"round": 2, "teacher": "reflow(rounds=1)"}),
    HOSTILE: ("_my", 5, {}),
    "ideal": ("known answer", 38, {"total_steps": 0, "seconds": 0}),
}


def measurements(rng, level, between):
    def near(value):
        return value * (1 + 0.03 * rng.normal())

    values = {"transport_cost": near(2), "straightness": near(level / 20), "w2_squared": 1.8}
    values |= {"target_variance": near(level / 9), "w2_mean": 2.0, "mmd_floor": 0.0}
    values |= {name: near(0.1) for name in ("lipschitz", "crossings", "stray_share", "=steps|$")}
    values |= {("mmd", "reference"): near(0.01), ("score", "reference"): near(0.05)}
    values |= {"classifier_auc_floor": near(0.5)}
    values |= {
        ("target_variance_at", "", None, t): near(level * t * (1 - t)) for t in (0.1, 0.5, 0.9)
    }
    for nfe in (1, 2, 4, 8, 16, 32):
        values["score", "euler", nfe] = near(0.05 + level / nfe**2)
        values["solver_error", "euler", nfe] = near(level / 30 / nfe)
        values["solver_error", "chosen", nfe] = near(level / 50 / nfe**2)
        values["solver_error", "midpoint", 2 * nfe] = near(level / 90 / nfe**2)
    for t, label, score in ((1 / 3, "1", 6), (2 / 3, "2", 3)) if between else ():
        for end, value in {"": score, "_unmoved": 5, "_ot": 2, "_floor": 0.1}.items():
            values[f"between_score{end}", "", None, t, label] = near(value)
    return values


def pictures(rng, dim, level):
    if dim == 2:
        x0, x1 = rng.normal(size=(48, 2)), 3 + rng.normal(size=(300, 2))
        paths = np.linspace(x0, x1[:48], 17)
        return {"paths": paths, "samples": x1, "target": 3 + rng.normal(size=(300, 2))}
    if dim == 64:
        return {"images": rng.random((4, 12, 8, 8)), "real": rng.random((12, 8, 8))}
    real = np.r_[np.linspace(0, 1, 21) ** 2, 0.25][:, None] * [1, 100, 0.01]
    real[-1] = 0.25
    sampled = [real * [1, 1 + level / nfe, 1] for nfe in (1, 2, 4, 32)]
    return {"columns": np.stack(sampled), "columns_real": real}


def add_case(study, dataset, dim, training=""):
    for method, (approach, level, columns) in METHODS.items():
        rng = np.random.default_rng(zlib.crc32(f"{method}{dim}".encode()))
        drawn = [measurements(rng, level, between=dim == 3) for _ in range(3)]
        ladder = (1, 2, 4, 8, 16, 32)
        scores = {n: [0.05 + (x["score", "euler", n] - 0.05) / n for x in drawn] for n in ladder}
        auc = {n: [0.5 + np.tanh(score) / 2 for score in scores[n]] for n in (1, 2, 4, 32)}
        late = 4 * columns.get("round", 0)
        curve = {t: 0.1 * (16 / t - 1) * (1 + late) for t in TIMES if t > late}
        where = {"dataset": dataset, "dim": dim, "training": training}
        if method == HOSTILE:
            columns = columns | {"sampler": lambda seed: "euler" if seed else "my_rule(a=1)"}
        study.run(
            method, approach, scores, auc, curve, values=drawn.__getitem__, **where, **columns
        )
        study.pictures[dataset, dim, training, method, 100] = pictures(rng, dim, level)
    about = study.manifest["datasets"][-1]
    settings = {"width": 64 if dim < 64 else 256, "learning_rate": 0.003}
    about["protocol"] = dict.fromkeys((training, "width=64"), settings)
    for batch in (None, 1, 4, 16, 64):
        metric, value = (
            ("cost_removed", (1 - 1 / batch) / dim) if batch else ("cost_spread", 1 / dim)
        )
        fact = {"dataset": dataset, "dim": dim, "metric": metric, "batch": batch}
        study.facts.append(fact | {"value": value, "stderr": 0.01})
    return about


@pytest.fixture
def study():
    return Study()


@pytest.fixture(scope="session")
def hostile():
    return HOSTILE


@pytest.fixture(scope="session")
def rich_study():
    study = Study(floor=0.01, gaussian=4.0)
    add_case(study, "toy", 2)
    add_case(study, "toy", 64)
    study.run("independent", None, [1] * 3, training="width=64", values=lambda _: {"npe": 1})
    about = add_case(study, 'file(target="µ细.csv")', 3, "width=64")
    about |= {"columns": ["µ细", "age", "$x^$"], "kinds": ["real", "real", "class"]}
    about["notes"] = ["Left out <i>id</i>."]
    about["rows"] = {"train": 700, "validation": 100, "heldout": 200}
    study.fail("reflow(rounds=2)", 3, "<i>boom</i> [/x]").fail(
        "reflow(rounds=2)", 4, "<i>boom</i> [/x]"
    )
    skipped = {"dataset": "toy", "dim": 64, "method": "loom", "reason": "too big"}
    study.manifest |= {"skipped": [skipped], "cells": 68}
    return study


@pytest.fixture(scope="session")
def report(rich_study, tmp_path_factory):
    return build_report(rich_study.write(tmp_path_factory.mktemp("report"))).parent
