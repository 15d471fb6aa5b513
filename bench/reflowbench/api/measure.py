"""For a flow that the user has trained: measuring it, and making pairs to reflow it with."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
import torch
from rich.console import Console
from torch import Tensor, nn

from reflowbench.api.choosing import say
from reflowbench.core.ode import solve
from reflowbench.core.precision import full_precision
from reflowbench.core.terms import FLAGS, INDEPENDENT
from reflowbench.dataio.splitting import split_rows
from reflowbench.errors import InputError
from reflowbench.evaluation.evaluate import evaluate
from reflowbench.evaluation.record import record_of
from reflowbench.evaluation.settings import Evaluation
from reflowbench.evaluation.trial import Trial
from reflowbench.evaluation.yardstick import Yardstick
from reflowbench.plugins.dataset import FiniteDataset, Split
from reflowbench.plugins.features import default_features
from reflowbench.results.format import METRIC_COLUMNS
from reflowbench.results.store import Store
from reflowbench.study.export import keep_earlier_tables, metric_rows, write_results
from reflowbench.study.keys import data_digest, digest
from reflowbench.study.manifest import about_dataset, opening
from reflowbench.study.study import validated
from reflowbench.training.flow import Flow
from reflowbench.training.state import TrainingState
from reflowbench.training.validation import make_scorer

Velocity = Callable[[Any, Tensor], Any]
FEWEST_ROWS = 64
LAST_TIME = 0.999
VALUES_AT_ONCE = 2**18


@dataclass
class _Adapter:
    """A user's velocity as a field on flat float32 points, in batches of its own kind of tensor."""

    velocity: Velocity
    example: Tensor
    batch: int | None
    reverse_time: bool
    progress: Callable[[int], None] = lambda count: None

    def __call__(self, x: Tensor, t: float) -> Tensor:
        # A model that predicts x1 divides by 1 - t.
        t = min(t, LAST_TIME)
        time = self.example.new_tensor(1 - t if self.reverse_time else t)
        size = self.batch or max(VALUES_AT_ONCE // x.shape[1], 1)
        return torch.cat([self._part(part, time) for part in x.split(size)])

    def _part(self, x: Tensor, time: Tensor) -> Tensor:
        points = x.to(self.example).view(-1, *self.example.shape[1:])
        velocity = torch.as_tensor(self.velocity(points, time))
        if velocity.shape != points.shape:
            raise InputError(
                f"velocity(x, t) returned shape {tuple(velocity.shape)} for x of shape "
                f"{tuple(points.shape)}. It is called with the points first, then one time, as a "
                "tensor with no axes."
            )
        self.progress(len(x))
        return velocity.to(x).reshape(x.shape) * (-1 if self.reverse_time else 1)


class _Given(FiniteDataset):
    sources: Tensor
    targets: Tensor

    def load(self) -> tuple[Split, Split]:
        x0, x1 = (
            x.detach().cpu().float().reshape(len(x), -1) for x in (self.sources, self.targets)
        )
        train, _, heldout = (x1[rows] for rows in split_rows(x1.double().numpy(), 0.5, 0))
        return Split(x0, x0, x0), Split(train, heldout, heldout)

    def image_shape(self) -> tuple[int, ...] | None:
        return tuple(self.targets.shape[1:]) if self.targets.ndim in (3, 4) else None

    def units(self) -> str:
        return "the points as they were given"


def measure(
    velocity: Velocity,
    source: Any,
    target: Any,
    *,
    reverse_time: bool = False,
    nfe: Sequence[int] = (1, 2, 4, 8, 16, 32),
    solvers: Sequence[str] = ("euler",),
    points: int | None = None,
    batch: int | None = None,
    name: str = "yours",
    out: str | Path | None = None,
) -> pd.DataFrame:
    """The table of metrics for velocity(x, t), given samples (n, ...) of source and target.

    x has the shape, dtype and device of `source`, and t is a tensor with no axes. With
    `reverse_time`, the model has its source at t = 1. `points` samples are compared, `batch` at a
    time go through the model, and `out` also writes a results folder.
    """
    start, sources, targets = perf_counter(), _points(source, "source"), _points(target, "target")
    if sources.shape[1:] != targets.shape[1:] or min(len(sources), len(targets)) < FEWEST_ROWS:
        raise InputError(
            f"source has shape {tuple(sources.shape)} and target {tuple(targets.shape)}: each "
            f"needs {FEWEST_ROWS} samples or more along its first axis, all of one shape."
        )
    dataset = _Given(sources=sources, targets=targets)
    small = dataset.dimension <= 64
    settings = {
        "points": points or (2048 if small else 1024),
        "nfe": np.ravel(nfe).tolist(),
        "solvers": np.ravel(solvers).tolist(),
    }
    # The Lipschitz estimate would need gradients of a callable that may have none.
    settings |= {"scored": points or (8192 if small else 1024), "skip": ["euler_bound"]}
    evaluation = validated(Evaluation, settings).suited_to(dataset)
    with (
        _evaluating(velocity),
        full_precision(),
        Console(stderr=True).status("Measuring") as status,
    ):
        done = 0

        def progress(count: int) -> None:
            nonlocal done
            done += count
            status.update(f"Measuring: {done:,} points have been through the model")

        field = _Adapter(velocity, _like(sources, velocity), batch, reverse_time, progress)
        scorer = make_scorer(dataset, default_features(dataset), torch.device("cpu"))
        yardstick = Yardstick(dataset, scorer, evaluation, seed=0)
        assessment = evaluate(Trial(Flow.of_field(field), yardstick, evaluation))
    say(*(f"Flagged {flag}: {FLAGS[flag]}." for flag in assessment.flags))

    labels = {"dataset": "given", "dim": dataset.dimension, "training": "", "method": name}
    labels |= {
        "family": name,
        "approach": INDEPENDENT,
        "batch": None,
        "round": 0,
        "steps": 0,
        "seed": 0,
    }
    record = record_of(assessment, TrainingState(), perf_counter() - start)
    if out:
        _write(Store(out), dataset, evaluation, labels, record)
    table = pd.DataFrame(metric_rows(labels, record), columns=list(METRIC_COLUMNS))
    return table.fillna({"solver": "", "part": "", "sampler": ""}).astype(METRIC_COLUMNS)


@torch.no_grad()
def reflow_pairs(
    velocity: Velocity,
    x0: Tensor,
    nfe: int = 32,
    solver: str = "midpoint",
    *,
    reverse_time: bool = False,
    batch: int | None = None,
) -> tuple[Tensor, Tensor]:
    """x0, (n, ...), and where the flow takes it. The arguments are those of `measure`."""
    x0 = _points(x0, "x0")
    field = _Adapter(velocity, _like(x0, velocity), batch, reverse_time)
    flat = x0.reshape(len(x0), -1).to(torch.promote_types(x0.dtype, torch.float32))
    with _evaluating(velocity):
        x1 = solve(field, flat, solver, nfe).view_as(x0).to(x0)
    if not x1.isfinite().all():
        raise InputError(f"The flow diverges under {solver} at NFE {nfe}. Take more steps.")
    return x0, x1


def _points(given: Any, name: str) -> Tensor:
    try:
        points = torch.as_tensor(given.to_numpy() if hasattr(given, "to_numpy") else given)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} must be a tensor or an array of samples: {error}") from error
    if not points.ndim or not points.isfinite().all():
        raise InputError(f"{name} must hold finite samples along its first axis.")
    return points if points.is_floating_point() else points.float()


def _like(points: Tensor, velocity: Velocity) -> Tensor:
    """An empty batch as the model takes it: a module's weights know their device and dtype."""
    weights = velocity.parameters() if isinstance(velocity, nn.Module) else iter(())
    return points[:0].detach().to(next(weights, points))


@contextmanager
def _evaluating(velocity: Velocity) -> Iterator[None]:
    modules = [*velocity.modules()] if isinstance(velocity, nn.Module) else []
    training = [module for module in modules if module.training]
    for module in training:
        module.training = False
    try:
        yield
    finally:
        for module in training:
            module.training = True


def _write(
    store: Store, dataset: _Given, evaluation: Evaluation, labels: dict[str, Any], record: Any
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
