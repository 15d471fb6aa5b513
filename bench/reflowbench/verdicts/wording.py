"""A verdict in words, shared by the table, the page and the terminal."""

import math
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reflowbench.core.terms import INDEPENDENT
from reflowbench.verdicts.contest import (
    MORE_SEEDS,
    OVERSPENT,
    Outcome,
    Standing,
    Verdict,
    overspent,
)
from reflowbench.verdicts.estimates import count, listed, number
from reflowbench.verdicts.faults import faults
from reflowbench.verdicts.lead import leads
from reflowbench.verdicts.runs import Case, Run

ENOUGH_SEEDS, MOST_NAMED = 3, 3
MORE_COMPUTE = 4
STEPS = {"1": "1 step", "4": "4 steps", "many": "many steps"}


@dataclass(frozen=True)
class Origin:
    """The results' folder as the user would type it, and its manifest.

    Where folders were merged, the manifest's "homes" has the folder of each run.
    """

    folder: str | Path
    manifest: dict[str, Any]


def seconds(amount: float) -> str:
    return f"{number(amount, 2)} s"


def headline(verdict: Verdict) -> str:
    if verdict.blocked and verdict.outcome is Outcome.CANNOT_TELL:
        if verdict.leader in verdict.flagged:
            return "cannot tell, since every run is flagged"
        return f"cannot tell, since flags leave out {_sides(verdict, _missed(verdict))}"
    standing = verdict.those(Standing.LEADS, Standing.EQUAL, Standing.OPEN)
    every = len(standing) == len(verdict.ranking) > 2
    sides = f"all {len(standing)}" if every else _sides(verdict, standing)
    return {
        Outcome.WINS: f"{sides} wins",
        Outcome.EQUAL: f"{sides} are equally good",
        Outcome.CANNOT_TELL: f"cannot tell between {sides}",
        Outcome.GAUSSIAN: "nothing beats a fitted Gaussian",
        Outcome.ALONE: "one method, so nothing to compare",
    }[verdict.outcome]


def how_sure(verdict: Verdict) -> str:
    """The evidence for the outcome, in a sentence or two."""
    best, margin = number(verdict.mean(verdict.leader)), number(verdict.margin, 2)
    if verdict.outcome is Outcome.GAUSSIAN:
        return (
            f"The leader, {verdict.leader.method}, scores {best}, and a Gaussian that needs no "
            f"training scores {number(verdict.case.gaussian)}."
        )
    if verdict.blocked:
        if verdict.leader in verdict.flagged:
            return "The scores may show what the network could not fit, and not what methods do."
        rival = min(_missed(verdict), key=verdict.mean)
        return (
            f"The best run without flags scores {best}, and {verdict.case.name(rival)}, which is "
            f"flagged, scores {number(verdict.mean(rival))}."
        )
    if verdict.outcome is Outcome.ALONE:
        return "No other method has a score here."
    worse = verdict.those(Standing.WORSE)
    if verdict.outcome is Outcome.WINS:
        return f"{_behind(verdict, worse[0])}."
    if verdict.outcome is Outcome.EQUAL:
        text = f"Each is within the margin, {margin}, of the best."
        if len(set(verdict.arrivals.values())) > 1:
            text += f" The one to use gets there in {seconds(verdict.arrivals[verdict.use])}."
    else:
        unclear = [run for run in verdict.those(Standing.OPEN) if not _is_clear(verdict, run)]
        text = f"{_behind(verdict, (unclear or verdict.those(Standing.OPEN))[0])}"
        text += f", and the margin is {margin}."
    return text + (f" Clearly worse: {_sides(verdict, worse)}." if worse else "")


def lead_changes(verdict: Verdict) -> str:
    """As in “coupling below 8 s, reflow above”, or "" if the lead never moves."""
    return ", ".join(
        " or ".join(map(_side, sides)) + (f" below {seconds(end)}" if end < math.inf else " above")
        for sides, end in leads(verdict)
    )


def provisional(verdict: Verdict) -> list[str]:
    """Why the verdict may change without any new method; nothing if it is final."""
    case, reasons = verdict.case, []
    if verdict.seeds < ENOUGH_SEEDS:
        reasons.append(f"it rests on {count(verdict.seeds, 'seed')}")
    if case.study_unfinished:
        reasons.append("the study is unfinished")
    # A student that only misses at many steps does so by design, and a longer run would too.
    unfit = [run for run in verdict.absent if faults(case, run, "1")]
    if unfit and not verdict.blocked:
        reasons.append(f"flags leave out {_sides(verdict, unfit)}")
    failed = case.lost + [run.method for run in case.contenders if _lost_seeds(verdict, run)]
    return reasons + ([f"seeds of {listed(failed)} failed"] if failed else [])


def fairness(verdict: Verdict) -> Iterator[str]:
    """Where the sides did not have the same compute."""
    case = verdict.case
    if case.budget is None:
        if len(verdict.ranking) > 1:
            spent = (f"{_sides(verdict, [run])} {seconds(run.seconds)}" for run in verdict.ranking)
            yield f"Compute was not equal: {', '.join(spent)}."
        return
    yield from left_out(case)
    for side in dict.fromkeys(verdict.side.values()):
        runs = [run for run in verdict.side if verdict.side[run] == side]
        most = max(run.seconds if math.isnan(run.budget) else run.budget for run in runs)
        if most * OVERSPENT < case.budget:
            yield f"Only {seconds(most)} of the {seconds(case.budget)} went to {_side(side)}."


