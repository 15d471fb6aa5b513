"""Grids with a row for each case: what to use, and which batches match a student."""

import re
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Rectangle

from reflowbench.core.terms import SAMPLING, SCORE
from reflowbench.report.document import Figure
from reflowbench.report.figures.scales import brief, set_ticks
from reflowbench.report.figures.sheet import PAGE, Box, Sheet, shorten, widest
from reflowbench.report.figures.style import GREY, Look, Looks, colours
from reflowbench.report.match import CRITERIA, Match, match_title, sides
from reflowbench.report.selection import Names, label
from reflowbench.report.wording import caveats, sampler
from reflowbench.report.words import count
from reflowbench.verdicts.rule import Judged, Outcome
from reflowbench.verdicts.runs import Case

TALLEST = 6.5
MARKS = {"provisional": "*", "flagged": "!", "unequal compute": "†"}
# From the student's side to the coupling's. Lightness tells how sure, and hue who is ahead.
TILES = ("#d55e00", "#f6d3b8", "#bcdaf0", "#0072b2")


def verdict_grid(judged: Judged, names: Names) -> Figure | None:
    if not (cases := [case for case in judged if judged[case]]):
        return None
    verdicts = [verdict for case in cases for verdict in judged[case]]
    hues, judged_at = colours(judged), list(SAMPLING.values())
    sheet, (ax,) = _rows(cases, 1, 0.46, {}, bottom=0.05)
    small = min(1, sheet.box.height / len(cases) / 0.42)
    for verdict in verdicts:
        run, x, y = verdict.use, judged_at.index(verdict.nfe), cases.index(verdict.case)
        colour = hues[run.approach] if verdict.decided else GREY
        _tile(ax, x, y, to_rgba(colour, 0.45 if verdict.outcome is Outcome.WINS else 0.18))
        use = label(verdict.case, run, names) if run.method in names else verdict.side[run]
        sampled = re.sub(r"\(.*\)", "", sampler(run, verdict.nfe))
        lines = ["no run", ""] if verdict.is_barred else [use, sampled]
        lines.append(" ".join([verdict.outcome, *map(MARKS.__getitem__, caveats(verdict))]))
        for i, text in enumerate(lines):
            font = {"size": (6 if i else 7) * small, "weight": "normal" if i else "bold"}
            most = int(sheet.box.width / len(judged_at) / (0.048 if i else 0.062))
            ax.text(x, y + 0.28 * (i - 1), shorten(text, most), font, ha="center", va="center")
    _columns(ax, [count(nfe, "call") for nfe in judged_at])
    ax.tick_params(labeltop=True, labelbottom=False)
    caption = "The method to use, its kind of sampler and the outcome. Grey is no decision."
    marked = dict.fromkeys(caveat for verdict in verdicts for caveat in caveats(verdict))
    caption += "".join(f" {MARKS[caveat]} {caveat.capitalize()}." for caveat in marked)
    return sheet.finish("verdict", "What to use", caption)


def matching_batches(every: Sequence[Match]) -> Figure | None:
    if not (matches := [m for m in every if CRITERIA[m.criterion].metric == SCORE]):
        return None
    cases = sorted(dict.fromkeys(match.case for match in matches), key=lambda case: case.dim)
    criteria = [name for name in CRITERIA if any(match.criterion == name for match in matches)]
    batches = sorted({batch for match in matches for batch in match.gaps})
    coupling, student = sides(matches)
    ahead = f"{student} is better", f"{student}, within noise", f"{coupling}, within noise"
    legend = dict(zip((*ahead, f"{coupling} is better"), map(Look, TILES, "ssss"), strict=True))
    sheet, axes = _rows(cases, len(criteria), 0.23, legend, top=0.24)
    for match in matches:
        ax = axes[criteria.index(match.criterion)]
        for batch, gap in match.gaps.items():
            # With one seed the interval is NaN, and the lead stays within the noise.
            tile = 1 - (gap.low > 0) if gap.mean > 0 else 2 + (gap.high < 0)
            _tile(ax, batches.index(batch), cases.index(match.case), TILES[tile])
    for ax, at in zip(axes, criteria, strict=True):
        _columns(ax, list(map(brief, batches)))
        crowded = len(batches) * widest(map(brief, batches)) > sheet.box.width
        ax.tick_params("x", labelsize=5.5 if crowded else None, labelrotation=90 * crowded)
        ax.set_title(at.capitalize(), loc="center", weight="bold")
        ax.set_xlabel("batch")
    caption = (
        "The two methods' scores at each batch, each under its chosen sampler. "
        "Batch 1 is random pairing, and 1k is 1,024. A strong colour is a lead beyond its paired "
        "95% interval over seeds. A blank was not run, diverged or is barred by a flag."
    )
    return sheet.finish("headline", match_title(matches), caption)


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
