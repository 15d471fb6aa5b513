"""The charts of one case: its score against compute and against NFE, and its columns."""

from collections import defaultdict

from reflowbench.report.columns import BULK, PERCENTS, Column
from reflowbench.report.figures.chart import PANELS_A_FIGURE, Chart, Panel, Points
from reflowbench.report.figures.style import FLOOR, GAUSSIAN, HUES, INK, Look
from reflowbench.report.labels import file_stem
from reflowbench.results import CONVERGED, OWN, SCORE
from reflowbench.verdicts.contest import Verdict
from reflowbench.verdicts.estimates import Estimate, estimate
from reflowbench.verdicts.progress import best_within, times
from reflowbench.verdicts.runs import Case, Key, Run
from reflowbench.verdicts.wording import STEPS

# The runs that a figure shows, each under its entry in the legend.
Featured = dict[str, Run]
MOST_SERIES = len(HUES)


def featured(case: Case, verdicts: list[Verdict]) -> Featured:
    """One run for each side: the one that stands for it at 4 steps, or else at another number."""
    found: Featured = {}
    for verdict in sorted(verdicts, key=lambda verdict: verdict.sampling != "4"):
        found = _standing(verdict) | found
    found = found or {run.method: run for run in case.main_runs}
    return dict(sorted(found.items(), key=lambda item: item[1].order)[:MOST_SERIES])


def standing_for(runs: Featured) -> str:
    """A sentence that names the method behind each entry of a legend."""
    named = [f"{side} is {run.method}" for side, run in runs.items() if side != run.method]
    return f" Here {'; '.join(named)}." if named else ""


def against_compute(case: Case, verdicts: list[Verdict]) -> Chart:
    panels = [
        compute_panel(verdict, f"Sampled in {STEPS[verdict.sampling]}") for verdict in verdicts
    ]
    caption = (
        "The best validation score so far of the run that stands for each approach. A method with "
        "a teacher starts late, since it pays for that first. The floor and the Gaussian are "
        "scored on held-out rows."
        if all(verdict.validated for verdict in verdicts)
        else "These results have no curves, so each point is the held-out score of one run."
    )
    title = f"Score against compute on {case.title}"
    return Chart(f"compute_{file_stem(case)}", title, f"{caption} Lower is better.", panels)


def compute_panel(verdict: Verdict, title: str) -> Panel:
    at, runs = verdict.sampling, _standing(verdict)
    lines: dict[str, dict[float, Estimate]] = defaultdict(dict)
    dots: dict[str, Points] = defaultdict(list)
    if verdict.validated:
        for side, run in runs.items():
            for seconds in times([run], at):
                if best := best_within(run, at, seconds):
                    lines[side][seconds] = estimate(best.values())
    else:
        for run, scores in verdict.scores.items():
            if verdict.side[run] in runs:
                dots[verdict.side[run]].append((run.seconds, estimate(scores.by_seed.values())))
    return Panel(title, "compute, seconds", SCORE, lines, dots, _levels(verdict.case), "measured")


def against_nfe(case: Case, runs: Featured) -> Chart:
    lines: dict[str, dict[float, Estimate | None]] = {
        side: {**run.curve(SCORE, "euler"), **run.curve(SCORE, OWN)} for side, run in runs.items()
    }
    end = 3 * max((nfe for line in lines.values() for nfe in line), default=1)
    for side, run in runs.items():
        lines[side][end] = run.get(Key(SCORE, CONVERGED))
    xlabel, levels = "calls of the network (NFE)", _levels(case)
    panel = Panel("", xlabel, SCORE, lines, levels=levels, xnames={end: "∞"})
    caption = (
        "The held-out score after so many Euler steps, or steps of a method's own sampler; ∞ is "
        f"the converged solve. Lower is better.{standing_for(runs)}"
    )
    return Chart(f"nfe_{file_stem(case)}", f"Score against steps on {case.title}", caption, [panel])


def column_by_column(case: Case, columns: list[Column]) -> Chart:
    def panel(column: Column) -> Panel:
        summaries = {STEPS[at]: summary for at, (_, summary) in column.sampled.items()}
        lines = {
            label: {
                float(p): Estimate(float(y)) for p, y in zip(PERCENTS[BULK], x[BULK], strict=True)
            }
            for label, x in (summaries | {"real rows": column.real}).items()
        }
        return Panel(column.name, "percentile", "", lines, xscale="linear", linear_y=True)

    worst_first = sorted(columns, key=lambda column: -max(map(column.miss, column.sampled)))
    caption = (
        "Quantiles in the data's own units, of real rows and of one seed of the method to use at "
        "each number of steps. The columns that differ most come first."
    )
    if len(columns) > PANELS_A_FIGURE:
        caption += f" These are {PANELS_A_FIGURE}; the table has {len(columns)}."
    panels = list(map(panel, worst_first[:PANELS_A_FIGURE]))
    looks = {"real rows": Look(INK, dashes=(3, 1.5))}
    looks |= dict(zip(STEPS.values(), map(Look, HUES[5:], "vPX"), strict=True))
    return Chart(f"columns_{file_stem(case)}", f"Columns of {case.title}", caption, panels, looks)


def _standing(verdict: Verdict) -> Featured:
    return {verdict.side[run]: run for run in verdict.ranking[:MOST_SERIES]}


def _levels(case: Case) -> dict[str, Estimate | None]:
    return {FLOOR: case.shared(f"{SCORE}_floor"), GAUSSIAN: case.shared(f"{SCORE}_gaussian")}
