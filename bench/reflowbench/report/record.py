"""A verdict as one record, which is a row of `rb.verdict`."""

import math
from typing import Any

from reflowbench.core.terms import CLASSIFIER, LEFT_OUT_SCORE, LEFT_OUT_W1
from reflowbench.report import course, race, wording
from reflowbench.report.lead_changes import lead_changes
from reflowbench.verdicts.rule import Verdict

COLUMNS = (
    *("dataset", "dim", "training", "nfe", "outcome", "verdict", "use", "approach", "steps"),
    *("sampler", "calls", "score", "score_floor", "score_gaussian", "margin", CLASSIFIER),
    *("seconds", "budget", "seeds", "how_sure", "lead_changes", "flags", "provisional", "notes"),
    *("next_step", "w1", "w1_lines", "w1_curved", "w1_unmoved", "w1_floor", "beats_lines"),
    *("lasts", "held_since", "gaining", "improving"),
)


NO_RUN = {"use": "", "approach": "", "sampler": ""} | dict.fromkeys(
    ("score", CLASSIFIER, "w1"), math.nan
)


def record(found: Verdict, origin: wording.Origin) -> dict[str, Any]:
    case, run, stand_in = found.case, found.use, origin.manifest.get("score_is")
    notes = [*wording.notes(found), *[wording.STAND_IN.format(stand_in)] * bool(stand_in)]
    steps = wording.to_settle(found, origin), wording.sample_command(found, origin)
    auc = run.chosen(CLASSIFIER, found.nfe)
    return (
        {
            "dataset": case.dataset,
            "dim": case.dim,
            "training": case.training,
            "nfe": found.nfe,
            "outcome": str(found.outcome),
            "verdict": wording.headline(found),
            "use": run.method,
            "approach": run.approach,
            "steps": run.steps,
            "sampler": run.sampler(found.nfe),
            "calls": run.calls(found.nfe),
            "score": found.score(run),
            "score_floor": case.floor,
            "score_gaussian": case.gaussian,
            "margin": found.margin,
            CLASSIFIER: auc.mean if auc else math.nan,
            "seconds": run.seconds,
            "budget": case.budget or math.nan,
            "seeds": found.seeds,
            "how_sure": wording.how_sure(found),
            "lead_changes": lead_changes(found),
            "flags": "+".join(run.flags),
            "provisional": "; ".join(wording.provisional(found)),
            "notes": " ".join(notes),
            "next_step": " ".join(filter(None, steps)),
        }
        | (_of_course(found) if case.is_course else {})
        | _of_race(found, origin)
        | (NO_RUN if found.is_barred else {})
    )


def _of_race(found: Verdict, origin: wording.Origin) -> dict[str, Any]:
    if not (trend := race.trend_at(found.nfe, origin.manifest)):
        return {}
    return {
        "lasts": trend.lasts,
        "held_since": trend.since,
        "gaining": "; ".join(trend.gaining),
        "improving": trend.improving,
    }


def _of_course(found: Verdict) -> dict[str, Any]:
    """Every mark is of the times that were left out."""
    return {
        "score": found.score(found.use, LEFT_OUT_SCORE),
        "score_floor": found.case.level(LEFT_OUT_SCORE, "floor"),
        "score_gaussian": math.nan,
        CLASSIFIER: math.nan,
        "w1": found.score(found.use),
        "beats_lines": found.beats_lines(found.use),
    } | {f"w1_{end}": found.case.level(LEFT_OUT_W1, end) for end in course.BASELINES}
