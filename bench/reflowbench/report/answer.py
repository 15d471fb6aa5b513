"""What the page and the terminal say first about each case, and the terms that they use."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from reflowbench.results import FLAGS, NEITHER, SAMPLING
from reflowbench.verdicts import wording
from reflowbench.verdicts.contest import Outcome, Standing, Verdict
from reflowbench.verdicts.estimates import count, number
from reflowbench.verdicts.runs import Case, Key
from reflowbench.verdicts.table import STAND_IN, fewest_calls
from reflowbench.verdicts.wording import STEPS, Origin, seconds

TERMS = {
    "score": "how far samples are from held-out data; lower is better",
    "floor": "the best score that a model of these data can reach",
    "Gaussian": "the score of a normal distribution fitted to the data, with no training",
    "steps": "calls of the network for one sample (NFE)",
}
APPROACHES = {
    NEITHER: "plain flow matching, which pairs source and data at random",
    "coupling": "source and data are paired on purpose, as by optimal transport (OT), which "
    "finds the shortest pairs in each batch",
    "reflow": "training again on pairs that a first flow made",
}
# A flow that closes less than this share of the way from unmoved rows to the floor is far off.
NEAR_FLOOR = 0.7


@dataclass(frozen=True)
class Choice:
    """One verdict. `doubts` are those that the case's other verdicts do not share."""

    steps: str
    outcome: Outcome
    headline: str
    use: str
    summary: str
    score: str
    against: str
    cost: str
    how_sure: str
    lead: str
    doubts: list[str]
    settle: str
    command: str


@dataclass(frozen=True)
class Answer:
    """`command` samples with the fewest steps that are as good as any."""

    title: str
    scale: str
    choices: list[Choice]
    notes: list[str]
    command: str


def answer(case: Case, verdicts: list[Verdict], origin: Origin) -> Answer:
    doubts = [_doubts(verdict) for verdict in verdicts]
    shared = [doubt for doubt in (doubts or [[]])[0] if all(doubt in each for each in doubts)]
    choices = [
        _choice(verdict, [doubt for doubt in own if doubt not in shared], origin)
        for verdict, own in zip(verdicts, doubts, strict=True)
    ]
    scale = f"floor {number(case.floor, 2)}"
    scale += f", Gaussian {number(case.gaussian)}" if math.isfinite(case.gaussian) else ""
    scale += f"; each method had {seconds(case.budget)} of compute" if case.budget else ""
    notes = shared if verdicts else [*_unjudged(case, origin), *wording.left_out(case)]
    command = wording.sample_command(fewest_calls(verdicts), origin) if verdicts else ""
    return Answer(case.title, scale, choices, notes + between_times(case), command)


def terms(manifest: dict[str, Any], verdicts: Sequence[Verdict]) -> dict[str, str]:
    """The words that these verdicts use, each with its meaning."""
    found = dict(TERMS)
    if stand_in := manifest.get("score_is"):
        found["score"] += f". {STAND_IN.format(stand_in)[:-1]}"
    if any(verdict.case.budget for verdict in verdicts):
        found["compute"] = "seconds of training on one reference core, counted and not timed"
    if any(verdict.outcome in (Outcome.EQUAL, Outcome.CANNOT_TELL) for verdict in verdicts):
        found["margin"] = "a difference in score that is too small to matter"
    runs = [run for verdict in verdicts for run in verdict.ranking]
    for run in runs:
        *inherited, own = run.approach.split(" + ")
        found |= {word: APPROACHES[word] for word in inherited if word in APPROACHES}
        # A plugin that has a word of its own is explained by its docstring.
        if meaning := APPROACHES.get(own) or run.about.get("summary", "").rstrip("."):
            found.setdefault(own, meaning)
    return found


def tally(verdicts: Sequence[Verdict]) -> list[str]:
    """One sentence for each sampling budget, in which each case counts once."""
    sentences = []
    for sampling in SAMPLING:
        outcomes = Counter(
            wording.headline(v) if v.outcome is Outcome.WINS else _several(v)
            for v in verdicts
            if v.sampling == sampling
        )
        if outcomes.total() > 1:
            parts = "; ".join(f"{outcome} on {n}" for outcome, n in outcomes.most_common())
            sentences.append(
                f"At {STEPS[sampling]}, of {count(outcomes.total(), 'case')}: {parts}."
            )
    return sentences


