"""A verdict in sentences, shared by `rb.verdict`, the page and the terminal."""

import math
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reflowbench.core.terms import CLASSIFIER, FLAGS, LEFT_OUT_SCORE, OWN, SCORE
from reflowbench.report import course
from reflowbench.report.words import JUDGES, count, listed, number, seconds
from reflowbench.verdicts.gaps import Marks, lead
from reflowbench.verdicts.rule import OVERSPENT, Bar, Outcome, Verdict, bar
from reflowbench.verdicts.runs import Case, Run

ENOUGH_SEEDS, MOST_SEEDS, MORE_COMPUTE = 3, 100, 4
# This flag is about a solve. Every other one says that the network does not fit.
OF_THE_SOLVE = {"unconverged"}
# Nor does one fit whose AUC stays above this share of the way from the real rows' own to 1.
TOLD_APART = 0.5
STAND_IN = "These results predate the score, so {} stands in for it."


@dataclass(frozen=True)
class Origin:
    """The results' folder as the user would type it, and its manifest.

    Where folders were merged, the manifest's "homes" has the folder of each run.
    """

    folder: str | Path
    manifest: dict[str, Any]


def headline(verdict: Verdict) -> str:
    if verdict.case.is_course and not (
        verdict.is_barred or any(map(verdict.beats_lines, verdict.runs))
    ):
        return f"{_outcome(verdict)}, and no flow beats straight lines"
    return _outcome(verdict)


def _outcome(verdict: Verdict) -> str:
    use, name = verdict.use, verdict.case.name
    if verdict.is_barred:
        return "cannot tell, since flags bar every run"
    match verdict.outcome:
        case Outcome.WINS:
            return f"{verdict.side[use]} wins"
        case Outcome.EQUAL:
            return f"{listed(verdict.side[run] for run in [use, *verdict.good])} are equally good"
        case Outcome.AS_GOOD:
            return f"{verdict.side[use]} is as good as any"
        case Outcome.CANNOT_TELL:
            return f"cannot tell between {listed(map(name, [use, *contenders(verdict)]))}"
        case Outcome.GAUSSIAN:
            return f"{name(verdict.leader)}, the best that enters, does not beat a fitted Gaussian"
        case Outcome.ALONE:
            return "one method, so nothing to compare"


def contenders(verdict: Verdict) -> list[Run]:
    """The runs that the outcome turns on, besides the one to use: one a side, nearest first."""
    use, rivals = verdict.use, verdict.rivals(verdict.use)
    runs = {
        Outcome.CANNOT_TELL: verdict.threats(use),
        Outcome.EQUAL: [run for run in rivals if run in verdict.good],
        Outcome.AS_GOOD: [run for run in rivals if not verdict.beats(use, run)],
    }.get(verdict.outcome, rivals)
    best: dict[str, Run] = {}
    for run in sorted(runs, key=verdict.score):
        best.setdefault(verdict.side[run], run)
    return list(best.values())


def how_sure(verdict: Verdict) -> str:
    """The evidence for the outcome, with the marks of the runs that it names."""
    use, others, margin = verdict.use, contenders(verdict), number(verdict.margin, 2)
    if verdict.is_barred:
        return "None has earned its score."
    if verdict.outcome is Outcome.GAUSSIAN:
        gaussian = number(verdict.case.gaussian)
        return f"It has {marks(verdict, verdict.leader)}, and the Gaussian has {gaussian}."
    ours = f"has {marks(verdict, use)}"
    named = [f"{verdict.case.name(run)} has {marks(verdict, run)}" for run in others]
    if verdict.outcome is Outcome.ALONE:
        return f"It {ours}, and no other method enters."
    if verdict.outcome is Outcome.WINS:
        return f"It {ours}; of its rivals, {named[0]}. {_lead(verdict, others[0])}"
    if verdict.outcome is Outcome.CANNOT_TELL:
        return f"{verdict.case.name(use)} {ours}; {'; '.join(named)}. {_lead(verdict, others[0])}"
    agrees = f", and {_judges(verdict)[1]} agrees" * (len(verdict.margins) > 1)
    rest = "As good, and no cheaper" if verdict.outcome is Outcome.EQUAL else "Not clearly worse"
    return (
        f"{verdict.case.name(use)} {ours}. No run leads it by more than the margin, "
        f"{margin}{agrees}. {rest}: {'; '.join(named)}."
    )


