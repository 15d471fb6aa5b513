"""What a worker does. It takes bytes and gives bytes: it needs no disk and keeps no result."""

import traceback
from collections.abc import Callable
from dataclasses import asdict, astuple, dataclass
from functools import cache
from time import perf_counter
from typing import TYPE_CHECKING, Any

import torch
from threadpoolctl import threadpool_limits

from reflowbench.core.precision import full_precision
from reflowbench.core.randomness import stream
from reflowbench.evaluation.coupling import batch_sweep
from reflowbench.evaluation.settings import Evaluation
from reflowbench.plugins.course import WithoutTime
from reflowbench.plugins.dataset import Dataset
from reflowbench.plugins.draws import TrainingView
from reflowbench.study.workers.hardware import device_label
from reflowbench.study.workers.packing import PackedJob, Unpacker
from reflowbench.training.cell import Cell
from reflowbench.training.loop import train
from reflowbench.training.pairs import PairStream
from reflowbench.training.stage import Stage
from reflowbench.training.validation import make_scorer
from reflowbench.transport.warmup import warm_up

if TYPE_CHECKING:
    from reflowbench.evaluation.prediction import Prediction
    from reflowbench.evaluation.yardstick import Yardstick
    from reflowbench.plugins.metric import Metric

YARDSTICKS_KEPT, VALUES_KEPT = 32, 2**25
_unpacker = Unpacker()
_yardsticks: dict[tuple[str, int, torch.device], "Yardstick"] = {}
_predictions: dict[tuple[str, int], "Prediction"] = {}


@dataclass(frozen=True)
class Failure:
    error: str
    traceback: str = ""

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        return cls(f"{type(error).__name__}: {error}", "".join(traceback.format_exception(error)))


Work = Callable[[torch.device, int], Any]
"""Called with the worker's device and its number of threads."""


def execute(packed: PackedJob, device: str, threads: int) -> Any:
    """Run a packed job. Whatever it raises comes back as a Failure."""
    try:
        _settle(device)
        return _unpacker.unpack(packed)(torch.device(device), threads)
    except (Exception, SystemExit) as error:
        return Failure.of(error)


def train_cells(
    stage: Stage,
    seeds: list[int],
    teachers: list[bytes],
    checkpoints: list[bytes],
    seconds: float,
    device: torch.device,
    threads: int,
) -> list[bytes | Failure]:
    cells = train(
        stage,
        seeds,
        device,
        teachers=list(map(Cell.from_bytes, teachers)),
        resume=list(map(Cell.from_bytes, checkpoints)),
        seconds=seconds,
        threads=threads,
    )
    outcomes: list[bytes | Failure] = []
    for cell in cells:
        if (broken := cell.losses.isfinite().logical_not().nonzero()).numel():
            message = (
                f"Training diverged: the loss is not finite at step {int(broken[0]) + 1}. "
                "Check that the pairs are finite, or lower training.learning_rate."
            )
            outcomes.append(Failure(message))
        else:
            cell.account.worked_on(device_label(device))
            outcomes.append(cell.to_bytes())
    return outcomes


def evaluate_cell(
    stage: Stage,
    seed: int,
    weights: bytes,
    teacher: bytes | None,
    evaluation: Evaluation,
    metrics: "list[Metric]",
    yardstick_key: str,
    device: torch.device,
    threads: int,
) -> dict[str, Any]:
    # Imported here: a study with nothing to do need not wait for SciPy and torchdiffeq.
    from reflowbench.evaluation.evaluate import evaluate
    from reflowbench.evaluation.record import record_of
    from reflowbench.evaluation.trial import Trial
    from reflowbench.evaluation.yardstick import Yardstick

    start = perf_counter()
    with full_precision():
        if (key := (yardstick_key, seed, device)) not in _yardsticks:
            held = sum(one.heldout.points.numel() for one in _yardsticks.values())
            if len(_yardsticks) == YARDSTICKS_KEPT or held > VALUES_KEPT:
                del _yardsticks[next(iter(_yardsticks))]
            scorer = make_scorer(stage.dataset, stage.features, device)
            _yardsticks[key] = Yardstick(stage.dataset, scorer, evaluation, seed)
        cell = Cell.from_bytes(weights)
        pairs = PairStream(stage, seed, cell, Cell.from_bytes(teacher) if teacher else None, device)
        trial = Trial(stage.flow(cell, device), _yardsticks[key], evaluation, pairs)
        assessment = evaluate(trial, metrics)
    return record_of(assessment, cell, perf_counter() - start)


def evaluate_fold(
    stage: Stage, weights: bytes, yardstick_key: str, device: torch.device, threads: int
) -> dict[str, Any]:
    from reflowbench.evaluation.prediction import Prediction

    start, cell, fold = perf_counter(), Cell.from_bytes(weights), stage.dataset
    assert isinstance(fold, WithoutTime)
    with full_precision():
        if (key := (yardstick_key, fold.index)) not in _predictions:
            if any(held != yardstick_key for held, _ in _predictions):
                _predictions.clear()
            _predictions[key] = Prediction(fold)
        rows = _predictions[key].measure(stage.flow(cell, device), device)
    facts = asdict(cell.account) | {"seconds_evaluate": perf_counter() - start}
    return {"facts": facts, "rows": list(map(astuple, rows))}


def sweep_dataset(
    dataset: Dataset, largest: int, device: torch.device, threads: int
) -> dict[str, Any]:
    view = TrainingView(dataset)
    rows = batch_sweep(view.source, view.target, largest, stream("sweep"))
    return {"rows": [(row.metric, batch, row.value, row.stderr) for batch, row in rows]}


@cache
def _settle(device: str) -> None:
    """Once a process: one thread, and the slow first calls, which would distort wall times."""
    torch.set_num_threads(1)
    warm_up()
    weight = torch.ones(1, 8, 8, device=device if torch.cuda.is_available() else "cpu")
    torch.bmm(weight.requires_grad_(), weight).sum().backward()
    threadpool_limits(1)
