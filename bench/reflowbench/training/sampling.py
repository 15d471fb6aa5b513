"""Choosing a flow's sampler for each number of calls: on validation rows, or for a teacher."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property

import torch
from torch import Tensor

from reflowbench.core.precision import full_precision
from reflowbench.core.randomness import seeded, stream
from reflowbench.core.terms import LADDER
from reflowbench.estimators.draw import Draw
from reflowbench.plugins.sampler import FinePaths, Sampler
from reflowbench.plugins.specs import spec_of
from reflowbench.training.flow import Chosen, Flow
from reflowbench.training.validation import Validator

FINE_CALLS = 32
# Of those that score best on a few points, this many are scored on all of them.
FINALISTS = 2
# A sampler that follows the flow less closely must score better by this much, and not by luck.
ADVANTAGE = 0.01


@dataclass(frozen=True)
class Candidates:
    """The samplers of a study: some as they were `named`, and the others in all their variants."""

    named: tuple[Sampler, ...] = ()
    searched: tuple[Sampler, ...] = ()

    def at(self, nfe: int) -> list[Sampler]:
        rung = max(calls for calls in LADDER if calls <= nfe)
        variants = (variant for sampler in self.searched for variant in sampler.variants(rung))
        return [sampler for sampler in (*self.named, *variants) if sampler.fewest_calls <= nfe]

    def without(self, names: Iterable[str]) -> "Candidates":
        parts = (self.named, self.searched)
        return Candidates(*(tuple(one for one in part if one.name not in names) for part in parts))

    def find(self, spec: str, nfe: int) -> Sampler:
        return next(one for one in self.at(nfe) if spec_of(one, complete=True) == spec)


@dataclass
class Fitter:
    """Fits samplers to a flow's paths from `start`, which are solved when first needed."""

    flow: Flow
    start: Draw
    calls: int = FINE_CALLS

    @cached_property
    def paths(self) -> FinePaths:
        return FinePaths.of(self.flow.field(self.start.condition), self.start.points, self.calls)

    def fit(self, sampler: Sampler | None, nfe: int) -> Chosen:
        if sampler is None or not sampler.is_fitted:
            return Chosen(sampler, nfe)
        if not self.paths.states[-1].isfinite().all():
            return Chosen(None, nfe)
        with seeded(stream("fit"), self.start.points.device):
            fitted = sampler.fit(self.flow.field(self.start.condition), self.paths, nfe)
        return Chosen(sampler, nfe, {name: x.detach() for name, x in fitted.items()})

    def refit(self, samplers: Mapping[int, Chosen]) -> dict[int, Chosen]:
        """The samplers that were chosen for another flow, fitted to this one."""
        anew = {one: self.fit(one.sampler, one.nfe) for one in dict.fromkeys(samplers.values())}
        return {nfe: anew[one] for nfe, one in samplers.items()}

    def error(self, ends: Tensor) -> float:
        """The mean distance from the paths' ends. A mean square would be ruled by a few paths."""
        return float((ends - self.paths.states[-1]).norm(dim=1).mean().nan_to_num(math.inf))


@torch.no_grad()
def choose_samplers(
    flow: Flow, candidates: Candidates, validator: Validator, ladder: Iterable[int] = LADDER
) -> dict[int, Chosen]:
    """The one that follows the flow most closely, unless another scores clearly better.

    The choices for fewer calls stay in the field, since more calls are not always better.
    """
    fitter, trial = Fitter(flow, validator.for_fitting), Fitter(flow, validator.few)
    chosen: dict[int, Chosen] = {}

    @cache
    def tried(rival: Chosen) -> tuple[float, float]:
        ends = flow.sample(validator.few, rival)[0]
        return validator.score(ends), trial.error(ends.points)

    def choose(nfe: int) -> Chosen:
        rivals = [fitter.fit(sampler, nfe) for sampler in _rivals(flow, candidates.at(nfe))]
        if len(rivals) == 1:
            return rivals[0]
        rough = {one: tried(one)[0] for one in (*rivals, *chosen.values())}
        closest = min(rough, key=lambda one: tried(one)[1])
        best = sorted(rough, key=rough.__getitem__)[:FINALISTS]
        if not (ahead := [one for one in best if rough[one] + ADVANTAGE / 2 < rough[closest]]):
            return closest
        scores = {one: validator.judge(flow, one) for one in (closest, *ahead)}
        return min(scores, key=lambda one: scores[one] + ADVANTAGE * (one is not closest))

    for nfe in ladder:
        chosen[nfe] = choose(nfe)
    return chosen


def _rivals(flow: Flow, samplers: list[Sampler]) -> list[Sampler | None]:
    """None is the method's `generate`, which is Euler's rule or takes its place."""
    if not flow.has_velocity:
        return [None]
    others = [sampler for sampler in samplers if spec_of(sampler) != "euler"]
    needs_default = flow.has_own_sampler or len(others) < len(samplers) or not others
    return [*[None] * needs_default, *others]


@dataclass
class Teacher:
    """A flow as `ctx.flow` applies it. Its pairs must follow it, so no score has a say."""

    flow: Flow
    candidates: Candidates
    start: Callable[[], Draw]
    specs: dict[str, str] = field(default_factory=dict)
    """The sampler for each number of calls that has been asked for; "" for the method's own."""

    def __call__(
        self, x0: Tensor, condition: Tensor | None, solver: str | None, nfe: int
    ) -> tuple[Tensor, int]:
        if solver or self.flow.has_own_sampler:
            return self.flow.generate(x0, condition, solver or "euler", nfe)
        if str(nfe) not in self.specs:
            closest = self._closest(nfe).sampler
            self.specs[str(nfe)] = spec_of(closest, complete=True) if closest else ""
        spec = self.specs[str(nfe)]
        chosen = Chosen(self.candidates.find(spec, nfe) if spec else None, nfe)
        samples, calls = self.flow.sample(Draw(x0, condition), chosen)
        return samples.points, calls

    @torch.no_grad()
    def _closest(self, nfe: int) -> Chosen:
        plain = [sampler for sampler in self.candidates.at(nfe) if not sampler.is_fitted]
        rivals = [Chosen(sampler, nfe) for sampler in _rivals(self.flow, plain)]
        if len(rivals) == 1:
            return rivals[0]
        trial = Fitter(self.flow, self.start(), max(FINE_CALLS, 4 * nfe))
        with full_precision():
            errors = {r: trial.error(self.flow.sample(trial.start, r)[0].points) for r in rivals}
        return min(rivals, key=errors.__getitem__)
