"""What the page and the terminal say first about each case, and the terms that they use."""

import math
from dataclasses import dataclass

from reflowbench.core.terms import CLASSIFIER, SAMPLING
from reflowbench.report import course, race, wording
from reflowbench.report.lead_changes import lead_changes
from reflowbench.report.wording import Origin
from reflowbench.report.words import count, file_stem, number, seconds
from reflowbench.verdicts.calls import verdict_for
from reflowbench.verdicts.rule import Judged, Outcome, Verdict, only_measures
from reflowbench.verdicts.runs import Case, Key, Run

OUTCOMES = {
    Outcome.WINS: "every other method is clearly worse, by more than the margin",
    Outcome.EQUAL: "several are as good as any, and this is the cheapest or simplest",
    Outcome.AS_GOOD: "no run leads it by more than the margin, but some are not clearly worse",
    Outcome.CANNOT_TELL: "the noise is too large, or the two judges disagree",
    Outcome.GAUSSIAN: "a normal distribution fitted to the data, with no training, scores as well",
    Outcome.ALONE: "there is nothing to compare it with",
}
CAVEATS = {
    "provisional": "the answer may still change, and its evidence says why",
    "flagged": "the run failed a check of its fit, which its evidence names",
    "unequal compute": "the methods had equal training steps instead",
}
# A flow that closes less than this share of the way from unmoved rows to the floor is far off.
NEAR_FLOOR = 0.7


@dataclass(frozen=True)
class Choice:
    """One verdict in words. `use` is "" if every run is barred."""

    nfe: int
    anchor: str
    outcome: str
    decided: bool
    caveats: list[str]
    advice: str
    use: str
    sampler: str
    sampler_kind: str
    headline: str
    evidence: str
    trend: str
    lead_changes: str
    doubts: list[str]
    command: str


@dataclass(frozen=True)
class Answer:
    """`notes` hold for all of the choices. `command` takes the fewest calls that are enough.

    `scores` are those of the user's methods, or of every run where there is no verdict.
    """

    title: str
    anchor: str
    scale: str
    choices: list[Choice]
    scores: list[str]
    notes: list[str]
    command: str


def answer(case: Case, verdicts: list[Verdict], origin: Origin) -> Answer:
    doubts = [_doubts(verdict, origin) for verdict in verdicts]
    shared = [doubt for doubt in (doubts or [[]])[0] if all(doubt in each for each in doubts)]
    choices = [
        _choice(verdict, [doubt for doubt in own if doubt not in shared], origin)
        for verdict, own in zip(verdicts, doubts, strict=True)
    ]
    scale = f"Lower scores are better: the floor is {number(case.floor, 2)}"
    scale += f", and a fitted Gaussian has {number(case.gaussian)}" * (case.gaussian < math.inf)
    scale = course.scale(case) if case.is_course else scale
    budget = "largest budget" if case.has_several_budgets else "budget"
    scale += f". The {budget} is {seconds(case.budget)} of compute." if case.budget else "."
    notes = (shared if verdicts else _unjudged(case, origin)) + between_times(case)
    notes += race.notes(origin.manifest)
    if stand_in := origin.manifest.get("score_is"):
        notes.append(wording.STAND_IN.format(stand_in))
    scores = [_scores(case, r) for r in case.runs if r.method in case.user_methods or not verdicts]
    command = wording.sample_command(verdict_for(verdicts), origin) if verdicts else ""
    return Answer(case.title, f"case-{file_stem(case)}", scale, choices, scores, notes, command)


def terms(judged: Judged) -> dict[str, str]:
    """The words that these verdicts use, each with its meaning."""
    verdicts = [verdict for own in judged.values() for verdict in own]
    if not verdicts:
        return {}
    outcomes = {verdict.outcome for verdict in verdicts}
    found = {str(outcome): text for outcome, text in OUTCOMES.items() if outcome in outcomes}
    found["score"] = "how far samples are from held-out data; lower is better"
    if any(CLASSIFIER in verdict.margins for verdict in verdicts):
        found["AUC"] = "how well a classifier tells samples from real rows; 0.5 is not at all"
    if any(case.is_course for case in judged):
        found["W1"] = "the mean distance from predicted to real cells, under the best matching"
        found["leg"] = "the way from one measured time to the next"
    found["floor"] = "about the best score that a model of these data can reach"
    found["margin"] = "a difference that is too small to matter"
    marked = {caveat for verdict in verdicts for caveat in wording.caveats(verdict)}
    found |= {caveat: text for caveat, text in CAVEATS.items() if caveat in marked}
    found["sampler"] = "the rule that spends the network's calls, chosen on validation rows"
    for run in (verdict.use for verdict in verdicts if verdict.use.about.get("summary")):
        found.setdefault(run.family, run.about["summary"].rstrip("."))
    return found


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
    case, run, usable = verdict.case, verdict.use, not verdict.is_barred
    changes = lead_changes(verdict)
    sure = verdict.decided or verdict.outcome is Outcome.ALONE
    return Choice(
        nfe=verdict.nfe,
        anchor=f"answer-{file_stem(case)}-{verdict.nfe}",
        outcome=str(verdict.outcome),
        decided=verdict.decided,
        caveats=wording.caveats(verdict),
        advice="use" if sure else "start with" if usable else "use no run",
        use=case.name(run) * usable,
        sampler=wording.sampler(run, verdict.nfe) * usable,
        sampler_kind=wording.sampler(run, verdict.nfe, settings=False) * usable,
        headline=wording.headline(verdict),
        evidence=wording.how_sure(verdict),
        trend=race.course_of(verdict.nfe, origin.manifest),
        lead_changes=f"The lead on validation rows, by compute: {changes}." * bool(changes),
        doubts=doubts,
        command=wording.sample_command(verdict, origin),
    )


def _doubts(verdict: Verdict, origin: Origin) -> list[str]:
    reasons = wording.provisional(verdict)
    unsure = f"Provisional, because {' and '.join(reasons)}." * bool(reasons)
    return list(filter(None, [*wording.notes(verdict), unsure, wording.to_settle(verdict, origin)]))


def _unjudged(case: Case, origin: Origin) -> list[str]:
    if not only_measures(origin.manifest):
        return ["No verdict: no run enters.", *wording.left_out(case, SAMPLING["many"])]
    return [note for run in case.runs for note in wording.flag_notes(run.method, run.flags)]


def _scores(case: Case, run: Run) -> str:
    scores = {nfe: run.chosen(case.judge, nfe) for nfe in SAMPLING.values()}
    said = [f"{number(s.mean)} at {count(nfe, 'call')}" for nfe, s in scores.items() if s]
    verb = "has W1" if case.is_course else "scores"
    return f"{case.name(run)} {verb} {', '.join(said) or 'nothing'}."
