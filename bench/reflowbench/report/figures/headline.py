"""The OT batch that matches one round of reflow, against dimension, and what each costs."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import cycle

from matplotlib.axes import Axes

from reflowbench.report.document import Figure
from reflowbench.report.figures.scales import fit_scale, set_ticks
from reflowbench.report.figures.sheet import Box, Sheet, line_style
from reflowbench.report.figures.style import HUES, INK, MARKERS, Look
from reflowbench.report.labels import CLOCKS, Key
from reflowbench.report.match import CRITERIA, Match
from reflowbench.report.runs import OT, REFLOW, Case

CAPTION = (
    "Top: the smallest batch tried at which exact OT is, on average, as good as one round of "
    "reflow with the same steps per stage; batch 1 is independent pairing. The bar runs from the "
    "smallest batch that is not clearly worse to the smallest that is clearly as good (paired 95% "
    "intervals). In the shaded band, no batch that was tried matches. Bottom: the training cost of "
    "reflow and of that batch, or of the largest batch where none matches."
)


def headline(matches: Sequence[Match]) -> Figure | None:
    if not matches:
        return None
    criteria = [c for c in CRITERIA if any(match.criterion == c for match in matches)]
    cases = list(dict.fromkeys(match.case for match in matches))
    markers = dict(zip(dict.fromkeys(case.dataset for case in cases), cycle(MARKERS)))
    legend = {dataset: Look(INK, marker) for dataset, marker in markers.items()}
    legend |= {"exact OT": Look(HUES[OT]), "one round of reflow": Look(HUES[REFLOW])}
    if not all(match.batch for match in matches):
        legend["hollow: no batch matches"] = Look(HUES[OT], "o", hollow=True)
    one_device = len({device for case in cases for device in case.devices}) == 1
    clock = "seconds" if one_device else "total_steps"

    places, ticks = _places(cases)
    width = max(2.45, 0.16 * max(places.values()))
    sheet = Sheet(2, len(criteria), Box(width, height=1.9, left=0.92, top=0.28), legend)
    for column, criterion in enumerate(criteria):
        shown = {places[m.case]: m for m in matches if m.criterion == criterion}
        top, bottom = sheet.axes(0, column), sheet.axes(1, column)
        _draw_batches(top, shown, markers, matches)
        _draw_costs(bottom, shown, markers, clock)
        costs = [run.estimates[Key(clock)] for m in matches for run in (m.run, m.reflow)]
        fit_scale(bottom, "y", costs)
        top.set_title(f"Matching in {criterion}")
        for ax, label in ((top, "OT batch that matches"), (bottom, CLOCKS[clock])):
            set_ticks(ax.xaxis, list(ticks.values()), [str(dim) for dim in ticks])
            ax.set(xlim=(-1, max(places.values()) + 1), xlabel="dimension d", ylabel=label)
            ax.xaxis.grid(False)
            for edge in set(range(max(places.values()))) - set(places.values()):
                ax.axvline(edge, color="#e8eaee", linewidth=0.8, zorder=0)
    return sheet.finish("headline", "The OT batch that matches one round of reflow", CAPTION)


def _places(cases: Sequence[Case]) -> tuple[dict[Case, int], dict[int, float]]:
    """Data sets of one dimension stand side by side: each case's x, and each dimension's."""
    places: dict[Case, int] = {}
    ticks = {}
    for gaps, dim in enumerate(sorted({case.dim for case in cases})):
        start = len(places) + gaps
        group = [case for case in cases if case.dim == dim]
        places |= {case: start + i for i, case in enumerate(group)}
        ticks[dim] = start + (len(group) - 1) / 2
    return places, ticks


def _draw_batches(
    ax: Axes, shown: Mapping[int, Match], markers: Mapping[str, str], every: Sequence[Match]
) -> None:
    """Heights are log2 of the batch, with a band above the largest for no match."""
    limits = sorted({match.largest for match in every})
    top = math.log2(limits[-1])
    half_band = 0.11 * top + 0.2
    band = top + 1.6 * half_band

    def height(batch: int | None) -> float:
        return math.log2(batch) if batch else band

    ax.axhspan(band - half_band, band + half_band, color="#eef0f3", linewidth=0)
    sweeps = defaultdict(list)
    for x, match in sorted(shown.items()):
        sweeps[match.case.dataset].append((x, height(match.batch)))
        ends = height(match.possibly), height(match.surely)
        ax.vlines(x, *ends, HUES[OT], linewidth=3, alpha=0.45)
        look = Look(HUES[OT], markers[match.case.dataset], hollow=not match.batch)
        ax.plot(x, height(match.batch), zorder=3, **line_style(look, markersize=6))
        if not match.batch and match.largest != limits[-1]:
            note = f"up to {match.largest} "
            ax.text(x, band - half_band, note, rotation=90, ha="center", va="top", size=6.5)
    for sweep in sweeps.values():
        ax.plot(*zip(*sweep, strict=True), color=HUES[OT], linewidth=0.7)
    powers = range(0, int(top) + 1, 2 if top > 5 else 1)
    labels = [*(str(2**power) for power in powers), f"none up\nto {limits[-1]}"]
    set_ticks(ax.yaxis, [*powers, band], labels)
    ax.set_ylim(-0.5 * half_band, band + half_band)


def _draw_costs(
    ax: Axes, shown: Mapping[int, Match], markers: Mapping[str, str], clock: str
) -> None:
    for x, match in shown.items():
        marker = markers[match.case.dataset]
        for run, look in (
            (match.reflow, Look(HUES[REFLOW], marker)),
            (match.run, Look(HUES[OT], marker, hollow=not match.batch)),
        ):
            cost = run.estimates[Key(clock)]
            ax.vlines(x, cost.low, cost.high, look.colour, linewidth=0.8)
            ax.plot(x, cost.mean, **line_style(look, markersize=6))
