"""What is known about each data set without training."""

import math
from dataclasses import dataclass, field
from statistics import NormalDist

from reflowbench.report.estimates import ALPHA, Estimate
from reflowbench.results import Results


@dataclass
class Facts:
    """The relative spread of the pair costs, and the share of their mean that a batch removes."""

    dataset: str
    dim: int
    spread: Estimate | None = None
    removed: dict[int, Estimate] = field(default_factory=dict)

    @property
    def normal_spread(self) -> float:
        return math.sqrt(2 / self.dim)


def gather_facts(results: Results) -> list[Facts]:
    width = NormalDist().inv_cdf(1 - ALPHA / 2)
    facts: dict[tuple[str, int], Facts] = {}
    for row in results.datasets.sort_values(["dataset", "dim", "batch"]).itertuples():
        data = facts.setdefault((row.dataset, row.dim), Facts(row.dataset, row.dim))
        value = Estimate(row.value, width * row.stderr)
        if row.metric == "cost_spread":
            data.spread = value
        elif row.metric == "cost_removed":
            data.removed[int(row.batch)] = value
    return list(facts.values())
