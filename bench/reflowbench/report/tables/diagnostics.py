"""The theory's diagnostics, the fit checks, and whatever else a plugin recorded."""

from collections.abc import Sequence

from reflowbench.report.document import Table, table
from reflowbench.report.facts import Facts
from reflowbench.report.labels import IS_BOUND, OPTIMA, Key, name
from reflowbench.report.runs import CHARGES, Case, Run
from reflowbench.report.tables import flows
from reflowbench.report.tables.rows import Row, about, by_run, metrics
from reflowbench.report.tables.sampling import BASELINES, quality_metrics

BOUND = ("acceleration", "lipschitz")
BOUND_NFE = 4
PAIRS = (
    "monotonicity_violations",
    "crossings",
    "conflicts",
    "source_marginal_shift",
    "target_marginal_shift",
)
FIT = (
    "identity_residual",
    "fit_error",
    "loss_drop",
    "reference_error",
    "mean_gap",
    "covariance_gap",
    "copy_ratio",
)
# Shown through the columns that are derived from them.
DERIVED = ("path_energy", "coupling_energy", IS_BOUND, *OPTIMA)


def bound_table(cases: Sequence[Case]) -> Table | None:
    def measure(_: Case, run: Run) -> Row:
        return metrics(run, BOUND) | {
            f"{name(metric)}, {BOUND_NFE} steps": run.get(Key(metric, "euler", BOUND_NFE))
            for metric in ("euler_bound", "solver_error")
        }

    caption = (
        "Acceleration and the Lipschitz integral bound Euler's error; straightness does not. The "
        "Lipschitz integral is estimated from below."
    )
    return table("euler_bound", "Euler's error beside its bound", caption, by_run(cases, measure))


def pair_table(cases: Sequence[Case]) -> Table | None:
    caption = (
        "Violations, crossings and conflicts are shares of the pairs of lines in a batch. "
        "An optimal batch has no monotonicity violations and no same-time conflicts, though its "
        "lines may still cross in space. A marginal shift is the energy distance of the pairs' "
        "ends from the data: 0 means that the marginal is kept."
    )
    rows = by_run(cases, lambda _, run: metrics(run, PAIRS))
    return table("pairs", "The training pairs", caption, rows)


def fit_table(cases: Sequence[Case]) -> Table | None:
    caption = "The measurements behind the flags. They need no ground truth."
    return table("fit", "Fit checks", caption, by_run(cases, lambda _, run: metrics(run, FIT)))


def recorded_table(cases: Sequence[Case]) -> Table | None:
    companions = (f"{m}_{end}" for m in (*quality_metrics(cases), *FIT) for end in BASELINES)
    shown = {*flows.COLUMNS, *BOUND, *PAIRS, *FIT, *DERIVED, *CHARGES, *companions}

    def measure(case: Case, run: Run) -> Row:
        own = [key.metric for key in run.values if key == Key(key.metric)]
        taken = {*about(case, run), "flags"}
        return {m + " (recorded)" * (m in taken): run.get(m) for m in own if m not in shown}

    caption = "Every other quantity, under the name that its plugin gave it."
    return table("recorded", "Recorded by the couplings", caption, by_run(cases, measure))


def concentration_table(facts: Sequence[Facts]) -> Table | None:
    batches = sorted({batch for data in facts for batch in data.removed})
    rows = []
    for data in facts:
        row: Row = {"data": data.dataset, "d": data.dim, "cost spread": data.spread}
        row["√(2/d)"] = data.normal_spread
        rows.append(row | {f"B = {batch}": data.removed.get(batch) for batch in batches})
    caption = (
        "The relative spread of the pair costs, and the share of the independent cost that exact "
        "OT removes at batch B. ± is a 95% Monte Carlo interval."
    )
    return table("concentration", "What a batch can remove", caption, rows)
