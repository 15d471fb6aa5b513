"""What each run cost and what went wrong, the fit checks, and whatever else was measured."""

import math
from collections.abc import Iterator, Sequence
from statistics import NormalDist

import pandas as pd

from reflowbench.core.terms import CLASSIFIER
from reflowbench.report.document import Row, Table, table
from reflowbench.report.problems import Problem
from reflowbench.report.tables import flows
from reflowbench.report.tables.course import MEASURES
from reflowbench.report.tables.rows import about, by_run
from reflowbench.report.tables.sampling import BASELINES, quality_metrics
from reflowbench.report.words import IS_BOUND, OPTIMA, name
from reflowbench.verdicts.estimates import ALPHA, Estimate
from reflowbench.verdicts.runs import CHARGES, COUNTS, Case, Key, Run

FEW_PROBLEMS = 8
# Tables that only list metrics: the title, the caption and the metrics of each.
LISTS = {
    "euler_bound": (
        "Euler's error beside its bound",
        "Acceleration and the Lipschitz integral bound Euler's error; straightness does not. The "
        "Lipschitz integral is estimated from below.",
        "acceleration lipschitz euler_bound solver_error",
    ),
    "pairs": (
        "The training pairs",
        "Violations, crossings and conflicts are shares of the pairs of lines in a batch. "
        "An optimal batch has no monotonicity violations and no same-time conflicts, though its "
        "lines may still cross in space. A marginal shift is the energy distance of the pairs' "
        "ends from the data: 0 means that the marginal is kept.",
        "monotonicity_violations crossings conflicts source_marginal_shift target_marginal_shift",
    ),
    "fit": (
        "Fit checks",
        "The measurements behind the flags. They need no ground truth.",
        "identity_residual fit_error loss_drop reference_error mean_gap covariance_gap copy_ratio "
        "stray_share wild_share condition_dependence",
    ),
}
AT_4_CALLS = {metric: Key(metric, "euler", 4) for metric in ("euler_bound", "solver_error")}
# Shown through the columns that are derived from them.
DERIVED = ("path_energy", "coupling_energy", IS_BOUND, CLASSIFIER, *OPTIMA)


def diagnostic_tables(cases: Sequence[Case]) -> Iterator[Table | None]:
    shown = [*flows.COLUMNS, *DERIVED, *CHARGES, *quality_metrics(cases)]
    for stem, (title, caption, names) in LISTS.items():
        keys = {
            name(m) + ", 4 Euler steps" * (m in AT_4_CALLS): AT_4_CALLS.get(m, m)
            for m in names.split()
        }
        shown += names.split()
        yield table(stem, title, caption, by_run(cases, keys))
    known = {*shown, *(f"{metric}_{end}" for metric in shown for end in BASELINES)}

    def others(case: Case, run: Run) -> Row:
        own = (key.metric for key in run.values if key == Key(key.metric))
        own = (metric for metric in own if not metric.startswith(tuple(MEASURES)))
        taken = about(case, run)
        return {m + " (recorded)" * (m in taken): run.get(m) for m in own if m not in known}

    caption = "Every other quantity, under the name that its plugin gave it."
    yield table("recorded", "Recorded by plugins", caption, by_run(cases, others))


def time_table(cases: Sequence[Case]) -> Table | None:
    several = len({d for case in cases for run in case.runs for d in run.devices.values()}) > 1

    def measure(_: Case, run: Run) -> Row:
        means = {c: x.mean for c in CHARGES if (x := run.get(c)) and x.is_finite}
        del means["total_steps"]
        row: Row = {name(c): round(mean) if c in COUNTS else mean for c, mean in means.items()}
        row["device"] = ", ".join(sorted(set(run.devices.values()))) if several else None
        return row if run.seconds else {}

    caption = (
        "Means per seed, teachers included: the seconds that were charged, their parts, the "
        "seconds that a clock measured, and counts. Measured seconds depend on device and load."
    )
    return table("time", "Training cost", caption, by_run(cases, measure))


def problem_table(problems: Sequence[Problem]) -> Table | None:
    caption = (
        "A run has a flag if most of its seeds raise it. A mean includes flagged seeds, and leaves "
        "out failed ones, whose tracebacks are in manifest.json."
    )
    unfolded = len(problems) <= FEW_PROBLEMS and any(p.state == "failed" for p in problems)
    rows = (problem._asdict() for problem in problems)
    return table("problems", "Failed, flagged and skipped cells", caption, rows, unfolded)


def reading_table(cases: Sequence[Case]) -> Table | None:
    rows = (about(case) | {"note": note} for case in cases for note in case.about.get("notes", []))
    caption = "What the reader used and left out. The protocol gives the units of C, S and V."
    return table("reading", "How the data were read", caption, rows)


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
