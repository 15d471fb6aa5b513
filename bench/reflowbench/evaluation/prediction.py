"""How well a flow predicts the time that its course lacked, beside answers that need no flow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from reflowbench.core.randomness import draw_rows, stream
from reflowbench.core.terms import CHOSEN, LEFT_OUT_ERROR, LEFT_OUT_SCORE, LEFT_OUT_W1, SAMPLING
from reflowbench.estimators.draw import Draw
from reflowbench.estimators.measurement import Measurement, average
from reflowbench.estimators.robust import Fence
from reflowbench.estimators.score import Score, Scorer, Summary
from reflowbench.estimators.wasserstein import optimal_plan, w1
from reflowbench.plugins.course import WithoutTime
from reflowbench.plugins.dataset import Dataset, Split
from reflowbench.training.flow import Flow
from reflowbench.training.way import Way, bend

# Of one time and class. Exact transport between more would take longer than training.
MOST_ROWS = 2048
Scores = dict[str, Score]


@dataclass
class _Class:
    """One class's cells before, at and after the time that is left out."""

    dataset: Dataset
    before: Tensor
    real: Tensor
    after: Tensor
    start: float
    time: float
    end: float

    def judge(self, moved: Tensor, origins: Tensor | None = None) -> Scores:
        """`moved` has one point for each of `before`, or for each of its rows `origins`."""
        score = self._scorer.score(Draw(moved), self._summary, fixed_sources=True)
        scores = {LEFT_OUT_W1: w1(self._in_units(moved), self._in_units(self.real))}
        return scores | {LEFT_OUT_SCORE: score} | self._error(moved, origins)

    def baselines(self, curve: Tensor) -> dict[str, Scores]:
        rows, columns, mass = optimal_plan(*map(self._in_units, (self.before, self.after)))
        share = (self.time - self.start) / (self.end - self.start)
        lines = self.before[rows].lerp(self.after[columns], share)
        # The score and the true error take equal points, so lines are drawn by their mass.
        count = max(len(self.before), len(self.after))
        drawn = torch.searchsorted(mass.cumsum(0), (torch.arange(count).double() + 0.5) / count)

        def along(points: Tensor) -> Scores:
            exact = w1(self._in_units(points), self._in_units(self.real), mass)
            return self.judge(points[drawn], rows[drawn]) | {LEFT_OUT_W1: exact}

        floor = w1(*self._in_units(self.real).chunk(2))
        return {
            "unmoved": self.judge(self.before),
            "lines": along(lines),
            "curved": along(lines + curve),
            "floor": {LEFT_OUT_W1: floor, LEFT_OUT_SCORE: self._scorer.floor(self._summary)},
        }

    def _error(self, moved: Tensor, origins: Tensor | None) -> Scores:
        if (truth := self.dataset.true_position(self.before, self.start, self.time)) is None:
            return {}
        truth = truth if origins is None else truth[origins]
        distances = (self._in_units(moved) - self._in_units(truth)).norm(dim=1)
        return {LEFT_OUT_ERROR: Score(*average(distances), [])}

    def _in_units(self, x: Tensor) -> Tensor:
        return in_units(self.dataset, x)

    @cached_property
    def _scorer(self) -> Scorer:
        fitted = self.real.chunk(2)[1]
        return Scorer(
            Draw(draw_rows(fitted, len(fitted), stream())), len(fitted), self.dataset.snap
        )

    @cached_property
    def _summary(self) -> Summary:
        return self._scorer.summarise(Draw(self.real.chunk(2)[0]))


class Prediction:
    """The test at one time. It is the same for every method and seed."""

    def __init__(self, fold: WithoutTime) -> None:
        course, index = fold.whole.time_course, fold.index
        assert course
        assert fold.time_course
        self._known, around = fold.time_course, slice(index - 1, index + 2)
        start, time, end = course.timeline.times[around]
        self._where = Measurement("", 0, t=time, part=course.timeline.labels[index])
        cells = partial(_cells, fold.whole)
        self._classes = [
            _Class(fold.whole, cells(before), cells(real), cells(after), start, time, end)
            for before, real, after in zip(*course.rows[around], strict=True)
        ]
        self._shares = [len(split.rows()) for split in course.rows[index]]

    @torch.no_grad()
    def measure(self, flow: Flow, device: torch.device) -> list[Measurement]:
        """Under the samplers that validation chose, on rows of the times that the flow knows."""
        rows, judged = list(self._baselines), {}
        for nfe in SAMPLING.values():
            chosen = flow.chosen(nfe)
            if (key := chosen.nfe) not in judged:
                judged[key] = [
                    own.judge(self._moved(flow, label, nfe, device))
                    for label, own in enumerate(self._classes)
                ]
            how = replace(self._where, solver=CHOSEN, nfe=nfe, sampler=flow.name_of(chosen))
            rows += self._rows(judged[key], how)
        return rows

    def _moved(self, flow: Flow, label: int, nfe: int, device: torch.device) -> Tensor:
        own = self._classes[label]
        cells = Draw(own.before, torch.full((len(own.before),), label)).to(device)
        return Way.of(flow, self._known).move(cells, own.start, own.time, nfe).cpu()

    @cached_property
    def _baselines(self) -> list[Measurement]:
        time = torch.tensor([self._where.t], dtype=torch.float64)
        (curves,) = bend(self._known.timeline, self._known.centres, time)
        found = [own.baselines(curve) for own, curve in zip(self._classes, curves, strict=True)]
        return [
            row
            for name in found[0]
            for row in self._rows([own[name] for own in found], self._where, f"_{name}")
        ]

    def _rows(
        self, by_class: Sequence[Scores], like: Measurement, ending: str = ""
    ) -> Iterator[Measurement]:
        """Classes count by their numbers of cells."""
        shares = np.divide(self._shares, sum(self._shares))
        for judge in by_class[0]:
            scores, metric = [own[judge] for own in by_class], f"{judge}{ending}"
            value = float(shares @ [score.value for score in scores])
            stderr = float(np.linalg.norm(shares * [score.stderr for score in scores]))
            yield replace(like, metric=metric, value=value, stderr=stderr)
            for i, fold in enumerate(shares @ np.array([score.folds for score in scores])):
                yield replace(like, metric=f"{metric}_fold", value=float(fold), part=str(i))


def in_units(dataset: Dataset, x: Tensor) -> Tensor:
    """The data's own, unless categories or gaps leave those without distances."""
    codec = dataset.codec()
    own = x if codec and codec.categories else dataset.restore(x.cpu())
    # A column that is always empty comes back as NaN, and so does a row that diverged.
    return own.flatten(1).double().nan_to_num().where(x.isfinite().all(1, keepdim=True), torch.nan)


def _cells(dataset: Dataset, split: Split) -> Tensor:
    """Without wild ones: a single slip would outweigh all other distances."""
    rows = split.rows()[:MOST_ROWS]
    values = in_units(dataset, rows)
    return rows[~Fence(values).beyond(values)]
