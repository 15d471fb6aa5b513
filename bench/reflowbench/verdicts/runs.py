"""The tidy tables regrouped: a case is one data set and training, a run one method's seeds."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from statistics import fmean
from typing import Any, NamedTuple

from reflowbench.core.terms import (
    CHOSEN,
    CLASSIFIER,
    INDEPENDENT,
    KNOWN_ANSWER,
    LADDER,
    LEFT_OUT_SCORE,
    LEFT_OUT_W1,
    SAMPLING,
    SCORE,
)
from reflowbench.results.format import CELL, PictureKey, Results
from reflowbench.verdicts.estimates import Estimate, estimate
from reflowbench.verdicts.gaps import BySeed, Marks

PHASES = ("seconds_sample", "seconds_pair", "seconds_train", "seconds_teacher")
COUNTS = ("total_steps", "solves", "teacher_calls")
CHARGES = ("seconds", *PHASES, "seconds_wall", "seconds_evaluate", *COUNTS)
# The solver whose number of calls is measured, not chosen.
ADAPTIVE = "dopri5"
JUDGES = (SCORE, CLASSIFIER, LEFT_OUT_W1, LEFT_OUT_SCORE)
FOLDS = {f"{judge}_fold": judge for judge in JUDGES}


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
    errors: dict[Key, list[float]] = field(default_factory=dict)
    # By the calls allowed, then by seed.
    samplers: dict[int, dict[int, str]] = field(default_factory=dict)
    snapshots: dict[int, dict[int, list[Snapshot]]] = field(default_factory=dict)
    devices: dict[int, str] = field(default_factory=dict)
    raised: dict[int, list[str]] = field(default_factory=dict)
    failed: set[int] = field(default_factory=set)

    def by_seed(self, key: Key | str) -> BySeed:
        return self.values.get(Key(key) if isinstance(key, str) else key, {})

    def get(self, key: Key | str) -> Estimate | None:
        return estimate(seeds.values()) if (seeds := self.by_seed(key)) else None

    def curve(self, metric: str, solver: str = "") -> dict[float, Estimate]:
        """The metric against NFE, or against t if it has no solver."""
        found = {
            x: estimate(seeds.values())
            for key, seeds in self.values.items()
            if key[:2] == (metric, solver) and (x := key.nfe if solver else key.t) is not None
        }
        return dict(sorted(found.items()))

    def chosen(self, metric: str, nfe: int) -> Estimate | None:
        """Under the sampler that validation chose for so many calls."""
        return self.get(Key(metric, CHOSEN, nfe))

    def sampler(self, nfe: int) -> str:
        """The first seed's, which is the one that is sampled from by default."""
        return next(iter(self.samplers[nfe].values()))

    def calls(self, nfe: int) -> int:
        """Those that this sampler really makes."""
        return round(next(iter(self.by_seed(Key("calls", CHOSEN, nfe)).values())))

    @cached_property
    def marks(self) -> dict[tuple[str, int], Marks]:
        """By judge and calls allowed. A run that diverged on any seed has none there."""
        folds: dict[tuple[str, int | None], dict[int, list[float]]] = defaultdict(dict)
        for key in sorted(self.values, key=lambda key: key.part):
            if key.metric in FOLDS and key.solver == CHOSEN:
                for seed, value in self.values[key].items():
                    folds[FOLDS[key.metric], key.nfe].setdefault(seed, []).append(value)
        real_data, found = bool(folds), {}
        for judge, nfe in product(JUDGES, LADDER):
            key = Key(judge, CHOSEN, nfe)
            if (seeds := self.by_seed(key)) and all(map(math.isfinite, seeds.values())):
                error = fmean(self.errors.get(key, [0])) if real_data else 0
                found[judge, nfe] = Marks(seeds, folds[judge, nfe], error)
        return found

    @cached_property
    def flags(self) -> list[str]:
        """Those that most seeds raise."""
        seeds = Counter(flag for flags in self.raised.values() for flag in flags)
        return sorted(flag for flag, n in seeds.items() if 2 * n > len(self.raised))

    @cached_property
    def seconds(self) -> float:
        return estimate(self.by_seed("seconds").values()).mean

    @property
    def is_reference(self) -> bool:
        return self.approach == KNOWN_ANSWER

    @property
    def warnings(self) -> list[str]:
        return ["failed"] * bool(self.failed) + self.flags

    @cached_property
    def complexity(self) -> tuple[int, int, float]:
        """Runs in order of how much there is to them. Pairing a batch is the least addition."""
        parts = 0 if self.approach == INDEPENDENT else 1 + self.approach.count(" + ")
        return self.round, parts, self.batch or math.inf

    @property
    def price(self) -> tuple[float, ...]:
        """Runs that had the same budget cost the same, and the simpler is then the cheaper."""
        return self.seconds if math.isnan(self.budget) else self.budget, *self.complexity

    @property
    def order(self) -> tuple[object, ...]:
        digits_padded = re.sub(r"(?<![.\d])\d+", lambda n: n[0].zfill(12), self.method)
        kind = self.is_reference, self.complexity[1], self.round > 0, self.approach
        return *kind, self.family, digits_padded, self.steps


