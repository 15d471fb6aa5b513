"""Charts across the data sets, most with one small panel for each."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from reflowbench.report.figures.chart import Chart, Panel, Points, Scale
from reflowbench.report.figures.style import GREY, INK, OTHERS, Look, run_looks
from reflowbench.report.match import batch_ladder, is_pairing_alone, which_budget
from reflowbench.report.selection import Names, Shown
from reflowbench.report.words import GEOMETRY, GEOMETRY_MEANS, listed, name
from reflowbench.verdicts.estimates import Estimate, ratio
from reflowbench.verdicts.runs import Case, Run

NORMAL = "standard normals: √(2/d)"
QUANTITIES = dict(zip(map(name, GEOMETRY), OTHERS, strict=False))
RELATIVE = f"Each is divided by its value at the left. {GEOMETRY_MEANS}"


def against_batch(cases: Sequence[Case]) -> Chart:
    ladders = {case: ladder for case in cases if len(ladder := batch_ladder(case)) > 1}
    panels = [Panel(c.title, "batch", "relative", _relative(x)) for c, x in ladders.items()]
    families = [ladder[max(ladder)].family for ladder in ladders.values()]
    caption = f"Under {listed(families)}; batch 1 is random pairing. {RELATIVE}"
    caption += which_budget(ladders)
    return Chart("batch", "What a larger batch does to the flow", caption, panels, QUANTITIES)


def against_round(cases: Sequence[Case]) -> Chart:
    chains = {case: chain for case in cases if len(chain := _rounds(case)) > 1}
    # A single round is a straight line, which is worth a panel only if there is nothing longer.
    chains = {case: chain for case, chain in chains.items() if len(chain) > 2} or chains
    panels = [
        Panel(case.title, "round", "relative", _relative(chain), xscale="whole")
        for case, chain in chains.items()
    ]
    students = listed(chain[max(chain)].family for chain in chains.values())
    caption = f"Down the longest line of students; the leftmost is their teacher. {RELATIVE}"
    caption += which_budget(chains)
    title = f"What each round of {students} does to the flow"
    return Chart("round", title, caption, panels, QUANTITIES)


def against_dimension(cases: Sequence[Case], names: Names) -> Chart:
    sweeps: dict[str, list[tuple[int, Run]]] = defaultdict(list)
    for case in cases:
        label = ", ".join(filter(None, (case.dataset, case.training)))
        sweeps[label] += [(case.dim, run) for run in case.main_runs if run.get("straightness")]
    panels, shown = [], {}
    for label, runs in sweeps.items():
        dims = Counter(run.method for _, run in runs)
        swept = (run for _, run in runs if dims[run.method] > 1 and not run.is_reference)
        in_order = sorted(swept, key=lambda r: (dims[r.method], r.batch or 0, -r.round))
        methods = names or {run.approach: run.method for run in in_order}.values()
        for metric in GEOMETRY:
            lines: dict[str, dict[float, Estimate]] = defaultdict(dict)
            for dim, run in runs:
                if run.method in methods and dims[run.method] > 1 and (y := run.get(metric)):
                    shown[legend := names.get(run.method, run.method)] = run
                    lines[legend][dim] = Estimate(y.mean / dim, y.margin / dim)
            panels.append(Panel(label, "dimension d", f"{name(metric)} / d", lines))
    caption = (
        f"Where lines meet, the method has stopped making a difference. {GEOMETRY_MEANS} In more "
        "than a few dimensions V is an upper bound."
    ) + " Each approach is shown by its run at the most dimensions and largest batch." * (not names)
    caption += which_budget(cases)
    looks = run_looks(cases, [shown])
    title = "The flow against dimension"
    return Chart("dimension", title, caption, panels, looks, across=len(GEOMETRY))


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


def curves(featured: Mapping[Case, Shown]) -> Iterator[Chart]:
    """The costly diagnostics of the runs that each case's own charts show."""

    def panels(x: str, y: str, metric: str, solver: str = "") -> list[Panel]:
        lines = ({s: r.curve(metric, solver) for s, r in f.items()} for f in featured.values())
        scale: Scale = "counts" if solver else "linear"
        return [Panel(case.title, x, y, next(lines), xscale=scale) for case in featured]

    errors = panels("Euler steps", "solver error", "solver_error", "euler")
    some = "A panel has those runs of its case's own figures that have this measurement."
    caption = f"The distance from the flow's own converged end. {some}"
    yield Chart("nfe", "Solver error against Euler steps", caption, errors)
    variances = panels("t", "variance", "target_variance_at")
    caption = f"The variance that no network can remove; V is the area under it. {some}"
    yield Chart("variance_over_t", "Target variance over time", caption, variances)


def _relative(runs: Mapping[int, Run]) -> dict[str, dict[float, Estimate | None]]:
    first = runs[min(runs)]
    return {
        name(metric): {x: ratio(r.by_seed(metric), first.by_seed(metric)) for x, r in runs.items()}
        for metric in GEOMETRY
    }


def _rounds(case: Case) -> dict[int, Run]:
    """The longest series of a student's rounds, by round, with the teacher of its first."""
    series: dict[str, dict[int, Run]] = defaultdict(dict)
    for run in case.main_runs:
        if run.round and run.get("straightness") and not run.is_reference:
            series[run.approach + run.about.get("round_series", run.method)][run.round] = run
    chain = max(
        series.values(), key=lambda runs: (len(runs), is_pairing_alone(runs[min(runs)])), default={}
    )
    teacher = chain[min(chain)].about.get("teacher") if chain else None
    return {run.round: run for run in case.main_runs if run.method == teacher} | chain
