"""Where the lead changes hands along the validation curves."""

import math

from reflowbench.verdicts.contest import Verdict
from reflowbench.verdicts.gaps import Scores, gap
from reflowbench.verdicts.progress import best_within, times

Field = dict[str, Scores]


def leads(verdict: Verdict) -> list[tuple[list[str], float]]:
    """The sides that share each lead, and the seconds at which it ends; [] if it never moves.

    A change counts if each of the two is, at some time on its side of the change, ahead of the
    other by more than the noise and the margin, or the later one has not started.
    """
    moments = times(list(verdict.scores), verdict.sampling)
    fields = {seconds: field for seconds in moments if (field := _field(verdict, seconds))}
    # In order of time, and found from the end backwards.
    holders: list[tuple[list[str], float]] = []
    for now, field in reversed(fields.items()):
        best = min(field, key=lambda side: field[side].mean)
        if holders and not _ahead(verdict, field, best, holders[0][0][0]):
            continue
        sharing, end = [best], math.inf
        while holders:
            (later, *_), end = holders[0]
            span = {seconds: f for seconds, f in fields.items() if now < seconds < end}
            if any(_ahead(verdict, f, later, best) for f in span.values()):
                # The earlier side leads for as long as its mean is the lower.
                end = next(seconds for seconds, f in span.items() if _lower(f, later, best))
                break
            sharing += holders.pop(0)[0]
        holders.insert(0, (list(dict.fromkeys(sharing)), end))
    return holders if len(holders) > 1 else []


def _field(verdict: Verdict, seconds: float) -> Field:
    """Each side's best run within `seconds`."""
    field: Field = {}
    for run in verdict.scores:
        if best := best_within(run, verdict.sampling, seconds):
            side, scores = verdict.side[run], Scores(best)
            field[side] = min(field.get(side, scores), scores, key=lambda found: found.mean)
    return field


def _lower(field: Field, side: str, other: str) -> bool:
    return side in field and (other not in field or field[side].mean < field[other].mean)


def _ahead(verdict: Verdict, field: Field, side: str, other: str) -> bool:
    if side not in field or other not in field:
        return side in field
    lead = gap(field[side], field[other], verdict.scale, field.values())
    return bool(lead and lead.mean > verdict.margin_at(field[side].mean) and lead.is_clear())
