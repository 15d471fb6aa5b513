"""Grids with a row for each case: what to use, and which batches match reflow."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Rectangle

from reflowbench.core.terms import INDEPENDENT, SAMPLING, SCORE
from reflowbench.report.answer import Judged
from reflowbench.report.document import Figure
from reflowbench.report.figures.scales import brief, set_ticks
from reflowbench.report.figures.sheet import PAGE, Box, Sheet, fit, shorten, widest
from reflowbench.report.figures.style import GREY, Look, Looks
from reflowbench.report.match import CRITERIA, Match
from reflowbench.verdicts.contest import Outcome
from reflowbench.verdicts.runs import Case
from reflowbench.verdicts.wording import STEPS, provisional

TALLEST = 6.5
GLOSS = {
    INDEPENDENT: "random pairs",
    "coupling": "minibatch OT",
    "reflow": "a flow's own pairs",
    "distil": "a one-step student",
}
REASONS = {
    Outcome.WINS: "wins",
    Outcome.EQUAL: "cheapest of equals",
    Outcome.CANNOT_TELL: "too close to tell",
    Outcome.GAUSSIAN: "no better than a Gaussian",
    Outcome.ALONE: "the only method",
}
# From reflow's side to the coupling's. Lightness tells how sure, and hue who is ahead.
TILES = {
    "reflow is better": Look("#d55e00", "s"),
    "reflow, within noise": Look("#f6d3b8", "s"),
    "OT, within noise": Look("#bcdaf0", "s"),
    "OT is better": Look("#0072b2", "s"),
}


def verdict_grid(judged: Judged, looks: Looks) -> Figure | None:
    if not (cases := [case for case in judged if judged[case]]):
        return None
    used = {verdict.use.approach for case in cases for verdict in judged[case]}
    shown = [word for word in GLOSS if word in used]
    legend = {f"{word}: {GLOSS[word]}": Look(looks[word].colour, "s") for word in shown}
    sheet, (ax,) = _rows(cases, 1, 0.36, legend, bottom=0.05)
    small = min(1, sheet.box.height / len(cases) / 0.3)
    for y, verdict in ((y, verdict) for y, case in enumerate(cases) for verdict in judged[case]):
        x, run, outcome = list(SAMPLING).index(verdict.sampling), verdict.use, verdict.outcome
        colour = looks[run.approach].colour if verdict.decided else GREY
        _tile(ax, x, y, to_rgba(colour, 0.45 if outcome is Outcome.WINS else 0.18))
        side = fit(verdict.side[run], 0.3 * sheet.box.width, 1)
        reason = REASONS[outcome] + " *" * bool(run.flags or provisional(verdict))
        if verdict.blocked and outcome is Outcome.CANNOT_TELL:
            side, reason = "cannot tell", "runs are flagged"
        ax.text(x, y, side, ha="center", va="bottom", weight="bold", size=7.5 * small)
        ax.text(x, y + 0.08, reason, ha="center", va="top", size=6.5 * small)
    _columns(ax, [f"to sample in {steps}" for steps in STEPS.values()])
    ax.tick_params(labeltop=True, labelbottom=False)
    equal = "compute" if all(case.budget for case in cases) else "steps"
    caption = (
        f"The approach to use, at equal training {equal}. A strong colour is a clear win, and grey "
        "is no decision. * marks a provisional verdict, or a flag."
    )
    return sheet.finish("verdict", "What to use", caption)


def matching_batches(every: Sequence[Match]) -> Figure | None:
    if not (matches := [m for m in every if CRITERIA[m.criterion][0].metric == SCORE]):
        return None
    cases = sorted(dict.fromkeys(match.case for match in matches), key=lambda case: case.dim)
    budgets = sorted({CRITERIA[match.criterion][1] for match in matches})
    batches = sorted({batch for match in matches for batch in match.gaps})
    sheet, axes = _rows(cases, len(budgets), 0.23, TILES, top=0.24)
    for match in matches:
        ax = axes[budgets.index(CRITERIA[match.criterion][1])]
        for batch, gap in match.gaps.items():
            # With one seed the interval is NaN, and the lead stays within the noise.
            tile = 1 - (gap.low > 0) if gap.mean > 0 else 2 + (gap.high < 0)
            _tile(ax, batches.index(batch), cases.index(match.case), [*TILES.values()][tile].colour)
    for ax, at in zip(axes, budgets, strict=True):
        _columns(ax, list(map(brief, batches)))
        crowded = len(batches) * widest(map(brief, batches)) > sheet.box.width
        ax.tick_params("x", labelsize=5.5 if crowded else None, labelrotation=90 * crowded)
        ax.set_title(f"Sampled in {STEPS[at]}", loc="center", weight="bold")
        ax.set_xlabel("OT batch (1 is random pairing)")
    caption = (
        "The score of minibatch OT at each batch, beside that of one round of reflow. A strong "
        "colour is a lead beyond its paired 95% interval. A blank was not run, or is flagged. "
        "1k is 1,024."
    )
    return sheet.finish("headline", "The OT batch that matches one round of reflow", caption)


def _rows(
    cases: Sequence[Case], panels: int, pitch: float, legend: Looks, **margins: float
) -> tuple[Sheet, list[Axes]]:
    """Panels side by side that share one named row for each case, from the top down."""
    labels = [shorten(case.title, 38) for case in cases]
    indent, height = widest(labels) + 0.05, min(pitch * len(labels), TALLEST)
    box = Box(min((PAGE - indent) / panels - 0.24, 5.4), height, **{"top": 0.24} | margins)
    sheet = Sheet(1, panels, box, legend, indent)
    axes = [sheet.axes(0, column) for column in range(panels)]
    for ax in axes:
        set_ticks(ax.yaxis, range(len(labels)), labels if ax is axes[0] else [""] * len(labels))
        ax.set_ylim(len(labels) - 0.5, -0.5)
        ax.spines[:].set_visible(False)
    return sheet, axes


def _columns(ax: Axes, labels: Sequence[str]) -> None:
    set_ticks(ax.xaxis, range(len(labels)), labels)
    ax.set_xlim(-0.5, len(labels) - 0.5)
    ax.tick_params(bottom=False)


def _tile(ax: Axes, x: int, y: int, colour: str | tuple[float, ...]) -> None:
    ax.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, fc=colour, ec="white", lw=1.5))
