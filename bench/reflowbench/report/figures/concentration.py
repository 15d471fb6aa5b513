"""What a batch can achieve on each data set, with no training."""

from collections.abc import Sequence
from itertools import cycle

from reflowbench.report.estimates import Estimate
from reflowbench.report.facts import Facts
from reflowbench.report.figures.chart import NORMAL, Chart, Panel, line
from reflowbench.report.figures.style import GREY, INK, MARKERS, Look
from reflowbench.report.runs import title


def concentration(facts: Sequence[Facts]) -> Chart:
    labels = [title(data.dataset, data.dim) for data in facts]
    named = list(zip(labels, facts, strict=True))
    spreads = [line([(label, data.dim, data.spread)]) for label, data in named]
    if any(spreads):
        normal = {data.dim: Estimate(data.normal_spread) for data in facts}
        spreads.append(line((NORMAL, *at) for at in normal.items()))
    removed = [line((label, *at) for at in data.removed.items()) for label, data in named]
    panels = [
        Panel("Spread of the pair costs", "dimension d", "sd / mean of the cost", spreads),
        Panel("Cost that exact OT removes", "coupling batch", "share", removed, linear_y=True),
    ]
    # Colours mean methods, so data sets differ by marker alone.
    looks = {
        label: Look((INK, GREY)[i // len(MARKERS) % 2], marker, hollow=i % 2 == 1)
        for i, (label, marker) in enumerate(zip(labels, cycle(MARKERS)))
    }
    caption = (
        f"Between independent standard normals the squared distance has a relative spread of "
        f"{NORMAL}. The smaller the spread, the less a batch can gain by choosing its pairs. Bars "
        "are 95% Monte Carlo intervals."
    )
    return Chart("concentration", "Concentration of the cost", caption, [panels], looks)
