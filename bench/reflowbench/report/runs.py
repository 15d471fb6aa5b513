"""The tidy table regrouped: a case is a data set at one dimension, a run one method's seeds."""

import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from reflowbench.ode import SCHEMES
from reflowbench.report.estimates import BySeed, Estimate, estimate, number
from reflowbench.report.labels import CONVERGED, IS_BOUND, OPTIMA, Key
from reflowbench.results import CELL, REFERENCE_FAMILIES, Results

# The three families that the benchmark's question is about.
BASELINE, OT, REFLOW = "independent", "exact_ot", "reflow"
MINIBATCH = "minibatch coupling"
PHASES = ("seconds_sample", "seconds_pair", "seconds_train", "seconds_teacher")
COUNTS = ("total_steps", "solves", "teacher_calls")
CHARGES = ("seconds", *PHASES, "seconds_evaluate", *COUNTS)


@dataclass(eq=False)
class Run:
    """Every table and figure reads its numbers from `get`, so they cannot disagree."""

    method: str
    steps: int
    family: str
    batch: int | None
    round: int
    values: dict[Key, dict[int, float]] = field(default_factory=lambda: defaultdict(dict))
    devices: dict[int, str] = field(default_factory=dict)
    flags: Counter[str] = field(default_factory=Counter)
    failed: set[int] = field(default_factory=set)

    @cached_property
    def estimates(self) -> dict[Key, Estimate]:
        return {key: estimate(seeds.values()) for key, seeds in self.values.items()}

    def get(self, key: Key | str) -> Estimate | None:
        return self.estimates.get(Key(key) if isinstance(key, str) else key)

    def by_seed(self, key: Key | str) -> BySeed:
        return self.values.get(Key(key) if isinstance(key, str) else key, {})

    def curve(self, metric: str, solver: str = "") -> dict[float, Estimate]:
        """The metric against NFE, or against t if it has no solver."""
        found = {
            x: value
            for key, value in self.estimates.items()
            if key[:2] == (metric, solver) and (x := key.nfe if solver else key.t) is not None
        }
        return dict(sorted(found.items()))

    def on_device(self, charge: str, device: str) -> Estimate:
        return estimate([x for s, x in self.by_seed(charge).items() if self.devices[s] == device])

    @property
    def is_reference(self) -> bool:
        return self.family in REFERENCE_FAMILIES

    @property
    def approach(self) -> str:
        return MINIBATCH if self.batch and not self.round else self.family

    @property
    def variance_is_bound(self) -> bool:
        return any(self.by_seed(IS_BOUND).values())

    @property
    def warnings(self) -> list[str]:
        return ["failed"] * bool(self.failed) + sorted(self.flags)

    def series(self, parameter: str) -> str:
        """The spec without one parameter: the same for all runs of a sweep over it."""
        return re.sub(rf"\b{parameter}=\d+", "", self.method, count=1)

    @property
    def order(self) -> tuple[object, ...]:
        digits_padded = re.sub(r"(?<![.\d])\d+", lambda n: n[0].zfill(12), self.method)
        kind = (self.is_reference, self.round > 0, self.family != BASELINE, self.family)
        return (*kind, self.round and (self.batch or 0), digits_padded, self.steps)


