"""The report's table of contents: what is shown, in which order."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from reflowbench.report.answer import answer, terms
from reflowbench.report.columns import compare_columns
from reflowbench.report.document import Block, Document, Grid, Section, Terms, Text
from reflowbench.report.explorer import explore
from reflowbench.report.figures import chart, course, overview, pictures, sweeps, views
from reflowbench.report.figures.sheet import theme
from reflowbench.report.figures.style import run_looks
from reflowbench.report.match import find_matches
from reflowbench.report.problems import find_problems, progress
from reflowbench.report.protocol import protocol, verdict_rule
from reflowbench.report.selection import featured, names_asked
from reflowbench.report.tables import diagnostics, flows, sampling, standings
from reflowbench.report.tables.course import prediction_table
from reflowbench.report.wording import Origin
from reflowbench.results.format import Results
from reflowbench.verdicts.rule import judge

READING = (
    "Unless a caption says otherwise, ± and error bars are 95% t intervals of the mean over seeds; "
    "one seed has none. Bold marks the lowest mean on its case, which need not be a clear lead."
)


@theme()
def compose(results: Results, folder: str | Path, methods: Sequence[str] = ()) -> Document:
    manifest, judged = results.manifest, judge(results)
    cases, verdicts = list(judged), [verdict for found in judged.values() for verdict in found]
    answers = [answer(case, judged[case], Origin(folder, manifest)) for case in cases]
    names = names_asked(methods, cases)
    shown = {case: featured(case, judged[case], names) for case in cases}
    columns = {case: compare_columns(results, case, judged[case]) for case in cases}
    # Sweeps need every batch and round, so they keep the runs that were not asked for.
    matches = [match for case in cases for match in find_matches(case)]
    looks = run_looks(cases, shown.values())

    def draw(*charts: chart.Chart) -> list[Block]:
        return [figure for plan in charts for figure in chart.draw(plan, looks)]

    # These tables are exported whole, and shown case by case.
    by_case = [
        standings.evidence_table(verdicts),
        predictions := prediction_table(cases),
        scores := sampling.score_table(judged),
        sampling.classifier_table(cases),
        sampling.sampler_table(cases),
        sampling.between_table(cases),
        sampling.column_table(columns),
        diagnostics.reading_table(cases),
    ]
    grids = list(overview.verdict_grids(judged, names))
    first = [
        Grid(answers, [figure.name for figure in grids]) if verdicts else None,
        Terms(terms(judged)) if verdicts else None,
        flows.published_table(manifest["study"], cases),
        Text(progress(results, cases)),
        diagnostics.problem_table(find_problems(manifest, cases)),
    ]
    sections = [_section("Answers" if verdicts else "Summary", "verdict", first)]
    for case, said in zip(cases, answers, strict=True):
        main = predictions if case.is_course else scores
        view = [
            said,
            *course.paths_over_cells(results, case, shown[case]),
            *draw(course.predictions(case, shown[case])),
            *(table.of(case.title, unfolded=table is main) for table in by_case if table),
            *draw(views.against_nfe(case, judged[case], shown[case])),
            *draw(views.against_compute(case, judged[case], shown[case])),
            *pictures.pictures(results, case, shown[case], looks),
            *draw(views.column_by_column(case, columns[case])),
        ]
        sections.append(_section(case.title, said.anchor, view, is_case=True))

    summaries = {r.family: text for c in cases for r in c.runs if (text := r.about.get("summary"))}
    rest: dict[str, list[Block | None]] = {
        "Sweeps": [
            overview.matching_batches(matches),
            standings.match_table(matches),
            *draw(sweeps.against_batch(cases), sweeps.against_round(cases)),
            *draw(sweeps.against_dimension(cases, names), sweeps.concentration(results.datasets)),
            diagnostics.concentration_table(results.datasets),
        ],
        "Measurements": [
            Text(READING) if cases else None,
            flows.geometry_table(cases),
            flows.ideal_table(cases),
            sampling.quality_table(cases),
            sampling.solver_table(cases),
            diagnostics.time_table(cases),
            *diagnostics.diagnostic_tables(cases),
            *draw(*sweeps.curves(shown)),
        ],
        "Explorer": [explore()],
        "Protocol": [
            Text(verdict_rule(verdicts), name="verdict_rule") if verdicts else None,
            Text(protocol(manifest, cases), name="protocol"),
            Terms(summaries),
        ],
    }
    sections += [_section(title, title.lower(), blocks) for title, blocks in rest.items()]
    exports = [standings.verdict_table(verdicts), *by_case, *grids]
    title = "What to train, and how to sample it" if verdicts else "Measurements"
    title += f": {manifest['name']}" if manifest.get("name") else ""
    return Document(title, [s for s in sections if s.blocks], list(filter(None, exports)))


def _section(
    title: str, anchor: str, blocks: Iterable[Block | None], is_case: bool = False
) -> Section:
    return Section(title, anchor, list(filter(None, blocks)), is_case)
