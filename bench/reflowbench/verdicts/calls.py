"""How many calls of the network are enough."""

from reflowbench.core.terms import CHOSEN, CONVERGED, LADDER, SCORE
from reflowbench.verdicts.rule import Verdict, margin_at
from reflowbench.verdicts.runs import Key, Run


def verdict_for(verdicts: list[Verdict], nfe: int | None = None) -> Verdict:
    """That of the most calls that `nfe` covers, or else of the fewest that are as good as any."""
    if nfe is not None:
        return ([found for found in verdicts if found.nfe <= nfe] or verdicts[:1])[-1]
    usable = [found for found in verdicts if not found.is_barred] or verdicts
    if usable[-1].case.is_course:
        # Part of one leg was tested, and the errors of few calls add up over several.
        return usable[-1]

    def is_behind(found: Verdict, other: Verdict) -> bool:
        return any(
            found.score(found.use, judge) > other.score(other.use, judge) + other.margins[judge]
            for judge in found.margins.keys() & other.margins.keys()
        )

    enough = (found for found in usable if not any(is_behind(found, other) for other in usable))
    return next(enough, usable[-1])


def good_enough(many: Verdict) -> float:
    """The best converged score and its margin. A flow with no paths counts at its most calls."""
    solves = ((run.get(Key(SCORE, CONVERGED)), run) for run in many.runs)
    best = min(
        solve.mean if solve and solve.is_finite else many.score(run) for solve, run in solves
    )
    return best + margin_at(best, many.case, many.least_margin)


def fewest_calls(run: Run, target: float) -> int | None:
    """The most calls that any seed makes, at the first allowance that reaches the target."""
    for nfe in LADDER:
        if (marks := run.marks.get((SCORE, nfe))) and marks.mean <= target:
            return round(max(run.by_seed(Key("calls", CHOSEN, nfe)).values()))
    return None
