"""The headline: the smallest batch at which exact OT does as well as one round of reflow."""

import math
from collections import Counter
from dataclasses import dataclass

from reflowbench.report.estimates import difference
from reflowbench.report.labels import REGIMES, Key, name, score_at
from reflowbench.report.runs import BASELINE, OT, REFLOW, Case, Run

CRITERIA = {name("straightness"): Key("straightness")} | {
    score_at(regime): key for regime, key in REGIMES.items() if key.nfe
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


def find_matches(case: Case) -> list[Match]:
    rounds = [run for run in case.runs if run.family == REFLOW and "base=" not in run.method]
    reflows = [run for run in rounds if run.round == 1]
    ots = [run for run in case.runs if run.family == OT]
    if not reflows or not ots:
        return []
    # The shortest spec is the one with every other field at its default.
    plain = min((run.series("batch") for run in ots), key=len)
    ots = [run for run in ots if run.series("batch") == plain]
    # Of several reflows, the study's main one is the one that goes on to further rounds.
    depth = {run.series("rounds"): run.round for run in sorted(rounds, key=lambda r: r.round)}
    at_steps = Counter(run.steps for run in ots)
    reflow = max(
        reflows,
        key=lambda r: (depth[r.series("rounds")], -len(r.method), at_steps[r.steps], r.steps),
    )
    # Independent pairing is exact OT with a batch of 1.
    ladder = [run for run in case.runs if run.method == BASELINE] + ots
    by_batch = {run.batch or 1: run for run in ladder if run.steps == reflow.steps}

    matches = []
    for criterion, key in CRITERIA.items():
        gaps = {
            batch: gap
            for batch, run in sorted(by_batch.items())
            if (gap := difference(run.by_seed(key), reflow.by_seed(key)))
            and math.isfinite(gap.mean)
        }
        if max(gaps, default=1) > 1:
            batch = next((b for b, gap in gaps.items() if gap.mean <= 0), None)
            # With one seed the interval is NaN: any batch may match, and none surely does.
            possibly = next((b for b, gap in gaps.items() if not gap.low > 0), None)
            surely = next((b for b, gap in gaps.items() if gap.high <= 0), None)
            run = by_batch[batch or max(gaps)]
            matches.append(Match(case, criterion, reflow, run, max(gaps), possibly, batch, surely))
    return matches
