"""One look per method, in every figure: its family's hue, and a shade and marker of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np
from matplotlib.colors import to_hex, to_rgb

from reflowbench.report.runs import BASELINE, OT, REFLOW, Case

# From the palettes of Okabe and Ito and of Paul Tol, which colour-blind readers can tell apart.
HUES = {BASELINE: "#009e73", OT: "#0072b2", REFLOW: "#d55e00", "sinkhorn": "#cc79a7"}
SPARE_HUES = ("#332288", "#999933", "#882255", "#e6b800", "#56b4e9", "#44aa99")
INK, GREY = "#262626", "#8f8f8f"
MARKERS = "osD^vPX<>pd"
DASHES = ((5, 2), (5, 2, 1, 2), (2, 2), (8, 2, 1, 2, 1, 2))


@dataclass(frozen=True)
class Look:
    colour: str
    marker: str = ""
    dashes: tuple[float, ...] = ()
    hollow: bool = False


def method_looks(cases: Sequence[Case]) -> dict[str, Look]:
    """In the order of the tables. References are dashed and have no colour."""
    runs = sorted((run for case in cases for run in case.runs), key=lambda run: run.order)
    methods = {run.method: run for run in runs}
    trained = [run for run in methods.values() if not run.is_reference]
    others = dict.fromkeys(run.family for run in trained if run.family not in HUES)
    hues = HUES | dict(zip(others, cycle(SPARE_HUES)))

    looks = {}
    for run, marker in zip(trained, cycle(MARKERS)):
        siblings = [other for other in trained if other.family == run.family]
        place = siblings.index(run) / (len(siblings) - 1) if len(siblings) > 1 else 0.5
        looks[run.method] = Look(_shade(hues[run.family], 2 * place - 1), marker)
    references = (run for run in methods.values() if run.is_reference)
    for i, run in enumerate(references):
        looks[run.method] = Look((INK, GREY)[i // len(DASHES) % 2], dashes=DASHES[i % len(DASHES)])
    return looks


def _shade(hue: str, darkness: float) -> str:
    """From light at -1 to dark at 1."""
    towards, share = float(darkness < 0), 0.35 * abs(darkness)
    red, green, blue = (1 - share) * np.array(to_rgb(hue)) + share * towards
    return to_hex((red, green, blue))
