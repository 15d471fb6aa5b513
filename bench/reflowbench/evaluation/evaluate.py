"""Every measurement of one flow: a trained one, an ideal one or a user's own."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from reflowbench.errors import ConvergenceError
from reflowbench.estimators.measurement import Measurement
from reflowbench.evaluation import checks
from reflowbench.evaluation.metrics.between import BetweenTimes
from reflowbench.evaluation.metrics.geometry import Acceleration, EulerBound, Transport
from reflowbench.evaluation.metrics.pairs import PairChecks, TargetVariance
from reflowbench.evaluation.metrics.samples import Copies, SampleQuality, Strays
from reflowbench.evaluation.metrics.solvers import SolverError
from reflowbench.evaluation.pictures import pictures
from reflowbench.evaluation.trial import Trial
from reflowbench.plugins.method import defines
from reflowbench.plugins.metric import Metric

# Verdicts and flags rest on the first three. A study may skip the others.
ESSENTIAL = (Transport(), SampleQuality(), Strays())
OPTIONAL = (
    TargetVariance(),
    PairChecks(),
    SolverError(),
    Acceleration(),
    EulerBound(),
    Copies(),
    BetweenTimes(),
)


@dataclass(frozen=True)
class Assessment:
    measurements: list[Measurement]
    flags: list[str]
    picture: dict[str, Tensor]


@torch.no_grad()
def evaluate(trial: Trial, extra: Sequence[Metric] = ()) -> Assessment:
    # Read first: coupling the held-out points adds to the records.
    records = trial.stream.cell.records if trial.stream else {}
    recorded = {name: _mean_of(*sums.tolist()) for name, sums in records.items()}
    rows = [Measurement(name[1:-1], *recorded.pop(name)) for name in [*recorded] if name[0] == "<"]
    for metric in (*ESSENTIAL, *(m for m in OPTIONAL if m.name not in trial.evaluation.skip)):
        rows += _measure(metric, trial)
    rows += trial.yardstick.measurements
    rows += _derived({row.metric: row for row in rows}, trial)
    dim, real_data = trial.yardstick.dataset.dimension, trial.yardstick.fixed_targets
    flags = checks.failed_checks(rows, dim, real_data, trial.evaluation.convergence)

    # A plugin's number cannot pose as a built-in one.
    taken, owner = {row.metric for row in rows}, trial.stream and trial.stream.stage.method.name
    added = [(owner, Measurement(name, *mean)) for name, mean in recorded.items()]
    added += [(metric.name, row) for metric in extra for row in _measure(metric, trial)]
    for plugin, row in added:
        rows.append(replace(row, metric=f"{plugin}_{row.metric}") if row.metric in taken else row)
    if broken := {row.metric for row in rows if not math.isfinite(row.value)}:
        raise ConvergenceError(f"These measurements are not finite: {', '.join(sorted(broken))}.")
    return Assessment(rows, flags, pictures(trial))


def _measure(metric: Metric, trial: Trial) -> list[Measurement]:
    rows = metric.measure(trial) if all(map(trial.has, metric.needs)) else ()
    return [replace(r, value=float(r.value), stderr=r.stderr and float(r.stderr)) for r in rows]


def _derived(named: dict[str, Measurement], trial: Trial) -> Iterator[Measurement]:
    optimum, energy = trial.yardstick.w2_squared, named.get("path_energy")
    if energy and "coupling_energy" in named:
        yield _relative("identity_residual", named["coupling_energy"], energy)
    if energy and optimum.value > 0:
        excess = _relative("npe", energy, optimum)
        yield replace(excess, value=abs(excess.value))
    stream = trial.stream
    if stream and len(stream.cell.losses) and not defines(stream.stage.method, "loss"):
        summed = stream.cell.losses * trial.yardstick.dataset.dimension
        yield checks.loss_drop(summed, named["coupling_cost"].value)


def _mean_of(count: float, total: float, squares: float) -> tuple[float, float | None]:
    mean = total / count
    stderr = math.sqrt(max(squares / count - mean**2, 0) / (count - 1)) if count > 1 else None
    return mean, stderr


def _relative(metric: str, row: Measurement, unit: Measurement) -> Measurement:
    """row / unit - 1, taking their errors as independent."""
    scale = max(unit.value, 1e-30)
    stderr = math.hypot(row.stderr or 0, (unit.stderr or 0) * row.value / scale) / scale
    return Measurement(metric, (row.value - unit.value) / scale, stderr)
