"""A minibatch coupling at each batch size, beside one round of reflow."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from reflowbench.core.terms import INDEPENDENT, SCORE
from reflowbench.report.labels import name
from reflowbench.verdicts.estimates import Estimate, difference
from reflowbench.verdicts.faults import faults
from reflowbench.verdicts.runs import Case, Key, Run

# What is compared, and the sampling budget whose validation chooses the reflow run.
CRITERIA = {
    name("straightness"): (Key("straightness"), "1"),
    "score, 1 step": (Key(SCORE, "euler", 1), "1"),
    "score, 4 steps": (Key(SCORE, "euler", 4), "4"),
}


@dataclass(frozen=True)
class Match:
    """`gaps` has the coupling's value less reflow's, by batch. No run has a fault."""

    case: Case
    criterion: str
    reflow: Run
    ladder: dict[int, Run]
    gaps: dict[int, Estimate]

    def smallest(self, matches: Callable[[Estimate], bool]) -> str:
        found = (str(batch) for batch, gap in self.gaps.items() if matches(gap))
        return next(found, f"none up to {max(self.gaps)}")

    @property
    def run(self) -> Run:
        """The first run that matches on average, or else the largest."""
        return self.ladder[next((b for b, g in self.gaps.items() if g.mean <= 0), max(self.gaps))]


def batch_ladder(case: Case) -> dict[int, Run]:
    """The coupling that ran at the most batch sizes, by batch. Random pairing is a batch of 1."""
    series: dict[str, dict[int, Run]] = defaultdict(dict)
    for run in sorted(case.main_runs, key=lambda run: run.complexity):
        if run.approach == "coupling" and run.batch:
            series[run.about.get("batch_series", run.method)][run.batch] = run
    ladder = max(series.values(), key=len, default={})
    plain = [run for run in case.main_runs if run.approach == INDEPENDENT]
    return ({1: plain[0]} if plain and ladder else {}) | ladder


def find_matches(case: Case) -> Iterator[Match]:
    ladder = batch_ladder(case)
    for criterion, (key, at) in CRITERIA.items():
        sound = [run for run in case.main_runs if not faults(case, run, at)]
        reflows = [run for run in sound if run.approach == "reflow" and run.round == 1]
        for reflow in sorted(reflows, key=lambda r: (r.validation(at) or 0, r.complexity))[:1]:
            gaps = {
                batch: gap
                for batch, run in ladder.items()
                if run in sound and run.steps == reflow.steps
                if (gap := difference(run.by_seed(key), reflow.by_seed(key)))
                and math.isfinite(gap.mean)
            }
            if max(gaps, default=1) > 1:
                yield Match(case, criterion, reflow, ladder, gaps)
