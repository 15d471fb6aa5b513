"""The tidy tables regrouped: a case is one data set and training, a run one method's seeds."""

import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from statistics import fmean
from typing import Any, NamedTuple

from reflowbench.core.ode import SCHEMES
from reflowbench.core.terms import CONVERGED, INDEPENDENT, KNOWN_ANSWER, OWN, SAMPLING, SCORE
from reflowbench.results.format import CELL, PictureKey, Results
from reflowbench.verdicts.estimates import BySeed, Estimate, estimate

PHASES = ("seconds_sample", "seconds_pair", "seconds_train", "seconds_teacher")
COUNTS = ("total_steps", "solves", "teacher_calls")
CHARGES = ("seconds", *PHASES, "seconds_wall", "seconds_evaluate", *COUNTS)
# The solvers whose number of calls is chosen, not measured.
STEPPED = (*SCHEMES, OWN)


class Key(NamedTuple):
    """One measured quantity of a cell."""

    metric: str
    solver: str = ""
    nfe: int | None = None
    t: float | None = None
    part: str = ""


class Snapshot(NamedTuple):
    seconds: float
    score: float
    kept: bool


@dataclass(eq=False)
class Run:
    """Every verdict, table and figure reads its numbers here, so they cannot disagree."""

    method: str
    steps: int
    family: str
    approach: str
    batch: int | None
    round: int
    budget: float
    about: dict[str, Any]
    values: dict[Key, dict[int, float]] = field(default_factory=dict)
    # By sampling budget, then by seed, in order of time.
    snapshots: dict[str, dict[int, list[Snapshot]]] = field(default_factory=dict)
    devices: dict[int, str] = field(default_factory=dict)
    flags: Counter[str] = field(default_factory=Counter)
    failed: set[int] = field(default_factory=set)

    def by_seed(self, key: Key | str | None) -> BySeed:
        if key is None:
            return {}
        return self.values.get(Key(key) if isinstance(key, str) else key, {})

    def get(self, key: Key | str | None) -> Estimate | None:
        return estimate(seeds.values()) if (seeds := self.by_seed(key)) else None

    def curve(self, metric: str, solver: str = "") -> dict[float, Estimate]:
        """The metric against NFE, or against t if it has no solver."""
        found = {
            x: estimate(seeds.values())
            for key, seeds in self.values.items()
            if key[:2] == (metric, solver) and (x := key.nfe if solver else key.t) is not None
        }
        return dict(sorted(found.items()))

    @cached_property
    def score_keys(self) -> dict[str, Key]:
        """The row that stands for each sampling budget: the most calls that it allows."""
        rows = [key for key in self.values if key.metric == SCORE]
        stepped = sorted((k.nfe, k) for k in rows if k.solver in ("euler", OWN) and k.nfe)
        keys = {at: key for at, most in SAMPLING.items() for nfe, key in stepped if nfe <= most}
        converged = Key(SCORE, CONVERGED)
        return keys | {"many": converged} if converged in self.values else keys

    def score(self, sampling: str) -> Estimate | None:
        return self.get(self.score_keys.get(sampling))

    def validation(self, sampling: str) -> float | None:
        """The mean validation score of the snapshots that were kept."""
        seeds = self.snapshots.get(sampling, {}).values()
        kept = [shot.score for shots in seeds for shot in shots if shot.kept]
        finite = [score for score in kept if math.isfinite(score)]
        return fmean(finite or [math.inf]) if kept else None

    @cached_property
    def seconds(self) -> float:
        return estimate(self.by_seed("seconds").values()).mean

    @property
    def is_reference(self) -> bool:
        return self.approach == KNOWN_ANSWER

    @property
    def warnings(self) -> list[str]:
        return ["failed"] * bool(self.failed) + sorted(self.flags)

    @cached_property
    def complexity(self) -> tuple[int, int, int, int]:
        """Runs in order of how much there is to them."""
        parts = 0 if self.approach == INDEPENDENT else 1 + self.approach.count(" + ")
        return parts, self.round, self.batch or 0, len(self.method)

    @property
    def order(self) -> tuple[object, ...]:
        digits_padded = re.sub(r"(?<![.\d])\d+", lambda n: n[0].zfill(12), self.method)
        kind = self.is_reference, self.complexity[0], self.approach
        return *kind, self.family, digits_padded, self.steps


