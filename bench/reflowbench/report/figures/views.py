"""The charts of one case: its score against compute and against NFE, and its columns."""

from collections import defaultdict

from reflowbench.core.terms import CONVERGED, INDEPENDENT, OWN, SCORE
from reflowbench.report.columns import BULK, PERCENTS, Column
from reflowbench.report.figures.chart import PANELS_A_FIGURE, Chart, Panel, Points
from reflowbench.report.figures.style import FLOOR, GAUSSIAN, HUES, INK, Look
from reflowbench.report.labels import file_stem
from reflowbench.verdicts.contest import Verdict
from reflowbench.verdicts.estimates import Estimate, estimate
from reflowbench.verdicts.progress import best_within, times
from reflowbench.verdicts.runs import Case, Key, Run
from reflowbench.verdicts.wording import STEPS

# The runs that a figure shows, each under its entry in the legend.
Featured = dict[str, Run]
MOST_SERIES = 6


def featured(case: Case, verdicts: list[Verdict]) -> Featured:
    """One run for each side: the one that stands for it at 4 steps, or else at another number.

    Of too many sides, those stay that rank highest at any number of steps, and the simplest.
    """
    found: Featured = {}
    for verdict in sorted(verdicts, key=lambda verdict: verdict.sampling != "4"):
        found = _standing(verdict) | found
    found = found or {run.method: run for run in case.main_runs}
    rank = dict.fromkeys(found, MOST_SERIES)
    for place, side in (each for verdict in verdicts for each in enumerate(_standing(verdict))):
        rank[side] = min(rank[side], place)
    sides = sorted(found, key=lambda side: (found[side].approach != INDEPENDENT, rank[side]))
    return {side: found[side] for side in sorted(sides[:MOST_SERIES], key=lambda s: found[s].order)}


def label(run: Run) -> str:
    return run.method + " (flagged)" * bool(run.flags)


def against_compute(case: Case, verdicts: list[Verdict], sides: Featured) -> Chart:
    caption = (
        "The best validation score so far of the run that stands for each approach. A method with "
        "a teacher starts late, since it pays for that first. The floor and the Gaussian are "
        "scored on held-out rows."
        if all(verdict.validated for verdict in verdicts)
        else "These results have no curves, so each point is the held-out score of one run."
    )
    panels = [_compute_panel(verdict, sides) for verdict in verdicts]
    title = f"Score against compute on {case.title}"
    return Chart(f"compute_{file_stem(case)}", title, f"{caption} Lower is better.", panels)


def against_nfe(case: Case, verdicts: list[Verdict], runs: Featured) -> Chart:
    lines: dict[str, dict[float, Estimate | None]] = {
        side: {**run.curve(SCORE, "euler"), **run.curve(SCORE, OWN)} for side, run in runs.items()
    }
    end = 3 * max((nfe for line in lines.values() for nfe in line), default=1)
    for side, run in runs.items():
        lines[side][end] = run.get(Key(SCORE, CONVERGED))
    x, trifle = "steps (calls of the network, NFE)", min((v.margin for v in verdicts), default=0)
    panel = Panel(case.title, x, SCORE, lines, {}, _levels(case), xnames={end: "∞"}, trifle=trifle)
    named = [f"{s} is {label(run)}" for s, run in runs.items() if s != label(run)]
    caption = (
        "The held-out score after so many Euler steps, or steps of a method's own sampler; ∞ is "
        "the converged solve. Lower is better."
    ) + f" Here {'; '.join(named)}." * bool(named)
    return Chart(f"nfe_{file_stem(case)}", f"Score against steps on {case.title}", caption, [panel])


def column_by_column(case: Case, columns: list[Column]) -> Chart:
    def panel(column: Column) -> Panel:
        summaries = {STEPS[at]: summary for at, (_, summary) in column.sampled.items()}
        lines = {
            name: {
                float(p): Estimate(float(y)) for p, y in zip(PERCENTS[BULK], x[BULK], strict=True)
            }
            for name, x in (summaries | {"real rows": column.real}).items()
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


def _compute_panel(verdict: Verdict, sides: Featured) -> Panel:
    at, case = verdict.sampling, verdict.case
    lines: dict[str, dict[float, Estimate]] = defaultdict(dict)
    dots: dict[str, Points] = defaultdict(list)
    for run, side in verdict.side.items():
        if side in sides and not verdict.validated and (score := run.score(at)):
            dots[side].append((run.seconds, score))
        elif side in sides and run is _standing(verdict)[side]:
            bests = ((seconds, best_within(run, at, seconds)) for seconds in times([run], at))
            lines[side] = {seconds: estimate(best.values()) for seconds, best in bests if best}
    labels = f"Sampled in {STEPS[at]}", "compute, seconds", SCORE
    return Panel(*labels, lines, dots, _levels(case), "measured", trifle=verdict.margin)


def _standing(verdict: Verdict) -> Featured:
    """Best first. A side that is flagged whole is still drawn."""
    runs = sorted([*verdict.ranking, *verdict.absent], key=verdict.mean)
    return {verdict.side[run]: run for run in runs}


def _levels(case: Case) -> dict[str, Estimate | None]:
    return {FLOOR: case.shared(f"{SCORE}_floor"), GAUSSIAN: case.shared(f"{SCORE}_gaussian")}
