"""Quality against training compute, and where the time went."""

import math
from collections.abc import Sequence

import numpy as np

from reflowbench.report.document import Figure
from reflowbench.report.estimates import Estimate
from reflowbench.report.figures.chart import Chart, Panel, Point, line
from reflowbench.report.figures.scales import set_ticks
from reflowbench.report.figures.sheet import CHARACTER, Box, Sheet, fit, shorten
from reflowbench.report.figures.style import INK, Look
from reflowbench.report.figures.sweeps import reference_levels
from reflowbench.report.labels import CLOCKS, REGIMES, name, score_at
from reflowbench.report.runs import PHASES, Case, Run

FRONT = "Pareto front"
PHASE_COLOURS = dict(zip(PHASES, ("#ddcc77", "#332288", "#b8bec7", "#882255"), strict=True))


def quality_against_compute(cases: Sequence[Case]) -> Chart:
    rows = [[_compute_panel(case, regime) for regime in REGIMES] for case in cases]
    caption = (
        "Every run, charged for its whole lineage; a line joins one method's training lengths. "
        "Down and to the left is better. The front is the best mean that each budget buys."
    )
    looks = {FRONT: Look("#b8bec7")}
    return Chart("compute", "Quality against training compute", caption, rows, looks)


def pareto_front(points: Sequence[Point]) -> list[Point]:
    """A staircase through the points that no cheaper point beats."""
    front: list[Point] = []
    for _, x, y in sorted(points, key=lambda point: (point.x, point.y.mean)):
        if not front or y.mean < front[-1].y.mean:
            front += [Point(FRONT, x, corner.y) for corner in front[-1:]]
            front.append(Point(FRONT, x, Estimate(y.mean)))
    return front


def time_by_phase(cases: Sequence[Case]) -> Figure | None:
    groups = [
        (case, device, [run for run in case.main_runs if _ran_on(run, device)])
        for case in cases
        for device in case.devices
    ]
    groups = [group for group in groups if group[2]]
    if not groups:
        return None
    labels = {run: shorten(run.method, 46) for _, _, runs in groups for run in runs}
    box = Box(
        width=2.1,
        height=0.15 * max(len(runs) for _, _, runs in groups) + 0.2,
        left=CHARACTER * max(map(len, labels.values())) + 0.15,
        right=0.25,
    )
    legend = {name(phase): Look(colour, "s") for phase, colour in PHASE_COLOURS.items()}
    sheet = Sheet(math.ceil(len(groups) / 2), min(len(groups), 2), box, legend)
    for i, (case, device, runs) in enumerate(groups):
        ax = sheet.axes(*divmod(i, 2))
        places, start = np.arange(len(runs)), np.zeros(len(runs))
        for phase, colour in PHASE_COLOURS.items():
            end = start + [run.on_device(phase, device).mean for run in runs]
            ax.hlines(places, start, end, colour, linewidth=7.5)
            start = end
        totals = [run.on_device("seconds", device) for run in runs]
        ax.hlines(places, [t.low for t in totals], [t.high for t in totals], INK, linewidth=0.8)
        set_ticks(ax.yaxis, places.tolist(), [labels[run] for run in runs])
        ax.yaxis.grid(False)
        ax.locator_params("x", nbins=4)
        ax.set(xlim=(0, None), ylim=(len(runs) - 0.4, -0.6))
        ax.set_xlabel(fit(f"seconds on {device}", box.width + 0.3, 1))
        ax.set_title(fit(case.title, 0.9 * box.width), fontweight="bold")
    caption = (
        "Seconds per seed over the whole lineage, without evaluation. The thin line is the "
        "interval of the total. Each device has a panel of its own."
    )
    return sheet.finish("time", "Where the time went", caption)


def _ran_on(run: Run, device: str) -> bool:
    return not run.is_reference and device in run.devices.values()


def _compute_panel(case: Case, regime: str) -> Panel:
    key = REGIMES[regime]
    lines = [
        line((method, case.cost(r), r.get(key)) for r in case.contenders if r.method == method)
        for method in dict.fromkeys(run.method for run in case.contenders)
    ]
    lines.insert(0, pareto_front([point for points in lines for point in points]))
    levels = reference_levels(case, key)
    return Panel(case.title, CLOCKS[case.clock], score_at(regime), lines, levels, "measured")