@dataclass(eq=False)
class Case:
    """`about` is the data set's entry in the manifest; `lost` names methods that only failed.

    `user_methods` are those that the user added to a comparison, and `usual_steps` is the budget
    that most runs of the whole study have.
    """

    dataset: str
    dim: int
    training: str
    runs: list[Run]
    about: dict[str, Any]
    lost: list[str]
    study_unfinished: bool
    user_methods: Sequence[str] = ()
    is_race: bool = False
    usual_steps: int = 0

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

    @property
    def has_several_budgets(self) -> bool:
        return len({run.steps for run in self.contenders}) > 1

    @cached_property
    def main_runs(self) -> list[Run]:
        """One run a method, at or nearest the usual budget, so that cases can be compared."""
        nearest_last = sorted(self.runs, key=lambda run: -abs(run.steps - self.usual_steps))
        chosen = {run.method: run for run in nearest_last}
        return [run for run in self.runs if chosen[run.method] is run]

    def at_budget(self, steps: int) -> "Case":
        return replace(self, runs=[run for run in self.runs if run.steps == steps])

    def name(self, run: Run) -> str:
        """The method, with its budget where it also ran at others."""
        several = sum(other.method == run.method for other in self.runs) > 1
        return f"{run.method} at budget {run.steps}" if several else run.method

    def key(self, run: Run) -> PictureKey:
        return self.dataset, self.dim, self.training, run.method, run.steps

    def shared(self, key: Key | str) -> Estimate | None:
        """A value that depends on the seed alone, such as a floor, with each seed counted once."""
        seeds = {s: x for run in reversed(self.runs) for s, x in run.by_seed(key).items()}
        return estimate(seeds.values()) if seeds else None

    @cached_property
    def is_course(self) -> bool:
        return any(key.metric == LEFT_OUT_W1 for run in self.runs for key in run.values)

    @property
    def judge(self) -> str:
        """The one that ranks the runs."""
        return LEFT_OUT_W1 if self.is_course else SCORE

    def level(self, judge: str, baseline: str) -> float:
        return (self.shared(f"{judge}_{baseline}") or Estimate(math.nan)).mean

    @cached_property
    def floor(self) -> float:
        return (self.shared(f"{SCORE}_floor") or Estimate(0.0)).mean

    @cached_property
    def gaussian(self) -> float:
        return self.level(SCORE, "gaussian")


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
    budgets = Counter(run.steps for run in runs.values() if not run.is_reference)
    return [
        Case(
            *where,
            sorted(cases[where], key=lambda run: run.order),
            about.get(where[:2], {}),
            lost[where],
            unfinished,
            results.manifest.get("user_methods", ()),
            "race" in results.manifest,
            max(budgets, key=lambda steps: (budgets[steps], steps), default=0),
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
        run.raised[cell.seed] = [flag for flag in cell.flags.split("+") if flag]
        for charge in CHARGES:
            run.values.setdefault(Key(charge), {})[cell.seed] = getattr(cell, charge)

    names = (*CELL, *Key._fields, "sampler", "value", "stderr")
    for row in zip(*(table[name].tolist() for name in names), strict=True):
        *where, seed, metric, solver, nfe, t, part, sampler, value, stderr = row
        run = runs[tuple(where)]
        if metric in CHARGES:
            metric += " (recorded)"
        if solver == ADAPTIVE:
            run.values.setdefault(Key("nfe", solver), {})[seed], nfe = nfe, math.nan
        nfe, t = None if math.isnan(nfe) else int(nfe), None if math.isnan(t) else t
        key = Key(metric, solver, nfe, t, part)
        run.values.setdefault(key, {})[seed] = value
        # The folds of a time course are other flows, with samplers of their own.
        if solver == CHOSEN and nfe and not metric.startswith("left_out_"):
            run.samplers.setdefault(nfe, {})[seed] = sampler
        if metric == CLASSIFIER and math.isfinite(stderr):
            run.errors.setdefault(key, []).append(stderr)

    curves = results.curves.sort_values("seconds", kind="stable")
    columns = (curves[name].tolist() for name in (*CELL, "sampling", *Snapshot._fields))
    for *where, seed, sampling, seconds, score in zip(*columns, strict=True):
        if (known := runs.get(tuple(where))) and seed in known.devices:
            shots = known.snapshots.setdefault(SAMPLING[sampling], {}).setdefault(seed, [])
            shots.append(Snapshot(seconds, score))
    return runs
