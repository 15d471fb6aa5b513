"""One seed's trajectories for 2-D data, and its samples for image data."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from numpy.typing import NDArray

from reflowbench.report.document import Figure
from reflowbench.report.figures.sheet import PAGE, Box, Sheet, fit, widest
from reflowbench.report.figures.style import INK, Looks, looks_for
from reflowbench.report.figures.views import Featured
from reflowbench.report.labels import file_stem
from reflowbench.results import Results
from reflowbench.verdicts.runs import Case
from reflowbench.verdicts.wording import STEPS

Arrays = Mapping[str, NDArray[Any]]
PATHS, VERTICES, POINTS, IMAGES = 32, 9, 300, 6


def pictures(results: Results, case: Case, runs: Featured, known: Looks) -> Iterator[Figure]:
    stored = {run.method: results.pictures.get(case.key(run), {}) for run in runs.values()}
    colours = {runs[side].method: look.colour for side, look in looks_for(runs, known).items()}
    if flows := {method: arrays for method, arrays in stored.items() if "target" in arrays}:
        yield _trajectories(case, flows, colours)
    if images := {method: arrays for method, arrays in stored.items() if "images" in arrays}:
        yield _samples(case, images)


def _trajectories(case: Case, flows: Mapping[str, Arrays], colours: Mapping[str, str]) -> Figure:
    across = len(flows) if len(flows) < 5 else math.ceil(len(flows) / 2)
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
        ax, colour = sheet.axes(*divmod(i, across)), colours[method]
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
        "One seed. Paths run from source points to samples (colour), over held-out data (grey), "
        "with a black dot at half time. One Euler step needs constant speed as well as a straight "
        "line, which puts the dot in the middle."
    )
    return sheet.finish(f"paths_{file_stem(case)}", f"Trajectories on {case.title}", caption)


def _samples(case: Case, drawn: Mapping[str, Arrays]) -> Figure:
    real = next(iter(drawn.values()))["real"]
    rows = {"held-out data": np.stack([real] * len(STEPS))}
    rows |= {method: arrays["images"] for method, arrays in drawn.items()}
    labels = [fit(label, 1.7) for label in rows]
    n = min(IMAGES, *(images.shape[1] for images in rows.values()))
    blocks = (_mosaic([images[i, :n] for images in rows.values()]) for i in range(len(STEPS)))
    montage, left = np.concatenate(list(blocks), axis=1), widest(labels) + 0.15
    width = PAGE - left - 0.14
    box = Box(width, min(width * montage.shape[0] / montage.shape[1], 7), left, 0.2, 0.05)
    sheet = Sheet(1, 1, box, {})
    ax = sheet.axes(0, 0)
    extent = (0, len(STEPS), len(rows), 0)
    ax.imshow(montage, interpolation="none", extent=extent, aspect="auto")
    ax.set_xticks(np.arange(len(STEPS)) + 0.46, list(STEPS.values()))
    ax.set_yticks(np.arange(len(rows)) + 0.5, labels)
    ax.tick_params(labeltop=True, labelbottom=False, bottom=False)
    ax.spines[:].set_visible(False)
    caption = "One seed. Every row and block starts from the same source points."
    return sheet.finish(f"samples_{file_stem(case)}", f"Samples of {case.title}", caption)


def _mosaic(rows: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Rows of (n, H, W[, 3]) as one RGB picture, with white gutters and a margin on the right."""
    tiles = np.nan_to_num(np.stack(rows), nan=1).clip(0, 1)
    tiles = tiles if tiles.ndim == 5 else tiles[..., None].repeat(3, -1)
    # Tiny images are enlarged first, so that a gutter of one pixel stays thin.
    zoom = max(1, 16 // tiles.shape[2])
    tiles = tiles.repeat(zoom, 2).repeat(zoom, 3)
    tiles = np.pad(tiles, ((0, 0), (0, 0), (0, 1), (0, 1), (0, 0)), constant_values=1)
    down, across, height, width, _ = tiles.shape
    picture = tiles.swapaxes(1, 2).reshape(down * height, across * width, 3)
    return np.pad(picture, ((0, 0), (0, width // 2), (0, 0)), constant_values=1)
