"""What a worker does. A task takes bytes and gives bytes: it needs no disk and keeps no result."""

import math
import traceback
from collections.abc import Callable
from dataclasses import asdict, astuple, dataclass
from functools import cache, partial
from time import perf_counter
from typing import TYPE_CHECKING, Any

import torch
from threadpoolctl import threadpool_limits

from reflowbench.analysis.coupling import batch_sweep
from reflowbench.analysis.settings import Evaluation
from reflowbench.grid.hardware import device_label
from reflowbench.grid.shipping import Receiver, Shipment
from reflowbench.plugins.dataset import Dataset
from reflowbench.randomness import stream
from reflowbench.training.loop import Stage, train
from reflowbench.training.pairs import checked_draw
from reflowbench.training.snapshot import Snapshot
from reflowbench.transport.warmup import warm_up

if TYPE_CHECKING:
    from reflowbench.analysis.reference import Reference

REFERENCES_KEPT = 32
_receiver = Receiver()
_references: dict[tuple[str, int, str], "Reference"] = {}


@dataclass(frozen=True)
class Failure:
    error: str
    traceback: str = ""

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        return cls(f"{type(error).__name__}: {error}", "".join(traceback.format_exception(error)))


@dataclass(frozen=True)
class Trained:
    data: bytes
    steps: int
    finished: bool


@dataclass(frozen=True)
class Seat:
    """Where a task runs."""

    device: torch.device
    threads: int


def execute(shipment: Shipment, device: str, threads: int) -> Any:
    """Run a packed task. Whatever it raises comes back as a Failure."""
    try:
        _settle(device)
        task: Callable[[Seat], Any] = _receiver.unpack(shipment)
        return task(Seat(torch.device(device), threads))
    except (Exception, SystemExit) as error:
        return Failure.of(error)


def train_seeds(
    stage: Stage,
    seeds: list[int],
    teachers: list[bytes],
    checkpoints: list[bytes],
    seconds: float,
    seat: Seat,
) -> list[Trained | Failure]:
    snapshots = train(
        stage,
        seeds,
        seat.device,
        teachers=list(map(Snapshot.from_bytes, teachers)),
        resume=list(map(Snapshot.from_bytes, checkpoints)),
        seconds=seconds,
        threads=seat.threads,
    )
    outcomes: list[Trained | Failure] = []
    for snapshot in snapshots:
        if (broken := snapshot.losses.isfinite().logical_not().nonzero()).numel():
            message = (
                f"Training diverged: the loss is not finite at step {int(broken[0]) + 1}. "
                "Check that the pairs are finite, or lower training.learning_rate."
            )
            outcomes.append(Failure(message))
        else:
            snapshot.ledger.worked_on(device_label(seat.device))
            outcomes.append(Trained(snapshot.to_bytes(), len(snapshot.losses), snapshot.finished))
    return outcomes


def evaluate_seed(
    stage: Stage,
    seed: int,
    weights: bytes,
    teacher: bytes | None,
    evaluation: Evaluation,
    dataset_key: str,
    seat: Seat,
) -> list[dict[str, Any]]:
    # Imported here: a run with nothing to do need not wait for SciPy and torchdiffeq.
    from reflowbench.analysis.evaluate import evaluate
    from reflowbench.analysis.reference import make_reference

    start = perf_counter()
    key = (dataset_key, seed, repr(evaluation))
    if key not in _references:
        if len(_references) == REFERENCES_KEPT:
            del _references[next(iter(_references))]
        _references[key] = make_reference(stage.dataset, evaluation, seed, seat.device)
    snapshot = Snapshot.from_bytes(weights)
    taught_by = Snapshot.from_bytes(teacher) if teacher else None
    assessment = evaluate(stage, seed, snapshot, taught_by, _references[key], evaluation)
    facts = asdict(snapshot.ledger) | {
        "seconds": snapshot.ledger.seconds,
        "seconds_evaluate": perf_counter() - start,
        "flags": "+".join(assessment.flags),
    }
    picture = {name: _rounded(x) for name, x in assessment.picture.items()}
    return [
        {"facts": facts, "rows": list(map(astuple, assessment.measurements)), "picture": picture}
    ]


def sweep_dataset(dataset: Dataset, largest: int, seat: Seat) -> list[dict[str, Any]]:
    source, target = (partial(checked_draw, dataset, end) for end in ("source", "target"))
    rows = batch_sweep(source, target, largest, stream("sweep"))
    return [{"rows": [(row.metric, batch, row.value, row.stderr) for batch, row in rows]}]


def _rounded(picture: torch.Tensor) -> list[Any]:
    """To a thousandth of its spread or finer, in any units: short decimals keep a record small."""
    spread = float(picture.flatten(0, -2).std(0).max())
    decimals = 3 - math.floor(math.log10(spread)) if spread > 0 else 3
    return picture.double().round(decimals=decimals).tolist()


@cache
def _settle(device: str) -> None:
    """Once a process: one thread, and the slow first calls, which no method should be charged."""
    torch.set_num_threads(1)
    warm_up()
    weight = torch.ones(1, 8, 8, device=device if torch.cuda.is_available() else "cpu")
    torch.bmm(weight.requires_grad_(), weight).sum().backward()
    threadpool_limits(1)
