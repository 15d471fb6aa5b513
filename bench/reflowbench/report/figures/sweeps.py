"""C, S and V against batch size, dimension and reflow round."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from reflowbench.report.estimates import Estimate
from reflowbench.report.figures.chart import FLOOR, Chart, Panel, Point, line
from reflowbench.report.labels import CONVERGED, GEOMETRY, Key, name
from reflowbench.report.runs import BASELINE, Case, Run
from reflowbench.results import SCORE

BOUNDS = (
    "Lower is straighter for S and V. C cannot fall below the true W2² unless the flow misses the "
    "target; an estimated W2² is too high."
)


def against_batch(cases: Sequence[Case]) -> Chart:
    rows = []
    for case in cases:
        runs = [run for run in case.main_runs if not run.is_reference]
        if batches := [run.batch for run in runs if run.batch]:
            none = min(batches) / 4
            rows.append([_batch_panel(case, runs, Key(metric), none) for metric in GEOMETRY])
    caption = (
        "Lines join one method's batch sizes. A method with no batch stands at “none”, and is "
        f"carried across for comparison. {BOUNDS}"
    )
    return Chart("batch", "Against batch size", caption, rows)


def against_dimension(cases: Sequence[Case]) -> Chart:
    by_dataset = defaultdict(list)
    for case in cases:
        by_dataset[case.dataset].append(case)
    rows = [
        [_dimension_panel(sweep, metric) for metric in GEOMETRY]
        for sweep in by_dataset.values()
        if len(sweep) > 1
    ]
    caption = (
        "Each quantity is divided by the dimension, since norms are summed over coordinates. "
        f"Couplings whose lines meet have stopped making a difference. {BOUNDS}"
    )
    return Chart("dimension", "Against dimension", caption, rows)


def against_round(cases: Sequence[Case]) -> Chart:
    keys = [*map(Key, GEOMETRY), Key(SCORE, CONVERGED)]
    rows = [
        [_round_panel(case, key) for key in keys]
        for case in cases
        if any(run.round for run in case.runs)
    ]
    caption = (
        "Round 0 holds the methods with no teacher, and each line starts at its base. "
        f"{BOUNDS} A converged {name(SCORE)} that rises with the round is drift from the target."
    )
    return Chart("round", "Against reflow round", caption, rows)


def reference_levels(case: Case, key: Key) -> dict[str, Estimate | None]:
    """The reference methods, and the best value that this quantity can take."""
    levels = {run.method: run.get(key) for run in case.main_runs if run.is_reference}
    if key.metric == "transport_cost" and case.optimum:
        levels[name(case.optimum[0])] = case.optimum[1]
    return levels | {FLOOR: case.shared(f"{key.metric}_floor")}


def _label(cases: Sequence[Case], metric: str) -> str:
    bound = any(run.variance_is_bound for case in cases for run in case.main_runs)
    return "V or its upper bound" if bound and metric == "target_variance" else name(metric)


def _series(runs: Iterable[Run], parameter: str) -> list[list[Run]]:
    series = defaultdict(list)
    for run in runs:
        series[run.series(parameter), run.steps].append(run)
    return list(series.values())


def _batch_panel(case: Case, runs: Sequence[Run], key: Key, none: float) -> Panel:
    lines = [
        line((run.method, run.batch or none, run.get(key)) for run in series)
        for series in _series(runs, "batch")
    ]
    levels = {run.method: run.get(key) for run in runs if not run.batch}
    levels |= reference_levels(case, key)
    return Panel(case.title, "coupling batch", _label([case], key.metric), lines, levels, none=none)


def _dimension_panel(sweep: Sequence[Case], metric: str) -> Panel:
    points = defaultdict(list)
    for case in sweep:
        values = {run.method: run.get(metric) for run in case.main_runs}
        for label, y in (values | reference_levels(case, Key(metric))).items():
            if y:
                each = Estimate(y.mean / case.dim, y.margin / case.dim)
                points[label].append(Point(label, case.dim, each))
    lines = [line(of_label) for of_label in points.values()]
    return Panel(sweep[0].dataset, "dimension d", f"{_label(sweep, metric)} / d", lines)


def _round_panel(case: Case, key: Key) -> Panel:
    runs = [run for run in case.main_runs if not run.is_reference]
    bases = [run for run in runs if not run.round]
    chains = [[run] for run in bases]
    for series in _series((run for run in runs if run.round), "rounds"):
        spec = series[0].method
        named = spec if "base=" in spec else f"base={BASELINE})"
        own = [run for run in bases if any(f"base={run.method}{end}" in named for end in ",)")]
        chains.append(own + series)
    lines = [line((run.method, run.round, run.get(key)) for run in chain) for chain in chains]
    label = _label([case], key.metric) + (", many steps" if key.solver else "")
    return Panel(case.title, "reflow round", label, lines, reference_levels(case, key), "rounds")
