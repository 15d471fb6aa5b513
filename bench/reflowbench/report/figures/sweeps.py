"""Charts across the data sets, most with one small panel for each."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import pandas as pd

from reflowbench.ode import SCHEMES
from reflowbench.report.figures.chart import Chart, Panel, Points
from reflowbench.report.figures.style import GREY, HUES, INK, Look
from reflowbench.report.figures.views import Featured, compute_panel
from reflowbench.report.labels import GEOMETRY, GEOMETRY_MEANS, name
from reflowbench.report.match import batch_ladder
from reflowbench.verdicts.contest import Verdict
from reflowbench.verdicts.estimates import Estimate, listed, ratio
from reflowbench.verdicts.runs import Case, Run

NORMAL = "standard normals: √(2/d)"
# These colours are not those of the usual approaches.
QUANTITIES = dict(zip(map(name, GEOMETRY), map(Look, HUES[4:], "vPX"), strict=False))
RELATIVE = f"Each is divided by its value at the left. {GEOMETRY_MEANS}"
AS_FEATURED = "Each approach is the run in that data set's chart of score against steps."


def compute_overview(judged: Mapping[Case, list[Verdict]]) -> Chart:
    at_4 = (v for verdicts in judged.values() for v in verdicts if v.sampling == "4")
    panels = [compute_panel(verdict, verdict.case.title) for verdict in at_4]
    caption = "The middle panel of each data set's chart, side by side. Lower is better."
    return Chart("compute", "Score at 4 steps against compute", caption, panels)


def against_batch(cases: Sequence[Case]) -> Chart:
    ladders = {case: ladder for case in cases if len(ladder := batch_ladder(case)) > 1}
    panels = [
        Panel(case.title, "coupling batch", "relative value", _relative(ladder))
        for case, ladder in ladders.items()
    ]
    families = [ladder[max(ladder)].family for ladder in ladders.values()]
    caption = f"C, S and V under {listed(families or [''])}; batch 1 is random pairing. {RELATIVE}"
    return Chart("batch", "What a larger batch does to the flow", caption, panels, QUANTITIES)


def against_round(cases: Sequence[Case]) -> Chart:
    panels = [
        Panel(case.title, "reflow round", "relative value", _relative(chain), xscale="rounds")
        for case in cases
        if len(chain := _rounds(case)) > 1
    ]
    caption = f"C, S and V down the longest line of reflows; round 0 is its teacher. {RELATIVE}"
    return Chart("round", "What each round of reflow does to the flow", caption, panels, QUANTITIES)


def against_dimension(cases: Sequence[Case]) -> Chart:
    sweeps = defaultdict(list)
    for case in cases:
        sweeps[", ".join(filter(None, (case.dataset, case.training)))].append(case)
    panels = []
    methods: list[str] = []
    for label, sweep in ((label, sweep) for label, sweep in sweeps.items() if len(sweep) > 1):
        runs = [(c.dim, run) for c in sweep for run in c.main_runs if run.get("straightness")]
        dims = Counter(run.method for _, run in runs)
        # Of each approach, the method that ran at the most dimensions, with the largest batch.
        ranked = sorted(
            (r for _, r in runs), key=lambda r: (dims[r.method], r.batch or 0, -r.round)
        )
        chosen = {run.approach: run.method for run in ranked if not run.is_reference}
        methods += chosen.values()
        for metric in GEOMETRY:
            lines: dict[str, dict[float, Estimate]] = defaultdict(dict)
            for dim, run in runs:
                if run.method in chosen.values() and (y := run.get(metric)):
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
    batches = sorted(set(removed["batch"]) - {1}, reverse=True)[::4][:3]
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
    looks |= dict(zip(shares, QUANTITIES.values(), strict=False))
    return Chart("concentration", "Why batches gain less in high dimension", caption, panels, looks)


def euler_errors(featured: Mapping[Case, Featured]) -> Chart:
    panels = [
        Panel(case.title, "Euler steps", "solver error", _curves(runs, "solver_error", "euler"))
        for case, runs in featured.items()
    ]
    caption = f"The distance from the flow's own converged end. {AS_FEATURED}"
    return Chart("nfe", "Solver error against Euler steps", caption, panels)


def solver_errors(cases: Sequence[Case]) -> Chart:
    panels, methods = [], []
    for case in cases:
        run = case.main_runs[0]
        lines = {solver: line for solver in SCHEMES if (line := run.curve("solver_error", solver))}
        if len(lines) > 1:
            panels.append(Panel(case.title, "calls (NFE)", "solver error", lines))
            methods.append(run.method)
    caption = f"At equal calls of the network, for {listed(methods or [''])}."
    looks = dict(zip(SCHEMES, map(Look, HUES[4:], "vPX<"), strict=False))
    return Chart("solvers", "Higher-order solvers", caption, panels, looks)


def variance_over_t(featured: Mapping[Case, Featured]) -> Chart:
    panels = [
        Panel(case.title, "t", "variance", _curves(runs, "target_variance_at"), xscale="linear")
        for case, runs in featured.items()
    ]
    caption = (
        "The variance of the training target that no network can remove, at each time. V is the "
        f"area under the curve. {AS_FEATURED}"
    )
    return Chart("variance_over_t", "Target variance over time", caption, panels)


def _curves(runs: Featured, metric: str, solver: str = "") -> dict[str, dict[float, Estimate]]:
    return {side: run.curve(metric, solver) for side, run in runs.items()}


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
