"""A table's real and sampled values, column by column."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reflowbench.core.terms import SAMPLING
from reflowbench.results.format import Results
from reflowbench.verdicts.rule import Verdict
from reflowbench.verdicts.runs import Case, Run

# A summary holds these quantiles, in percent, and then the share of zeros.
PERCENTS = range(0, 101, 5)
BULK, ZEROS = slice(1, 20), 21


@dataclass(frozen=True)
class Column:
    """`sampled` has the summary of the run to use at each number of calls."""

    name: str
    kind: str
    real: NDArray[Any]
    sampled: dict[int, tuple[Run, NDArray[Any]]]

    def miss(self, nfe: int) -> float:
        """The mean distance between the quantiles from 5% to 95%, over the real ones' range."""
        span = np.ptp(self.real[BULK]) or np.ptp(self.real[:ZEROS]) or 1
        return float(np.abs(self.sampled[nfe][1] - self.real)[BULK].mean() / span)


def compare_columns(results: Results, case: Case, verdicts: list[Verdict]) -> list[Column]:
    judged = list(SAMPLING.values())
    used = {v.nfe: v.use for v in verdicts} or dict.fromkeys(judged, case.runs[0])
    real, sampled = np.empty((0, 0)), {}
    for nfe, run in used.items():
        stored = results.pictures.get(case.key(run), {})
        if "columns" in stored:
            summaries = stored["columns"][judged.index(nfe)]
            if np.isfinite(summaries).all():
                real, sampled[nfe] = stored["columns_real"], (run, summaries)
    count = real.shape[1]
    names = case.about.get("columns") or [f"column {i + 1}" for i in range(count)]
    kinds = case.about.get("kinds") or [""] * count
    return [
        Column(names[i], kinds[i], real[:, i], {at: (r, x[:, i]) for at, (r, x) in sampled.items()})
        for i in range(count)
        # The quantiles of labels would mean nothing.
        if kinds[i] != "class"
    ]
