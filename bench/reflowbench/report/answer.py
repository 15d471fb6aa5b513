"""What the page and the terminal say first about each case, and the terms that they use."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from reflowbench.api.verdict import STAND_IN, fewest_calls
from reflowbench.core.terms import FLAGS, INDEPENDENT, SAMPLING
from reflowbench.verdicts import wording
from reflowbench.verdicts.contest import Outcome, Standing, Verdict
from reflowbench.verdicts.estimates import listed, number
from reflowbench.verdicts.progress import SAME_TIME
from reflowbench.verdicts.runs import Case, Key
from reflowbench.verdicts.wording import STEPS, Origin, seconds

Judged = Mapping[Case, list[Verdict]]
TERMS = {
    "score": "how far samples are from held-out data; lower is better",
    "floor": "the best score that a model of these data can reach",
    "Gaussian": "the score of a normal distribution fitted to the data, with no training",
    "steps": "calls of the network for one sample (NFE)",
}
APPROACHES = {
    INDEPENDENT: "plain flow matching, which pairs source and data at random",
    "coupling": "source and data are paired on purpose, as by optimal transport (OT), which "
    "finds the shortest pairs in each batch",
    "reflow": "training again on pairs that a first flow made",
}
# A flow that closes less than this share of the way from unmoved rows to the floor is far off.
NEAR_FLOOR = 0.7


@dataclass(frozen=True)
class Choice:
    """One verdict in sentences. `doubts` are those that the case's other verdicts do not share."""

    steps: str
    decided: bool
    advice: str
    use: str
    headline: str
    numbers: str
    evidence: str
    settle: str
    doubts: list[str]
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
    doubts = [_doubts(verdict, origin) for verdict in verdicts]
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


def terms(manifest: dict[str, Any], judged: Judged) -> dict[str, str]:
    """The words that these verdicts use, each with its meaning."""
    found, verdicts = dict(TERMS) if judged else {}, [v for own in judged.values() for v in own]
    if found and (stand_in := manifest.get("score_is")):
        found["score"] += f". {STAND_IN.format(stand_in)[:-1]}"
    if verdicts:
        found["margin"] = "a difference in score that is too small to matter"
    if any(verdict.case.budget for verdict in verdicts):
        found["compute"] = "seconds of training on one reference core, counted and not timed"
    for run in (run for verdict in verdicts for run in verdict.side):
        found |= {word: text for word, text in APPROACHES.items() if word in run.approach.split()}
    # A method is explained by its docstring, if it is one to use or has a word of its own.
    used = {verdict.use for verdict in verdicts}
    for run in (run for case in judged for run in case.contenders):
        if (run in used or run.family in run.approach.split()) and run.about.get("summary"):
            found.setdefault(run.family, run.about["summary"].rstrip("."))
    flags = sorted({flag for case in judged for run in case.runs for flag in run.flags})
    return found | {f"flag {flag}": FLAGS[flag] for flag in flags if flag in FLAGS}


def tally(judged: Judged) -> list[str]:
    """One sentence for each sampling budget, in which each case counts once."""
    sentences = []
    for at in SAMPLING:
        verdicts = [verdict for own in judged.values() for verdict in own if verdict.sampling == at]
        uses = Counter(f"“{v.side[v.use]}”" if v.decided else "no decision" for v in verdicts)
        if len(verdicts) > 1:
            parts = listed(f"{use} on {n}" for use, n in uses.most_common())
            sentences.append(f"What to use at {STEPS[at]}, on {len(verdicts)} data sets: {parts}.")
    return sentences


def between_keys(case: Case, metric: str = "between_score") -> dict[str, Key]:
    """By the label of each time between source and target, in order of time."""
    keys = {key for run in case.runs for key in run.values if key.metric == metric}
    return {key.part: key for key in sorted(keys, key=lambda key: key.t or 0)}


