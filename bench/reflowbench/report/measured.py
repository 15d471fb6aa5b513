"""What `measure` prints: a flow at each number of calls, and what straightening could gain."""

import math
from itertools import takewhile

import pandas as pd

from reflowbench.core.terms import CHOSEN, CLASSIFIER, CONVERGED, FLAGS, LADDER, SCORE
from reflowbench.verdicts.rule import CLASSIFIER_MARGIN, LEAST_MARGIN, OF_HEIGHT

# A gap must also exceed this many of its standard errors.
NOISE = 2
MISSES = (
    "Even the converged solve misses the target, and straightening cannot mend that. Unless the "
    'model needs more training, it may need reverse_time=True, predicts="x1", or a wrapper that '
    "scales its time, such as lambda x, t: model(x, 1000 * t)."
)


def summary(table: pd.DataFrame) -> str:
    """`table` has the metrics of one flow and one seed."""
    rows = table[table["part"] == ""].fillna({"nfe": 0, "stderr": 0})
    rows = rows.set_index(["metric", "solver", "nfe"]).sort_index()
    values, flags = rows["value"].to_dict(), [*filter(None, table["flags"].iloc[0].split("+"))]

    def line(calls: object, *cells: float | None, sampler: str = "") -> str:
        numbers = "".join(f"{'' if x is None else f'{x:z.3f}':>12}" for x in cells)
        return f"{calls:>9}{numbers}  {sampler}".rstrip()

    lines = [f"{'calls':>9}{'Euler':>12}{'best':>12}{'classifier':>12}  best sampler"]
    for nfe in LADDER:
        keys = ((SCORE, "euler", nfe), (SCORE, CHOSEN, nfe), (CLASSIFIER, CHOSEN, nfe))
        lines.append(line(nfe, *map(values.get, keys), sampler=rows.loc[keys[1], "sampler"]))
    floors = [values[f"{judge}_floor", "", 0] for judge in (SCORE, CLASSIFIER)]
    lines += [
        line("converged", None, values[SCORE, CONVERGED, 0]),
        line("real rows", None, *floors),
    ]
    lines += [f"Flagged {flag}: {FLAGS[flag]}." for flag in flags]
    return "\n".join([*lines, MISSES if "above_floor" in flags else _gain(rows, floors[0])])


def _gain(rows: pd.DataFrame, floor: float) -> str:
    """By the margins of a verdict."""
    most, converged = LADDER[-1], (SCORE, CONVERGED, 0)
    margin = max(LEAST_MARGIN, OF_HEIGHT * (rows.loc[converged, "value"] - floor))

    def is_enough(nfe: int) -> bool:
        return not (
            is_behind((SCORE, CHOSEN, nfe), converged, margin)
            or is_behind((CLASSIFIER, CHOSEN, nfe), (CLASSIFIER, CHOSEN, most), CLASSIFIER_MARGIN)
        )

    def is_behind(ours: tuple[str, str, int], theirs: tuple[str, str, int], by: float) -> bool:
        few, many = rows.loc[ours], rows.loc[theirs]
        noise = NOISE * math.hypot(few["stderr"], many["stderr"])
        return bool(few["value"] - many["value"] > max(by, noise))

    enough = min(takewhile(is_enough, reversed(LADDER)), default=None)
    if enough is None:
        return f"Even {most} calls are worse than the converged solve, so straightening may pay."
    if enough == 1:
        return "One call is not measurably worse than many, so straightening has nothing to gain."
    return (
        f"{enough} calls are not measurably worse than many, so straightening could gain only at "
        f"fewer. rb.fit_sampler(..., nfe={enough}) gives that sampler."
    )
