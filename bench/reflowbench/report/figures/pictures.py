"""One seed's trajectories for 2-D data, and its samples for image data."""

import hashlib
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from numpy.typing import NDArray

from reflowbench.report.document import Figure
from reflowbench.report.figures.sheet import Box, Sheet, fit, shorten, widest
from reflowbench.report.figures.style import INK, Look
from reflowbench.report.labels import REGIMES
from reflowbench.report.runs import Case
from reflowbench.results import Results

Arrays = Mapping[str, NDArray[Any]]
COLUMNS, PATHS, VERTICES, POINTS, IMAGES = 6, 24, 9, 128, 8


def pictures(
    results: Results, cases: Sequence[Case], looks: Mapping[str, Look]
) -> Iterator[Figure]:
    for case in cases:
        stored = {
            run.method: results.pictures.get((case.dataset, case.dim, run.method, run.steps), {})
            for run in case.main_runs
        }
        if flows := {method: arrays for method, arrays in stored.items() if "paths" in arrays}:
            yield _trajectories(case, flows, looks)
        if images := {method: arrays for method, arrays in stored.items() if "images" in arrays}:
            yield _samples(case, images)


def file_stem(case: Case) -> str:
    """Safe on any file system. A hash keeps apart the names that had to be changed."""
    plain = re.sub(r"[^a-z0-9_]+", "_", case.dataset)[:32]
    digest = hashlib.sha256(case.dataset.encode()).hexdigest()[:6]
    return f"{plain if plain == case.dataset else plain.strip('_') + '_' + digest}_d{case.dim}"


def _trajectories(case: Case, flows: Mapping[str, Arrays], looks: Mapping[str, Look]) -> Figure:
    box = Box(width=1.5, height=1.5, left=0.06, top=0.48, bottom=0.02, right=0.06)
    sheet = Sheet(math.ceil(len(flows) / COLUMNS), min(len(flows), COLUMNS), box, {})
    sheet.colours += [looks[method].colour for method in flows]
    # The data frames every panel, so that one stray flow cannot shrink the rest.
    first = next(iter(flows.values()))
    data = np.concatenate([first["target"], first["paths"][0]])
    low, high = data.min(0), data.max(0)
    grid = 4 * 72 * box.width

    def snap(points: NDArray[Any]) -> NDArray[Any]:
        """On a grid of quarter points, whose short decimals make the PDF a third of the size."""
        return np.rint((points - (low + high) / 2) / (1.1 * (high - low).max()) * grid)

    for i, (method, arrays) in enumerate(flows.items()):
        ax = sheet.axes(*divmod(i, COLUMNS))
        times = np.unique(np.linspace(0, len(arrays["paths"]) - 1, VERTICES).round().astype(int))
        paths, colour = snap(arrays["paths"][times, :PATHS]), looks[method].colour
        ax.plot(*snap(arrays["target"][:POINTS]).T, "s", color="#cccccc", ms=2, mew=0, zorder=1)
        ax.plot(*snap(arrays["samples"][:POINTS]).T, "s", color=colour, ms=1.3, mew=0)
        ax.plot(*paths[len(paths) // 2].T, "s", color=INK, ms=1.8, mew=0, zorder=3)
        segments = list(paths.swapaxes(0, 1))
        ax.add_collection(LineCollection(segments, colors=colour, linewidths=0.5), autolim=False)
        ax.set(xlim=(-grid / 2, grid / 2), ylim=(-grid / 2, grid / 2))
        ax.set_axis_off()
        ax.set_title(fit(method, box.width + 0.1, 3), fontsize=8, loc="center")
    caption = (
        "One seed. Paths run from source points to samples (colour), over held-out data (grey), "
        "with a black dot at half time. One Euler step needs constant speed as well as a straight "
        "line, which puts the dot in the middle."
    )
    return sheet.finish(f"paths_{file_stem(case)}", f"Trajectories on {case.title}", caption)


def _samples(case: Case, drawn: Mapping[str, Arrays]) -> Figure:
    real = next(iter(drawn.values()))["real"]
    rows = {"held-out data": np.stack([real] * len(REGIMES))}
    rows |= {method: arrays["images"] for method, arrays in drawn.items()}
    labels = [shorten(label, 60) for label in rows]
    n = min(IMAGES, *(images.shape[1] for images in rows.values()))
    montage = np.concatenate(
        [_mosaic([images[i, :n] for images in rows.values()]) for i in range(len(REGIMES))], axis=1
    )
    width = 0.24 * (n + 0.5) * len(REGIMES)
    left = widest(labels) + 0.2
    box = Box(width, width * montage.shape[0] / montage.shape[1], left, top=0.2, bottom=0.05)
    sheet = Sheet(1, 1, box, {})
    ax = sheet.axes(0, 0)
    extent = (0, len(REGIMES), len(rows), 0)
    ax.imshow(montage, "gray", vmin=0, vmax=1, interpolation="none", extent=extent, aspect="auto")
    ax.set_xticks(np.arange(len(REGIMES)) + 0.48, list(REGIMES))
    ax.set_yticks(np.arange(len(rows)) + 0.5, labels)
    ax.tick_params(labeltop=True, labelbottom=False)
    ax.grid(False)
    ax.spines[:].set_visible(False)
    caption = "One seed. Every row and block starts from the same source points."
    return sheet.finish(
        f"samples_{file_stem(case)}", f"Samples of {case.title}", caption, photos=True
    )


def _mosaic(rows: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Rows of (n, H, W[, 3]) as one RGB picture, with white gutters and a margin on the right."""
    tiles = np.nan_to_num(np.stack(rows)).clip(0, 1)
    tiles = tiles if tiles.ndim == 5 else tiles[..., None].repeat(3, -1)
    # Tiny images are enlarged first, so that a gutter of one pixel stays thin.
    zoom = max(1, 16 // tiles.shape[2])
    tiles = tiles.repeat(zoom, 2).repeat(zoom, 3)
    tiles = np.pad(tiles, ((0, 0), (0, 0), (0, 1), (0, 1), (0, 0)), constant_values=1)
    down, across, height, width, _ = tiles.shape
    picture = tiles.swapaxes(1, 2).reshape(down * height, across * width, 3)
    return np.pad(picture, ((0, 0), (0, width // 2), (0, 0)), constant_values=1)
