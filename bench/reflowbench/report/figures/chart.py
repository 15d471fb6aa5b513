"""Line charts as data: panels of finished estimates, and the one way they are drawn."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from matplotlib.axes import Axes

from reflowbench.report.document import Figure
from reflowbench.report.figures.scales import count_scale, fit_scale, set_ticks
from reflowbench.report.figures.sheet import PAGE, Box, Sheet, fit, line_style, shorten
from reflowbench.report.figures.style import GUIDES, Looks
from reflowbench.verdicts.estimates import Estimate

# More panels than this would not fit a screen, and go on to a further figure.
PANELS_A_FIGURE = 12
Scale = Literal["counts", "whole", "measured", "linear"]
Points = list[tuple[float, Estimate]]


@dataclass(frozen=True)
class Panel:
    """`lines` are joined and `dots` are not; each level is horizontal. Keys are legend entries."""

    title: str
    xlabel: str
    ylabel: str
    lines: Mapping[str, Mapping[float, Estimate | None]] = field(default_factory=dict)
    dots: Mapping[str, Points] = field(default_factory=dict)
    levels: Mapping[str, Estimate | None] = field(default_factory=dict)
    xscale: Scale = "counts"
    xnames: Mapping[float, str] = field(default_factory=dict)
    linear_y: bool = False
    # Differences in y below this are too small to matter, and get little room.
    trifle: float = 0

    @property
    def series(self) -> dict[str, Points]:
        """The points that were measured, from left to right."""
        every = {label: sorted(line.items()) for label, line in self.lines.items()} | {**self.dots}
        found = {
            label: [(x, y) for x, y in points if y and y.is_finite]
            for label, points in every.items()
        }
        return {label: points for label, points in found.items() if points}

    @property
    def heights(self) -> dict[str, Estimate]:
        return {label: y for label, y in self.levels.items() if y and y.is_finite}

    @property
    def ys(self) -> list[Estimate]:
        levels = [Estimate(y.mean) for y in self.heights.values()]
        return levels + [y for points in self.series.values() for _, y in points]


@dataclass(frozen=True)
class Chart:
    """With no `looks` of its own, its series are runs. `shares_y` joins like-named axes."""

    name: str
    title: str
    caption: str
    panels: list[Panel]
    looks: Looks = field(default_factory=dict)
    shares_y: bool = False
    # The panels in a row, where they come in groups.
    across: int = 0


def draw(chart: Chart, known: Looks) -> Iterator[Figure]:
    """Nothing if no panel has a point."""
    every = [panel for panel in chart.panels if panel.series]
    for page, start in enumerate(range(0, len(every), PANELS_A_FIGURE), 1):
        panels = every[start : start + PANELS_A_FIGURE]
        labels = [label for panel in panels for label in panel.series]
        looks = {label: (chart.looks or known)[label] for label in labels}
        looks |= {label: GUIDES[label] for panel in panels for label in panel.heights}
        across = chart.across or {4: 2, 5: 3, 6: 3, 9: 3}.get(len(panels), min(len(panels), 4))
        width = min(PAGE / across, 4.4) - 0.78
        height = min(0.95 * width, 1.9 if len(panels) <= 4 else 1.15)
        box = Box(width, height, left=0.62, right=0.16)
        sheet = Sheet(math.ceil(len(panels) / across), across, box, looks)
        for i, panel in enumerate(panels):
            ax = sheet.axes(*divmod(i, across))
            alike = [p for p in panels if p.ylabel == panel.ylabel] if chart.shares_y else [panel]
            fit_scale(ax, "y", [y for p in alike for y in p.ys], panel.linear_y, panel.trifle)
            _draw_panel(ax, panel, looks, box)
        yield sheet.finish(chart.name, chart.title, chart.caption, page)


def _draw_panel(ax: Axes, panel: Panel, looks: Looks, box: Box) -> None:
    series = panel.series
    xs = [x for points in series.values() for x, _ in points]
    if panel.xscale == "counts":
        count_scale(ax, xs, panel.xnames)
    elif panel.xscale == "whole":
        rounds = range(int(max(xs)) + 1)[:: int(max(xs)) // 8 + 1]
        set_ticks(ax.xaxis, rounds, [str(n) for n in rounds])
        ax.set_xlim(-0.2, max(xs) + 0.2)
    else:
        fit_scale(ax, "x", [Estimate(x) for x in xs], linear=panel.xscale == "linear")

    for label, y in panel.heights.items():
        ax.axhline(y.mean, **line_style(looks[label], marker="", linewidth=0.9))
    for label, points in series.items():
        look, x = looks[label], [x for x, _ in points]
        # On a long curve, a few markers are enough to tell the series.
        some = {"markevery": slice(None, None, -(len(x) // 8 + 1))}
        style = line_style(look, **({"linestyle": ""} if label in panel.dots else some))
        ax.plot(x, [y.mean for _, y in points], **style)
        if any(y.margin > 0 for _, y in points):
            lows, highs = [y.low for _, y in points], [y.high for _, y in points]
            ax.vlines(x, lows, highs, look.colour, linewidth=0.6, alpha=0.45)
    ax.yaxis.grid(True)
    # Fixed places spare matplotlib from measuring every tick label.
    ax.set_title(fit(panel.title, 0.92 * box.width + 0.4), x=-0.4 / box.width)
    ax.set_xlabel(shorten(panel.xlabel, 40))
    ax.xaxis.set_label_coords(0.5, -0.21 / box.height)
    ax.set_ylabel(shorten(panel.ylabel, 30))
    ax.yaxis.set_label_coords(-0.46 / box.width, 0.5)
