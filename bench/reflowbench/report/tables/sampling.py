"""Sample quality, and what each solver needs."""

from collections.abc import Iterator, Sequence

from reflowbench.ode import SCHEMES
from reflowbench.report.document import Table, Value, table
from reflowbench.report.labels import CONVERGED, REGIMES, Key, name, score_at
from reflowbench.report.runs import Case, Run
from reflowbench.report.tables.rows import Row, about, by_run
from reflowbench.results import SCORE

BASELINES = {"floor": "real against real", "gaussian": "fitted Gaussian", "mean": "the mean"}
TOLERANCE = 0.05


def score_table(cases: Sequence[Case]) -> Table | None:
    def measure(case: Case, run: Run) -> Row:
        scores: Row = {score_at(regime): run.get(key) for regime, key in REGIMES.items()}
        return {"seeds": len(run.devices)} | scores | {name(case.clock): run.get(case.clock)}

    caption = (
        f"The score that verdicts use. {name(SCORE)} is unbiased, so it scatters around 0 for a "
        "perfect sampler. Steps are per stage."
    )
    return table("scores", "Few-step quality", caption, by_run(cases, measure, controls=True))


def quality_table(cases: Sequence[Case]) -> Table | None:
    caption = (
        "Converged samples against held-out data, under each data set's floor and trivial "
        "baselines. The variance ratio, precision and coverage should be near the floor's value; "
        "the rest are distances. Down the reflow rounds, this is the drift from the target."
    )
    return table("quality", "Converged sample quality", caption, _quality(cases))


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
    keys = (key for case in cases for run in case.runs for key in run.values)
    return list(dict.fromkeys(key.metric for key in keys if key.solver == CONVERGED))


def _quality(cases: Sequence[Case]) -> Iterator[Row]:
    measured = quality_metrics(cases)
    for case in cases:
        for suffix, label in BASELINES.items():
            values: Row = {name(m): case.shared(f"{m}_{suffix}") for m in measured}
            if any(values.values()):
                yield about(case) | {"method": f"({label})", "steps": None} | values
        yield from by_run(
            [case], lambda _, r: {name(m): r.get(Key(m, CONVERGED)) for m in measured}
        )