def marks(verdict: Verdict, run: Run) -> str:
    if verdict.case.is_course:
        score = verdict.score(run, LEFT_OUT_SCORE)
        return f"W1 {number(verdict.score(run))}, score {number(score)}"
    auc = run.marks.get((CLASSIFIER, verdict.nfe))
    return f"score {number(verdict.score(run))}" + (f", AUC {auc.mean:.3f}" if auc else "")


def sampler(run: Run, nfe: int, settings: bool = True) -> str:
    """With the calls that it makes, if it could have made more."""
    spec, calls = run.sampler(nfe), run.calls(nfe)
    name = "its own sampler" if spec == OWN else spec if settings else spec.partition("(")[0]
    return name if calls == nfe else f"{name} in {count(calls, 'call')}"


def flag_notes(name: str, flags: Iterable[str]) -> list[str]:
    return [f"{name} is flagged {flag}: {FLAGS.get(flag, 'a fit check failed')}." for flag in flags]


def notes(verdict: Verdict) -> Iterator[str]:
    """What to know before acting on the verdict."""
    case, use = verdict.case, verdict.use
    yield from course.notes(verdict)
    yield from flag_notes(case.name(use), use.flags)
    if flagged := [run for run in contenders(verdict) if run.flags and not verdict.is_barred]:
        yield f"Flagged rivals: {_with_flags(case, flagged)}."
    yield from left_out(case, verdict.nfe)
    gaussian = use.by_seed(f"{SCORE}_gaussian")
    if verdict.decided and gaussian and not case.is_course:
        ahead = lead(use.marks[SCORE, verdict.nfe], Marks(gaussian))
        if ahead.mean - ahead.error <= verdict.margins[SCORE]:
            yield f"A fitted Gaussian, which needs no training, is close: {number(case.gaussian)}."
    sides: dict[str, list[Run]] = defaultdict(list)
    for run, side in verdict.side.items():
        sides[side].append(run)
    if case.budget is None and len(sides) > 1:
        spent = (f"{side} {seconds(max(r.seconds for r in own))}" for side, own in sides.items())
        yield f"Compute was not equal: {', '.join(spent)}."
    for side, own in sides.items() if not case.is_race else ():
        if case.budget and (most := max(run.price[0] for run in own)) * OVERSPENT < case.budget:
            yield f"Only {seconds(most)} of the {seconds(case.budget)} went to {side}."


def left_out(case: Case, nfe: int) -> Iterator[str]:
    bars = {run: bar(case, run, nfe) for run in case.contenders}
    if unearned := [run for run in bars if bars[run] is Bar.UNEARNED]:
        yield f"Barred by flags: {_with_flags(case, unearned)}."
    if unscored := [case.name(run) for run in bars if bars[run] is Bar.UNSCORED]:
        yield f"Left out, with no finite score on some seed: {listed(unscored)}."
    for run in (run for run in bars if bars[run] is Bar.OVERSPENT):
        spent = number(max(run.by_seed("seconds").values()))
        yield f"{case.name(run)} is left out: it spent {spent} s of {number(case.budget or 0)} s."


def provisional(verdict: Verdict) -> list[str]:
    """Why the verdict may change without any new method; nothing if it is final."""
    case = verdict.case
    failed = case.lost + [run.method for run in case.contenders if run.failed]
    lacks_folds = case.about.get("rows") and not verdict.marks(verdict.use).folds
    reasons = {
        f"it rests on {count(verdict.seeds, 'seed')}": verdict.seeds < ENOUGH_SEEDS,
        "the study is unfinished": case.study_unfinished,
        f"seeds of {listed(failed)} failed": failed,
        "no network fits": _none_fits(verdict),
        "the luck of the held-out rows was not measured": lacks_folds,
    }
    return [reason for reason, holds in reasons.items() if holds]


def caveats(verdict: Verdict) -> list[str]:
    """What a grid of answers has to mark."""
    holds = {
        "provisional": provisional(verdict),
        "flagged": verdict.use.flags,
        "unequal compute": verdict.case.budget is None and verdict.rivals(verdict.use),
    }
    return [caveat for caveat in holds if holds[caveat]]


