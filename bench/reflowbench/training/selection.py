"""The end of a stage: which snapshot is kept, and how it is sampled."""

import math
from collections.abc import Callable
from dataclasses import replace

import torch

from reflowbench.core.precision import full_precision
from reflowbench.core.randomness import seeded, stream
from reflowbench.core.terms import LADDER, SAMPLING
from reflowbench.training.cell import Cell
from reflowbench.training.flow import Chosen, Flow
from reflowbench.training.sampling import Fitter, choose_samplers
from reflowbench.training.stage import Stage
from reflowbench.training.validation import Validator, make_scorer

# A mere teacher is judged at the calls that it usually teaches with.
TEACHING = (16,)
# Where the latest is preferred: how near to the training rows its samples may lie, and the factor
# by which an earlier one must score better.
NEAREST, CLEARLY = 0.95, 0.7


@torch.no_grad()
def select(stage: Stage, cell: Cell, device: torch.device) -> None:
    """Keep the last snapshot, or where the rows may have been overfitted, the best.

    Samplers are chosen for the last, and every snapshot is judged under them.
    """
    snapshots = cell.take_snapshots()
    if snapshots:
        cell.kept_step = max(snapshots)
        cell.weights = snapshots[cell.kept_step]
    if not stage.is_validated:
        cell.curve = []
        return
    ladder, judged = (LADDER, SAMPLING.values()) if stage.share == 1 else (TEACHING, TEACHING)
    candidates = stage.samplers.without(cell.unaffordable)

    def flow_at(step: int) -> Flow:
        return stage.flow(replace(cell, weights=snapshots.get(step, {})), device)

    def scores(flow: Flow, samplers: dict[int, Chosen]) -> list[float]:
        return [validator.judge(flow, samplers[nfe]) for nfe in judged]

    def distance(step: int) -> float:
        # A student sees no row, so it can copy only what its teacher does.
        flow, many = flow_at(step), max(judged)
        chosen = Fitter(flow, validator.for_fitting).refit({many: samplers[many]})[many]
        return 1 if stage.teacher() else validator.distance_ratio(flow, chosen)

    # Whatever these draw from the global generator, no other seed must feel.
    with seeded(stream("validation"), device), full_precision():
        scorer = make_scorer(stage.dataset, stage.features, device)
        validator = Validator(stage.dataset, cell.seed, scorer, stage.validated)
        last = flow_at(cell.kept_step)
        samplers = choose_samplers(last, candidates, validator, ladder)
        curve = {cell.kept_step: scores(last, samplers)} if snapshots else {}
        for step in snapshots.keys() - curve.keys():
            flow = flow_at(step)
            refitted = Fitter(flow, validator.for_fitting).refit({n: samplers[n] for n in judged})
            curve[step] = scores(flow, refitted)
        if snapshots and stage.may_overfit:
            badness = {step: validator.badness(curve[step]) for step in sorted(curve, reverse=True)}
            if stage.network.keeps_latest:
                latest = _latest_apart([*badness], distance)
                badness = {step: own for step, own in badness.items() if step <= latest}
                badness[latest] += len(judged) * math.log(CLEARLY)
            best = min(badness, key=badness.__getitem__)
            if best != cell.kept_step:
                cell.kept_step, cell.weights, flow = best, snapshots[best], flow_at(best)
                samplers = choose_samplers(flow, candidates, validator, ladder)
                curve[best] = scores(flow, samplers)
    cell.curve = [point._replace(scores=curve[point.step]) for point in cell.curve]
    cell.keep_samplers(samplers.values())


def _latest_apart(steps: list[int], distance: Callable[[int], float]) -> int:
    """The first of them whose samples keep their distance, or nearly as much of it as any do."""
    if (ratio := distance(steps[0])) >= NEAREST:
        return steps[0]
    ratios = {steps[0]: ratio} | {step: distance(step) for step in steps[1:]}
    bar = NEAREST * min(max(ratios.values()), 1)
    return max(steps, key=lambda step: ratios[step] >= bar)
