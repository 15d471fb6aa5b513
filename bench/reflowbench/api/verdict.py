"""The verdicts of a results folder for programs: as a table, and as the choice of a flow."""

import math
from pathlib import Path
from typing import Any

import pandas as pd

from reflowbench.core.terms import OWN, SAMPLING
from reflowbench.results.format import Results
from reflowbench.results.reader import read_results
from reflowbench.verdicts import wording
from reflowbench.verdicts.contest import Verdict, judge

COLUMNS = (
    *("dataset", "dim", "training", "nfe", "outcome", "verdict", "use", "approach", "steps"),
    *("score", "score_floor", "score_gaussian", "margin", "seconds", "budget", "seeds"),
    *("how_sure", "lead_changes", "flags", "provisional", "notes", "next_step"),
)
STAND_IN = "These results predate the score, so {} stands in for it."


def verdict(folder: str | Path) -> pd.DataFrame:
    """What to use on each data set at 1, 4 and many (32) network calls, and how sure that is."""
    results = read_results(folder)
    origin = wording.Origin(folder, results.manifest)
    rows = [row(found, origin) for verdicts in judge(results).values() for found in verdicts]
    return pd.DataFrame(rows, columns=list(COLUMNS))


def default_choice(
    results: Results, dataset: str, dim: int, training: str, nfe: int | None
) -> tuple[str, int, int] | None:
    """The method, steps and NFE to sample with, or None if the case has no verdict.

    An NFE gets the verdict of the largest sampling budget that it covers. None gets the fewest
    calls whose score is within the margin of the best.
    """
    by_case = {(c.dataset, c.dim, c.training): found for c, found in judge(results).items()}
    verdicts = by_case.get((dataset, dim, training))
    if not verdicts:
        return None
    if nfe is None:
        chosen = fewest_calls(verdicts)
        return chosen.use.method, chosen.use.steps, chosen.nfe
    covered = [found for found in verdicts if SAMPLING[found.sampling] <= nfe]
    run = (covered or verdicts[:1])[-1].use
    # A sampler that always makes the same number of calls cannot be asked for another.
    key, *others = set(run.score_keys.values())
    fixed = key.nfe if key.solver == OWN and not others else None
    return run.method, run.steps, fixed or nfe


def fewest_calls(verdicts: list[Verdict]) -> Verdict:
    best = min(verdicts, key=_score)
    return next(found for found in verdicts if _score(found) <= _score(best) + best.margin)


def row(found: Verdict, origin: wording.Origin) -> dict[str, Any]:
    case, run, stand_in = found.case, found.use, origin.manifest.get("score_is")
    notes = [*wording.flag_notes(found), *wording.fairness(found)]
    notes += [STAND_IN.format(stand_in)] if stand_in else []
    return {
        "dataset": case.dataset,
        "dim": case.dim,
        "training": case.training,
        "nfe": SAMPLING[found.sampling],
        "outcome": str(found.outcome),
        "verdict": wording.headline(found),
        "use": run.method,
        "approach": run.approach,
        "steps": run.steps,
        "score": _score(found),
        "score_floor": case.floor,
        "score_gaussian": case.gaussian,
        "margin": found.margin,
        "seconds": run.seconds,
        "budget": case.budget or math.nan,
        "seeds": found.seeds,
        "how_sure": wording.how_sure(found),
        "lead_changes": wording.lead_changes(found),
        "flags": "+".join(sorted(run.flags)),
        "provisional": "; ".join(wording.provisional(found)),
        "notes": " ".join(notes),
        "next_step": wording.next_step(found, origin),
    }


def _score(found: Verdict) -> float:
    return found.mean(found.use)
