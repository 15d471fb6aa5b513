"""Sampled images of the leading methods, beside real ones and their nearest training images."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from reflowbench.core.terms import SAMPLING
from reflowbench.report.document import Figure
from reflowbench.report.figures.sheet import DPI, PAGE, Box, Sheet, fit
from reflowbench.report.words import count, file_stem
from reflowbench.verdicts.runs import Case

Arrays = Mapping[str, NDArray[Any]]
ROWS = {f"images_{at}": count(nfe, "call") for at, nfe in SAMPLING.items()}
ROWS["images_nearest"] = "nearest\ntraining image"
# In pixels of the PNG: images are enlarged by a whole factor to about TILE, or shrunk to LARGEST.
TILE, LARGEST, GUTTER = 56, 64, 4
INDENT, BETWEEN, PANELS = 0.9, 0.12, 6
# Neither black nor white, so that it parts pictures of either ground.
GUTTER_GREY = 200


def image_sets(stored: Arrays) -> Arrays:
    """Each set as (n, H, W, C), from 0 to 255; none where the data are no pictures."""
    if "images" not in stored:
        return {}
    sets = dict(zip(ROWS, stored["images"], strict=False)) | {"images_real": stored["real"]}
    sets |= {"images_nearest": stored["nearest"]} if "nearest" in stored else {}
    drawn = {name: x for name, x in sets.items() if not np.isnan(x).all()}
    return {name: 255 * x.reshape(*x.shape[:3], -1) for name, x in drawn.items()}


def samples(case: Case, drawn: Mapping[str, Arrays], remarks: str) -> Iterator[Figure]:
    every = list(drawn.items())
    for page, start in enumerate(range(0, len(every), PANELS), 1):
        name = f"samples_{file_stem(case)}" + f"_{page}" * (page > 1)
        title = f"Samples of {case.title}" + ", continued" * (page > 1)
        yield _sheet(dict(every[start : start + PANELS]), name, title, remarks)


def _sheet(drawn: Mapping[str, Arrays], stem: str, title: str, remarks: str) -> Figure:
    """A strip of real images over one panel for each of `drawn`, which is keyed by its title."""
    real = next(iter(drawn.values()))["images_real"]
    rows = [name for name in ROWS if any(name in sets for sets in drawn.values())]
    zoom = max(1, round(TILE / max(real.shape[1:3])))
    inches = min(1, LARGEST / max(real.shape[1:3])) / DPI
    height, width = (inches * (zoom * side + GUTTER) for side in real.shape[1:3])
    across = 2 if len(drawn) < 5 else 3
    fitting = int(((PAGE - INDENT) / across - BETWEEN) / width)
    n = min(fitting, *(len(x) for sets in drawn.values() for x in sets.values()))
    blank = np.full_like(real[:n], np.nan)

    # Whole pixels in every margin keep each of an image's pixels the same size.
    box = Box(n * width, len(rows) * height, left=0, top=0.34, bottom=0.04, right=BETWEEN)
    lines, real = math.ceil(len(drawn) / across), real[: across * n]
    sheet = Sheet(lines, across, box, {}, INDENT, above=height + 0.06)
    strip = sheet.place(INDENT, 0.06, len(real) * width, height)
    _show(strip, real[None], zoom, ["real,\nheld out"])
    for i, (method, sets) in enumerate(drawn.items()):
        ax, labels = sheet.axes(*divmod(i, across)), [ROWS[name] for name in rows]
        images = np.stack([sets.get(name, blank)[:n] for name in rows])
        _show(ax, images, zoom, [] if i % across else labels)
        ax.set_title(fit(method, box.width), fontsize=7.5)
    caption = (
        "One seed. A column starts from the same noise in every row, and for every method whose "
        "first seed did not fail."
    )
    if "images_nearest" in rows:
        caption += " A sample that looks just like the training image under it is a copy."
    return sheet.finish(stem, title, caption + remarks)


def _show(ax: Axes, rows: NDArray[Any], zoom: int, labels: list[str]) -> None:
    """Rows of images as one RGB picture with gutters."""
    tiles = np.nan_to_num(rows, nan=255).clip(0, 255).round().astype(np.uint8)
    tiles = np.broadcast_to(tiles, (*tiles.shape[:4], 3)).repeat(zoom, 2).repeat(zoom, 3)
    around = (GUTTER // 2, GUTTER // 2)
    tiles = np.pad(tiles, ((0, 0), (0, 0), around, around, (0, 0)), constant_values=GUTTER_GREY)
    picture = np.vstack([np.hstack(row) for row in tiles])
    ax.imshow(picture, interpolation="none", extent=(0, 1, len(rows), 0), aspect="auto")
    ax.set(xticks=[], frame_on=False)
    ax.set_yticks(np.arange(len(labels)) + 0.5, labels)
