"""Every measurement of one cell, a trained flow and an ideal one alike."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from reflowbench.analysis import checks, paths
from reflowbench.analysis.coupling import line_geometry, marginal_shift
from reflowbench.analysis.curves import euler_bounds, nfe_curves, solver_orders
from reflowbench.scoring.measurement import Measurement, average, squared_norm
from reflowbench.analysis.quality import Judge
from reflowbench.analysis.reference import MOMENTS, QUALITY, Reference
from reflowbench.analysis.settings import Evaluation
from reflowbench.analysis.stratified import stratified_average
from reflowbench.analysis.variance import target_variance
from reflowbench.errors import ConvergenceError
from reflowbench.ode import solve
from reflowbench.plugins.dataset import Dataset, Field
from reflowbench.plugins.method import take
from reflowbench.training.loop import Stage
from reflowbench.training.pairs import COST_RECORD, PairStream, checked_draw
from reflowbench.training.snapshot import Snapshot

FEWEST_BATCHES = 8


@dataclass(frozen=True)
class Assessment:
    measurements: list[Measurement]
    flags: list[str]
    picture: dict[str, Tensor]


@torch.no_grad()
def evaluate(
    stage: Stage,
    seed: int,
    snapshot: Snapshot,
    teacher: Snapshot | None,
    reference: Reference,
    evaluation: Evaluation,
) -> Assessment:
    device, dataset, judge = reference.sources.device, stage.dataset, reference.judge
    field, pairs = stage.field(snapshot, device), stage.pairs(seed, snapshot, teacher, device)
    # Read first: coupling the held-out points adds to the records.
    recorded = {name: _mean_of(*sums.tolist()) for name, sums in snapshot.records.items()}
    cost = recorded.pop(COST_RECORD, None)
    rows = [Measurement("coupling_cost", *cost)] if cost else []

    steps, change = paths.converge(field, reference.sources, judge.spread)
    converged = paths.trace(field, reference.sources, 2 * steps)
    curves = nfe_curves(field, reference.sources, converged.end, judge, evaluation)
    accelerations = paths.acceleration(field, converged)
    lipschitz = paths.lipschitz(field, converged, pairs.rng("lipschitz"))
    rows += [
        *_transport(field, dataset, reference, steps),
        *_coupling(field, pairs, reference, evaluation, steps),
        *curves,
        *solver_orders(curves, resolution=max(change, 1e-4) * judge.spread / 4),
        *euler_bounds(accelerations, lipschitz, evaluation.nfe),
        *(replace(row, solver="reference") for row in judge.score(converged.end, QUALITY)),
        *judge.score(converged.end, MOMENTS),
        Measurement("acceleration", *average(accelerations)),
        Measurement("lipschitz", lipschitz),
        Measurement("reference_error", change),
        *reference.measurements,
    ]
    named = {row.metric: row for row in rows}
    rows.append(_relative("identity_residual", named["coupling_energy"], named["path_energy"]))
    if reference.w2_squared.value > 0:
        excess = _relative("npe", named["path_energy"], reference.w2_squared)
        rows.append(replace(excess, value=abs(excess.value)))
    if len(snapshot.losses):
        rows.append(checks.loss_drop(snapshot.losses, named["coupling_cost"].value))
        rows += checks.copy_ratio(converged.end, judge.real, pairs.training_set)
    taken = {row.metric for row in rows}
    for name, mean in recorded.items():
        rows.append(Measurement(f"{stage.method.name}_{name}" if name in taken else name, *mean))

    if broken := [row.metric for row in rows if not math.isfinite(row.value)]:
        raise ConvergenceError(f"These measurements are not finite: {', '.join(set(broken))}.")
    flags = checks.failed_checks(rows, dataset.dimension)
    return Assessment(rows, flags, _picture(field, dataset, converged, judge))


def _mean_of(count: float, total: float, squares: float) -> tuple[float, float | None]:
    mean = total / count
    stderr = math.sqrt(max(squares / count - mean**2, 0) / (count - 1)) if count > 1 else None
    return mean, stderr


def _relative(metric: str, row: Measurement, unit: Measurement) -> Measurement:
    """row / unit - 1, taking their errors as independent."""
    scale = max(unit.value, 1e-30)
    stderr = math.hypot(row.stderr or 0, (unit.stderr or 0) * row.value / scale) / scale
    return Measurement(metric, (row.value - unit.value) / scale, stderr)


def _transport(
    field: Field, dataset: Dataset, reference: Reference, steps: int
) -> list[Measurement]:
    z0 = reference.spread_sources
    traced = paths.trace(field, z0, steps)
    values = {
        "transport_cost": traced.cost,
        "straightness": traced.straightness,
        "path_energy": traced.cost + traced.straightness,
    }
    if transport := dataset.ot_map():
        wrong_by = squared_norm(traced.end - transport(z0.cpu()).to(z0))
        values["map_error"] = 100 * wrong_by / reference.judge.spread**2
    return [Measurement(metric, *stratified_average(value)) for metric, value in values.items()]


def _coupling(
    field: Field, pairs: PairStream, reference: Reference, evaluation: Evaluation, steps: int
) -> list[Measurement]:
    """What is measured on fresh pairs of held-out points."""
    dataset, device = pairs.ctx.dataset, reference.sources.device
    trained = bool(pairs.snapshot.weights)
    wanted = min(evaluation.points * (8 if dataset.dimension <= 16 else 2), 16384)
    batches = max(2 * math.ceil(wanted / pairs.batch / 2), FEWEST_BATCHES)
    kept = min(math.ceil(wanted / batches), pairs.batch)
    rng = pairs.rng("held-out pairs")

    def ends(count: int) -> list[Tensor]:
        return [checked_draw(dataset, f"heldout_{end}", count, rng) for end in ("source", "target")]

    sources, targets = ends(batches * pairs.batch)
    coupled = pairs.couple(sources, targets, pairs.rng("held-out", on_device=True))
    # A method may return its pairs sorted, so those kept are chosen at random.
    chosen = torch.rand(batches, pairs.batch, generator=rng).argsort(1)[:, :kept].to(device)
    x0, x1 = (take(x.to(device), chosen) for x in coupled)

    rows = [*target_variance(field, x0, x1, exact=not trained, steps=steps), *line_geometry(x0, x1)]
    if not trained:
        rows.append(Measurement("coupling_cost", *average(squared_norm(x1 - x0).mean(1))))
    # One pair from each batch in turn, so that the points are as independent as they can be.
    paired = [x.transpose(0, 1).flatten(0, 1)[:512] for x in (x0, x1)]
    for end, points, data in zip(("source", "target"), paired, ends(len(paired[0])), strict=True):
        rows.append(Measurement(f"{end}_marginal_shift", *marginal_shift(points, data.to(device))))
    return rows


def _picture(
    field: Field, dataset: Dataset, traced: paths.Paths, judge: Judge
) -> dict[str, Tensor]:
    if dataset.dimension == 2:
        states = traced.states[:: (len(traced.times) - 1) // 16, :48]
        return {"paths": states, "samples": traced.end[:300], "target": judge.real[:300]}
    z0 = traced.states[0, :12]
    if (real := dataset.images(judge.real[: len(z0)].cpu())) is None:
        return {}
    ends = [solve(field, z0, "euler", 1), solve(field, z0, "euler", 4), traced.end[: len(z0)]]
    images = dataset.images(torch.cat(ends).cpu())
    return {} if images is None else {"images": images.unflatten(0, (3, -1)), "real": real}