def between_times(case: Case) -> list[str]:
    """A warning, if the flows miss the data seen between their two ends."""
    unmoved, floors = (between_keys(case, f"between_score_{end}") for end in ("unmoved", "floor"))
    misses = []
    for label, key in between_keys(case).items():
        scores = (score.mean for run in case.contenders if (score := run.get(key)))
        best = min(filter(math.isfinite, scores), default=math.nan)
        still, floor = (case.shared(keys.get(label, "")) for keys in (unmoved, floors))
        if still and best >= still.mean:
            miss, beside = "no flow does better than leaving the source rows unmoved", still
        elif still and floor and best - floor.mean > (1 - NEAR_FLOOR) * (still.mean - floor.mean):
            miss, beside = "every flow stays far from the floor", floor
        else:
            continue
        misses.append(f"{miss} at time {label} ({number(best)} against {number(beside.mean)})")
    said = f"Between source and target, {'; '.join(misses)}."
    return [f"{said} Do not read the paths as what happened there."] if misses else []


def _choice(verdict: Verdict, doubts: list[str], origin: Origin) -> Choice:
    run, headline, lead = verdict.use, wording.headline(verdict), wording.lead_changes(verdict)
    numbers = f"Score {number(verdict.mean(run))}"
    # To show by how much: a flagged run that blocks a decision, the best loser, or the next.
    rivals = verdict.challengers or verdict.those(Standing.WORSE) or verdict.ranking
    for rival in [rival for rival in rivals if rival is not run][:1]:
        numbers += f", against {number(verdict.mean(rival))} for “{verdict.side[rival]}”"
    advice = "use" if verdict.decided or verdict.outcome is Outcome.ALONE else "start with"
    if verdict.blocked:
        advice = "the best so far is" if run in verdict.flagged else "the pick without flags is"
    equals = ", ".join(verdict.side[each] for each in verdict.those(Standing.LEADS, Standing.EQUAL))
    plain = {Outcome.WINS: "A clear win.", Outcome.EQUAL: f"The cheapest of equals: {equals}."}
    early = verdict.arrivals[run] * SAME_TIME < run.seconds
    cost = f"Within the margin after {seconds(verdict.arrivals[run])}" if early else ""
    return Choice(
        steps=STEPS[verdict.sampling],
        decided=verdict.decided,
        advice=advice,
        use=verdict.case.name(run),
        headline=plain.get(verdict.outcome, f"{headline[0].upper()}{headline[1:]}."),
        numbers=f"{numbers}. {cost or f'Trained for {seconds(run.seconds)}'}.",
        evidence=wording.how_sure(verdict) + (lead and f" The lead changes with compute: {lead}."),
        # The remedy for flags is among the doubts, so that a case says it once.
        settle="" if verdict.blocked else wording.to_settle(verdict, origin),
        doubts=doubts,
        command=wording.sample_command(verdict, origin),
    )


def _doubts(verdict: Verdict, origin: Origin) -> list[str]:
    reasons = wording.provisional(verdict)
    # Each side's seconds are in the tables; here they would bury the verdict.
    unequal = [] if len(verdict.ranking) == 1 else ["Compute was not equal."]
    return [
        *wording.flag_notes(verdict),
        *([f"Provisional, because {' and '.join(reasons)}."] if reasons else []),
        *([wording.to_settle(verdict, origin)] if verdict.blocked else []),
        *(wording.fairness(verdict) if verdict.case.budget else unequal),
    ]


def _unjudged(case: Case, origin: Origin) -> list[str]:
    if origin.manifest.get("command") != "measure":
        return ["No verdict: no method that competes has a score within the budget."]
    notes = []
    for run in case.runs:
        scores = [f"{s} at {STEPS[at]}" for at in SAMPLING if (s := run.score(at))]
        notes += [f"{run.method} scores {', '.join(scores)}."] * bool(scores)
        notes += [f"It is flagged: {', '.join(sorted(run.flags))}."] * bool(run.flags)
    return notes
