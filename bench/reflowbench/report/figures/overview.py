"""Grids with a row for each case: what to use, and which batches match a student."""

from collections.abc import Iterator, Sequence
from itertools import batched

import numpy as np
import seaborn as sns
from matplotlib.axes import Axes

from reflowbench.core.terms import SAMPLING, SCORE
from reflowbench.report.document import Figure
from reflowbench.report.figures.scales import brief, set_ticks
from reflowbench.report.figures.sheet import FONT, PAGE, Box, Sheet, shorten, widest
from reflowbench.report.figures.style import GREY, Look, Looks, colours
from reflowbench.report.match import CRITERIA, Match, match_title, sides, which_budget
from reflowbench.report.selection import Names, label
from reflowbench.report.wording import caveats, sampler
from reflowbench.report.words import count
from reflowbench.verdicts.rule import Judged, Outcome
from reflowbench.verdicts.runs import Case

# The colours of a grid, by row and column.
Tiles = dict[tuple[int, int], str]
TALLEST, VERDICT_ROW = 6.5, 0.46
MARKS = {"provisional": "*", "flagged": "!", "unequal compute": "†"}
# From the student's side to the coupling's. Lightness tells how sure, and hue who is ahead.
TILES = ("#d55e00", "#f6d3b8", "#bcdaf0", "#0072b2")


def verdict_grids(judged: Judged, names: Names) -> Iterator[Figure]:
    """As many as keep their text legible."""
    pages = batched(filter(judged.get, judged), int(TALLEST / VERDICT_ROW))
    for page, cases in enumerate(pages, 1):
        yield _verdict_grid(judged, cases, names, page)


def _verdict_grid(judged: Judged, cases: Sequence[Case], names: Names, page: int) -> Figure:
    verdicts = [verdict for case in cases for verdict in judged[case]]
    hues, judged_at = colours(judged), list(SAMPLING.values())
    places = [(cases.index(verdict.case), judged_at.index(verdict.nfe)) for verdict in verdicts]
    tiles: Tiles = {}
    for place, verdict in zip(places, verdicts, strict=True):
        colour = hues[verdict.use.approach] if verdict.decided else GREY
        tints = sns.blend_palette(["white", colour], 6).as_hex()
        tiles[place] = tints[2 if verdict.outcome is Outcome.WINS else 1]
    columns = [count(nfe, "call") for nfe in judged_at]
    sheet, (ax,) = _grids(cases, columns, [tiles], VERDICT_ROW, {}, bottom=0.05)
    room = sheet.box.width / len(judged_at) - 0.06
    for (y, x), verdict in zip(places, verdicts, strict=True):
        run = verdict.use
        use = label(verdict.case, run, names) if run.method in names else verdict.side[run]
        sampled = sampler(run, verdict.nfe, settings=False)
        lines = ["no run", ""] if verdict.is_barred else [use, sampled]
        lines.append(" ".join([verdict.outcome, *map(MARKS.__getitem__, caveats(verdict))]))
        for i, text in enumerate(lines):
            short = shorten(text, 32 if i else int(room / 0.06))
            # An outcome with its middle cut could say the opposite, so a long one is set smaller.
            size = FONT * min(0.8, room / widest([short])) if i and short else 7
            font = {"size": size, "weight": "normal" if i else "bold"}
            ax.text(x + 0.5, y + 0.22 + 0.28 * i, short, font, ha="center", va="center")
    ax.tick_params(labeltop=True, labelbottom=False)
    caption = "The method to use, its kind of sampler and the outcome. Grey is no decision."
    marked = dict.fromkeys(caveat for verdict in verdicts for caveat in caveats(verdict))
    caption += "".join(f" {MARKS[caveat]} {caveat.capitalize()}." for caveat in marked)
    return sheet.finish("verdict", "What to use", caption, page)


def matching_batches(every: Sequence[Match]) -> Figure | None:
    if not (matches := [m for m in every if CRITERIA[m.criterion].metric == SCORE]):
        return None
    cases = sorted(dict.fromkeys(match.case for match in matches), key=lambda case: case.dim)
    criteria = [name for name in CRITERIA if any(match.criterion == name for match in matches)]
    batches = sorted({batch for match in matches for batch in match.gaps})
    coupling, student = sides(matches)
    ahead = f"{student} is better", f"{student}, within noise", f"{coupling}, within noise"
    legend = dict(zip((*ahead, f"{coupling} is better"), map(Look, TILES, "ssss"), strict=True))
    grids: dict[str, Tiles] = {criterion: {} for criterion in criteria}
    for match in matches:
        for batch, gap in match.gaps.items():
            # With one seed the interval is NaN, and the lead stays within the noise.
            tile = 1 - (gap.low > 0) if gap.mean > 0 else 2 + (gap.high < 0)
            grids[match.criterion][cases.index(match.case), batches.index(batch)] = TILES[tile]
    sheet, axes = _grids(cases, list(map(brief, batches)), list(grids.values()), 0.23, legend)
    for ax, at in zip(axes, criteria, strict=True):
        crowded = len(batches) * widest(map(brief, batches)) > sheet.box.width
        ax.tick_params("x", labelsize=5.5 if crowded else None, labelrotation=90 * crowded)
        ax.set_title(at.capitalize(), loc="center", weight="bold")
        ax.set_xlabel("batch")
    caption = (
        "The two methods' scores at each batch, each under its chosen sampler. "
        "Batch 1 is random pairing, and 1k is 1,024. A strong colour is a lead beyond its paired "
        "95% interval over seeds. A blank was not run, diverged or is barred by a flag."
    ) + which_budget(cases)
    return sheet.finish("headline", match_title(matches), caption)


def _grids(
    cases: Sequence[Case],
    columns: list[str],
    grids: list[Tiles],
    pitch: float,
    legend: Looks,
    bottom: float = 0.4,
) -> tuple[Sheet, list[Axes]]:
    """Heat maps side by side that share one named row for each case, from the top down."""
    labels = [shorten(case.title, 38) for case in cases]
    indent, height = widest(labels) + 0.05, min(pitch * len(labels), TALLEST)
    box = Box(min((PAGE - indent) / len(grids) - 0.24, 5.4), height, top=0.24, bottom=bottom)
    sheet = Sheet(1, len(grids), box, legend, indent)
    axes = [sheet.axes(0, column) for column in range(len(grids))]
    for ax, tiles in zip(axes, grids, strict=True):
        palette, codes = sorted(set(tiles.values())), np.full((len(cases), len(columns)), np.nan)
        for place, colour in tiles.items():
            codes[place] = palette.index(colour)
        bare = {"cbar": False, "xticklabels": False, "yticklabels": False}
        sns.heatmap(
            codes, cmap=palette, vmin=-0.5, vmax=len(palette) - 0.5, linewidths=1.5, ax=ax, **bare
        )
        set_ticks(ax.xaxis, [x + 0.5 for x in range(len(columns))], columns)
        if ax is axes[0]:
            set_ticks(ax.yaxis, [y + 0.5 for y in range(len(labels))], labels)
        ax.tick_params(bottom=False)
    return sheet, axes
