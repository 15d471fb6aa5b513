"""How good the samples are, at each number of network calls."""

import math
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from reflowbench.core.terms import CONVERGED, OWN, SAMPLING
from reflowbench.dataio.packed import Packed
from reflowbench.estimators.measurement import Measurement, average
from reflowbench.estimators.neighbours import nearest_rows
from reflowbench.evaluation.trial import Trial
from reflowbench.evaluation.yardstick import MOMENTS, QUALITY
from reflowbench.plugins.metric import Metric

# A stray lies this many times as far from the data's centre as all but 0.5% of the data.
STRAY_RADIUS = 2
COPY_POINTS = 256


class SampleQuality(Metric):
    """The score and the other two-sample statistics."""

    def measure(self, trial: Trial) -> Iterator[Measurement]:
        yardstick, own = trial.yardstick, trial.flow.has_own_sampler
        # Verdicts need their sampling budgets, whatever else a study asks for.
        judged = [nfe for nfe in SAMPLING.values() if own or nfe != SAMPLING["many"]]
        asked = trial.evaluation.nfe if own or "euler" in trial.evaluation.solvers else []
        seen = set()
        for nfe in [*judged, *sorted(set(asked))]:
            samples, calls = trial.samples(nfe)
            if calls not in seen:
                seen.add(calls)
                rows = yardstick.score(samples, folds=nfe in judged)
                rows += yardstick.compare(samples.points, ("w2", "mmd"))
                yield from (replace(row, solver=OWN if own else "euler", nfe=calls) for row in rows)

        points = trial.converged.points
        if own:
            others = tuple(metric for metric in QUALITY if metric not in ("w2", "mmd"))
            calls = trial.samples(SAMPLING["many"])[1]
            yield from (
                replace(r, solver=OWN, nfe=calls) for r in yardstick.compare(points, others)
            )
        else:
            rows = yardstick.score(trial.converged, folds=True) + yardstick.compare(points, QUALITY)
            yield from (replace(row, solver=CONVERGED) for row in rows)
        yield from yardstick.compare(points, MOMENTS)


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
    """The mean distance to the nearest training point: the samples' over the held-out points'."""

    needs = ("pairs",)

    def measure(self, trial: Trial) -> Iterator[Measurement]:
        if (training := trial.training_rows) is not None:
            samples = trial.yardstick.dataset.snap(trial.converged.points[:COPY_POINTS])
            yield from copy_ratio(samples, trial.real, training)


def copy_ratio(samples: Tensor, heldout: Tensor, training: Tensor | Packed) -> list[Measurement]:
    both = [samples[:COPY_POINTS], heldout[:COPY_POINTS]]
    distances = nearest_rows(torch.cat(both), training)[0].split([*map(len, both)])
    (ours, ours_error), (theirs, theirs_error) = (
        average(own.clamp_max(own.quantile(0.95))) for own in distances
    )
    if theirs < 1e-3 * float(heldout.std(0).mean()):
        return []
    ratio = ours / theirs
    return [Measurement("copy_ratio", ratio, math.hypot(ours_error, ratio * theirs_error) / theirs)]