def to_settle(verdict: Verdict, origin: Origin) -> str:
    """What would give a verdict that is open, or mend networks that do not fit; or else ""."""
    budget = origin.manifest.get("wall_budget")

    def more(factor: float, option: str) -> str:
        return (
            f"compare --budget {math.ceil(factor * budget / 60)}min" if budget else f"run {option}"
        )

    if verdict.is_barred:
        copies = all("copies" in run.flags for run in verdict.runs)
        return "They copy their training rows, and need more rows of data." * copies
    if _none_fits(verdict):
        longer = more(MORE_COMPUTE, f"--steps {MORE_COMPUTE * max(r.steps for r in verdict.runs)}")
        return f"Train for longer, as with {longer}. If none fits then, widen the network."
    if verdict.outcome is not Outcome.CANNOT_TELL:
        return ""
    if len({frozenset(run.devices) for run in verdict.runs}) > 1:
        return "Some runs lack seeds that the others have: finish those first."
    threats = verdict.threats(verdict.use)
    if any(verdict.is_ahead(run, verdict.use) for run in threats):
        first, second = _judges(verdict)
        return (
            f"{first[0].upper()}{first[1:]} and {second} disagree, so look at the samples of each."
        )
    seeds = max(_seeds_needed(verdict, run) for run in threats)
    if seeds > MOST_SEEDS:
        real = verdict.marks(verdict.use).folds
        remedy = "Only more rows of data can" if real else f"Even {MOST_SEEDS} seeds may not"
        return f"{remedy} settle it."
    command = more(seeds / max(verdict.seeds, 1), f"--seeds {seeds}")
    return f"About {seeds} seeds should settle it: {command}."


def sample_command(verdict: Verdict, origin: Origin) -> str:
    if verdict.is_barred:
        return ""
    case, run = verdict.case, verdict.use
    folder = origin.manifest.get("homes", {}).get(case.key(run), origin.folder)
    words = ["reflowbench", "sample", _as_argument(folder)]
    if len(origin.manifest.get("datasets", [])) > 1:
        words += ["-d", case.about.get("spec", case.dataset)]
    words += ["--training", case.training] if case.training else []
    words += ["-m", run.method]
    words += ["--steps", str(run.steps)] if case.name(run) != run.method else []
    out = "new.npy" if case.about.get("image_shape") else "new.csv"
    if times := case.about.get("timeline", {}).get("times"):
        words += ["--time", f"{(times[0] + times[1]) / 2:g}"]
    return shlex.join([*words, "--nfe", str(verdict.nfe), "--out", out])


def report_command(origin: Origin) -> str:
    return shlex.join(["reflowbench", "report", _as_argument(origin.folder)])


def _as_argument(folder: str | Path) -> str:
    return f"./{folder}" if str(folder).startswith("-") else str(folder)


def _judges(verdict: Verdict) -> tuple[str, str]:
    return ("W1", "the score") if verdict.case.is_course else ("the score", "the classifier")


def _none_fits(verdict: Verdict) -> bool:
    floor = verdict.case.level(CLASSIFIER, "floor")

    def misfits(run: Run) -> bool:
        aucs = [found.mean for (judge, _), found in run.marks.items() if judge == CLASSIFIER]
        told_apart = min(aucs, default=0) > floor + TOLD_APART * (1 - floor)
        return told_apart or bool(set(run.flags) - OF_THE_SOLVE)

    return not verdict.is_barred and all(map(misfits, verdict.runs))


def _with_flags(case: Case, runs: Iterable[Run]) -> str:
    return listed(f"{case.name(run)} ({', '.join(run.flags)})" for run in runs)


def _lead(verdict: Verdict, other: Run) -> str:
    """By the judge that settles it, or that puts the other run ahead; else by the score."""
    use, margins = verdict.use, verdict.margins
    leads = {judge: verdict.lead(use, other, judge) for judge in margins}
    wins = [judge for judge in margins if verdict.beats(use, other, judge)]
    judge = (wins or [j for j in margins if -leads[j].mean > margins[j]] or [verdict.case.judge])[0]
    found, unit = leads[judge], JUDGES[judge]
    text = f"Its lead in {unit} over {verdict.case.name(other)} is {number(found.mean, 2)}"
    text += f", with a standard error of {number(found.error, 2)}" * (found.seeds > 1)
    return f"{text} on {count(found.seeds, 'seed')}; the margin is {number(margins[judge], 2)}."


def _seeds_needed(verdict: Verdict, threat: Run) -> int:
    """To bring the standard error within the margin, if the means and their scatter stayed."""
    theirs = verdict.lead(threat, verdict.use)
    if theirs.seeds < 2:
        return ENOUGH_SEEDS
    room = (verdict.margin - theirs.mean) ** 2 - theirs.of_rows.error**2
    if room <= 0:
        return MOST_SEEDS + 1
    return max(math.ceil(theirs.seeds * theirs.of_seeds.error**2 / room), theirs.seeds + 1)
