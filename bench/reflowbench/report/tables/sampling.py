"""Sample quality, and what each solver needs."""

from collections.abc import Iterator, Mapping, Sequence

from reflowbench.core.ode import SCHEMES
from reflowbench.core.terms import CONVERGED, SCORE
from reflowbench.report.answer import between_keys
from reflowbench.report.columns import PERCENTS, ZEROS, Column
from reflowbench.report.document import Row, Table, Value, table
from reflowbench.report.labels import name
from reflowbench.report.tables.rows import about, baseline, by_run
from reflowbench.verdicts.runs import Case, Key, Run
from reflowbench.verdicts.wording import STEPS

BASELINES = {"floor": "floor", "gaussian": "fitted Gaussian", "mean": "the mean"}
BETWEEN = {"floor": "floor", "unmoved": "source rows, unmoved", "ot": "exact-OT interpolation"}
TOLERANCE = 0.05


def score_table(cases: Sequence[Case]) -> Table | None:
    headings = {at: f"score, {steps}" for at, steps in STEPS.items()}

    def measure(_: Case, run: Run) -> Row:
        scores: Row = {heading: run.score(at) for at, heading in headings.items()}
        cost: Row = {"seeds": len(run.devices), "seconds": run.seconds or None}
        return scores | cost

    def rows(case: Case) -> Iterator[Row]:
        yield from by_run([case], measure, list(headings.values()))
        for end, label in BASELINES.items():
            yield from baseline(case, label, dict.fromkeys(headings.values(), f"{SCORE}_{end}"))

    caption = (
        "The score on held-out data, where lower is better, with a 95% interval over seeds. It is "
        "unbiased, so a very good sampler can fall below 0. Bold marks the lowest mean."
    )
    return table("scores", "Every run's score", caption, (r for c in cases for r in rows(c)))


def between_table(cases: Sequence[Case]) -> Table | None:
    def rows(case: Case) -> Iterator[Row]:
        keys = {f"time {label}": key for label, key in between_keys(case).items()}
        yield from by_run([case], keys, keys)
        for end, label in BETWEEN.items():
            levels = between_keys(case, f"between_score_{end}").items()
            yield from baseline(case, label, {f"time {t}": k for t, k in levels})

    caption = (
        "The score of each flow, stopped on its way, against the rows that were seen at that "
        "time and never trained on. A flow that follows the data beats unmoved source rows and "
        "comes near the floor."
    )
    title = "Between source and target"
    return table("between", title, caption, (row for case in cases for row in rows(case)))


def column_table(columns: Mapping[Case, list[Column]]) -> Table | None:
    def rows(case: Case, column: Column) -> Iterator[Row]:
        summaries = {"real": column.real} | {
            f"{run.method}, {STEPS[at]}": summary for at, (run, summary) in column.sampled.items()
        }
        for source, summary in summaries.items():
            row = about(case) | {"column": column.name, "kind": column.kind, "values": source}
            row |= {f"{p}%": float(summary[PERCENTS.index(p)]) for p in (0, 5, 50, 95, 100)}
            yield row | {"share of zeros": float(summary[ZEROS])}

    caption = "Quantiles in the data's own units: real rows, then one seed of each method to use."
    every = (row for case, own in columns.items() for column in own for row in rows(case, column))
    return table("columns", "Real and sampled values, column by column", caption, every)


def quality_table(cases: Sequence[Case]) -> Table | None:
    measured = quality_metrics(cases)

    def measure(_: Case, run: Run) -> Row:
        many = run.score_keys.get("many", Key(SCORE, CONVERGED))
        return {name(metric): run.get(many._replace(metric=metric)) for metric in measured}

    def rows(case: Case) -> Iterator[Row]:
        for end, label in BASELINES.items():
            yield from baseline(case, label, {name(m): f"{m}_{end}" for m in measured})
        yield from by_run([case], measure, [SCORE, name("mmd")])

    caption = (
        "Samples at many steps against held-out data, under each data set's floor and trivial "
        "baselines. The variance ratio, precision and coverage should be near the floor's value; "
        "the rest are distances. Down the reflow rounds, this is the drift from the target."
    )
    # With only the score, this would repeat the table of scores.
    every = (row for case in cases if measured != [SCORE] for row in rows(case))
    return table("quality", "Sample quality", caption, every)


def solver_table(cases: Sequence[Case]) -> Table | None:
    def measure(case: Case, run: Run) -> Row:
        # The W2 of a sampler that returns the mean is the target's RMS spread.
        spread = case.shared("w2_mean")
        row: Row = {
            f"{solver} NFE": nfe_needed(run, solver, TOLERANCE * spread.mean) if spread else None
            for solver in SCHEMES
        }
        for key in (key for key in run.values if key.metric == "nfe" and key.solver):
            row[f"{key.solver} NFE"] = run.get(key)
            row[f"{key.solver} error"] = run.get(Key("solver_error", key.solver))
        return row | {f"{solver} order": run.get(Key("solver_order", solver)) for solver in SCHEMES}

    caption = (
        f"For a fixed-step solver, the NFE from which every seed's error stays within "
        f"{TOLERANCE:.0%} of the target's RMS spread, and the fitted order of convergence. An "
        "adaptive solver chooses its own NFE, shown with the error that it reached."
    )
    return table("solvers", "NFE needed, and solver order", caption, by_run(cases, measure))


def nfe_needed(run: Run, solver: str, tolerance: float) -> Value:
    tried = [int(nfe) for nfe in run.curve("solver_error", solver)]
    needed: Value = f"over {tried[-1]}" if tried else None
    for nfe in reversed(tried):
        errors = run.by_seed(Key("solver_error", solver, nfe)).values()
        if not all(error <= tolerance for error in errors):
            break
        needed = nfe
    return needed


def quality_metrics(cases: Sequence[Case]) -> list[str]:
    runs = (run for case in cases for run in case.runs)
    many = {run: run.score_keys.get("many", Key(SCORE, CONVERGED)) for run in runs}
    found = (key.metric for run, row in many.items() for key in run.values if key[1:] == row[1:])
    return list(dict.fromkeys([SCORE, *found]))
