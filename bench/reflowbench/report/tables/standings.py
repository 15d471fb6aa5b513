"""The verdicts, their evidence, and the batch that matches reflow."""

from collections.abc import Iterator, Sequence

from reflowbench.report.document import Row, Table, table
from reflowbench.report.match import Match
from reflowbench.report.tables.rows import about
from reflowbench.verdicts import wording
from reflowbench.verdicts.contest import Verdict
from reflowbench.verdicts.estimates import number


def verdict_table(verdicts: Sequence[Verdict]) -> Table | None:
    rows: Iterator[Row] = (
        about(v.case)
        | {
            "sampled in": wording.STEPS[v.sampling],
            "verdict": wording.headline(v) + " (provisional)" * bool(wording.provisional(v)),
            "use": v.case.name(v.use),
            "flags": ", ".join(v.use.warnings),
            "score": v.mean(v.use),
            "floor": v.case.floor,
        }
        for v in verdicts
    )
    caption = "The score is that of the method to use, on held-out data; lower is better."
    if any(verdict.case.budget is None for verdict in verdicts):
        caption += " The methods had equal training steps, and not equal compute."
    return table("verdict", "What to use", caption, rows)


def evidence_table(verdicts: Sequence[Verdict]) -> Table | None:
    caption = (
        "The run that stands for each approach, chosen by its validation score. “Behind” is its "
        "held-out score minus the leader's, with the verdict's interval. A difference within the "
        "margin is too small to matter."
    )
    rows = (row for verdict in verdicts for row in _evidence(verdict))
    return table("evidence", "The evidence for the verdict", caption, rows)


def match_table(matches: Sequence[Match]) -> Table | None:
    rows: Iterator[Row] = (
        about(match.case)
        | {
            "criterion": match.criterion,
            "flags": ", ".join(dict.fromkeys(match.run.warnings + match.reflow.warnings)),
            "OT batch": match.smallest(lambda gap: gap.mean <= 0),
            # With one seed the interval is NaN: any batch may match, and none surely does.
            "not clearly worse from": match.smallest(lambda gap: not gap.low > 0),
            "clearly as good from": match.smallest(lambda gap: gap.high <= 0),
            "OT run": match.run.method,
            "reflow run": match.reflow.method,
            "steps": match.reflow.steps,
            "OT cost": match.run.seconds,
            "reflow cost": match.reflow.seconds,
        }
        for match in matches
    )
    caption = "Costs are in seconds. Where no batch matches, the OT run is the largest tried."
    return table("headline", "The OT batch that matches one round of reflow", caption, rows)


def _evidence(verdict: Verdict) -> Iterator[Row]:
    left_out = dict.fromkeys(verdict.challengers + verdict.absent, "left out for flags")
    for run, standing in {**verdict.standings, **left_out}.items():
        gap = verdict.gaps.get(run)
        ends = gap.interval(verdict.tail) if gap and gap.seeds > 1 else ()
        yield (
            about(verdict.case)
            | {"method": None, "sampled in": wording.STEPS[verdict.sampling]}
            | about(verdict.case, run)
            | {
                "standing": str(standing),
                "validation": run.validation(verdict.sampling),
                "score": verdict.mean(run),
                "behind": gap.mean if gap else None,
                "interval": " to ".join(number(end, 2) for end in ends),
                "margin": verdict.margin,
                "paired seeds": gap.seeds if gap else None,
            }
        )
