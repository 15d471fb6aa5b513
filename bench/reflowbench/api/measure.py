"""`measure`: how good a user's own flow is, at each number of calls."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
import torch
from rich.console import Console

from reflowbench.api.given import Given
from reflowbench.api.velocity import Adapter, Convention, OwnFlow, Predicts, Velocity
from reflowbench.core.precision import full_precision
from reflowbench.core.terms import CHOSEN, INDEPENDENT, LADDER, SAMPLING
from reflowbench.estimators.measurement import Measurement
from reflowbench.evaluation.evaluate import evaluate
from reflowbench.evaluation.record import record_of
from reflowbench.evaluation.settings import Evaluation
from reflowbench.evaluation.trial import Trial
from reflowbench.evaluation.yardstick import Yardstick
from reflowbench.report.measured import summary
from reflowbench.results.format import METRIC_COLUMNS
from reflowbench.results.store import Store
from reflowbench.study.export import keep_earlier_tables, metric_rows, write_results
from reflowbench.study.keys import data_digest, digest
from reflowbench.study.manifest import about_dataset, opening
from reflowbench.study.study import validated
from reflowbench.training.cell import Cell


def measure(
    velocity: Velocity,
    source: Any,
    target: Any,
    *,
    condition: Any = None,
    reverse_time: bool = False,
    predicts: Predicts = "velocity",
    nfe: Sequence[int] | None = None,
    solvers: Sequence[str] | None = None,
    points: int | None = None,
    batch: int | None = None,
    name: str = "yours",
    out: str | Path | None = None,
) -> pd.DataFrame:
    """Print how good velocity(x, t) is with its best samplers, and return the table of metrics.

    `source` and `target` are samples (n, ...). x is like `source`, and t is a tensor with no axes.
    `condition` has a row for each target, and velocity(x, t, condition) gets rows of it. With
    `reverse_time`, the model has its source at t = 1; with predicts="x1", it returns the target.
    `points` samples are compared, `batch` at a time go through the model, and `out` also writes a
    results folder.
    """
    start, dataset = perf_counter(), Given.of(source, target, condition)
    convention = {"reverse_time": reverse_time, "predicts": predicts, "batch": batch}
    model = Adapter(velocity, dataset.sources, validated(Convention, convention), dataset.as_given)
    evaluation = _evaluation(dataset, nfe, solvers, points, model.example.dtype)
    with full_precision(), Console(stderr=True).status("Measuring") as status:
        calls = count(1)
        model.progress = lambda: status.update(f"Measuring: call {next(calls):,} of the model")
        flow = OwnFlow(model)
        chosen = replace(flow, samplers=dataset.samplers_for(flow, LADDER))
        yardstick = Yardstick(dataset, dataset.scorer(), evaluation, seed=0)
        trial = Trial(chosen, yardstick, evaluation)
        assessment = evaluate(trial)
        assessment.measurements.extend(_classified_between(trial))

    labels = {"dataset": "given", "dim": dataset.dimension, "training": "", "method": name}
    labels |= {"family": name, "approach": INDEPENDENT, "batch": None}
    labels |= {"round": 0, "steps": 0, "seed": 0}
    record = record_of(assessment, Cell(), perf_counter() - start)
    if out:
        _write(Store(out), dataset, evaluation, labels, record)
    table = pd.DataFrame(metric_rows(labels, record), columns=list(METRIC_COLUMNS))
    table = table.fillna({"solver": "", "part": "", "sampler": ""}).astype(METRIC_COLUMNS)
    print(summary(table))
    return table


def _evaluation(
    dataset: Given, nfe: Any, solvers: Any, points: int | None, dtype: torch.dtype
) -> Evaluation:
    small = dataset.dimension <= 64
    asked: dict[str, Any] = {
        "points": points or (2048 if small else 1024),
        "scored": points or (8192 if small else 1024),
        "solvers": np.ravel(solvers if solvers is not None else "euler").tolist(),
    }
    asked |= {} if nfe is None else {"nfe": np.ravel(nfe).tolist()}
    evaluation = validated(Evaluation, asked).suited_to(dataset)
    # The Lipschitz estimate would need gradients of a callable that may have none.
    skip = {*evaluation.skip, "euler_bound"} - ({"solver_error"} if solvers is not None else set())
    # No solve is finer than the model's own rounding.
    convergence = max(evaluation.convergence, 4 * torch.finfo(dtype).eps)
    return evaluation.model_copy(update={"skip": sorted(skip), "convergence": convergence})


@torch.no_grad()
def _classified_between(trial: Trial) -> Iterator[Measurement]:
    """A study spares the classifier where it gives no verdict. Here any number may be advised."""
    for nfe in sorted(set(LADDER) - set(SAMPLING.values())):
        row = trial.yardstick.classify(trial.samples(nfe, CHOSEN)[0])
        sampler = trial.flow.name_of(trial.flow.chosen(nfe))
        yield replace(row, solver=CHOSEN, nfe=nfe, sampler=sampler)


def _write(
    store: Store, dataset: Given, evaluation: Evaluation, labels: dict[str, Any], record: Any
) -> None:
    content = data_digest(dataset)
    data = {"dataset": labels["dataset"], "dim": labels["dim"], "fingerprint": content}
    identity = digest(record["rows"])
    about = opening(store.folder.resolve().name, identity) | {
        "command": "measure",
        "study": {"evaluation": evaluation.model_dump(), "seeds": [0]},
        "datasets": [data | about_dataset(dataset)],
        "cells": 1,
        "failures": [],
    }
    with store.exclusive():
        keep_earlier_tables(store, identity)
        write_results(store, [(labels, record)], (), about)
