"""The verdicts, their evidence, and the headline's numbers."""

from collections.abc import Iterator, Sequence

from reflowbench.report.answer import duel, standing
from reflowbench.report.document import Table, table
from reflowbench.report.labels import REGIMES, name
from reflowbench.report.match import Match
from reflowbench.report.tables.rows import Row, about
from reflowbench.report.verdict import Verdict
from reflowbench.results import SCORE


def verdict_table(by_case: Sequence[Sequence[Verdict]]) -> Table | None:
    rows = (
        about(verdicts[0].case)
        | {"budget": verdicts[0].case.amount(verdicts[0].budget.limit)}
        | dict.fromkeys(REGIMES)
        | {verdict.regime: _summary(verdict) for verdict in verdicts}
        for verdicts in by_case
    )
    caption = (
        "“Undecided” names the families that the seeds cannot rule out, the leader first. Square "
        f"brackets hold training compute, and leads are in {name(SCORE)}."
    )
    return table("verdict", "Best at equal training compute", caption, rows, prominent=True)


def evidence_table(verdicts: Sequence[Verdict]) -> Table | None:
    caption = (
        f"The leader has the lowest mean {name(SCORE)}. The rival is the best run of another "
        "family, or the best that is not ruled out. The gap is rival minus leader, with the "
        "verdict's widened interval."
    )
    return table("evidence", "The leader and its closest rival", caption, _evidence(verdicts))


def match_table(matches: Sequence[Match]) -> Table | None:
    rows = (
        about(match.case)
        | {
            "criterion": match.criterion,
            "OT batch": match.describe(match.batch),
            "not clearly worse from": match.describe(match.possibly),
            "clearly as good from": match.describe(match.surely),
            "OT run": match.run.method,
            "reflow run": match.reflow.method,
            "steps": match.reflow.steps,
            "OT cost": match.run.get(match.case.clock),
            "reflow cost": match.reflow.get(match.case.clock),
            "cost in": name(match.case.clock),
            "flags": ", ".join(dict.fromkeys(match.run.warnings + match.reflow.warnings)),
        }
        for match in matches
    )
    caption = (
        "Where no batch matches, the OT run and its cost are those of the largest batch tried."
    )
    return table("headline", "The OT batch that matches one round of reflow", caption, rows)


def _summary(verdict: Verdict) -> str:
    return f"{standing(verdict)}: {duel(verdict)}" if verdict.winner else standing(verdict)


def _evidence(verdicts: Sequence[Verdict]) -> Iterator[Row]:
    for verdict in verdicts:
        case, row = verdict.case, about(verdict.case) | {"sampled in": verdict.regime}
        for role, run in (("leader", verdict.leader), ("rival", verdict.rival)):
            if run:
                row[role] = run.method
                row[f"{role}'s steps"] = run.steps
                row[f"{role}'s compute"] = case.amount(case.cost(run))
                row[f"{role}'s {name(SCORE)}"] = run.get(REGIMES[verdict.regime])
        gap = verdict.gaps[verdict.rival] if verdict.rival else None
        yield row | {"gap": gap, "paired seeds": gap.seeds if gap else None}
