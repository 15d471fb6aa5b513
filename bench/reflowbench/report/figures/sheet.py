"""A grid of axes under one legend, saved as PNG and PDF.

Margins are fixed, in inches: a layout engine would draw every figure twice more.
"""

import io
import math
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure as Drawing
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from PIL import Image

from reflowbench.report.document import Figure
from reflowbench.report.figures.style import Look

DPI, FONT = 100, 8.5
CHARACTER, LINE = 0.069, 0.19
SETTINGS = {
    "font.size": FONT,
    "font.family": "DejaVu Sans",
    "axes.titlesize": FONT + 1.5,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#e8eaee",
    "text.color": "0.15",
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
    left: float = 0.76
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
    def __init__(
        self, rows: int, columns: int, box: Box, legend: Mapping[str, Look], indent: float = 0
    ) -> None:
        self.box, self.indent = box, indent
        self.colours = [look.colour for look in legend.values()]
        self.pitch = box.left + box.width + box.right, box.top + box.height + box.bottom
        labels = [shorten(label, 80) for label in legend]
        entries = [0.6 + widest([label]) for label in labels]
        self.width = max([indent + columns * self.pitch[0], *entries])
        across = max(
            (n for n in range(1, len(labels) + 1) if _legend_width(entries, n) <= self.width),
            default=1,
        )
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
        left = self.indent + column * self.pitch[0] + box.left
        bottom = self.height - self.above - (row + 1) * self.pitch[1] + box.bottom
        across, up = 1 / self.width, 1 / self.height
        return self.drawing.add_axes(
            (left * across, bottom * up, box.width * across, box.height * up)
        )

    def finish(self, name: str, title: str, caption: str, photos: bool = False) -> Figure:
        # A ligature, as in “reflow”, has the font embedded twice, which doubles the PDF's time.
        if hasattr(Text, "set_fontfeatures"):
            for text in self.drawing.findobj(Text):
                text.set_fontfeatures(["-liga"])
        canvas = FigureCanvasAgg(self.drawing)
        canvas.draw()
        picture = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        png, pdf = io.BytesIO(), io.BytesIO()
        indexed = picture.quantize() if photos else _with_palette(picture, self.colours)
        indexed.save(png, "png", optimize=True)
        self.drawing.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        return Figure(name, title, caption, png.getvalue(), pdf.getvalue())


def line_style(look: Look, **changes: Any) -> dict[str, Any]:
    return {
        "color": look.colour,
        "marker": look.marker,
        "markersize": 4.8,
        "markeredgewidth": 0.9 if look.hollow else 0,
        "markerfacecolor": "white" if look.hollow else look.colour,
        "linewidth": 1,
        "linestyle": (0, look.dashes) if look.dashes else "-",
    } | changes


def widest(labels: Iterable[str]) -> float:
    """In inches, with a little to spare for the PNG's rounding to pixels."""
    font = FontProperties()
    widths = (text_to_path.get_text_width_height_descent(text, font, False)[0] for text in labels)
    return 1.03 * max(widths, default=0) / 72


def shorten(text: str, most: int) -> str:
    """Without its middle, since specs tend to differ at their ends."""
    text = " ".join(text.split())
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most - 1) // 2 + 1 :]}"


def fit(text: str, inches: float, lines: int = 2) -> str:
    """Wrapped after commas and opening brackets, or anywhere if that is not enough."""
    width = int(inches / CHARACTER)
    wrapped = [""]
    for piece in re.split(r"(?<=\()|(?<=, )|(?<= on )", " ".join(text.split())):
        if wrapped[-1] and len((wrapped[-1] + piece).rstrip()) > width:
            wrapped.append("")
        wrapped[-1] += piece
    wrapped = [line.rstrip() for line in wrapped]
    if len(wrapped) > lines or max(map(len, wrapped)) > width:
        text = shorten(text, lines * width)
        wrapped = [text[start : start + width] for start in range(0, len(text), width)]
    return "\n".join(wrapped)


def _legend_width(entries: list[float], columns: int) -> float:
    return sum(column.max() + 0.05 for column in np.array_split(entries, columns))


def _with_palette(picture: Image.Image, colours: Iterable[str]) -> Image.Image:
    """Greys, and each colour with a tint for its edges: a quarter of a full PNG's size."""
    greys = [(level,) * 3 for level in (1, 0.92, 0.8, 0.64, 0.48, 0.32, 0.15)]
    inks = [np.array(to_rgb(colour)) for colour in dict.fromkeys(colours)]
    tints = [1 - cover * (1 - ink) for cover in (1, 0.45) for ink in inks]
    palette = Image.new("P", (1, 1))
    palette.putpalette(np.rint(255 * np.array([*greys, *tints][:256])).astype(np.uint8).tobytes())
    return picture.quantize(palette=palette, dither=Image.Dither.NONE)