@dataclass(eq=False)
class Case:
    """`about` is the data set's entry in the manifest; `lost` names methods that only failed."""

    dataset: str
    dim: int
    training: str
    runs: list[Run]
    about: dict[str, Any]
    lost: list[str]
    study_unfinished: bool

    @property
    def title(self) -> str:
        return title(self.dataset, self.dim, self.training)

    @cached_property
    def contenders(self) -> list[Run]:
        return [run for run in self.runs if not run.is_reference]

    @cached_property
    def budget(self) -> float | None:
        """The largest compute budget, or None if the runs had equal steps instead."""
        return max((r.budget for r in self.contenders if not math.isnan(r.budget)), default=None)

    @cached_property
    def main_runs(self) -> list[Run]:
        """One run a method, at or nearest the steps that most methods share."""
        shared = Counter(run.steps for run in self.contenders or self.runs)
        usual = max(shared, key=lambda steps: (shared[steps], steps))
        nearest_last = sorted(self.runs, key=lambda run: -abs(run.steps - usual))
        chosen = {run.method: run for run in nearest_last}
        return [run for run in self.runs if chosen[run.method] is run]

    def name(self, run: Run) -> str:
        """The method, with its steps where it also ran for others."""
        several = sum(other.method == run.method for other in self.runs) > 1
        return f"{run.method} at {run.steps} training steps" if several else run.method

    def key(self, run: Run) -> PictureKey:
        return self.dataset, self.dim, self.training, run.method, run.steps

    def shared(self, key: Key | str) -> Estimate | None:
        """A value that depends on the seed alone, such as a floor, with each seed counted once."""
        seeds = {s: x for run in reversed(self.runs) for s, x in run.by_seed(key).items()}
        return estimate(seeds.values()) if seeds else None

    @cached_property
    def floor(self) -> float:
        return (self.shared(f"{SCORE}_floor") or Estimate(0.0)).mean

    @cached_property
    def gaussian(self) -> float:
        return (self.shared(f"{SCORE}_gaussian") or Estimate(math.nan)).mean


def title(dataset: str, dim: int, training: str = "") -> str:
    return f"{dataset}, d = {dim}" + (f", {training}" if training else "")


def cell_of(record: dict[str, Any]) -> tuple[Any, ...]:
    """The cell that a failure in the manifest names."""
    return tuple(record.get(name, "") for name in CELL)


def cells_pending(results: Results) -> int:
    tried = len(results.metrics.drop_duplicates(list(CELL)))
    tried += len(results.manifest.get("failures", []))
    return max(results.manifest.get("cells", 0) - tried, 0)


def gather(results: Results) -> list[Case]:
    """The cases, in the study's order."""
    runs = _runs(results)
    lost: dict[tuple[Any, ...], list[str]] = defaultdict(list)
    for failure in results.manifest.get("failures", []):
        cell = cell_of(failure)
        if survivors := runs.get(cell[:-1]):
            survivors.failed.add(failure["seed"])
        elif failure["method"] not in lost[cell[:3]]:
            lost[cell[:3]].append(failure["method"])

    cases: dict[tuple[str, int, str], list[Run]] = defaultdict(list)
    for where, run in runs.items():
        cases[where[:3]].append(run)
    about = {(data["dataset"], data["dim"]): data for data in results.manifest.get("datasets", [])}
    names = list(dict.fromkeys(where[0] for where in [*about, *cases]))
    unfinished = cells_pending(results) > 0
    return [
        Case(
            *where,
            sorted(cases[where], key=lambda run: run.order),
            about.get(where[:2], {}),
            lost[where],
            unfinished,
        )
        for where in sorted(cases, key=lambda where: (names.index(where[0]), where[1]))
    ]


def _runs(results: Results) -> dict[tuple[Any, ...], Run]:
    table, about = results.metrics, results.manifest.get("about_methods", {})
    runs: dict[tuple[Any, ...], Run] = {}
    for cell in table.drop_duplicates(list(CELL)).itertuples():
        batch = None if math.isnan(cell.batch) else int(cell.batch)
        kind = cell.family, cell.approach, batch, cell.round
        run = runs.setdefault(
            (cell.dataset, cell.dim, cell.training, cell.method, cell.steps),
            Run(cell.method, cell.steps, *kind, cell.budget, about.get(cell.method, {})),
        )
        run.devices[cell.seed] = cell.device
        run.flags.update(filter(None, cell.flags.split("+")))
        for charge in CHARGES:
            run.values.setdefault(Key(charge), {})[cell.seed] = getattr(cell, charge)

    columns = (table[name].tolist() for name in (*CELL, *Key._fields, "value"))
    for *where, seed, metric, solver, nfe, t, part, value in zip(*columns, strict=True):
        values = runs[tuple(where)].values
        if metric in CHARGES:
            metric += " (recorded)"
        if solver not in (*STEPPED, CONVERGED, ""):
            # An adaptive solver's NFE is a measurement, which differs by seed.
            values.setdefault(Key("nfe", solver), {})[seed], nfe = nfe, math.nan
        nfe, t = None if math.isnan(nfe) else int(nfe), None if math.isnan(t) else t
        values.setdefault(Key(metric, solver, nfe, t, part), {})[seed] = value

    curves = results.curves.sort_values("seconds", kind="stable")
    columns = (curves[name].tolist() for name in (*CELL, "sampling", *Snapshot._fields))
    for *where, seed, sampling, seconds, score, kept in zip(*columns, strict=True):
        if (known := runs.get(tuple(where))) and seed in known.devices:
            shots = known.snapshots.setdefault(sampling, {}).setdefault(seed, [])
            shots.append(Snapshot(seconds, score, kept))
    for run in runs.values():
        # A sampler that cannot use more calls has the same curve at the larger budget.
        for fewer, more in pairwise(SAMPLING):
            if fewer in run.snapshots and run.score_keys.get(fewer) == run.score_keys.get(more):
                run.snapshots.setdefault(more, run.snapshots[fewer])
    return runs
