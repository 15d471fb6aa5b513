"""The charts of one case: its score against compute and against calls, and its columns."""

from collections.abc import Iterator

from reflowbench.core.terms import CHOSEN, CONVERGED, SAMPLING, SCORE
from reflowbench.report.columns import BULK, PERCENTS, Column
from reflowbench.report.figures.chart import PANELS_A_FIGURE, Chart, Panel
from reflowbench.report.figures.style import FLOOR, GAUSSIAN, INK, OTHERS, Look
from reflowbench.report.lead_changes import best_within, times
from reflowbench.report.selection import Shown, remarks
from reflowbench.report.words import count, file_stem
from reflowbench.verdicts.estimates import Estimate, estimate
from reflowbench.verdicts.rule import Verdict
from reflowbench.verdicts.runs import Case, Key, Run

BARS = "Bars are 95% intervals over seeds, where there are several."


def against_compute(case: Case, verdicts: list[Verdict], shown: Shown) -> Chart:
    def curve(run: Run, nfe: int) -> dict[float, Estimate]:
        bests = ((spent, best_within(run, nfe, spent)) for spent in times([run], nfe))
        return {spent: estimate(best.values()) for spent, best in bests if best}

    panels = [
        Panel(
            f"At {count(verdict.nfe, 'call')}",
            "compute, seconds",
            SCORE,
            {name: curve(run, verdict.nfe) for name, run in shown.items()},
            levels=_levels(case),
            xscale="measured",
            trifle=verdict.margins.get(SCORE, verdict.least_margin),
        )
        for verdict in verdicts
    ]
    caption = (
        "The best score so far on validation rows; lower is better. Compute is counted work, in "
        "seconds of a reference core. A method with a teacher pays for that first, and starts "
        f"late. The floor and the Gaussian are scored on held-out rows. {BARS}"
    )
    title = f"Score against compute on {case.title}"
    return Chart(f"compute_{file_stem(case)}", title, caption + remarks(case, shown), panels)


def against_nfe(case: Case, verdicts: list[Verdict], shown: Shown) -> Chart:
    trifle = min((v.margins.get(SCORE, v.least_margin) for v in verdicts), default=0)

    def panels(title: str, solver: str) -> Iterator[Panel]:
        scores: dict[str, dict[float, Estimate | None]] = {
            name: {**run.curve(SCORE, solver)} for name, run in shown.items()
        }
        end = 3 * max((nfe for line in scores.values() for nfe in line), default=1)
        for name, line in scores.items():
            if line and solver != CHOSEN:
                line[end] = shown[name].get(Key(SCORE, CONVERGED))
        x = "calls allowed" if solver == CHOSEN else "calls"
        yield Panel(title, x, SCORE, scores, levels=_levels(case), xnames={end: "∞"}, trifle=trifle)
        errors = {name: run.curve("solver_error", solver) for name, run in shown.items()}
        yield Panel(title, x, "solver error", errors)

    pairs = zip(panels("Chosen sampler", CHOSEN), panels("Euler", "euler"), strict=True)
    drawn = [panel for pair in pairs for panel in pair if panel.series]
    caption = "The score on held-out rows against calls of the network (NFE); lower is better."
    if any(panel.ylabel != SCORE for panel in drawn):
        caption += " The solver error is the distance from the flow's own converged end."
    caption += f" ∞ is the converged solve. A run with no velocity has no Euler steps. {BARS}"
    name, title = f"nfe_{file_stem(case)}", f"Quality against calls on {case.title}"
    return Chart(name, title, caption + remarks(case, shown), drawn, shares_y=True)


def column_by_column(case: Case, columns: list[Column]) -> Chart:
    def panel(column: Column) -> Panel:
        summaries = {count(nfe, "call"): summary for nfe, (_, summary) in column.sampled.items()}
        lines = {
            name: {
                float(p): Estimate(float(y)) for p, y in zip(PERCENTS[BULK], x[BULK], strict=True)
            }
            for name, x in (summaries | {"real rows": column.real}).items()
        }
        return Panel(column.name, "percentile", "", lines, xscale="linear", linear_y=True)

    worst_first = sorted(columns, key=lambda column: -max(map(column.miss, column.sampled)))
    caption = (
        "Quantiles in the data's own units, of real rows and of one seed of the verdict's run at "
        "each number of calls. The columns that differ most come first. Dates are seconds since "
        "1970, and columns of classes are left out."
    )
    if len(columns) > PANELS_A_FIGURE:
        caption += f" These are {PANELS_A_FIGURE}; the table has {len(columns)}."
    panels = list(map(panel, worst_first[:PANELS_A_FIGURE]))
    looks = {"real rows": Look(INK, dashes=(3, 1.5))}
    looks |= {count(nfe, "call"): look for nfe, look in zip(SAMPLING.values(), OTHERS, strict=True)}
    return Chart(f"columns_{file_stem(case)}", f"Columns of {case.title}", caption, panels, looks)


def _levels(case: Case) -> dict[str, Estimate | None]:
    return {FLOOR: case.shared(f"{SCORE}_floor"), GAUSSIAN: case.shared(f"{SCORE}_gaussian")}
