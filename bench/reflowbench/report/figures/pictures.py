"""One seed's trajectories for 2-D data, and its samples for image data."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from numpy.typing import NDArray

from reflowbench.report.document import Figure
from reflowbench.report.figures.images import Arrays, image_sets, samples
from reflowbench.report.figures.sheet import PAGE, Box, Sheet, fit
from reflowbench.report.figures.style import INK, Looks
from reflowbench.report.selection import Shown, remarks
from reflowbench.report.words import file_stem
from reflowbench.results.format import Results
from reflowbench.verdicts.runs import Case

PATHS, VERTICES, POINTS = 32, 9, 300


def pictures(results: Results, case: Case, shown: Shown, looks: Looks) -> Iterator[Figure]:
    stored = {label: results.pictures.get(case.key(run), {}) for label, run in shown.items()}
    flows = {label: arrays for label, arrays in stored.items() if "target" in arrays}
    drawn = {label: sets for label, arrays in stored.items() if (sets := image_sets(arrays))}
    said = remarks(case, {label: shown[label] for label in [*flows, *drawn]})
    if flows:
        yield _trajectories(case, flows, looks, said)
    yield from samples(case, drawn, said)


def _trajectories(case: Case, flows: Mapping[str, Arrays], looks: Looks, said: str) -> Figure:
    across = 3 if len(flows) in (5, 6) else min(len(flows), 4)
    side = min(PAGE / across, 2.6) - 0.1
    box = Box(side, side, left=0.05, top=0.44, bottom=0.04, right=0.05)
    sheet = Sheet(math.ceil(len(flows) / across), across, box, {})
    # The data frame every panel, so that one stray flow or row cannot shrink the rest.
    sources = [arrays["paths"][0] for arrays in flows.values() if "paths" in arrays]
    data = np.concatenate([next(iter(flows.values()))["target"], *sources[:1]])
    low, high = np.quantile(data, [0.01, 0.99], axis=0)
    grid = 4 * 72 * side

    def snap(points: NDArray[Any]) -> NDArray[Any]:
        """On a grid of quarter points, whose short decimals make the PDF a third of the size."""
        return np.rint((points - (low + high) / 2) / (1.25 * (high - low).max() or 1) * grid)

    for i, (method, arrays) in enumerate(flows.items()):
        ax, colour = sheet.axes(*divmod(i, across)), looks[method].colour
        ax.plot(*snap(arrays["target"][:POINTS]).T, "s", color="#cccccc", ms=2.2, mew=0, zorder=1)
        ax.plot(*snap(arrays["samples"][:POINTS]).T, "s", color=colour, ms=1.4, mew=0)
        if "paths" in arrays:
            times = np.unique(
                np.linspace(0, len(arrays["paths"]) - 1, VERTICES).round().astype(int)
            )
            paths = snap(arrays["paths"][times, :PATHS])
            ax.add_collection(LineCollection(list(paths.swapaxes(0, 1)), colors=colour, lw=0.5))
            # A path of one step has no point at half time.
            if len(paths) % 2:
                ax.plot(*paths[len(paths) // 2].T, "s", color=INK, ms=1.8, mew=0, zorder=3)
        ax.set(xlim=(-grid / 2, grid / 2), ylim=(-grid / 2, grid / 2))
        ax.set_axis_off()
        ax.set_title(fit(method, side, 3), fontsize=7.5, loc="center")
    caption = (
        "One seed. Paths run from source points to samples (colour), over held-out data (grey). A "
        "flow with a velocity has a black dot at half time. One Euler step needs constant speed as "
        "well as a straight line, which puts the dot in the middle."
    )
    title = f"Trajectories on {case.title}"
    return sheet.finish(f"paths_{file_stem(case)}", title, caption + said)
