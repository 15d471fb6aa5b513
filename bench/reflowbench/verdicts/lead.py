"""Where the lead changes hands along the validation curves."""

from reflowbench.verdicts.contest import Verdict
from reflowbench.verdicts.gaps import Scores, gap
from reflowbench.verdicts.progress import best_within, times

Field = dict[str, Scores]


def leads(verdict: Verdict) -> list[tuple[str, float]]:
    """Each side that holds the lead, with the seconds from which it does; [] if it never moves.

    A change counts if each of the two is, at some time on its side of the change, ahead of the
    other by more than the noise and the margin, or the later one has not started.
    """
    fields = {
        seconds: field
        for seconds in times(list(verdict.scores), verdict.sampling)
        if (field := _field(verdict, seconds))
    }
    moments = list(fields)
    # From the end backwards: (side, the last moment of its lead).
    holders: list[tuple[str, int]] = []
    for index, field in reversed(list(enumerate(fields.values()))):
        best = min(field, key=lambda side: field[side].mean)
        if holders and not _ahead(verdict, field, best, holders[-1][0]):
            continue
        last = index
        while holders:
            later, last = holders[-1]
            span = [fields[seconds] for seconds in moments[index + 1 : last + 1]]
            if later != best and any(_ahead(verdict, f, later, best) for f in span):
                # The earlier side leads for as long as its mean is the lower.
                last = index + next(i for i, f in enumerate(span) if _lower(f, later, best))
                break
            holders.pop()
        holders.append((best, last))
    sides, lasts = zip(*reversed(holders), strict=True) if holders else ((), ())
    starts = [0.0, *(moments[last + 1] for last in lasts[:-1])]
    return list(zip(sides, starts, strict=True)) if len(sides) > 1 else []


def _field(verdict: Verdict, seconds: float) -> Field:
    """Each side's best run within `seconds`."""
    field: Field = {}
    for run, side in verdict.side.items():
        if best := best_within(run, verdict.sampling, seconds):
            scores = Scores(best)
            field[side] = min(field.get(side, scores), scores, key=lambda found: found.mean)
    return field


def _lower(field: Field, side: str, other: str) -> bool:
    return side in field and (other not in field or field[side].mean < field[other].mean)


def _ahead(verdict: Verdict, field: Field, side: str, other: str) -> bool:
    if side not in field or other not in field:
        return side in field
    lead = gap(field[side], field[other], verdict.scale, field.values())
    return bool(lead and lead.mean > verdict.margin_at(field[side].mean) and lead.is_clear())
