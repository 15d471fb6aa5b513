"""The smallest batch at which a minibatch coupling does as well as one round of reflow."""

import math
from collections import defaultdict
from dataclasses import dataclass

from reflowbench.report.labels import name
from reflowbench.results import NEITHER, SCORE
from reflowbench.verdicts.estimates import difference
from reflowbench.verdicts.runs import Case, Key, Run

CRITERIA = {
    name("straightness"): Key("straightness"),
    "score, 1 step": Key(SCORE, "euler", 1),
    "score, 4 steps": Key(SCORE, "euler", 4),
}


@dataclass(frozen=True)
class Match:
    """The smallest batches that may match, that match on average, and that surely match.

    Each is None if no batch up to `largest` does. `run` is the matching run, or else the largest.
    """

    case: Case
    criterion: str
    reflow: Run
    run: Run
    largest: int
    possibly: int | None
    batch: int | None
    surely: int | None

    def describe(self, batch: int | None) -> str:
        return str(batch) if batch else f"none up to {self.largest}"


def batch_ladder(case: Case) -> dict[int, Run]:
    """The coupling that ran at the most batch sizes, by batch. Random pairing is a batch of 1."""
    series: dict[str, dict[int, Run]] = defaultdict(dict)
    for run in sorted(case.main_runs, key=lambda run: run.complexity):
        if run.approach == "coupling" and run.batch:
            series[run.about.get("batch_series", run.method)][run.batch] = run
    ladder = max(series.values(), key=len, default={})
    plain = [run for run in case.main_runs if run.approach == NEITHER]
    return ({1: plain[0]} if plain and ladder else {}) | ladder


def find_matches(case: Case) -> list[Match]:
    reflows = [run for run in case.main_runs if run.approach == "reflow" and run.round == 1]
    if not reflows:
        return []
    reflow = min(reflows, key=lambda run: (run.validation("1") or 0, run.complexity))
    ladder = {batch: run for batch, run in batch_ladder(case).items() if run.steps == reflow.steps}
    matches = []
    for criterion, key in CRITERIA.items():
        gaps = {
            batch: gap
            for batch, run in ladder.items()
            if (gap := difference(run.by_seed(key), reflow.by_seed(key)))
            and math.isfinite(gap.mean)
        }
        if max(gaps, default=1) > 1:
            batch = next((b for b, gap in gaps.items() if gap.mean <= 0), None)
            # With one seed the interval is NaN: any batch may match, and none surely does.
            possibly = next((b for b, gap in gaps.items() if not gap.low > 0), None)
            surely = next((b for b, gap in gaps.items() if gap.high <= 0), None)
            run = ladder[batch or max(gaps)]
            matches.append(Match(case, criterion, reflow, run, max(gaps), possibly, batch, surely))
    return matches