def flag_meanings(flags: Iterable[str]) -> str:
    return "; ".join(f"{flag} ({FLAGS[flag]})" if flag in FLAGS else flag for flag in flags)


def between_keys(case: Case, metric: str = "between_score") -> dict[str, Key]:
    """By the label of each time between source and target, in order of time."""
    keys = {key for run in case.runs for key in run.values if key.metric == metric}
    return {key.part: key for key in sorted(keys, key=lambda key: key.t or 0)}


def between_times(case: Case) -> list[str]:
    """A warning, if the flows miss the data seen between their two ends."""
    unmoved, floors = (between_keys(case, f"between_score_{end}") for end in ("unmoved", "floor"))
    misses: dict[str, list[str]] = {}
    for label, key in between_keys(case).items():
        scores = [
            s.mean for run in case.contenders if (s := run.get(key)) and math.isfinite(s.mean)
        ]
        still, floor = (case.shared(keys.get(label, "")) for keys in (unmoved, floors))
        if not (scores and still and floor):
            continue
        if (best := min(scores)) >= still.mean:
            miss, beside = "no flow does better than leaving the source rows unmoved", still
        elif best - floor.mean > (1 - NEAR_FLOOR) * (still.mean - floor.mean):
            miss, beside = "every flow stays far from the floor", floor
        else:
            continue
        misses.setdefault(miss, []).append(
            f"{label} ({number(best)} against {number(beside.mean)})"
        )
    said = "; ".join(f"{miss} at time {' and '.join(at)}" for miss, at in misses.items())
    warning = f"Between source and target, {said}. Do not read the paths as what happened there."
    return [warning] if misses else []


def _choice(verdict: Verdict, doubts: list[str], origin: Origin) -> Choice:
    run, lead = verdict.use, wording.lead_changes(verdict)
    # To show by how much: the best of those that lost, or else of the rest.
    rivals = verdict.those(Standing.WORSE) or [r for r in verdict.ranking if r is not run]
    against = [f" against {number(verdict.scores[r].mean)} for “{verdict.side[r]}”" for r in rivals]
    return Choice(
        steps=STEPS[verdict.sampling],
        outcome=verdict.outcome,
        headline=wording.headline(verdict),
        use=verdict.case.name(run),
        summary=run.about.get("summary", ""),
        score=number(verdict.scores[run].mean),
        against="".join(against[:1]),
        # The case's own line gives the budget that all had.
        cost="" if run.budget == verdict.case.budget else f"It took {seconds(run.seconds)}.",
        how_sure=wording.how_sure(verdict),
        lead=f"The lead changes with compute: {lead}." if lead else "",
        doubts=doubts,
        settle=wording.to_settle(verdict, origin),
        command=wording.sample_command(verdict, origin),
    )


def _doubts(verdict: Verdict) -> list[str]:
    run, reasons = verdict.use, wording.provisional(verdict)
    flagged = [f"{run.method} is flagged: {flag_meanings(sorted(run.flags))}."] * bool(run.flags)
    unsure = [f"Provisional, because {' and '.join(reasons)}."] * bool(reasons)
    return [*flagged, *unsure, *wording.fairness(verdict)]


def _unjudged(case: Case, origin: Origin) -> list[str]:
    if origin.manifest.get("command") != "measure":
        return ["No verdict: no method that competes has a score within the budget."]
    notes = []
    for run in case.runs:
        scores = [f"{s} at {STEPS[at]}" for at in SAMPLING if (s := run.score(at))]
        notes += [f"{run.method} scores {', '.join(scores)}."] * bool(scores)
        notes += [f"It is flagged: {flag_meanings(sorted(run.flags))}."] * bool(run.flags)
    return notes


def _several(verdict: Verdict) -> str:
    named = {Outcome.EQUAL: "several are equally good", Outcome.CANNOT_TELL: "cannot tell"}
    return named.get(verdict.outcome) or wording.headline(verdict)
