"""A grid of axes under one legend, no wider than a paper's page, saved as PNG and PDF.

Margins are fixed, in inches: a layout engine would draw every figure twice more.
"""

import io
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure as Drawing
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from PIL import Image

from reflowbench.report.document import Figure
from reflowbench.report.figures.style import Look, Looks
from reflowbench.report.words import spelled

DPI, ON_SCREEN, FONT, PAGE = 150, 130, 7.5, 7.2
CHARACTER, LINE = 0.062, 0.17
SETTINGS: dict[Any, Any] = {
    "font.size": FONT,
    "font.family": "DejaVu Sans",
    "axes.titlesize": FONT + 0.5,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.titlepad": 4,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "0.7",
    "axes.axisbelow": True,
    "xtick.major.size": 2,
    "ytick.major.size": 0,
    "legend.frameon": False,
    "legend.handletextpad": 0.2,
    "legend.columnspacing": 1.2,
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

    width: float
    height: float
    left: float = 0.1
    top: float = 0.34
    bottom: float = 0.4
    right: float = 0.14


@contextmanager
def theme() -> Iterator[None]:
    """The report's style, whatever the user's own matplotlib settings are."""
    with mpl.rc_context():
        mpl.rcdefaults()
        mpl.rcParams.update(sns.axes_style("ticks") | SETTINGS)
        yield


class Sheet:
    def __init__(
        self, rows: int, columns: int, box: Box, legend: Looks, indent: float = 0, above: float = 0
    ) -> None:
        self.box, self.indent = box, indent
        self.pitch = box.left + box.width + box.right, box.top + box.height + box.bottom
        labels = [shorten(label, 80) for label in legend]
        entries = [0.48 + widest([label]) for label in labels]
        self.width = max([indent + columns * self.pitch[0], *entries])
        fitting = (n for n in range(1, len(labels) + 1) if _legend_width(entries, n) <= self.width)
        across = max(fitting, default=1)
        self.above = above + LINE * math.ceil(len(labels) / across) + 0.06
        self.height = self.above + rows * self.pitch[1]
        self.drawing = Drawing((self.width + 1e-6, self.height + 1e-6), DPI)
        if legend:
            handles = [Line2D([], [], **line_style(look)) for look in legend.values()]
            # The space keeps matplotlib from hiding a label that starts with an underscore.
            spaced = [f" {label}" for label in labels]
            self.drawing.legend(handles, spaced, loc="upper left", ncols=across)

    def axes(self, row: int, column: int) -> Axes:
        box, (wide, tall) = self.box, self.pitch
        left, top = self.indent + column * wide + box.left, self.above + row * tall + box.top
        return self.place(left, top, box.width, box.height)

    def place(self, left: float, top: float, width: float, height: float) -> Axes:
        x, y = 1 / self.width, 1 / self.height
        return self.drawing.add_axes((left * x, 1 - (top + height) * y, width * x, height * y))

    def finish(self, name: str, title: str, caption: str, page: int = 1) -> Figure:
        if page > 1:
            name, title = f"{name}_{page}", f"{title}, continued"
        texts = self.drawing.findobj(Text)
        if any("[U+" in text.get_text() for text in texts):
            caption += " A character that the font lacks is written as its code, [U+...]."
        # A ligature, as in “reflow”, has the font embedded twice, which doubles the PDF's time.
        for text in texts if hasattr(Text, "set_fontfeatures") else ():
            text.set_fontfeatures(["-liga"])
        canvas, png, pdf = FigureCanvasAgg(self.drawing), io.BytesIO(), io.BytesIO()
        canvas.draw()
        picture = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        # A palette makes a chart a third of the size, but would spoil sampled images.
        if not (exact := any(ax.images for ax in self.drawing.axes)):
            picture = picture.quantize(128, Image.Quantize.MAXCOVERAGE)
        picture.save(png, "png")
        self.drawing.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        width = picture.width if exact else round(ON_SCREEN * self.width)
        return Figure(name, title, caption, width, png.getvalue(), pdf.getvalue())


def line_style(look: Look, **changes: Any) -> dict[str, Any]:
    return {
        "color": look.colour,
        "marker": look.marker,
        "markersize": 4.6,
        "markeredgewidth": 0,
        "linewidth": 1.2,
        "linestyle": (0, look.dashes) if look.dashes else "-",
    } | changes


def widest(labels: Iterable[str]) -> float:
    """In inches, with a little to spare for the PNG's rounding to pixels."""
    font, lines = FontProperties(), (line for label in labels for line in label.splitlines())
    widths = (text_to_path.get_text_width_height_descent(line, font, False)[0] for line in lines)
    return 1.03 * max(widths, default=0) / 72


def shorten(text: str, most: int) -> str:
    """In characters that the font has, and without its middle: specs differ at their ends."""
    font = get_font(findfont(FontProperties()))
    text = "".join(c if font.get_char_index(ord(c)) else spelled(c) for c in " ".join(text.split()))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most - 1) // 2 + 1 :]}"


def fit(text: str, inches: float, lines: int = 2) -> str:
    """Wrapped at spaces and after opening brackets. What is too long loses its middle."""
    width = int(inches / CHARACTER)
    text = shorten(text, 200).replace(" = ", "\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}")
    wrapped = [""]
    for word in re.findall(r"[^ (]*[ (]|[^ (]+", text):
        if wrapped[-1] and len((wrapped[-1] + word).rstrip()) > width and len(wrapped) < lines:
            wrapped.append("")
        wrapped[-1] += word
    return "\n".join(shorten(line, width) for line in wrapped)


def _legend_width(entries: list[float], columns: int) -> float:
    return sum(column.max() + 0.05 for column in np.array_split(entries, columns))
