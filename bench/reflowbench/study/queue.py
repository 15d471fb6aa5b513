"""What is left to do, in which order, and what each outcome sets free."""

import heapq
import itertools
import math
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from reflowbench.results.format import CELL
from reflowbench.results.store import Shelf, Store
from reflowbench.study import estimates
from reflowbench.study.jobs import EvaluateJob, Job, SweepJob, TrainJob
from reflowbench.study.plan import Plan, PlannedRun
from reflowbench.study.workers.work import Failure
from reflowbench.training.loop import stackable
from reflowbench.training.state import TrainingState

# Seeds in a stack. On a CPU one is as fast, and its numbers then depend on no other seed.
STACK = {"cpu": 1, "cuda": 64}


class JobQueue:
    """The longest chains of training start first.

    Evaluations, which are short, go ahead of them so that cells finish early; but not of the last
    few, because then they are what fills the other workers' time.
    """

    def __init__(self, plan: Plan, store: Store) -> None:
        self.plan, self.store = plan, store
        self.failures: list[dict[str, Any]] = []
        self.warnings: list[str] = []
        self._heap: list[tuple[float, int, Job]] = []
        self._evaluations: deque[EvaluateJob] = deque()
        self._order = itertools.count()
        self._students: dict[PlannedRun, list[PlannedRun]] = defaultdict(list)
        self._chain: dict[PlannedRun, float] = defaultdict(float)
        self.unmeasured: dict[PlannedRun, set[int]] = {}
        self.untrained: dict[PlannedRun, set[int]] = {}
        self._training_seconds: dict[PlannedRun, float] = {}

        for run in reversed(plan.runs.values()):
            self._take_stock(run)
        self.remaining = sum(
            self._training_seconds[run] * len(self.untrained[run])
            + self._evaluation_seconds(run) * len(self.unmeasured[run])
            for run in plan.runs.values()
        )
        for run in plan.runs.values():
            waiting = self.untrained[run.teacher] if run.teacher else set()
            self._start_training(run, self.untrained[run] - waiting)
            self._start_evaluating(run, self.unmeasured[run] - self.untrained[run] - waiting)
        for key in plan.datasets:
            if plan.evaluation_of(key).sweep_batch and not store.record(plan.sweep_key(key)):
                self._push(0, SweepJob(key))

    def __bool__(self) -> bool:
        return bool(self._heap or self._evaluations)

    @property
    def cells_left(self) -> int:
        return sum(len(self.missing(run)) for run in self.plan.reported)

    def missing(self, run: PlannedRun) -> set[int]:
        return self.unmeasured[run].union(*(self.unmeasured[fold] for fold in run.folds))

    def take(self, device: str, workers: int) -> Job:
        if self._evaluations and not 0 < len(self._heap) <= workers + 1:
            return self._evaluations.popleft()
        job = heapq.heappop(self._heap)[2]
        if not isinstance(job, TrainJob):
            return job
        most = STACK[device] if stackable(job.run.stage) else 1
        size = math.ceil(len(job.seeds) / math.ceil(len(job.seeds) / most))
        if rest := job.seeds[size:]:
            self._push_training(job.run, rest, job.done)
        return TrainJob(job.run, job.seeds[:size], job.done)

    def settle(self, job: Job, outcome: Any) -> None:
        if isinstance(job, SweepJob):
            self._settle_sweep(job, outcome)
        elif isinstance(outcome, Failure) and isinstance(job, TrainJob) and len(job.seeds) > 1:
            labels = job.run.labels
            where = f"{labels['method']} on {labels['dataset']}"
            self.warnings.append(f"{where}: {outcome.error} Trying each seed alone.")
            for seed in job.seeds:
                self._push_training(job.run, [seed], job.done)
        elif isinstance(outcome, Failure):
            self._fail(job.run, job.seeds[0], outcome, untrained=isinstance(job, TrainJob))
        elif isinstance(job, TrainJob):
            self._settle_training(job, outcome)
        else:
            self.store.put_record(job.run.record_key(job.seeds[0]), outcome)
            self._cross_off(job.run, job.seeds[0])

    def _take_stock(self, run: PlannedRun) -> None:
        """Find what the store lacks. The run's students have been here already."""
        store, students = self.store, self._students[run]
        seeds = self.plan.seeds if run.is_measured else []
        self.unmeasured[run] = {s for s in seeds if not store.record(run.record_key(s))}
        wanted = self.unmeasured[run].union(
            *(self.untrained[student] | self.unmeasured[student] for student in students)
        )
        self.untrained[run] = {
            s for s in wanted if store.metadata("weights", run.weights_key(s)) is None
        }
        seconds = estimates.training_seconds(run.stage) if self.untrained[run] else 0
        self._training_seconds[run] = seconds
        self._chain[run] = seconds + max((self._chain[s] for s in students), default=0)
        if run.teacher:
            self._students[run.teacher].append(run)

    def _start_training(self, run: PlannedRun, seeds: Iterable[int]) -> None:
        by_progress = defaultdict(list)
        for seed in sorted(seeds):
            checkpoint = self.store.metadata("checkpoints", run.weights_key(seed)) or {}
            by_progress[float(checkpoint.get("done", 0))].append(seed)
        for done, together in by_progress.items():
            self.remaining -= self._training_seconds[run] * done * len(together)
            self._push_training(run, together, done)

    def _start_evaluating(self, run: PlannedRun, seeds: Iterable[int]) -> None:
        self._evaluations.extend(EvaluateJob(run, (seed,)) for seed in sorted(seeds))

    def _settle_training(self, job: TrainJob, outcomes: list[bytes | Failure]) -> None:
        run, finished, paused = job.run, set(), {}
        for seed, outcome in zip(job.seeds, outcomes, strict=True):
            if isinstance(outcome, Failure):
                self._fail(run, seed, outcome, untrained=True)
                continue
            done = TrainingState.from_bytes(outcome).done
            shelf: Shelf = "weights" if done == 1 else "checkpoints"
            self.store.put(shelf, run.weights_key(seed), outcome)
            self.remaining -= self._training_seconds[run] * (done - job.done)
            if done == 1:
                finished.add(seed)
            else:
                paused[seed] = done
        if paused:
            self._push_training(run, paused, max(paused.values()))
        self.untrained[run] -= finished
        self._start_evaluating(run, finished & self.unmeasured[run])
        for student in self._students[run]:
            self._start_training(student, finished & self.untrained[student])
            trained = finished - self.untrained[student]
            self._start_evaluating(student, trained & self.unmeasured[student])

    def _settle_sweep(self, job: SweepJob, outcome: Any) -> None:
        if isinstance(outcome, Failure):
            labels = self.plan.dataset_labels[job.dataset_key] | {"training": "", "steps": 0}
            self._record_failure(labels | {"method": "batch sweep"}, 0, outcome)
        else:
            self.store.put_record(self.plan.sweep_key(job.dataset_key), outcome)

    def _fail(self, run: PlannedRun, seed: int, failure: Failure, untrained: bool) -> None:
        if seed in self.unmeasured[run]:
            self._record_failure(run.labels, seed, failure)
            self._cross_off(run, seed)
        if untrained:
            cause = Failure(f"Its teacher failed. {failure.error}", failure.traceback)
            for student in self._students[run]:
                self._fail(student, seed, cause, untrained=seed in self.untrained[student])

    def _record_failure(self, labels: dict[str, Any], seed: int, failure: Failure) -> None:
        cell = {name: labels[name] for name in CELL[:-1]} | {"seed": seed}
        # A cell of a time course has several flows, and fails once.
        if not any(cell.items() <= known.items() for known in self.failures):
            self.failures.append(cell | asdict(failure))

    def _cross_off(self, run: PlannedRun, seed: int) -> None:
        self.unmeasured[run].discard(seed)
        self.remaining -= self._evaluation_seconds(run)

    def _evaluation_seconds(self, run: PlannedRun) -> float:
        return estimates.evaluation_seconds(run.stage, self.plan.evaluation_of(run.dataset_key))

    def _push_training(self, run: PlannedRun, seeds: Iterable[int], done: float) -> None:
        job = TrainJob(run, tuple(seeds), done)
        # Among equals, a stage that has begun goes on first.
        self._push(self._chain[run] * (1 + 1e-6 * done), job)

    def _push(self, urgency: float, job: Job) -> None:
        heapq.heappush(self._heap, (-urgency, next(self._order), job))
