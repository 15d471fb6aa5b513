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

COLUMNS = 3
GUIDES = (Look(INK, dashes=(1, 1.5)), Look(GREY, dashes=(1, 1.5)), Look(GREY, dashes=(3, 1)))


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
    xscale: Literal["counts", "rounds", "measured"] = "counts"
    none: float | None = None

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
    legend = _legend(panels, {**method_looks, **chart.looks})
    box = Box()
    sheet = Sheet(len(rows), max(map(len, rows)), box, legend)
    for i, row in enumerate(rows):
        one_title = len({panel.title for panel in row}) == 1
        for j, panel in enumerate(row):
            ax = sheet.axes(i, j)
            _draw_panel(ax, panel, legend)
            if not (one_title and j):
                room = 0.85 * box.width * (len(row) if one_title else 1)
                ax.set_title(fit(panel.title, room), fontweight="bold")
    return sheet.finish(chart.name, chart.title, chart.caption)


def _legend(panels: Sequence[Panel], looks: Mapping[str, Look]) -> dict[str, Look]:
    used = dict.fromkeys(
        label for panel in panels for label in (*(p.label for p in panel.points), *panel.heights)
    )
    guides = [label for label in used if label not in looks]
    known = {label: look for label, look in looks.items() if label in used}
    return known | {label: GUIDES[i % len(GUIDES)] for i, label in enumerate(guides)}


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
        fit_scale(ax, "x", [Estimate(x) for x in xs], linear=panel.xlabel == "t")
    fit_scale(ax, "y", [*(point.y for point in points), *panel.heights.values()])

    for label, y in panel.heights.items():
        ax.axhline(y.mean, **line_style(looks[label]) | {"marker": "", "linewidth": 0.9})
    for joined in filter(None, panel.lines):
        _draw_line(ax, joined, looks)
    bars = [point for point in points if math.isfinite(point.y.margin)]
    ax.vlines(
        [point.x for point in bars],
        [point.y.low for point in bars],
        [point.y.high for point in bars],
        colors=[looks[point.label].colour for point in bars],
        linewidth=0.7,
    )
    # Fixed places spare matplotlib from measuring every tick label.
    ax.set_xlabel(panel.xlabel)
    ax.xaxis.set_label_coords(0.5, -0.16)
    ax.set_ylabel(fit(panel.ylabel, 2.0, 1))
    ax.yaxis.set_label_coords(-0.215, 0.5)


def _draw_line(ax: Axes, points: Sequence[Point], looks: Mapping[str, Look]) -> None:
    xs, ys = [point.x for point in points], [point.y.mean for point in points]
    style = line_style(looks[points[len(points) // 2].label])
    if len({point.label for point in points}) == 1:
        alone = {"marker": "_", "markersize": 9, "markeredgewidth": 1}
        ax.plot(xs, ys, **style | (alone if len(points) == 1 and not style["marker"] else {}))
        return
    ax.plot(xs, ys, **style | {"marker": ""})
    for point in points:
        ax.plot(point.x, point.y.mean, zorder=3, **line_style(looks[point.label]))
