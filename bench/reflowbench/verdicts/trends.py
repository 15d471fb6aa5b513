"""From rung to rung of a race: who can still win, and whether an answer is holding."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from reflowbench.core.terms import CLASSIFIER
from reflowbench.verdicts.rule import Outcome, Verdict, decide
from reflowbench.verdicts.runs import Case

# Trends are followed to this many times the compute.
HORIZON = 16
FEWEST_SEEDS = 3
CHANCE = 0.5


@dataclass(frozen=True)
class Heights:
    """By one judge: each method's height above the floor, and the error of its gap to the best."""

    margin: float
    means: dict[str, float]
    errors: dict[str, float]


@dataclass(frozen=True)
class Heat:
    """One rung's verdict at one number of calls. Methods come simplest first."""

    steps: int
    seeds: int
    nfe: int
    use: str
    is_close: bool
    judges: list[Heights]

    def is_good(self, method: str) -> bool:
        """Whether no judge puts it more than a margin behind the best."""
        return method == self.use or all(
            judge.means.get(method, math.inf) <= min(judge.means.values()) + judge.margin
            for judge in self.judges
        )


@dataclass(frozen=True)
class Trend:
    """Of the run to use. `since` is the lowest rung from which it has been good without a break."""

    nfe: int
    since: int
    held: bool
    improving: bool
    gaining: list[str]
    is_close: bool
    needs_calls: bool
    """Whether it is over a margin better at many calls. More compute does not close that gap."""

    @property
    def lasts(self) -> bool:
        """Whether it should still be as good as any at the horizon."""
        return not (self.is_close or self.gaining or self.needs_calls)


def heats(case: Case, steps: int) -> list[Heat]:
    verdicts = decide(case.at_budget(steps))
    return [_heat(verdict, steps) for verdict in verdicts if not verdict.is_barred]


def _heat(verdict: Verdict, steps: int) -> Heat:
    runs, judges = sorted(verdict.runs, key=lambda run: run.complexity), []
    for judge, margin in verdict.margins.items():
        floor = CHANCE if judge == CLASSIFIER else verdict.case.level(judge, "floor")
        means = {run: max(verdict.score(run, judge) - floor, 0) for run in runs}
        best = min(runs, key=means.__getitem__)
        # One seed bounds nothing, and JSON has no infinity.
        errors = {run.method: min(verdict.lead(run, best, judge).error, 1e30) for run in runs}
        judges.append(Heights(margin, {run.method: x for run, x in means.items()}, errors))
    is_close = verdict.outcome is Outcome.CANNOT_TELL
    return Heat(steps, verdict.seeds, verdict.nfe, verdict.use.method, is_close, judges)


def can_still_win(method: str, history: Sequence[Heat]) -> bool:
    """Whether it may become the run to use at some number of calls.

    For that it must come within the margin of the best, and lead all simpler methods by it. Slow
    starters speed up, so it is taken where its trend leads, and its rivals where they are now.
    """
    last = _last_two(history)
    if not last or any(now.seeds < FEWEST_SEEDS or not before for before, now in last):
        return True
    for before, now in last:
        assert before
        if now.use == method:
            return True
        for then, judge in zip(before.judges, now.judges, strict=False):
            if method not in judge.means:
                continue
            order, climb = list(judge.means), now.steps / before.steps
            hope = _ahead(method, then, judge, climb) - judge.errors[method]
            simpler, others = order[: order.index(method)], order[order.index(method) + 1 :]
            bars = judge.means
            if all(hope < bars[other] - judge.margin for other in simpler) and all(
                hope < bars[other] + judge.margin for other in others
            ):
                return True
    return False


def trends(history: Sequence[Heat]) -> list[Trend]:
    """For each number of calls that has been judged on two rungs."""
    found, last = [], _last_two(history)
    for before, now in last:
        if not before:
            continue
        use, since, improving, gaining = now.use, now.steps, False, list[str]()
        for heat in reversed([heat for heat in history if heat.nfe == now.nfe]):
            if not heat.is_good(use):
                break
            since = heat.steps
        # On tables the score reaches its floor long before the classifier does.
        for then, judge in zip(before.judges, now.judges, strict=False):
            means = judge.means
            improving |= then.means.get(use, math.inf) - means[use] > judge.margin
            ahead = {m: _ahead(m, then, judge, now.steps / before.steps) for m in means}
            gaining += [
                rival
                for rival in sorted(ahead, key=ahead.__getitem__)
                if ahead[use] - ahead[rival] > max(means[use] - means[rival], judge.margin)
            ]
        many = max((heat for _, heat in last), key=lambda heat: heat.nfe)
        needs_calls = any(
            judge.means[use] - best.means.get(use, math.inf) > judge.margin
            for judge, best in zip(now.judges, many.judges, strict=False)
        )
        held, gaining = since < now.steps, [*dict.fromkeys(gaining)]
        found.append(Trend(now.nfe, since, held, improving, gaining, now.is_close, needs_calls))
    return found


def _last_two(history: Sequence[Heat]) -> list[tuple[Heat | None, Heat]]:
    top = max((heat.steps for heat in history), default=0)
    earlier = {heat.nfe: heat for heat in history if heat.steps < top}
    return [(earlier.get(heat.nfe), heat) for heat in history if heat.steps == top]


def _ahead(method: str, then: Heights, now: Heights, climb: float) -> float:
    """Its height at the horizon, if it goes on falling as a power of the compute."""
    # Heights within a margin of the floor are all alike.
    before, last = (x.means.get(method, now.means[method]) + now.margin for x in (then, now))
    fall = max(before / last, 1) ** math.log(HORIZON, max(climb, 2))
    return max(last / fall - now.margin, 0)