def flag_notes(verdict: Verdict) -> Iterator[str]:
    """The flags of the run to use, and the runs that were left out for theirs."""
    case, use, at = verdict.case, verdict.use, verdict.sampling
    if use in verdict.flagged:
        yield f"{case.name(use)} is flagged: {', '.join(faults(case, use, at))}."
    elif use.flags:
        flags = ", ".join(sorted(use.flags))
        yield f"It is flagged ({flags}), which bars it only at many steps. Look at its samples."
    if out := list(dict.fromkeys(verdict.challengers + verdict.absent + verdict.left_out)):
        named = [f"{case.name(run)} ({', '.join(faults(case, run, at))})" for run in out]
        more = [count(len(out) - MOST_NAMED, "more run")] * (len(out) > MOST_NAMED)
        yield f"Left out for flags: {listed([*named[:MOST_NAMED], *more])}."


def left_out(case: Case) -> Iterator[str]:
    for run in case.contenders:
        if case.budget and overspent(case, run):
            spent = number(max(run.by_seed("seconds").values()))
            yield f"{case.name(run)} is left out: it spent {spent} s of {number(case.budget)} s."


def next_step(verdict: Verdict, origin: Origin) -> str:
    return " ".join(filter(None, (to_settle(verdict, origin), sample_command(verdict, origin))))


def to_settle(verdict: Verdict, origin: Origin) -> str:
    """What would decide a verdict that cannot tell, or that flags block; "" for any other."""
    budget = origin.manifest.get("wall_budget")
    if verdict.blocked:
        if all("copies" in run.flags for run in verdict.flagged):
            return "The flagged runs copy their training rows: they need more rows of data."
        steps = MORE_COMPUTE * max(run.steps for run in verdict.side)
        minutes = math.ceil(MORE_COMPUTE * (budget or 0) / 60)
        longer = f"compare --budget {minutes}min" if budget else f"run --steps {steps}"
        return f"Train for longer, as with {longer}. If the flags stay, widen the network."
    if verdict.outcome is not Outcome.CANNOT_TELL:
        return ""
    if verdict.seeds < min(ENOUGH_SEEDS, max(len(run.devices) for run in verdict.ranking)):
        return "Some runs lack seeds that the others have: finish those first."
    seeds = verdict.seeds_to_settle()
    if seeds is None:
        real = any(any(scores.folds.values()) for scores in verdict.scores.values())
        remedy = "Only more rows of data can" if real else f"Even {MORE_SEEDS[-1]} seeds may not"
        return f"{remedy} settle it."
    if budget:
        minutes = math.ceil(budget * seeds / max(verdict.seeds, 1) / 60)
        return f"About {seeds} seeds should settle it: compare --budget {minutes}min."
    return f"About {seeds} seeds should settle it: run --seeds {seeds}."


def sample_command(verdict: Verdict, origin: Origin) -> str:
    case, run = verdict.case, verdict.use
    folder = str(origin.manifest.get("homes", {}).get(case.key(run), origin.folder))
    words = ["reflowbench", "sample", f"./{folder}" if folder.startswith("-") else folder]
    if len(origin.manifest.get("datasets", [])) > 1:
        words += ["-d", case.about.get("spec", case.dataset)]
    words += ["--training", case.training] if case.training else []
    words += ["-m", run.method]
    words += ["--steps", str(run.steps)] if case.name(run) != run.method else []
    out = "new.npy" if case.about.get("image_shape") else "new.csv"
    return shlex.join([*words, "--nfe", str(verdict.nfe), "--out", out])


def _missed(verdict: Verdict) -> list[Run]:
    return verdict.challengers or verdict.absent


def _side(side: str) -> str:
    """Bare, “neither wins” would say that nothing does."""
    return f"“{side}”" if side == INDEPENDENT else side


def _sides(verdict: Verdict, runs: Sequence[Run]) -> str:
    return listed(_side(verdict.side[run]) for run in runs)


def _behind(verdict: Verdict, run: Run) -> str:
    leader, other, gap = (
        _sides(verdict, [verdict.leader]),
        _sides(verdict, [run]),
        verdict.gaps[run],
    )
    if gap is None:
        return f"No seed is common to {leader} and {other}"
    text = f"The lead of {leader} over {other} is {number(gap.mean, 2)}"
    if gap.seeds == 1:
        return f"{text} on one seed"
    low, high = (number(end, 2) for end in gap.interval(verdict.tail))
    return f"{text} (from {low} to {high}, on {gap.seeds} seeds)"


def _is_clear(verdict: Verdict, run: Run) -> bool:
    return bool((gap := verdict.gaps[run]) and gap.is_clear(verdict.tail))


def _lost_seeds(verdict: Verdict, run: Run) -> bool:
    scores = run.by_seed(run.score_keys.get(verdict.sampling)).values()
    return bool(run.failed) or not all(map(math.isfinite, scores))
