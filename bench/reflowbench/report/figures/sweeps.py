"""Charts across the data sets, most with one small panel for each."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from reflowbench.report.figures.chart import Chart, Panel, Points, Scale
from reflowbench.report.figures.style import GREY, HUES, INK, USUAL, Look
from reflowbench.report.figures.views import Featured
from reflowbench.report.labels import GEOMETRY, GEOMETRY_MEANS, name
from reflowbench.report.match import batch_ladder
from reflowbench.verdicts.estimates import Estimate, listed, ratio
from reflowbench.verdicts.runs import Case, Run

NORMAL = "standard normals: √(2/d)"
# These colours are not those of the usual approaches.
OTHERS = list(map(Look, HUES[4:], "vPX<"))
QUANTITIES = dict(zip(map(name, GEOMETRY), OTHERS, strict=False))
RELATIVE = f"Each is divided by its value at the left. {GEOMETRY_MEANS}"


def against_batch(cases: Sequence[Case]) -> Chart:
    ladders = {case: ladder for case in cases if len(ladder := batch_ladder(case)) > 1}
    panels = [Panel(c.title, "OT batch", "relative", _relative(x)) for c, x in ladders.items()]
    families = [ladder[max(ladder)].family for ladder in ladders.values()]
    caption = f"Under {listed(families or [''])}; batch 1 is random pairing. {RELATIVE}"
    return Chart("batch", "What a larger batch does to the flow", caption, panels, QUANTITIES)


def against_round(cases: Sequence[Case]) -> Chart:
    chains = {case: chain for case in cases if len(chain := _rounds(case)) > 1}
    # A single round is a straight line, which is worth a panel only if there is nothing longer.
    chains = {case: chain for case, chain in chains.items() if len(chain) > 2} or chains
    panels = [
        Panel(case.title, "reflow round", "relative", _relative(chain), xscale="rounds")
        for case, chain in chains.items()
    ]
    caption = f"Down the longest line of reflows; round 0 is its teacher. {RELATIVE}"
    return Chart("round", "What each round of reflow does to the flow", caption, panels, QUANTITIES)


def against_dimension(cases: Sequence[Case]) -> Chart:
    sweeps: dict[str, list[tuple[int, Run]]] = defaultdict(list)
    for case in cases:
        label = ", ".join(filter(None, (case.dataset, case.training)))
        sweeps[label] += [(case.dim, run) for run in case.main_runs if run.get("straightness")]
    panels, methods = [], []
    for label, runs in sweeps.items():
        dims = Counter(run.method for _, run in runs)
        # Of each usual approach, the method that ran at the most dimensions, at its largest batch.
        ranked = (r for _, r in runs if dims[r.method] > 1 and r.approach in USUAL)
        in_order = sorted(ranked, key=lambda r: (dims[r.method], r.batch or 0, -r.round))
        chosen = list({run.approach: run.method for run in in_order}.values())
        methods += chosen
        for metric in GEOMETRY:
            lines: dict[str, dict[float, Estimate]] = defaultdict(dict)
            for dim, run in runs:
                if run.method in chosen and (y := run.get(metric)):
                    lines[run.approach][dim] = Estimate(y.mean / dim, y.margin / dim)
            panels.append(Panel(label, "dimension d", f"{name(metric)} / d", lines))
    caption = (
        f"Where lines meet, the approach has stopped making a difference. {GEOMETRY_MEANS} Above 3 "
        f"dimensions V is an upper bound. The methods are {listed(methods or [''])}."
    )
    return Chart("dimension", "The flow against dimension", caption, panels)


def concentration(facts: pd.DataFrame) -> Chart:
    def dots(rows: pd.DataFrame) -> Points:
        return [(row.dim, Estimate(row.value)) for row in rows.itertuples()]

    spreads, removed = (facts[facts["metric"] == m] for m in ("cost_spread", "cost_removed"))
    normal = {dim: Estimate(math.sqrt(2 / dim)) for dim in spreads["dim"]}
    batches = sorted(set(removed["batch"]) - {1}, reverse=True)[::4][: len(OTHERS)]
    shares = {f"batch {batch:.0f}": dots(removed[removed["batch"] == batch]) for batch in batches}
    x, data = "dimension d", {"a data set": dots(spreads)}
    panels = [
        Panel("Spread of the pair costs", x, "sd / mean", {NORMAL: normal}, data),
        Panel("Cost that exact OT removes", x, "share", dots=shares, linear_y=True),
    ]
    caption = (
        "One point for each data set, with no training. The more alike the costs of all pairs "
        "are, the less a batch can gain by choosing among them."
    )
    looks = {"a data set": Look(INK, "o"), NORMAL: Look(GREY, dashes=(4, 2))}
    looks |= dict(zip(shares, OTHERS, strict=False))
    return Chart("concentration", "Why batches gain less in high dimension", caption, panels, looks)


def curves(featured: Mapping[Case, Featured]) -> Iterator[Chart]:
    """The costly diagnostics of the runs that each case's own charts show."""

    def panels(x: str, y: str, metric: str, solver: str = "") -> list[Panel]:
        lines = ({s: r.curve(metric, solver) for s, r in f.items()} for f in featured.values())
        scale: Scale = "counts" if solver else "linear"
        return [Panel(case.title, x, y, next(lines), xscale=scale) for case in featured]

    errors = panels("Euler steps", "solver error", "solver_error", "euler")
    caption = "The distance from the flow's own converged end."
    yield Chart("nfe", "Solver error against Euler steps", caption, errors)
    variances = panels("t", "variance", "target_variance_at")
    caption = "The training target's variance that no network can remove. V is the area under it."
    yield Chart("variance_over_t", "Target variance over time", caption, variances)


def _relative(runs: Mapping[int, Run]) -> dict[str, dict[float, Estimate | None]]:
    first = runs[min(runs)]
    return {
        name(metric): {x: ratio(r.by_seed(metric), first.by_seed(metric)) for x, r in runs.items()}
        for metric in GEOMETRY
    }


def _rounds(case: Case) -> dict[int, Run]:
    """The longest series of reflow's rounds, by round, with the teacher of its first."""
    series: dict[str, dict[int, Run]] = defaultdict(dict)
    for run in case.main_runs:
        if run.approach.split(" + ")[-1] == "reflow":
            series[run.approach + run.about.get("round_series", run.method)][run.round] = run
    chain = max(series.values(), key=len, default={})
    teacher = chain[min(chain)].about.get("teacher") if chain else None
    return {run.round: run for run in case.main_runs if run.method == teacher} | chain