@dataclass(eq=False)
class Case:
    dataset: str
    dim: int
    runs: list[Run]
    # (method, steps) that have only failures, and so no run.
    lost: list[tuple[str, int]]
    study_unfinished: bool

    @property
    def title(self) -> str:
        return title(self.dataset, self.dim)

    @cached_property
    def contenders(self) -> list[Run]:
        return [run for run in self.runs if not run.is_reference]

    @cached_property
    def main_runs(self) -> list[Run]:
        """One run a method, at or nearest the steps that most methods share: no controls."""
        shared = Counter(run.steps for run in self.contenders or self.runs)
        usual = max(shared, key=lambda steps: (shared[steps], steps))
        nearest_last = sorted(self.runs, key=lambda run: -abs(run.steps - usual))
        chosen = {run.method: run for run in nearest_last}
        return [run for run in self.runs if chosen[run.method] is run]

    @cached_property
    def devices(self) -> list[str]:
        return sorted({device for run in self.contenders for device in run.devices.values()})

    @property
    def clock(self) -> str:
        """Seconds measure compute only where one device counted them all."""
        return "seconds" if len(self.devices) < 2 else "total_steps"

    def cost(self, run: Run) -> float:
        return run.estimates[Key(self.clock)].mean

    def amount(self, cost: float) -> str:
        return f"{number(cost)} {'s' if self.clock == 'seconds' else 'steps'}"

    def shared(self, metric: str) -> Estimate | None:
        """A value that depends on the seed alone, such as a floor, with each seed counted once."""
        seeds = {s: x for run in reversed(self.runs) for s, x in run.by_seed(metric).items()}
        return estimate(seeds.values()) if seeds else None

    @cached_property
    def optimum(self) -> tuple[str, Estimate] | None:
        """W2² under its metric's name, which says whether it is known or only estimated."""
        found = ((name, self.shared(name)) for name in OPTIMA)
        return next(((name, value) for name, value in found if value), None)


def title(dataset: str, dim: int) -> str:
    return f"{dataset}, d = {dim}"


def cells_pending(results: Results) -> int:
    tried = len(results.metrics.drop_duplicates(list(CELL)))
    tried += len(results.manifest.get("failures", []))
    return max(results.manifest.get("cells", 0) - tried, 0)


def gather(results: Results) -> list[Case]:
    table = results.metrics
    runs: dict[tuple[str, int, str, int], Run] = {}
    for cell in table.drop_duplicates(list(CELL)).itertuples():
        batch = None if math.isnan(cell.batch) else int(cell.batch)
        run = runs.setdefault(
            (cell.dataset, cell.dim, cell.method, cell.steps),
            Run(cell.method, cell.steps, cell.family, batch, cell.round),
        )
        run.devices[cell.seed] = cell.device
        run.flags.update(filter(None, cell.flags.split("+")))
        for charge in CHARGES:
            run.values[Key(charge)][cell.seed] = getattr(cell, charge)

    columns = (table[name].tolist() for name in (*CELL, "metric", "solver", "nfe", "t", "value"))
    for dataset, dim, method, steps, seed, metric, solver, nfe, t, value in zip(
        *columns, strict=True
    ):
        values = runs[dataset, dim, method, steps].values
        if metric in CHARGES:
            metric += " (recorded)"
        if solver not in (*SCHEMES, CONVERGED, ""):
            # An adaptive solver's NFE is a measurement, which differs by seed.
            values[Key("nfe", solver)][seed], nfe = nfe, math.nan
        key = Key(
            metric, solver, None if math.isnan(nfe) else int(nfe), None if math.isnan(t) else t
        )
        values[key][seed] = value

    lost: dict[tuple[str, int], set[tuple[str, int]]] = defaultdict(set)
    for failure in results.manifest.get("failures", []):
        dataset, dim, method, steps, seed = (failure[name] for name in CELL)
        if survivors := runs.get((dataset, dim, method, steps)):
            survivors.failed.add(seed)
        else:
            lost[dataset, dim].add((method, steps))

    cases = defaultdict(list)
    for where, run in sorted(runs.items(), key=lambda item: item[1].order):
        cases[where[:2]].append(run)
    planned = (data["dataset"] for data in results.manifest.get("datasets", []))
    names = list(dict.fromkeys([*planned, *table["dataset"].unique()]))
    ordered = sorted(cases, key=lambda where: (names.index(where[0]), where[1]))
    unfinished = cells_pending(results) > 0
    return [Case(*where, cases[where], sorted(lost[where]), unfinished) for where in ordered]
