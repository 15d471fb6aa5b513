"""What is said of a time course: the times that were left out, and the straight lines."""

from collections.abc import Iterator

from reflowbench.core.terms import LEFT_OUT_W1
from reflowbench.report.words import listed, number
from reflowbench.verdicts.rule import Verdict
from reflowbench.verdicts.runs import Case, Key

BASELINES = {
    "lines": "straight lines of exact OT",
    "curved": "the same lines, curved",
    "unmoved": "unmoved cells",
    "floor": "floor",
}


def left_out_times(case: Case) -> dict[str, Key]:
    """By what to call each. A key has the time and its label, and no metric."""
    name = case.about.get("timeline", {}).get("name", "time")
    keys = {key for run in case.runs for key in run.values if key.metric == LEFT_OUT_W1}
    times = sorted({(key.t, key.part) for key in keys if key.t is not None})
    return {f"{name} {label}": Key("", t=t, part=label) for t, label in times}


def scale(case: Case) -> str:
    lines, _, unmoved, floor = (number(case.level(LEFT_OUT_W1, end)) for end in BASELINES)
    times = left_out_times(case)
    return (
        f"Methods are judged by predicting {listed(times)}, "
        f"{'each left out in turn' if len(times) > 1 else 'which is left out'}, and calls are for "
        f"each leg. Lower is better: straight lines of exact OT, with no training, have a mean W1 "
        f"of {lines}, unmoved cells {unmoved}, and the floor is {floor}"
    )


def notes(verdict: Verdict) -> Iterator[str]:
    """Where the flows stand against what needs no training."""
    case, best = verdict.case, verdict.score(verdict.leader)
    if not case.is_course or verdict.is_barred:
        return
    lines, unmoved = (case.level(LEFT_OUT_W1, end) for end in ("lines", "unmoved"))
    if winners := [run for run in verdict.runs if verdict.beats_lines(run)]:
        named = listed(f"{case.name(run)} ({number(verdict.score(run))})" for run in winners)
        yield f"Better than straight lines of exact OT ({number(lines)}): {named}."
    else:
        close = ", which is within the margin or the noise" * (best < lines)
        yield (
            f"No flow beats straight lines of exact OT: they have W1 {number(lines)}, and the best "
            f"flow {number(best)}{close}."
        )
    if (curved := case.level(LEFT_OUT_W1, "curved")) < min(best, lines - verdict.margin):
        yield f"Those lines have {number(curved)} if they are curved, still with no training."
    if best >= unmoved:
        yield (
            f"No flow does better than leaving the cells unmoved ({number(unmoved)}). Do not read "
            "the paths as what happened between the measured times."
        )
