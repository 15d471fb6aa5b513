"""Figures with a named row for each case or method: verdicts, matching batches, and time."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from reflowbench.report.document import Figure
from reflowbench.report.figures.scales import set_ticks
from reflowbench.report.figures.sheet import PAGE, Box, Sheet, fit, shorten, widest
from reflowbench.report.figures.style import GREY, HUES, Look, Looks
from reflowbench.report.labels import name
from reflowbench.report.match import Match
from reflowbench.results import NEITHER, SAMPLING
from reflowbench.verdicts.contest import Outcome, Verdict
from reflowbench.verdicts.runs import PHASES, Case
from reflowbench.verdicts.wording import STEPS, provisional

TALLEST = 7.5
GLOSS = {
    NEITHER: "random pairs",
    "coupling": "pairs chosen as by OT",
    "reflow": "a flow's own pairs",
}
REASONS = {
    Outcome.WINS: "wins",
    Outcome.EQUAL: "cheapest of equals",
    Outcome.CANNOT_TELL: "too close to tell",
    Outcome.GAUSSIAN: "no better than a Gaussian",
    Outcome.ALONE: "the only method",
}


def verdict_grid(judged: Mapping[Case, list[Verdict]], looks: Looks) -> Figure | None:
    rows = {case: verdicts for case, verdicts in judged.items() if verdicts}
    if not rows:
        return None
    legend = {f"{word}: {gloss}": Look(looks[word].colour, "s") for word, gloss in GLOSS.items()}
    sheet, (ax,) = _rows([case.title for case in rows], 1, 0.36, legend, bottom=0.05)
    small = min(1, sheet.box.height / len(rows) / 0.3)
    for y, verdicts in enumerate(rows.values()):
        for verdict in verdicts:
            x, run = list(SAMPLING).index(verdict.sampling), verdict.use
            decided = verdict.outcome in (Outcome.WINS, Outcome.EQUAL)
            colour = looks[run.approach].colour if decided else GREY
            tint = 0.45 if verdict.outcome is Outcome.WINS else 0.16
            ax.add_patch(Rectangle((x + 0.01, y - 0.46), 0.98, 0.92, fc=colour, alpha=tint, lw=0))
            doubt = " *" * bool(run.flags or provisional(verdict))
            side = fit(verdict.side[run], 0.27 * sheet.box.width, 1)
            ax.text(x + 0.5, y, side, ha="center", va="bottom", weight="bold", size=8 * small)
            reason = REASONS[verdict.outcome] + doubt
            ax.text(x + 0.5, y + 0.08, reason, ha="center", va="top", size=6.5 * small)
    ax.set_xlim(0, len(SAMPLING))
    set_ticks(ax.xaxis, [0.5, 1.5, 2.5], [f"to sample in {steps}" for steps in STEPS.values()])
    ax.tick_params(labeltop=True, labelbottom=False, bottom=False)
    ax.spines[:].set_visible(False)
    equal = all(case.budget for case in rows)
    caption = (
        f"The approach to use, at equal training {'compute' if equal else 'steps'}. A strong "
        "colour is a clear win, and grey is no decision. * marks a flag or a provisional verdict."
    )
    return sheet.finish("verdict", "What to use", caption)


def matching_batches(matches: Sequence[Match]) -> Figure | None:
    if not matches:
        return None
    cases = sorted(dict.fromkeys(match.case for match in matches), key=lambda case: case.dim)
    criteria = list(dict.fromkeys(match.criterion for match in matches))
    sheet, axes = _rows([case.title for case in cases], len(criteria), 0.22, {})
    top = math.log2(max(match.largest for match in matches))
    beyond = 1.3 * top + 0.5
    for match in matches:
        ax, y = axes[criteria.index(match.criterion)], cases.index(match.case)
        low, x, high = (
            math.log2(b) if b else beyond for b in (match.possibly, match.batch, match.surely)
        )
        ax.hlines(y, low, high, HUES[1], linewidth=3, alpha=0.35)
        ax.plot(x, y, "o", color=HUES[1], mfc=HUES[1] if match.batch else "white", markersize=5)
    powers = range(0, int(top) + 1, math.ceil(top / 3))
    for ax, criterion in zip(axes, criteria, strict=True):
        set_ticks(ax.xaxis, [*powers, beyond], [*(str(2**power) for power in powers), "none"])
        ax.set(xlim=(-0.08 * beyond, 1.1 * beyond), title=f"In {criterion}", xlabel="OT batch")
        ax.yaxis.grid(True)
    caption = (
        "The smallest batch tried at which the coupling is, on average, as good as one round of "
        "reflow; batch 1 is random pairing, and a hollow point means that no batch matches. The "
        "bar runs from the smallest batch that is not clearly worse to the smallest that is "
        "clearly as good (paired 95% intervals)."
    )
    return sheet.finish("headline", "The OT batch that matches one round of reflow", caption)


def time_by_phase(cases: Sequence[Case]) -> Figure | None:
    shares = defaultdict(list)
    runs = (run for case in cases for run in case.main_runs if not run.is_reference)
    for run in sorted(runs, key=lambda run: run.order):
        parts = np.array([sum(run.by_seed(phase).values()) for phase in PHASES])
        if parts.sum() > 0:
            shares[run.method].append(100 * parts / parts.sum())
    if not shares:
        return None
    colours = ("#ddcc77", "#332288", "#b8bec7", "#882255")
    legend = {name(phase): Look(c, "s") for phase, c in zip(PHASES, colours, strict=True)}
    sheet, (ax,) = _rows(list(shares), 1, 0.19, legend, top=0.05)
    means = np.array([np.mean(each, axis=0) for each in shares.values()])
    for part, end, colour in zip(means.T, means.cumsum(1).T, colours, strict=True):
        ax.barh(range(len(shares)), part, 0.7, end - part, color=colour)
    ax.set(xlim=(0, 100), xlabel="share of the method's compute, %")
    caption = (
        "Means over the data sets on which each method ran. Reflow's pairing is solving its "
        "teacher's flow, and “teachers” is all that they cost."
    )
    return sheet.finish("time", "Where the compute went", caption)


def _rows(
    names: Sequence[str], panels: int, pitch: float, legend: Looks, **margins: float
) -> tuple[Sheet, list[Axes]]:
    """Panels side by side that share one named row for each of `names`, from the top down."""
    labels = [shorten(label, 42) for label in names]
    indent, height = widest(labels) + 0.05, min(pitch * len(labels), TALLEST)
    box = Box(min((PAGE - indent) / panels - 0.24, 4.8), height, **{"top": 0.24} | margins)
    sheet = Sheet(1, panels, box, legend, indent)
    axes = [sheet.axes(0, column) for column in range(panels)]
    for ax in axes:
        set_ticks(ax.yaxis, range(len(labels)), labels if ax is axes[0] else [""] * len(labels))
        ax.set_ylim(len(labels) - 0.5, -0.5)
    return sheet, axes
