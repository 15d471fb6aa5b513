"""Runs as validation curves, and where the lead changes hands along them."""

import math
from collections.abc import Iterable

from reflowbench.report.words import seconds
from reflowbench.verdicts.estimates import ALPHA
from reflowbench.verdicts.gaps import Marks, lead
from reflowbench.verdicts.rule import Verdict, margin_at
from reflowbench.verdicts.runs import Run

# Snapshots of different runs lie at about the same seconds, and at least √2 from the next.
SAME_TIME = 1.18
Field = dict[str, Marks]


def best_within(run: Run, nfe: int, spent: float) -> dict[int, float]:
    """By seed. It is empty until every seed has a snapshot with a finite score."""
    best = {
        seed: min(
            (s.score for s in shots if s.seconds <= spent * SAME_TIME and s.score < math.inf),
            default=math.inf,
        )
        for seed, shots in run.snapshots.get(nfe, {}).items()
    }
    return {} if math.inf in best.values() else best


def times(runs: Iterable[Run], nfe: int) -> list[float]:
    """When snapshots were taken, with those at about the same time counted once."""
    seeds = (shots for run in runs for shots in run.snapshots.get(nfe, {}).values())
    distinct: list[float] = []
    for spent in sorted({shot.seconds for shots in seeds for shot in shots}, reverse=True):
        if spent > 0 and (not distinct or spent * SAME_TIME < distinct[-1]):
            distinct.append(spent)
    return distinct[::-1]


def lead_changes(verdict: Verdict) -> str:
    """As in “a below 8 s, b above”. Each must at some time clearly beat the other."""
    if verdict.case.is_course:
        # Validation rows are of the measured times, and say little about those between.
        return ""
    fields = {t: f for t in times(verdict.runs, verdict.nfe) if (f := _field(verdict, t))}

    def beats(field: Field, side: str, other: str) -> bool:
        if side not in field or other not in field:
            return side in field
        margin = margin_at(field[side].mean, verdict.case, verdict.least_margin)
        return lead(field[side], field[other]).exceeds(margin, ALPHA / 2)

    holder, since, earlier = "", 0.0, []
    for now, field in fields.items():
        best = min(field, key=lambda side: field[side].mean)
        if not beats(field, best, holder):
            continue
        if held := [t for t, f in fields.items() if since <= t < now and beats(f, holder, best)]:
            later = ((t, f) for t, f in fields.items() if t > held[-1] and best in f)
            since = next(t for t, f in later if f[best].mean < f[holder].mean)
            earlier.append(f"{holder} below {seconds(since)}")
        holder = best
    return ", ".join([*earlier, f"{holder} above"]) if earlier else ""


def _field(verdict: Verdict, spent: float) -> Field:
    """Each side's best run within so many seconds."""
    field: Field = {}
    for run, side in verdict.side.items():
        if best := best_within(run, verdict.nfe, spent):
            field[side] = min(field.get(side, Marks(best)), Marks(best), key=lambda m: m.mean)
    return field
