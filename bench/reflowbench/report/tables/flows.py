"""The geometry of each flow, and how it compares with ideal and published values."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from reflowbench.core.terms import INDEPENDENT
from reflowbench.report.document import Row, Table, table
from reflowbench.report.match import is_pairing_alone
from reflowbench.report.tables.rows import about, by_run
from reflowbench.report.words import GEOMETRY, GEOMETRY_MEANS, IS_BOUND, OPTIMA, name
from reflowbench.verdicts.estimates import Estimate, ratio
from reflowbench.verdicts.runs import Case, Run

COLUMNS = ("coupling_cost", *GEOMETRY, "heldout_loss", "map_error", "npe")


def geometry_table(cases: Sequence[Case]) -> Table | None:
    def measure(case: Case, run: Run) -> Row:
        row: Row = {name(metric): run.get(metric) for metric in COLUMNS}
        for optimum in OPTIMA:
            row[name(optimum)] = run.get(optimum)
            row[f"C / {name(optimum)}"] = ratio(run.by_seed("transport_cost"), run.by_seed(optimum))
        return row | {"V is only a bound": "yes" if any(run.by_seed(IS_BOUND).values()) else None}

    caption = (
        f"{GEOMETRY_MEANS} "
        "C over W2² is 1 for the optimal map. An estimated W2² comes from finite samples and is "
        "too high, the more so in high dimension. Map error is in percent of the target's "
        "variance. NPE is |path energy - W2²| / W2², with the estimate where W2² is unknown."
    )
    rows = by_run(cases, measure, [name("straightness"), name("target_variance")])
    return table("geometry", "Cost, straightness and variance", caption, rows)


def ideal_table(cases: Sequence[Case]) -> Table | None:
    def measure(case: Case, run: Run) -> Row:
        ideal = next((other for other in case.main_runs if _is_ideal_of(other, run)), None)
        if ideal is None:
            return {}
        ratios: Row = {name(m): ratio(run.by_seed(m), ideal.by_seed(m)) for m in GEOMETRY}
        return {"over": ideal.method} | ratios

    caption = (
        "The trained flow's value over that of the exact field of the same coupling, seed by seed. "
        "A ratio far from 1 means that the numbers describe the network, not the coupling. "
        "The entropic ideal has an endless batch, so that ratio also shows what a finite one costs."
    )
    return table("ideal", "Learned over ideal", caption, by_run(cases, measure))


def published_table(study: dict[str, Any], cases: Sequence[Case]) -> Table | None:
    caption = (
        "Mean ± standard deviation over seeds, not an interval. W2 is by Euler at the largest NFE. "
        "The last column is the difference in published standard deviations. The protocol is the "
        "paper's, which need not run each method at its best, so there is no verdict. "
        "Published values: "
        f"{study.get('published_source') or 'see the study'}."
    )
    rows = _published(study.get("published") or [], cases)
    return table("published", "Beside the published table", caption, rows, unfolded=True)


def _is_ideal_of(ideal: Run, run: Run) -> bool:
    """An exact field with no settings is random pairing's; one with settings, their coupling's."""
    if not ideal.is_reference or ideal.round or any(ideal.by_seed("total_steps").values()):
        return False
    if settings := ideal.about.get("settings"):
        return is_pairing_alone(run) and not run.round and run.about.get("settings") == settings
    return ideal.method == ideal.family and run.approach == INDEPENDENT


def _published(entries: Sequence[dict[str, Any]], cases: Sequence[Case]) -> Iterator[Row]:
    runs = [((case.dataset, run.method), case, run) for case in cases for run in case.runs]
    for entry in entries:
        metric, theirs = entry["metric"], Estimate(entry["mean"], entry["sd"])
        row: Row = {"data": entry["dataset"], "d": None, "training": None}
        row |= {"method": entry["method"], "budget": None, "steps": None, "flags": None}
        row |= {"metric": name(metric), "published": theirs, "ours": "no result"}
        found = [(case, run) for whose, case, run in runs if whose == (row["data"], row["method"])]
        yield from [] if found else [row]
        for case, run in found:
            ours = run.get(metric) or [Estimate(math.nan), *run.curve(metric, "euler").values()][-1]
            difference = (ours.mean - theirs.mean) / theirs.margin if theirs.margin else None
            results: Row = {"ours": Estimate(ours.mean, ours.sd), "difference": difference}
            yield row | about(case, run) | results
