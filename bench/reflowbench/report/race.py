"""What a race adds to its verdicts: whether they are holding, and what was not tried."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from pydantic import TypeAdapter

from reflowbench.report.words import calls, listed
from reflowbench.verdicts.trends import Heat, Trend, trends

Manifest = dict[str, Any]
_HEATS = TypeAdapter(list[Heat])


def trend_at(nfe: int, manifest: Manifest) -> Trend | None:
    return next((trend for trend in trends(_heats(manifest)) if trend.nfe == nfe), None)


def course_of(nfe: int, manifest: Manifest) -> str:
    """One sentence on the run to use, or "" if there was no race or only one rung."""
    if not (trend := trend_at(nfe, manifest)):
        return ""
    held = f"It has held since {trend.since:,} steps" if trend.held else "It is new on this rung"
    if trend.gaining:
        return f"{held}, but {listed(trend.gaining[:2])} may overtake it with more compute."
    if trend.needs_calls:
        return f"{held}, but it is short of calls, so with more compute a student may overtake it."
    return f"{held}, and no rival is gaining." + " It is likely to last." * trend.lasts


def notes(manifest: Manifest) -> Iterator[str]:
    if not (race := manifest.get("race")) or not race["rungs"]:
        return
    rungs, found = race["rungs"], trends(_heats(manifest))
    top = rungs[-1]["steps"]
    if len(rungs) == 1:
        yield f"One rung of {top:,} steps cannot show whether the answers will last."
    elif improving := [trend.nfe for trend in found if trend.improving]:
        yield f"Still improving at {calls(improving)}: a larger --budget goes on from here."
    gaining: dict[str, list[int]] = defaultdict(list)
    for trend in found:
        for rival in trend.gaining[:1]:
            gaining[rival].append(trend.nfe)
    if gaining:
        yield f"Gaining: {'; '.join(f'{rival} at {calls(at)}' for rival, at in gaining.items())}."
    if second := _heats(manifest, "second_heats"):
        use = {heat.nfe: heat.use for heat in _heats(manifest) if heat.steps == top}
        changed = [
            f"{heat.use} at {calls([heat.nfe])}"
            for heat in second
            if not heat.is_good(use.get(heat.nfe, heat.use))
        ]
        result = f"it prefers {listed(changed)}" if changed else "every answer survived"
        yield f"With {race['second_network']} at {second[0].steps:,} steps, {result}."
    last = {method: rung["steps"] for rung in rungs for method in rung["methods"]}
    dropped: dict[int, list[str]] = defaultdict(list)
    for method, steps in last.items():
        dropped[steps] += [method] * (steps < top)
    said = [f"Dropped after {steps:,} steps: {listed(m)}." for steps, m in dropped.items() if m]
    if untried := [method for method in race["entrants"] if method not in last]:
        said.append(f"Not tried, for lack of time: {listed(untried)}.")
    yield from [" ".join(said)] * bool(said)


def _heats(manifest: Manifest, kind: str = "heats") -> list[Heat]:
    return _HEATS.validate_python(manifest.get("race", {}).get(kind, []))
