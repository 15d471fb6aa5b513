"""Rough seconds and bytes on one core: for ordering jobs, the progress bar and --dry-run."""

from reflowbench.evaluation.settings import Evaluation
from reflowbench.plugins.method import coupling_batch
from reflowbench.training.compute import prices
from reflowbench.training.stage import Stage

WORKER_BYTES = 5e8


def training_seconds(stage: Stage) -> float:
    """For one seed, without its teachers."""
    if stage.method.exact_field(stage.dataset):
        return 1e-3
    step = 3 * stage.training.batch * _call_seconds(stage) + 3e-4
    if steps := stage.fixed_steps:
        return steps * (step + stage.training.batch * _pair_seconds(stage))
    teacher = stage.teacher()
    return 0.2 + stage.study_steps * (stage.share - (teacher.share if teacher else 0)) * step


def evaluation_seconds(stage: Stage, evaluation: Evaluation) -> float:
    points = evaluation.points_for(stage.dataset.dimension)
    solves = len(evaluation.solvers) * len(evaluation.nfe)
    calls = points * (
        100 * (1 if stage.dataset.is_pictures else 4)
        + len(evaluation.solvers) * sum(evaluation.nfe)
    )
    pairs = max(8 * points, 8 * (coupling_batch(stage.method) or 0)) * _pair_seconds(stage)
    matching = prices.assignment_seconds(solves, points, stage.dataset.dimension)
    return 0.2 + calls * _call_seconds(stage) + matching + pairs


def worker_bytes(stage: Stage) -> float:
    dim, batch, schedule = (
        stage.dataset.dimension,
        coupling_batch(stage.method) or 0,
        stage.method.schedule(),
    )
    points = 3 * (1 + (schedule.reuse or 1)) * max(batch, 2**19 // dim) + 2 * (schedule.pairs or 0)
    return WORKER_BYTES + 8 * batch**2 + 4 * points * dim


def _call_seconds(stage: Stage) -> float:
    """One point through a network like the default one."""
    dim, width = stage.dataset.dimension, stage.network.settings(stage.inputs).get("width")
    width = width if isinstance(width, int) else 128
    if stage.dataset.is_pictures and (image := stage.inputs.image):
        return 30 * width**2 * image.height * image.width * prices.FLOP
    return 3 * (4 * width**2 + 2 * width * dim + 2 * dim**2) * prices.FLOP + 2e-7


def _pair_seconds(stage: Stage) -> float:
    batch = coupling_batch(stage.method)
    return prices.assignment_seconds(1, batch, stage.dataset.dimension) / batch if batch else 0
