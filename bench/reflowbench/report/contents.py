"""The report's table of contents: what is shown, in which order."""

from collections.abc import Sequence

from reflowbench.report import answer
from reflowbench.report.document import Block, Bullets, Document, Figure, Section, Text
from reflowbench.report.explorer import explore
from reflowbench.report.facts import gather_facts
from reflowbench.report.figures import chart, compute, curves, sweeps
from reflowbench.report.figures.concentration import concentration
from reflowbench.report.figures.headline import headline
from reflowbench.report.figures.pictures import pictures
from reflowbench.report.figures.sheet import theme
from reflowbench.report.figures.style import method_looks
from reflowbench.report.match import find_matches
from reflowbench.report.problems import find_problems, flag_meanings, progress
from reflowbench.report.protocol import protocol
from reflowbench.report.runs import Case, gather
from reflowbench.report.tables import accounts, diagnostics, flows, sampling
from reflowbench.report.tables.answer import evidence_table, match_table, verdict_table
from reflowbench.report.verdict import judge
from reflowbench.results import Results

READING = (
    "Throughout, ± and error bars are 95% t intervals of the mean over seeds; one seed has none. "
    "Bars may run off a logarithmic axis. Runs at other training lengths than the usual one "
    "appear only where compute is compared, and in the first table below."
)
NO_HEADLINE = (
    "The headline figure needs exact_ot and reflow(rounds=1) on one data set, at the same steps."
)


@theme()
def compose(results: Results) -> Document:
    manifest, cases, facts = results.manifest, gather(results), gather_facts(results)
    matches = [match for case in cases for match in find_matches(case)]
    looks = method_looks(cases)

    def draw(plan: chart.Chart) -> Figure | None:
        return chart.draw(plan, looks)

    sections: dict[str, list[Block | None]] = {
        "Verdict": _verdict(results, cases),
        "Headline": [headline(matches) or Text(NO_HEADLINE), match_table(matches)],
        "Published": [flows.published_table(manifest["study"], cases)],
        "Geometry": [
            Text(READING) if cases else None,
            flows.geometry_table(cases),
            flows.ideal_table(cases),
            draw(sweeps.against_batch(cases)),
            draw(sweeps.against_dimension(cases)),
            draw(sweeps.against_round(cases)),
        ],
        "Sampling": [
            sampling.score_table(cases),
            sampling.quality_table(cases),
            sampling.solver_table(cases),
            draw(curves.euler_curves(cases)),
            draw(curves.solver_curves(cases)),
        ],
        "Compute": [
            accounts.time_table(cases),
            draw(compute.quality_against_compute(cases)),
            compute.time_by_phase(cases, looks),
        ],
        "Diagnostics": [
            diagnostics.bound_table(cases),
            diagnostics.pair_table(cases),
            diagnostics.fit_table(cases),
            diagnostics.recorded_table(cases),
            diagnostics.concentration_table(facts),
            draw(concentration(facts)),
            draw(curves.variance_curves(cases)),
        ],
        "Pictures": [*pictures(results, cases, looks)],
        "Explorer": [explore()],
        "Protocol": [Text(protocol(manifest, cases), name="protocol")],
    }
    present = (Section(title, list(filter(None, blocks))) for title, blocks in sections.items())
    title = f"Reflow, minibatch OT or neither? Study: {manifest.get('name') or 'unnamed'}"
    return Document(title, [section for section in present if section.blocks])


def _verdict(results: Results, cases: Sequence[Case]) -> list[Block | None]:
    by_case = [verdicts for case in cases if (verdicts := judge(case))]
    verdicts = [verdict for of_case in by_case for verdict in of_case]
    notes = [
        f"{of_case[0].case.title}: {'; '.join(caveats)}."
        for of_case in by_case
        if (caveats := answer.caveats(of_case))
    ]
    problems = find_problems(results.manifest, cases)
    tally, meanings = answer.tally(verdicts), flag_meanings(problems)
    return [
        Bullets(tally) if tally else None,
        verdict_table(by_case) or Text(answer.NO_VERDICT),
        Text(progress(results, cases)),
        Bullets(notes) if notes else None,
        evidence_table(verdicts),
        accounts.problem_table(problems),
        Bullets(meanings) if meanings else None,
        Text(answer.RULE, name="verdict_rule"),
    ]
