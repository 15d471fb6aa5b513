"""The verdicts in words, shared by the page and the terminal."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from reflowbench.report.budget import COMPARABLE
from reflowbench.report.estimates import ALPHA, count
from reflowbench.report.labels import REGIMES, name
from reflowbench.report.runs import REFLOW
from reflowbench.report.verdict import ENOUGH_SEEDS, Verdict
from reflowbench.results import SCORE

NO_VERDICT = f"No verdict: no trained method has a finite {name(SCORE)} yet."
RULE = (
    f"The score is {name(SCORE)} against held-out data, where lower is better, after 1 or 4 Euler "
    "steps or the converged solve. Each data set has one training budget: the costliest run that "
    f"another approach comes within {COMPARABLE}× of, or more if some family needs more to enter. "
    "Every run within the budget enters, charged for its teachers and solves. A family wins if "
    f"its best run beats every run of every other family, by a {1 - ALPHA:.0%} t interval that is "
    "paired over seeds and widened for the number of runs. "
    f"A verdict is provisional with fewer than {ENOUGH_SEEDS} seeds, in an unfinished study, "
    "or if a contender failed."
)


def tally(verdicts: Sequence[Verdict]) -> list[str]:
    """One sentence for each step count."""
    sentences = []
    for regime in REGIMES:
        here = [v for v in verdicts if v.regime == regime and v.rival]
        if not here:
            continue
        wins = Counter(v.winner for v in here if v.winner)
        parts = [f"{winner} wins on {n}" for winner, n in wins.most_common()]
        if undecided := len(here) - wins.total():
            parts.append(f"undecided on {undecided}")
        if beaten := sum(REFLOW in v.worse for v in here):
            parts.append(f"reflow is clearly beaten on {beaten}")
        doubt = " (provisional)" if any(v.provisional for v in here) else ""
        sentences.append(
            f"At {regime}, of {count(len(here), 'data set')}: {'; '.join(parts)}{doubt}."
        )
    return sentences


def standing(verdict: Verdict) -> str:
    """The outcome, with who is clearly worse where there is no winner."""
    text = verdict.outcome
    if verdict.worse and not verdict.winner:
        text += f"; clearly worse: {', '.join(verdict.worse)}"
    unequal = verdict.rival and verdict.side[verdict.rival] in verdict.outspent
    doubts = {
        "provisional": verdict.provisional,
        "unequal compute": unequal,
        "flagged": verdict.winner and verdict.leader.flags,
    }
    raised = ", ".join(doubt for doubt, present in doubts.items() if present)
    return f"{text} ({raised})" if raised else text


def duel(verdict: Verdict) -> str:
    """The leader and its rival, each with its compute, and the gap between them."""
    case, rival = verdict.case, verdict.rival
    if rival is None:
        return ""
    best, other = (f"{r.method} [{case.amount(case.cost(r))}]" for r in (verdict.leader, rival))
    gap = verdict.gaps[rival]
    return f"{best} leads {other} by {gap}" if gap else f"{best} shares no seed with {other}"


def caveats(verdicts: Sequence[Verdict]) -> list[str]:
    """What qualifies the verdicts of one case, each said once."""
    regimes = defaultdict(list)
    for verdict in verdicts:
        for caveat in verdict.caveats:
            regimes[caveat].append(verdict.regime)
    notes = [
        caveat if len(at) == len(verdicts) else f"{caveat} (at {' and '.join(at)})"
        for caveat, at in regimes.items()
    ]
    if verdicts[0].case.clock != "seconds":
        notes.insert(0, "devices differ, so compute is counted in total steps, not seconds")
    return notes
