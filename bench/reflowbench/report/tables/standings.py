"""The verdicts, their evidence, and the batch that matches a student."""

from collections.abc import Iterator, Sequence

from reflowbench.core.terms import CLASSIFIER
from reflowbench.report import wording
from reflowbench.report.document import Row, Table, table
from reflowbench.report.match import Match, match_title, which_budget
from reflowbench.report.tables.rows import about
from reflowbench.report.words import JUDGES, number
from reflowbench.verdicts.rule import Verdict
from reflowbench.verdicts.runs import Run


def verdict_table(verdicts: Sequence[Verdict]) -> Table | None:
    def row(verdict: Verdict) -> Row:
        run, nfe, case = verdict.use, verdict.nfe, verdict.case
        auc = None if case.is_course else run.chosen(CLASSIFIER, nfe)
        use: Row = {
            "use": verdict.case.name(run),
            "flags": ", ".join(run.warnings),
            "sampler": run.sampler(nfe),
            "calls made": run.calls(nfe),
            **{JUDGES[judge]: verdict.score(run, judge) for judge in verdict.margins},
            "AUC": auc.mean if auc else None,
        }
        said = wording.headline(verdict) + " (provisional)" * bool(wording.provisional(verdict))
        row = about(verdict.case)
        row["calls allowed"], row["verdict"] = nfe, said
        row |= {name: None if verdict.is_barred else value for name, value in use.items()}
        row["floor"] = case.level(case.judge, "floor") if case.is_course else case.floor
        row["equal"] = "compute" if verdict.case.budget else "steps"
        return row

    caption = (
        "The run to use, with its first seed's sampler and its mean marks on held-out data; lower "
        "is better. “Equal” says whether the methods' budgets were in compute or in training steps."
    )
    if any(verdict.case.is_course for verdict in verdicts):
        caption += " On a time course the marks are of the left-out times, and the floor is W1's."
    return table("verdict", "What to use", caption, map(row, verdicts))


def evidence_table(verdicts: Sequence[Verdict]) -> Table | None:
    caption = (
        "Every run that enters. “Behind” is its mean less that of the verdict's choice, paired "
        "by seed, with the standard error and the interval that has to exclude 0 for a win. One "
        "seed has neither. A difference within the margin is too small to matter."
    )
    rows = (row for verdict in verdicts if not verdict.is_barred for row in _evidence(verdict))
    return table("evidence", "The evidence for each answer", caption, rows)


def match_table(matches: list[Match]) -> Table | None:
    rows: Iterator[Row] = (
        about(match.case)
        | {
            "criterion": match.criterion,
            "flags": ", ".join(dict.fromkeys(match.run.warnings + match.student.warnings)),
            "batch": match.smallest(lambda gap: gap.mean <= 0),
            # With one seed the interval is NaN: any batch may match, and none surely does.
            "not clearly worse from": match.smallest(lambda gap: not gap.low > 0),
            "clearly as good from": match.smallest(lambda gap: gap.high <= 0),
            "coupling": match.run.method,
            "student": match.student.method,
            "coupling's seconds": match.run.seconds,
            "student's seconds": match.student.seconds,
        }
        for match in matches
    )
    caption = "Batch 1 is random pairing. Where no batch matches, the coupling is the largest."
    caption += which_budget(match.case for match in matches)
    return table("headline", match_title(matches), caption, rows)


def _evidence(verdict: Verdict) -> Iterator[Row]:
    use = verdict.use
    for run in sorted(verdict.runs, key=lambda run: (run is not use, verdict.score(run))):
        row = about(verdict.case) | {"method": None, "calls allowed": verdict.nfe}
        row |= about(verdict.case, run) | {"standing": _standing(verdict, run)}
        for judge, margin in verdict.margins.items():
            found, unit = verdict.lead(use, run, judge), JUDGES[judge]
            reach, bounded = found.reach(verdict.tail(use)), run is not use and found.seeds > 1
            ends = (number(found.mean + side * reach, 2) for side in (-1, 1))
            row |= {
                unit: verdict.score(run, judge),
                f"{unit} behind": None if run is use else found.mean,
                f"{unit} error": found.error if bounded else None,
                f"{unit} interval": " to ".join(ends) if bounded else None,
                f"{unit} margin": margin,
            }
        yield row | {"paired seeds": found.seeds}


def _standing(verdict: Verdict, run: Run) -> str:
    if run is verdict.use:
        return "use" if verdict.decided else "start with"
    if run in verdict.good:
        return "as good as any"
    beaten = any(verdict.beats(other, run) for other in [verdict.use, *verdict.good])
    return "clearly worse" if beaten else "not ruled out"
