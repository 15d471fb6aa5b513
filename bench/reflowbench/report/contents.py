"""The report's table of contents: what is shown, in which order."""

from collections.abc import Iterable
from pathlib import Path

from reflowbench.report.answer import answer, tally, terms
from reflowbench.report.columns import compare_columns
from reflowbench.report.document import Answers, Block, Document, Section, Terms, Text
from reflowbench.report.explorer import explore
from reflowbench.report.figures import chart, overview, pictures, sweeps, views
from reflowbench.report.figures.sheet import theme
from reflowbench.report.figures.style import approach_looks
from reflowbench.report.labels import file_stem
from reflowbench.report.match import find_matches
from reflowbench.report.problems import find_problems, progress
from reflowbench.report.protocol import protocol, verdict_rule
from reflowbench.report.tables import diagnostics, flows, sampling, standings
from reflowbench.results.format import Results
from reflowbench.verdicts.contest import judge
from reflowbench.verdicts.wording import Origin

READING = (
    "Throughout, ± and error bars are 95% t intervals of the mean over seeds; one seed has none. "
    "Bold marks the lowest mean of the methods that compete, which need not be a clear lead."
)


@theme()
def compose(results: Results, folder: str | Path) -> Document:
    manifest, judged = results.manifest, judge(results)
    cases, verdicts = list(judged), [verdict for found in judged.values() for verdict in found]
    answers = [answer(case, judged[case], Origin(folder, manifest)) for case in cases]
    featured = {case: views.featured(case, judged[case]) for case in cases}
    columns = {case: compare_columns(results, case, judged[case]) for case in cases}
    matches = [match for case in cases for match in find_matches(case)]
    looks, several = approach_looks(cases), len(cases) > 1

    def draw(*charts: chart.Chart) -> list[Block]:
        return [figure for plan in charts for figure in chart.draw(plan, looks)]

    # These tables are exported whole, and shown case by case.
    scores = sampling.score_table(cases)
    by_case = [
        scores,
        sampling.between_table(cases),
        standings.evidence_table(verdicts),
        sampling.column_table(columns),
    ]
    first = [
        Terms(terms(manifest, judged)),
        Answers(answers, brief=several) if cases else Text("No verdict: no cell has finished."),
        Text(" ".join([*tally(judged), progress(results, cases)])),
        diagnostics.problem_table(find_problems(manifest, cases)),
    ]
    sections = [_section("Verdict" if verdicts else "Summary", "verdict", first)]
    for case, said in zip(cases, answers, strict=True):
        view = [
            Answers([said]) if several else None,
            *draw(views.against_compute(case, judged[case], featured[case])),
            *draw(views.against_nfe(case, judged[case], featured[case])),
            *pictures.pictures(results, case, featured[case], looks),
            *draw(views.column_by_column(case, columns[case])),
            *(table.of(case.title, unfolded=table is scores) for table in by_case if table),
        ]
        sections.append(_section(case.title, f"case-{file_stem(case)}", view, is_case=True))

    grid = overview.verdict_grid(judged, looks)
    rest: dict[str, list[Block | None]] = {
        "Sweeps": [
            grid if several else None,
            overview.matching_batches(matches),
            standings.match_table(matches),
            *draw(sweeps.against_batch(cases), sweeps.against_round(cases)),
            *draw(sweeps.against_dimension(cases), sweeps.concentration(results.datasets)),
            diagnostics.concentration_table(results.datasets),
        ],
        "Measurements": [
            Text(READING) if cases else None,
            flows.published_table(manifest["study"], cases),
            flows.geometry_table(cases),
            flows.ideal_table(cases),
            sampling.quality_table(cases),
            sampling.solver_table(cases),
            diagnostics.time_table(cases),
            *diagnostics.diagnostic_tables(cases),
            *draw(*sweeps.curves(featured)),
        ],
        "Explorer": [explore()],
        "Protocol": [
            Text(protocol(manifest, cases), name="protocol"),
            Text(verdict_rule(verdicts), name="verdict_rule") if verdicts else None,
            Terms(
                {r.method: text for c in cases for r in c.runs if (text := r.about.get("summary"))}
            ),
        ],
    }
    sections += [_section(title, title.lower(), blocks) for title, blocks in rest.items()]
    exports = [standings.verdict_table(verdicts), *by_case, None if several else grid]
    question = "Reflow, minibatch OT or neither?" if verdicts else "Measurements."
    title = question + (f" Study: {manifest['name']}" if manifest.get("name") else "")
    return Document(title, [s for s in sections if s.blocks], list(filter(None, exports)))


def _section(
    title: str, anchor: str, blocks: Iterable[Block | None], is_case: bool = False
) -> Section:
    return Section(title, anchor, list(filter(None, blocks)), is_case)
