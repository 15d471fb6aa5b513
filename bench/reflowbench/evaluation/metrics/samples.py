"""How good the samples are, at each number of network calls."""

import math
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from reflowbench.core.terms import CHOSEN, CONVERGED, LADDER, OWN, SAMPLING
from reflowbench.estimators.measurement import Measurement, average
from reflowbench.evaluation.trial import Trial
from reflowbench.evaluation.yardstick import MOMENTS, QUALITY
from reflowbench.plugins.metric import Metric

# A stray lies this many times as far from the data's centre as all but 0.5% of the data.
STRAY_RADIUS = 2


class SampleQuality(Metric):
    """The score and the other two-sample statistics."""

    def measure(self, trial: Trial) -> Iterator[Measurement]:
        yardstick, own = trial.yardstick, trial.flow.has_own_sampler
        yield from _chosen(trial)
        few = [nfe for nfe in SAMPLING.values() if own or nfe != SAMPLING["many"]]
        asked = trial.evaluation.nfe if own or "euler" in trial.evaluation.solvers else []
        for calls, samples in {c: x for x, c in map(trial.samples, [*few, *asked])}.items():
            rows = yardstick.score(samples) + yardstick.compare(samples.points, ("w2", "mmd"))
            yield from (replace(row, solver=OWN if own else "euler", nfe=calls) for row in rows)
        points = trial.converged.points
        if own:
            others = tuple(metric for metric in QUALITY if metric not in ("w2", "mmd"))
            calls = trial.samples(SAMPLING["many"])[1]
            yield from (
                replace(r, solver=OWN, nfe=calls) for r in yardstick.compare(points, others)
            )
        else:
            rows = yardstick.score(trial.converged) + yardstick.compare(points, QUALITY)
            yield from (replace(row, solver=CONVERGED) for row in rows)
        yield from yardstick.compare(points, MOMENTS)


def _chosen(trial: Trial) -> Iterator[Measurement]:
    """What verdicts rest on. A sampler that has no use for more calls is measured once."""
    yardstick, flow, measured = trial.yardstick, trial.flow, {}
    for nfe in LADDER:
        (samples, calls), sampler = trial.samples(nfe, CHOSEN), flow.name_of(flow.chosen(nfe))
        decides = nfe in SAMPLING.values()
        if (key := (sampler, calls, decides)) not in measured:
            measured[key] = [Measurement("calls", calls), *yardstick.score(samples, folds=decides)]
            measured[key] += [yardstick.classify(samples)] if decides else []
        yield from (replace(row, solver=CHOSEN, nfe=nfe, sampler=sampler) for row in measured[key])


class Strays(Metric):
    """The share of samples far from all of the data, which no bounded kernel sees."""

    def measure(self, trial: Trial) -> Iterator[Measurement]:
        real = torch.cat([trial.yardstick.scorer.training.points, trial.yardstick.heldout.points])
        centre = real[:1024].median(0).values
        theirs, ours = ((x - centre).norm(dim=1) for x in (real, trial.converged.points))
        limit = STRAY_RADIUS * theirs.quantile(0.995)
        yield Measurement("stray_share", *average(ours > limit))
        # One more than was seen: few rows cannot rule out a tail.
        yield Measurement("stray_share_floor", (int((theirs > limit).sum()) + 1) / len(real))


class Copies(Metric):
    """The mean distance to the nearest training point: the samples' over the validation rows'."""

    needs = ("pairs",)

    def measure(self, trial: Trial) -> Iterator[Measurement]:
        if trial.nearest:
            spread = float(trial.yardstick.scorer.training.points.std(0).mean())
            yield from copy_ratio(trial.nearest.of_samples, trial.nearest.of_unseen, spread)


def copy_ratio(of_samples: Tensor, of_unseen: Tensor, spread: float) -> list[Measurement]:
    """From distances to the nearest training row. Where most real rows repeat, there is none."""
    (ours, ours_error), (theirs, theirs_error) = (
        average(own.clamp_max(own.quantile(0.95))) for own in (of_samples, of_unseen)
    )
    if of_unseen.median() < 2e-3 * spread:
        return []
    ratio = ours / theirs
    return [Measurement("copy_ratio", ratio, math.hypot(ours_error, ratio * theirs_error) / theirs)]
