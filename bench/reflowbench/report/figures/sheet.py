"""A grid of axes under one legend, saved as PNG and PDF.

Margins are fixed, in inches: a layout engine would draw every figure twice more.
"""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure as Drawing
from matplotlib.lines import Line2D
from PIL import Image

from reflowbench.report.document import Figure
from reflowbench.report.figures.style import INK, Look

DPI, FONT = 110, 8
CHARACTER, LINE = 0.066, 0.17
SETTINGS = {
    "font.size": FONT,
    "font.family": "DejaVu Sans",
    "axes.titlesize": FONT + 0.5,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#e8eaee",
    "text.color": INK,
    "text.parse_math": False,
    # Publishers refuse the default, Type 3.
    "pdf.fonttype": 42,
    "pdf.compression": 9,
}


@dataclass(frozen=True)
class Box:
    """The size of one axes, and the room around it for labels."""

    width: float = 2.45
    height: float = 1.6
    left: float = 0.72
    top: float = 0.36
    bottom: float = 0.46
    right: float = 0.12


@contextmanager
def theme() -> Iterator[None]:
    """The report's style, whatever the user's own matplotlib settings are."""
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        mpl.rcParams.update(sns.axes_style("whitegrid") | SETTINGS)
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


class Sheet:
    def __init__(self, rows: int, columns: int, box: Box, legend: Mapping[str, Look]) -> None:
        self.box = box
        self.pitch = box.left + box.width + box.right, box.top + box.height + box.bottom
        labels = [shorten(label, 80) for label in legend]
        entry = 0.6 + CHARACTER * max(map(len, labels), default=0)
        self.width = max(columns * self.pitch[0], entry + 0.2)
        across = max(1, min(len(labels), int(self.width / entry)))
        self.above = LINE * math.ceil(len(labels) / across) + 0.1
        self.height = self.above + rows * self.pitch[1]
        self.drawing = Drawing((self.width, self.height), DPI)
        if legend:
            handles = [Line2D([], [], **line_style(look)) for look in legend.values()]
            # The space keeps matplotlib from hiding a label that starts with an underscore.
            spaced = [f" {label}" for label in labels]
            self.drawing.legend(
                handles, spaced, loc="upper left", ncols=across, frameon=False, handletextpad=0.2
            )

    def axes(self, row: int, column: int) -> Axes:
        box = self.box
        left = column * self.pitch[0] + box.left
        bottom = self.height - self.above - (row + 1) * self.pitch[1] + box.bottom
        across, up = 1 / self.width, 1 / self.height
        return self.drawing.add_axes(
            (left * across, bottom * up, box.width * across, box.height * up)
        )

    def finish(self, name: str, title: str, caption: str, colours: int = 64) -> Figure:
        canvas = FigureCanvasAgg(self.drawing)
        canvas.draw()
        picture = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        png, pdf = io.BytesIO(), io.BytesIO()
        _with_palette(picture, colours).save(png, "png")
        self.drawing.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        return Figure(name, title, caption, png.getvalue(), pdf.getvalue())


def line_style(look: Look) -> dict[str, Any]:
    return {
        "color": look.colour,
        "marker": look.marker,
        "markersize": 4.2,
        "markeredgewidth": 0.9 if look.hollow else 0,
        "markerfacecolor": "white" if look.hollow else look.colour,
        "linewidth": 1,
        "linestyle": (0, look.dashes) if look.dashes else "-",
    }


def shorten(text: str, most: int) -> str:
    """Without its middle, since specs tend to differ at their ends."""
    text = " ".join(text.split())
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most - 1) // 2 + 1 :]}"


def fit(text: str, inches: float, lines: int = 2) -> str:
    width = int(inches / CHARACTER)
    wrapped = textwrap.wrap(text, width)
    if len(wrapped) > lines:
        text = shorten(text, lines * width)
        wrapped = [text[start : start + width] for start in range(0, len(text), width)]
    return "\n".join(wrapped)


def _with_palette(picture: Image.Image, colours: int) -> Image.Image:
    """A palette PNG is a third of the size. Its commonest colour is the paper, kept pure white."""
    indexed = picture.quantize(colours, Image.Quantize.FASTOCTREE)
    palette = indexed.getpalette() or []
    paper = 3 * int(np.argmax(indexed.histogram()))
    palette[paper : paper + 3] = 255, 255, 255
    indexed.putpalette(palette)
    return indexed
