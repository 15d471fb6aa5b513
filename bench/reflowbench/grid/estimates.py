"""Rough seconds and bytes on one core: for ordering jobs, the progress bar and --dry-run."""

from itertools import pairwise

from reflowbench.analysis.settings import Evaluation
from reflowbench.plugins.method import coupling_batch
from reflowbench.training.loop import Stage

FLOPS = 5e10
WORKER_BYTES = 5e8


def training_seconds(stage: Stage) -> float:
    """For one seed."""
    schedule, drawn = stage.method.schedule(), stage.steps * stage.training.batch
    if stage.method.exact_field(stage.dataset):
        return 1e-3
    pairing = (schedule.pairs or drawn) * _pair_seconds(stage)
    return 3 * drawn * _call_seconds(stage) + stage.steps * 1e-4 + pairing


def evaluation_seconds(stage: Stage, evaluation: Evaluation) -> float:
    points = evaluation.points_for(stage.dataset.dimension)
    solves = len(evaluation.solvers) * len(evaluation.nfe)
    calls = points * (400 + len(evaluation.solvers) * sum(evaluation.nfe))
    pairs = max(8 * points, 8 * (coupling_batch(stage.method) or 0)) * _pair_seconds(stage)
    return (
        0.1 + calls * _call_seconds(stage) + solves * points * _solve_seconds(stage, points) + pairs
    )


def worker_bytes(stage: Stage, seeds: int) -> float:
    dim, batch = stage.dataset.dimension, coupling_batch(stage.method) or 0
    points = 6 * max(batch, 2**19 // dim) + 2 * (stage.method.schedule().pairs or 0)
    return WORKER_BYTES + 8 * batch**2 + 4 * seeds * points * dim


def _call_seconds(stage: Stage) -> float:
    """One point through the network."""
    dim = stage.dataset.dimension
    sizes = [dim, *[stage.training.width_for(dim)] * stage.training.depth, dim]
    return 2 * (sum(a * b for a, b in pairwise(sizes)) + dim**2) / FLOPS + 2e-7


def _pair_seconds(stage: Stage) -> float:
    taught = getattr(stage.method, "nfe", 32) * _call_seconds(stage) if stage.teacher() else 0
    return taught + _solve_seconds(stage, coupling_batch(stage.method) or 0)


def _solve_seconds(stage: Stage, batch: int) -> float:
    """Per point of a batch."""
    return batch * (6e-9 + 3 * stage.dataset.dimension / FLOPS)
