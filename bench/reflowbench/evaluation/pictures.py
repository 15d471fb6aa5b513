"""What the report draws of a flow: its paths, its images, or a summary of each column."""

from itertools import pairwise

import torch
from torch import Tensor

from reflowbench.core.randomness import draw_rows, stream
from reflowbench.core.terms import CHOSEN, SAMPLING
from reflowbench.estimators.draw import Draw
from reflowbench.estimators.robust import leading_axes, tamed
from reflowbench.evaluation.prediction import in_units
from reflowbench.evaluation.trial import Trial
from reflowbench.plugins.course import Course
from reflowbench.training.way import Way

PATHS, POINTS, IMAGES, COLUMNS = 48, 300, 12, 64
FRAMES, FRAMES_A_LEG = 17, 4


def pictures(trial: Trial) -> dict[str, Tensor]:
    dataset = trial.yardstick.dataset
    found: dict[str, Tensor] = {}
    ends = [trial.samples(nfe, CHOSEN)[0].points for nfe in SAMPLING.values()]
    if dataset.time_course:
        found |= _along_course(trial, dataset.time_course)
    elif dataset.dimension == 2:
        if trial.flow.has_velocity:
            fine = trial.probes.fine
            found["paths"] = fine.states[
                torch.linspace(0, len(fine.times) - 1, FRAMES).long(), :PATHS
            ]
        else:
            found["paths"] = torch.stack([trial.start.points[:PATHS], ends[-1][:PATHS]])
        found |= {"samples": ends[-1][:POINTS], "target": trial.real[:POINTS]}
    real = dataset.images(trial.real[:IMAGES].cpu())
    images = dataset.images(torch.cat([x1[: len(trial.real[:IMAGES])] for x1 in ends]).cpu())
    if real is not None and images is not None:
        if trial.nearest and (training := trial.training_rows) is not None:
            rows = trial.nearest.rows[: len(real)].cpu()
            if (nearest := dataset.images(training[rows])) is not None:
                found["nearest"] = nearest
        return found | {"images": images.unflatten(0, (len(ends), -1)), "real": real}
    if trial.yardstick.fixed_targets:
        *ours, theirs = (
            _columns(dataset.restore(x.cpu())) for x in (*ends, trial.yardstick.heldout.points)
        )
        found |= {"columns": torch.stack(ours), "columns_real": theirs}
    return found


def _along_course(trial: Trial, course: Course) -> dict[str, Tensor]:
    """Held-out cells of the first time on their way to the last, and real cells of each time."""
    dataset, timeline, rng = trial.yardstick.dataset, course.timeline, stream("picture")
    cells, way = course.first_cells()[:PATHS].to(trial.yardstick.device), Way.of(trial.flow, course)
    frames = [cells.points]
    for start, end in pairwise(timeline.times):
        stops = [start + (end - start) * i / FRAMES_A_LEG for i in range(1, FRAMES_A_LEG)]
        here, many = Draw(frames[-1], cells.condition), SAMPLING["many"]
        frames += [way.move(here, start, t, many) for t in (*stops, end)]
    rows = (torch.cat([split.rows()[:] for split in splits]) for splits in course.rows)
    real = [in_units(dataset, draw_rows(x, POINTS, rng)) for x in rows]
    paths = [in_units(dataset, x.cpu()) for x in frames]
    pooled = tamed(torch.cat(real))
    centre, axes = pooled.mean(0), torch.eye(pooled.shape[1], 2, dtype=pooled.dtype)
    if pooled.shape[1] > 2:
        axes = leading_axes(pooled - centre, 2)[1]
    shown = {"course_cells": real, "course_paths": paths}
    return {name: ((torch.stack(x) - centre) @ axes).float() for name, x in shown.items()}


def _columns(values: Tensor) -> Tensor:
    """Each column's quantiles 0, 0.05, ..., 1, then its share of zeros."""
    values = values.flatten(1)[:, :COLUMNS].double()
    levels = torch.linspace(0, 1, 21, dtype=torch.float64)
    quantiles = values.nanquantile(levels, 0, interpolation="nearest").nan_to_num()
    return torch.cat([quantiles, (values == 0).double().mean(0, keepdim=True)])
