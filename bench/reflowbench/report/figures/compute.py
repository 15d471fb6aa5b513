"""Quality against training compute, and where the time went."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from reflowbench.report.document import Figure
from reflowbench.report.estimates import Estimate
from reflowbench.report.figures.chart import Chart, Panel, Point, line
from reflowbench.report.figures.scales import set_ticks
from reflowbench.report.figures.sheet import Box, Sheet, fit, shorten, widest
from reflowbench.report.figures.style import INK, Look
from reflowbench.report.figures.sweeps import reference_levels
from reflowbench.report.labels import CLOCKS, REGIMES, name, score_at
from reflowbench.report.runs import PHASES, Case, Run

FRONT = "Pareto front"
ACROSS = 4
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


def time_by_phase(cases: Sequence[Case], methods: Iterable[str]) -> Figure | None:
    groups = [
        (case, device, runs)
        for case in cases
        for device in case.devices
        if (runs := [run for run in case.main_runs if _ran_on(run, device)])
    ]
    if not groups:
        return None
    timed = {run.method for _, _, runs in groups for run in runs}
    rows = [method for method in methods if method in timed]
    labels = [shorten(method, 60) for method in rows]
    box = Box(width=1.55, height=0.15 * len(rows) + 0.2, left=0.12, bottom=0.62)
    legend = {name(phase): Look(colour, "s") for phase, colour in PHASE_COLOURS.items()}
    indent = widest(labels) + 0.1
    sheet = Sheet(math.ceil(len(groups) / ACROSS), min(len(groups), ACROSS), box, legend, indent)
    for i, (case, device, runs) in enumerate(groups):
        ax = sheet.axes(*divmod(i, ACROSS))
        places, start = [rows.index(run.method) for run in runs], np.zeros(len(runs))
        for phase, colour in PHASE_COLOURS.items():
            end = start + [run.on_device(phase, device).mean for run in runs]
            ax.hlines(places, start, end, colour, linewidth=7.5)
            start = end
        totals = [run.on_device("seconds", device) for run in runs]
        ax.hlines(places, [t.low for t in totals], [t.high for t in totals], INK, linewidth=0.8)
        named = [] if i % ACROSS else labels
        set_ticks(ax.yaxis, range(len(named)), named)
        ax.yaxis.grid(False)
        ax.locator_params("x", nbins=3)
        ax.set(xlim=(0, None), ylim=(len(rows) - 0.4, -0.6))
        ax.set_xlabel(fit(f"seconds on {device}", box.width))
        ax.set_title(fit(case.title, 0.9 * box.width), fontsize=9)
    caption = (
        "Seconds per seed, without evaluation. Reflow's pairing is solving its teacher's flow, and "
        "“earlier rounds” is all that its teachers cost. The thin line is the total's interval."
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
