"""A cell of a time course as one record: that of its flow, with the tests of its folds."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import astuple, replace
from math import hypot
from statistics import fmean
from typing import Any

from reflowbench.estimators.measurement import Measurement

Record = dict[str, Any]
# A fold's compute is not the flow's, but whoever waits for the cell waits for it too.
WAITED = ("seconds_wall", "seconds_stepping", "seconds_evaluate")


def with_folds(record: Record, folds: Sequence[Record]) -> Record:
    """Each measurement also gets its mean over the times, in a row with no `t`."""
    rows, alike = [], defaultdict(list)
    for row in (Measurement(*row) for fold in folds for row in fold["rows"]):
        of_rows = row.metric.endswith("_fold")
        rows += [row] * (not of_rows)
        alike[row.metric, row.solver, row.nfe, row.part if of_rows else None].append(row)
    for (*_, part), own in alike.items():
        stderr = hypot(*(row.stderr or 0 for row in own)) / len(own) or None
        value = fmean(row.value for row in own)
        rows.append(replace(own[0], value=value, stderr=stderr, t=None, part=part, sampler=None))
    waited = {name: sum(one["facts"][name] for one in (record, *folds)) for name in WAITED}
    return record | {
        "facts": record["facts"] | waited,
        "rows": [*record["rows"], *map(astuple, rows)],
    }
