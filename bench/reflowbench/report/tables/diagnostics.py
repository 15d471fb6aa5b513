"""The theory's diagnostics, the fit checks, and whatever else a plugin recorded."""

import math
from collections.abc import Sequence
from statistics import NormalDist

import pandas as pd

from reflowbench.report.document import Row, Table, table
from reflowbench.report.labels import IS_BOUND, OPTIMA, name
from reflowbench.report.tables import flows
from reflowbench.report.tables.rows import about, by_run, metrics
from reflowbench.report.tables.sampling import BASELINES, quality_metrics
from reflowbench.verdicts.estimates import ALPHA, Estimate
from reflowbench.verdicts.runs import CHARGES, Case, Key, Run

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
    "stray_share",
    "wild_share",
    "condition_dependence",
)
# Shown through the columns that are derived from them.
DERIVED = ("path_energy", "coupling_energy", IS_BOUND, *OPTIMA)


def diagnostic_tables(cases: Sequence[Case]) -> list[Table | None]:
    return [make(cases) for make in (bound_table, pair_table, fit_table, recorded_table)]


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
        taken = about(case, run)
        return {m + " (recorded)" * (m in taken): run.get(m) for m in own if m not in shown}

    caption = "Every other quantity, under the name that its plugin gave it."
    return table("recorded", "Recorded by plugins", caption, by_run(cases, measure))


def concentration_table(facts: pd.DataFrame) -> Table | None:
    width = NormalDist().inv_cdf(1 - ALPHA / 2)
    rows: dict[tuple[str, int], Row] = {}
    for fact in facts.sort_values("batch", na_position="first").itertuples():
        row = rows.setdefault((fact.dataset, fact.dim), {"data": fact.dataset, "d": fact.dim})
        row["√(2/d)"] = math.sqrt(2 / fact.dim)
        column = name(fact.metric) if math.isnan(fact.batch) else f"B = {fact.batch:.0f}"
        row[column] = Estimate(fact.value, width * fact.stderr)
    caption = (
        "The relative spread of the pair costs, and the share of the independent cost that exact "
        "OT removes at batch B. ± is a 95% Monte Carlo interval."
    )
    return table(
        "concentration", "What a batch can remove", caption, (rows[at] for at in sorted(rows))
    )
