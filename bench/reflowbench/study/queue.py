"""What is left to do, in which order, and what each outcome sets free."""

import itertools
import math
from bisect import insort
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from reflowbench.results.format import CELL
from reflowbench.results.store import Shelf, Store
from reflowbench.study.estimates import Estimate
from reflowbench.study.jobs import EvaluateJob, Job, SweepJob, TrainJob
from reflowbench.study.plan import Plan, PlannedRun
from reflowbench.study.workers.work import Failure
from reflowbench.training.cell import Cell
from reflowbench.training.loop import stackable

# Seeds in a stack. On a CPU one is as fast, and its numbers then depend on no other seed.
STACK = {"cpu": 1, "cuda": 64}
# A core takes no job for which the study would wait this much longer than for its GPUs alone.
PATIENCE_SECONDS = 20


class JobQueue:
    """The training that takes longest, with that of all its students, starts first.

    Evaluations, which are short, go ahead of them so that cells finish early; but not of the last
    few, because then they are what fills the other workers' time. With `by_seed`, earlier seeds
    come before all that, so that they are whole if time runs out.
    """

    def __init__(self, plan: Plan, store: Store, by_seed: bool = False) -> None:
        self.plan, self.store, self._by_seed = plan, store, by_seed
        self.estimates = {
            run: Estimate(run.stage, plan.evaluation_of(run.dataset_key))
            for run in plan.runs.values()
        }
        self.failures: list[dict[str, Any]] = []
        self.warnings: list[str] = []
        self._waiting: list[tuple[int, float, int, Job]] = []
        self._evaluations: deque[EvaluateJob] = deque()
        self._order = itertools.count()
        self._students: dict[PlannedRun, list[PlannedRun]] = defaultdict(list)
        self._chain: dict[PlannedRun, float] = defaultdict(float)
        self.unmeasured: dict[PlannedRun, set[int]] = {}
        self.untrained: dict[PlannedRun, set[int]] = {}
        self._training_seconds: dict[PlannedRun, float] = {}

        for run in reversed(plan.runs.values()):
            self._take_stock(run)
        self.remaining = sum(self._seconds_left(run, "cpu") for run in plan.runs.values())
        for run in plan.runs.values():
            waiting = self.untrained[run.teacher] if run.teacher else set()
            self._start_training(run, self.untrained[run] - waiting)
            self._start_evaluating(run, self.unmeasured[run] - self.untrained[run] - waiting)
        for key in plan.datasets:
            if plan.evaluation_of(key).sweep_batch and not store.record(plan.sweep_key(key)):
                self._push(0, SweepJob(key))

    def __bool__(self) -> bool:
        return bool(self._waiting or self._evaluations)

    @property
    def cells_left(self) -> int:
        return sum(len(self.missing(run)) for run in self.plan.reported)

    def missing(self, run: PlannedRun) -> set[int]:
        return self.unmeasured[run].union(*(self.unmeasured[fold] for fold in run.folds))

    def take(self, device: str, workers: int, gpus: int = 0) -> Job | None:
        """None if all that is ready is better left to the GPUs."""
        longest = math.inf
        if gpus and device == "cpu":
            on_gpus = sum(self._seconds_left(run, "cuda") for run in self.plan.runs.values())
            longest = on_gpus / gpus + PATIENCE_SECONDS
        evaluation = next((j for j in self._evaluations if self._on_a_core(j) <= longest), None)
        entry = next((one for one in self._waiting if self._on_a_core(one[-1]) <= longest), None)
        if evaluation and (not entry or len(self._waiting) > workers + 1):
            self._evaluations.remove(evaluation)
            return evaluation
        if not entry:
            return None
        self._waiting.remove(entry)
        job = entry[-1]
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
        self.unmeasured[run] = {s for s in run.seeds if not store.record(run.record_key(s))}
        wanted = self.unmeasured[run].union(
            *(self.untrained[student] | self.unmeasured[student] for student in students)
        )
        self.untrained[run] = {
            s for s in wanted if store.metadata("weights", run.weights_key(s)) is None
        }
        seconds = self.estimates[run].training_seconds() if self.untrained[run] else 0
        self._training_seconds[run] = seconds
        self._chain[run] = seconds + sum(self._chain[student] for student in students)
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
            done = Cell.from_bytes(outcome).done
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

    def _seconds_left(self, run: PlannedRun, device: str) -> float:
        estimate, untrained, unmeasured = self.estimates[run], self.untrained, self.unmeasured
        training = untrained[run] and len(untrained[run]) * estimate.training_seconds(device)
        evaluating = unmeasured[run] and len(unmeasured[run]) * estimate.evaluation_seconds(device)
        return (training or 0) + (evaluating or 0)

    def _on_a_core(self, job: Job) -> float:
        if isinstance(job, TrainJob):
            return self._training_seconds[job.run] * (1 - job.done)
        return self._evaluation_seconds(job.run) if isinstance(job, EvaluateJob) else 0

    def _evaluation_seconds(self, run: PlannedRun) -> float:
        return self.estimates[run].evaluation_seconds()

    def _push_training(self, run: PlannedRun, seeds: Iterable[int], done: float) -> None:
        job = TrainJob(run, tuple(seeds), done)
        # Among equals, a stage that has begun goes on first.
        self._push(self._chain[run] * (1 + 1e-6 * done), job)

    def _push(self, urgency: float, job: Job) -> None:
        seed = job.seeds[0] if self._by_seed and isinstance(job, TrainJob) else 0
        insort(self._waiting, (seed, -urgency, next(self._order), job))
