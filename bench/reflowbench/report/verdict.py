"""Which family is best on one case at one step count, if the seeds can tell.

The leader is compared with each of the other K - 1 runs by a paired t interval with ALPHA / K
in each tail. A family wins if its leader beats every run of every other family. Any of the K
could have led by luck, so a false winner has a probability of at most ALPHA.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from reflowbench.report.budget import COMPARABLE, Budget, equal_compute, sides
from reflowbench.report.estimates import ALPHA, Estimate, count, difference, number
from reflowbench.report.labels import CONVERGED, REGIMES
from reflowbench.report.runs import MINIBATCH, Case, Run
from reflowbench.results import SCORE

ENOUGH_SEEDS = 5


@dataclass(frozen=True)
class Verdict:
    """`scores` holds the finite scores of each run within the budget, by seed."""

    case: Case
    regime: str
    budget: Budget
    scores: dict[Run, dict[int, float]]

    @cached_property
    def ranking(self) -> list[Run]:
        common = set.intersection(*map(set, self.scores.values()))
        return sorted(
            self.scores, key=lambda r: fmean(self.scores[r][s] for s in common or self.scores[r])
        )

    @property
    def leader(self) -> Run:
        return self.ranking[0]

    @cached_property
    def gaps(self) -> dict[Run, Estimate | None]:
        """Each other run's score minus the leader's."""
        best, tail = self.scores[self.leader], ALPHA / len(self.scores)
        return {run: difference(self.scores[run], best, tail) for run in self.ranking[1:]}

    def beaten(self, run: Run) -> bool:
        gap = self.gaps.get(run)
        return gap is not None and gap.low > 0

    @cached_property
    def side(self) -> dict[Run, str]:
        return sides(self.ranking, "family", "method")

    @cached_property
    def tied(self) -> list[str]:
        """The families that are not ruled out, the leader's first."""
        return _unique(self.side[run] for run in self.ranking if not self.beaten(run))

    @property
    def worse(self) -> list[str]:
        return _unique(side for side in self.side.values() if side not in self.tied)

    @cached_property
    def rival(self) -> Run | None:
        """The best run of another family, preferring one that keeps the verdict open."""
        others = [run for run in self.ranking if self.side[run] != self.side[self.leader]]
        return min(others, key=self.beaten, default=None)

    @cached_property
    def winner(self) -> str | None:
        if not self.worse:
            return None
        if len(self.tied) == 1:
            return self.tied[0]
        # Minibatch couplings that tie with each other may still beat every other approach.
        standing = {run.approach for run in self.ranking if not self.beaten(run)}
        contested = any(run.approach != MINIBATCH for run in self.ranking)
        return MINIBATCH if standing == {MINIBATCH} and contested else None

    @property
    def seeds(self) -> int:
        """The fewest seeds behind any comparison."""
        paired = (gap.seeds if gap else 0 for gap in self.gaps.values())
        return min(paired, default=len(self.scores[self.leader]))

    @property
    def provisional(self) -> bool:
        failures = bool(self.case.lost) or any(map(self._lost, self.budget.within))
        return failures or self.case.study_unfinished or self.seeds < ENOUGH_SEEDS

    @property
    def outcome(self) -> str:
        if self.rival is None:
            return f"nothing to compare {self.leader.method} with"
        if self.winner is None:
            return f"undecided: {', '.join(self.tied)}"
        among = f" (undecided among {', '.join(self.tied)})" if len(self.tied) > 1 else ""
        return f"{self.winner} wins{among}"

    @cached_property
    def outspent(self) -> dict[str, str]:
        """The beaten families that had much less compute than the leader, and by how much."""
        spent, found = self.case.cost(self.leader), {}
        for side in self.worse:
            methods = {run.method for run in self.ranking if self.side[run] == side}
            ever = max(self.case.cost(r) for r in self.case.contenders if r.method in methods)
            here = max(self.case.cost(r) for r in self.ranking if r.method in methods)
            if here > 0 and spent > COMPARABLE * here:
                given = "was ever given" if ever == here else "has within the budget"
                found[side] = f"{number(spent / here, 2)}× what {side} {given}"
        return found

    @cached_property
    def caveats(self) -> list[str]:
        unequal = f"the compute of {self.leader.method} is {', '.join(self.outspent.values())}"
        # Two runs of one method can earn the same remark.
        others = _unique([*self._left_out(), *self._doubts(), *self._shortfalls()])
        return [unequal] * bool(self.outspent) + others

    def _left_out(self) -> Iterator[str]:
        best = fmean(self.scores[self.leader].values())
        for run in self.budget.over:
            if (score := run.get(REGIMES[self.regime])) and score.mean < best:
                cost = self.case.amount(self.case.cost(run))
                yield f"{run.method} has a lower mean but is over the budget ({cost})"
        for method, steps in self.case.lost:
            yield f"{method} at {steps} steps has only failed seeds and is not compared"
        for run in self.budget.within:
            if run not in self.scores:
                yield f"{run.method} has no finite score and is not compared"

    def _doubts(self) -> Iterator[str]:
        for run in self.ranking:
            if lost := self._lost(run):
                yield f"{run.method} failed on {count(lost, 'seed')}, which its score leaves out"
            if run.flags and self.worse and run in (self.leader, self.rival):
                yield f"{run.method} is flagged: {', '.join(sorted(run.flags))}"

    def _shortfalls(self) -> Iterator[str]:
        """Where even the leader is poor, which no comparison between runs would show."""
        best = self.scores[self.leader]
        floor, gaussian = (self.leader.by_seed(f"{SCORE}_{end}") for end in ("floor", "gaussian"))
        if (gap := difference(best, gaussian)) and gap.mean >= 0:
            yield "no run scores better than a fitted Gaussian"
        converged = REGIMES[self.regime].solver == CONVERGED
        if converged and (gap := difference(best, floor)) and gap.low > 0:
            yield f"the best run is still {gap} above the floor, so fit limits every method"

    def _lost(self, run: Run) -> int:
        return len(run.failed) + len(run.devices) - len(self.scores.get(run, run.devices))


def judge(case: Case) -> list[Verdict]:
    """One verdict for each step count at which some method has a score."""
    if not case.contenders:
        return []
    budget = equal_compute(case)
    verdicts = []
    for regime, key in REGIMES.items():
        scores = {
            run: finite
            for run in budget.within
            if (finite := {s: x for s, x in run.by_seed(key).items() if math.isfinite(x)})
        }
        if scores:
            verdicts.append(Verdict(case, regime, budget, scores))
    return verdicts


def _unique(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))
