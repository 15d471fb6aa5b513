"""One look for each run in every figure. Runs of one approach share a colour."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain, cycle

from reflowbench.report.selection import Shown
from reflowbench.verdicts.runs import Case

# From the palettes of Okabe and Ito and of Paul Tol, which colour-blind readers can tell apart.
HUES = ["#009e73", "#0072b2", "#d55e00", "#cc79a7", "#332288"]
HUES += ["#e69f00", "#56b4e9", "#882255", "#999933", "#44aa99"]
INK, GREY = "#262626", "#8f8f8f"
MARKERS = "osD^vPX<>pd"
DASHES: tuple[tuple[float, ...], ...] = ((), (3, 1.2), (1, 1))
FLOOR, GAUSSIAN = "floor", "fitted Gaussian"
LINES, UNMOVED = "straight lines of exact OT", "unmoved cells"


@dataclass(frozen=True)
class Look:
    colour: str
    marker: str = ""
    dashes: tuple[float, ...] = ()


Looks = Mapping[str, Look]
GUIDES = {FLOOR: Look(INK, dashes=(1, 1.5)), GAUSSIAN: Look(GREY, dashes=(4, 2))}
GUIDES |= {LINES: Look(INK, dashes=(4, 2)), UNMOVED: Look(GREY, dashes=(4, 2))}
# For series that are not runs.
OTHERS = list(map(Look, HUES[4:], "vPX<"))


def colours(cases: Iterable[Case]) -> dict[str, str]:
    """By approach. The first hues differ most, and go only to those that ran on the most cases."""
    met = sorted(((run, case) for case in cases for run in case.runs), key=lambda x: x[0].order)
    ran_on = dict.fromkeys((run.approach, case) for run, case in met)
    ranked = Counter(approach for approach, _ in ran_on).most_common()
    hues = chain(HUES, cycle(HUES[4:]))
    return {approach: hue for (approach, _), hue in zip(ranked, hues, strict=False)}


def run_looks(cases: Iterable[Case], every: Iterable[Shown]) -> Looks:
    """By label."""
    runs, looks = {label: run for shown in every for label, run in shown.items()}, {}
    for i, (approach, colour) in enumerate(colours(cases).items()):
        labels = [label for label, run in runs.items() if run.approach == approach]
        for j, label in enumerate(labels):
            looks[label] = Look(
                colour, MARKERS[(i + 4 * j) % len(MARKERS)], DASHES[j % len(DASHES)]
            )
    return looks
