"""A time course: how well the left-out times are predicted, and the paths over the real cells."""

import math
from collections.abc import Iterator

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import LineCollection
from matplotlib.colors import to_hex

from reflowbench.core.terms import CHOSEN, LEFT_OUT_W1, SAMPLING
from reflowbench.report.course import left_out_times
from reflowbench.report.document import Figure
from reflowbench.report.figures.chart import Chart, Panel
from reflowbench.report.figures.sheet import PAGE, Box, Sheet, fit
from reflowbench.report.figures.style import FLOOR, INK, LINES, UNMOVED, Look
from reflowbench.report.figures.views import BARS
from reflowbench.report.selection import Shown, remarks
from reflowbench.report.words import file_stem
from reflowbench.results.format import Results
from reflowbench.verdicts.runs import Case, Key

LEVELS = {UNMOVED: "unmoved", LINES: "lines", FLOOR: "floor"}
PATHS = 24


def predictions(case: Case, shown: Shown) -> Chart:
    def panel(time: str, where: Key) -> Panel:
        key = where._replace(metric=LEFT_OUT_W1, solver=CHOSEN)
        lines = {
            name: {float(nfe): run.get(key._replace(nfe=nfe)) for nfe in SAMPLING.values()}
            for name, run in shown.items()
        }
        levels = {
            label: case.shared(where._replace(metric=f"{LEFT_OUT_W1}_{end}"))
            for label, end in LEVELS.items()
        }
        return Panel(f"Without {time}", "calls a leg", "W1", lines, levels=levels, linear_y=True)

    caption = f"W1 from the real cells of a time that the flow never saw; lower is better. {BARS}"
    panels = [panel(*time) for time in left_out_times(case).items()]
    title = f"Left-out times of {case.title}"
    return Chart(f"prediction_{file_stem(case)}", title, caption + remarks(case, shown), panels)


def paths_over_cells(results: Results, case: Case, shown: Shown) -> Iterator[Figure]:
    stored = {label: results.pictures.get(case.key(run), {}) for label, run in shown.items()}
    if not (flows := {label: own for label, own in stored.items() if "course_paths" in own}):
        return
    cells, timeline = next(iter(flows.values()))["course_cells"], case.about["timeline"]
    colours = [*map(to_hex, colormaps["plasma"](np.linspace(0, 0.87, len(cells))))]
    names = (f"{timeline['name']} {label}" for label in timeline["labels"])
    legend = {name: Look(colour, "o") for name, colour in zip(names, colours, strict=True)}
    across = 2 if len(flows) == 4 else min(len(flows), 3)
    side = min(PAGE / across, 3.6) - 0.1
    box = Box(side, 0.8 * side, left=0.05, top=0.32, bottom=0.04, right=0.05)
    sheet = Sheet(math.ceil(len(flows) / across), across, box, legend)
    # The cells frame every panel, so that one stray path cannot shrink the rest.
    low, high = np.quantile(cells, [0.003, 0.997], axis=(0, 1))
    room = 0.06 * (high - low) + 1e-30
    for i, (label, own) in enumerate(flows.items()):
        ax, paths = sheet.axes(*divmod(i, across)), own["course_paths"][:, :PATHS]
        stops = paths[:: (len(paths) - 1) // (len(cells) - 1)]
        ax.add_collection(LineCollection(list(paths.swapaxes(0, 1)), colors=INK, lw=0.45))
        for real, moved, colour in zip(cells, stops, colours, strict=True):
            ax.plot(*real.T, "o", color=colour, ms=2.4, mew=0, alpha=0.45, zorder=1)
            ax.plot(*moved.T, "o", color=colour, ms=3.2, mew=0.4, mec=INK, zorder=3)
        (left, bottom), (right, top) = low - room, high + room
        ax.set(xlim=(left, right), ylim=(bottom, top))
        ax.set_axis_off()
        ax.set_title(fit(label, side, 2), fontsize=7.5, loc="center")
    axes = "the two leading principal components" if case.dim > 2 else "the data's coordinates"
    caption = (
        "One seed of the flow through all times. Lines follow held-out cells from the first time, "
        f"with a ringed dot at each measured time, over real cells of those times, in {axes}."
    )
    said = remarks(case, {label: shown[label] for label in flows})
    yield sheet.finish(f"paths_{file_stem(case)}", f"Paths through {case.title}", caption + said)
