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
    "Each method enters with its longest run within the budget, charged for its teachers and "
    "solves. A family wins if its best method beats every method of every other family, by a "
    f"{1 - ALPHA:.0%} t interval that is paired over seeds and widened for the number of methods. "
    f"A verdict is provisional with fewer than {ENOUGH_SEEDS} seeds, or if a compared seed failed."
)


def tally(verdicts: Sequence[Verdict]) -> list[str]:
    """One sentence for each step count."""
    sentences = []
    for regime in REGIMES:
        here = [v for v in verdicts if v.regime == regime and v.rival]
        if not here:
            continue
        wins = Counter(v.winner for v in here if v.winner)
        parts = [f"{winner} wins {n}" for winner, n in wins.most_common()]
        if undecided := len(here) - wins.total():
            parts.append(f"{undecided} undecided")
        sentence = f"At {regime}, of {count(len(here), 'data set')}: {', '.join(parts)}."
        if contests := [v for v in here if REFLOW in v.side.values()]:
            better = sum(v.winner == REFLOW for v in contests)
            worse = sum(REFLOW in v.worse for v in contests)
            sentence += (
                f" Reflow is clearly best on {better}, clearly beaten on {worse} and not told "
                f"apart from the best alternative on {len(contests) - better - worse}."
            )
        sentences.append(sentence)
    return sentences


def standing(verdict: Verdict) -> str:
    """The outcome, with who is clearly worse where there is no winner."""
    worse = verdict.worse and verdict.winner is None
    return (
        verdict.outcome
        + (f"; clearly worse: {', '.join(verdict.worse)}" if worse else "")
        + (" (provisional)" if verdict.provisional else "")
    )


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
