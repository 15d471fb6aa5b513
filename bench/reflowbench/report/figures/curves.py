"""Each method's curves: against NFE, and against t."""

from collections.abc import Sequence

from reflowbench.ode import SCHEMES
from reflowbench.report.figures.chart import FLOOR, GAUSSIAN, Chart, Panel, Point, line
from reflowbench.report.labels import name
from reflowbench.report.runs import Case
from reflowbench.results import SCORE


def euler_curves(cases: Sequence[Case]) -> Chart:
    rows = [
        [_nfe_panel(case, metric, "euler") for metric in ("solver_error", SCORE, "w2")]
        for case in cases
    ]
    caption = (
        "NFE counts calls of the field. Solver error is the distance from the flow's own converged "
        f"end; {name(SCORE)} and W2 compare samples with held-out data, and cannot be read apart "
        "from their floor. W2 rewards shrunken samples, so it can fall below its floor."
    )
    return Chart("nfe", "Error and quality against Euler steps", caption, rows)


def solver_curves(cases: Sequence[Case]) -> Chart:
    solvers = [solver for solver in SCHEMES if solver != "euler"]
    rows = [[_nfe_panel(case, "solver_error", solver) for solver in solvers] for case in cases]
    caption = (
        "Solver error at equal numbers of field calls. A coupling moves a curve up or down, and "
        "the solver's order sets its final slope."
    )
    return Chart("solvers", "Higher-order solvers", caption, rows)


def variance_curves(cases: Sequence[Case]) -> Chart:
    metric = "target_variance_at"
    rows = [
        [Panel(case.title, "t", "target variance at t", _curves(case, metric), xscale="linear")]
        for case in cases
    ]
    caption = (
        "The variance of the regression target that no network can remove, at each time. V is the "
        "area under the curve."
    )
    return Chart("variance_over_t", "Target variance over time", caption, rows)


def _curves(case: Case, metric: str, solver: str = "") -> list[list[Point]]:
    return [
        line((run.method, x, y) for x, y in run.curve(metric, solver).items())
        for run in case.main_runs
    ]


def _nfe_panel(case: Case, metric: str, solver: str) -> Panel:
    levels = {
        FLOOR: case.shared(f"{metric}_floor"),
        GAUSSIAN: case.shared(f"{metric}_gaussian"),
    }
    return Panel(case.title, f"NFE, {solver}", name(metric), _curves(case, metric, solver), levels)
