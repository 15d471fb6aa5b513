"""The predictions of a time course's left-out times."""

from collections.abc import Iterator, Sequence

from reflowbench.core.terms import CHOSEN, LEFT_OUT_ERROR, LEFT_OUT_SCORE, LEFT_OUT_W1, SAMPLING
from reflowbench.report.course import BASELINES, left_out_times
from reflowbench.report.document import Row, Table, table
from reflowbench.report.tables.rows import about, baseline, by_run
from reflowbench.verdicts.runs import Case, Key

MEASURES = {LEFT_OUT_W1: "W1", LEFT_OUT_SCORE: "score", LEFT_OUT_ERROR: "true error"}


def prediction_table(cases: Sequence[Case]) -> Table | None:
    def rows(case: Case) -> Iterator[Row]:
        times = left_out_times(case)
        columns = {f"mean {unit}": Key(metric) for metric, unit in MEASURES.items()}
        for metric in (LEFT_OUT_W1, LEFT_OUT_SCORE) if len(times) > 1 else ():
            for time, key in times.items():
                columns[f"{MEASURES[metric]}, {time}"] = key._replace(metric=metric)
        first = about(case) | {"method": None, "calls a leg": None}
        for end, label in BASELINES.items():
            levels = {name: k._replace(metric=f"{k.metric}_{end}") for name, k in columns.items()}
            yield from (first | row for row in baseline(case, label, levels))
        for nfe in reversed(SAMPLING.values()):
            keys = {name: key._replace(solver=CHOSEN, nfe=nfe) for name, key in columns.items()}
            yield from (first | row | {"calls a leg": nfe} for row in by_run([case], keys, keys))

    caption = (
        "A flow that never saw a time moves the cells of the time before to it, under its chosen "
        "sampler. W1 is their mean distance from the real cells under the best matching, in the "
        "data's own units unless those have gaps or categories. Curved lines follow a smooth "
        "curve through the other times' means. The floor's W1 is between two halves of the real "
        "cells, and so is somewhat high. A true error is the mean distance from where each cell "
        "really is. Lower is better, and ± is a 95% interval over seeds."
    )
    every = (row for case in cases if case.is_course for row in rows(case))
    return table("prediction", "Predicting the times that were left out", caption, every)
