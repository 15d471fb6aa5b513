"""Line charts as data: rows of panels of finished estimates, and the one way they are drawn."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from matplotlib.axes import Axes

from reflowbench.report.document import Figure
from reflowbench.report.estimates import Estimate
from reflowbench.report.figures.scales import count_scale, fit_scale, set_ticks
from reflowbench.report.figures.sheet import Box, Sheet, fit, line_style
from reflowbench.report.figures.style import GREY, INK, Look
from reflowbench.report.labels import name

COLUMNS = 3
FLOOR, GAUSSIAN, NORMAL = "floor (real against real)", "fitted Gaussian", "√(2/d)"
GUIDES = {
    name("w2_squared"): Look(INK, dashes=(1, 1.5)),
    name("w2_squared_estimate"): Look(INK, dashes=(1, 4)),
    NORMAL: Look(INK, dashes=(1, 1.5)),
    FLOOR: Look(GREY, dashes=(1, 1)),
    GAUSSIAN: Look(GREY, dashes=(4, 1)),
}


class Point(NamedTuple):
    """`label` is its entry in the legend: a method, or the name of a guide."""

    label: str
    x: float
    y: Estimate


@dataclass(frozen=True)
class Panel:
    """Each line joins its points; each level is horizontal. `none` is an x that means no value."""

    title: str
    xlabel: str
    ylabel: str
    lines: list[list[Point]]
    levels: Mapping[str, Estimate | None] = field(default_factory=dict)
    xscale: Literal["counts", "rounds", "measured", "linear"] = "counts"
    none: float | None = None
    linear_y: bool = False

    @property
    def points(self) -> list[Point]:
        return [point for line in self.lines for point in line]

    @property
    def heights(self) -> dict[str, Estimate]:
        return {label: y for label, y in self.levels.items() if y and math.isfinite(y.mean)}


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    caption: str
    rows: list[list[Panel]]
    looks: Mapping[str, Look] = field(default_factory=dict)


def line(points: Iterable[tuple[str, float, Estimate | None]]) -> list[Point]:
    """The points that were measured, from left to right."""
    found = (Point(label, x, y) for label, x, y in points if y and math.isfinite(y.mean))
    return sorted(found, key=lambda point: point.x)


def draw(chart: Chart, method_looks: Mapping[str, Look]) -> Figure | None:
    """None if no panel has a point."""
    rows = [kept for row in chart.rows if (kept := [panel for panel in row if panel.points])]
    panels = [panel for row in rows for panel in row]
    if not panels:
        return None
    if len(panels) == len(rows):
        rows = [panels[start : start + COLUMNS] for start in range(0, len(panels), COLUMNS)]
    used = {point.label for panel in panels for point in panel.points}
    used.update(label for panel in panels for label in panel.heights)
    looks = {**method_looks, **chart.looks, **GUIDES}
    legend = {label: look for label, look in looks.items() if label in used}
    box = Box()
    sheet = Sheet(len(rows), max(map(len, rows)), box, legend)
    for i, row in enumerate(rows):
        one_title = len({panel.title for panel in row}) == 1
        for j, panel in enumerate(row):
            ax = sheet.axes(i, j)
            _draw_panel(ax, panel, legend)
            if not (one_title and j):
                room = 0.78 * box.width * (len(row) if one_title else 1)
                ax.set_title(fit(panel.title, room))
    return sheet.finish(chart.name, chart.title, chart.caption)


def _draw_panel(ax: Axes, panel: Panel, looks: Mapping[str, Look]) -> None:
    points = panel.points
    xs = [point.x for point in points]
    if panel.xscale == "counts":
        count_scale(ax, xs, panel.none)
    elif panel.xscale == "rounds":
        rounds = range(int(max(xs)) + 1)[:: int(max(xs)) // 8 + 1]
        set_ticks(ax.xaxis, rounds, [str(n) for n in rounds])
        ax.set_xlim(-0.2, max(xs) + 0.2)
    else:
        fit_scale(ax, "x", [Estimate(x) for x in xs], linear=panel.xscale == "linear")
    fit_scale(ax, "y", [*(point.y for point in points), *panel.heights.values()], panel.linear_y)

    for label, y in panel.heights.items():
        ax.axhline(y.mean, **line_style(looks[label], marker="", linewidth=0.9))
    for joined in filter(None, panel.lines):
        _draw_line(ax, joined, looks)
    # A bar that its marker would hide only makes the PDF larger.
    pixels = ax.transData.transform([(p.x, y) for p in points for y in (p.y.low, p.y.high)])
    lengths = pixels[1::2, 1] - pixels[::2, 1]
    bars = [point for point, length in zip(points, lengths, strict=True) if length > 3]
    ax.vlines(
        [point.x for point in bars],
        [point.y.low for point in bars],
        [point.y.high for point in bars],
        colors=[looks[point.label].colour for point in bars],
        linewidth=0.7,
    )
    ax.xaxis.grid(False)
    ax.tick_params(bottom=True, length=2.5, color="0.8")
    # Fixed places spare matplotlib from measuring every tick label.
    ax.set_xlabel(panel.xlabel)
    ax.xaxis.set_label_coords(0.5, -0.16)
    ax.set_ylabel(fit(panel.ylabel, 2.0, 1))
    ax.yaxis.set_label_coords(-0.25, 0.5)


def _draw_line(ax: Axes, points: Sequence[Point], looks: Mapping[str, Look]) -> None:
    xs, ys = [point.x for point in points], [point.y.mean for point in points]
    look = looks[points[len(points) // 2].label]
    if len(points) == 1 and not look.marker:
        ax.plot(xs, ys, **line_style(look, marker="_", markersize=9, markeredgewidth=1))
    elif len({point.label for point in points}) == 1:
        # On a long curve, a marker at each end is enough to tell the method.
        ax.plot(xs, ys, **line_style(look, markevery=[0, -1] if len(points) > 3 else None))
    else:
        ax.plot(xs, ys, **line_style(look, marker=""))
        for point in points:
            ax.plot(point.x, point.y.mean, **line_style(looks[point.label], zorder=3))
