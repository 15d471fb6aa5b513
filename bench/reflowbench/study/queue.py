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
from reflowbench.study.plan import Node, Plan
from reflowbench.study.workers.tasks import Failure, Trained
from reflowbench.training.loop import stackable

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
        self._students: dict[Node, list[Node]] = defaultdict(list)
        self._chain: dict[Node, float] = defaultdict(float)
        self.unmeasured: dict[Node, set[int]] = {}
        self.untrained: dict[Node, set[int]] = {}
        self._training_seconds: dict[Node, float] = {}

        for node in reversed(plan.nodes.values()):
            self._take_stock(node)
        self.remaining = sum(
            self._training_seconds[node] * len(self.untrained[node])
            + self._evaluation_seconds(node) * len(self.unmeasured[node])
            for node in plan.nodes.values()
        )
        for node in plan.nodes.values():
            waiting = self.untrained[node.teacher] if node.teacher else set()
            self._start_training(node, self.untrained[node] - waiting)
            self._start_evaluating(node, self.unmeasured[node] - self.untrained[node] - waiting)
        for key in plan.datasets:
            if plan.evaluation_of(key).sweep_batch and not store.record(plan.sweep_key(key)):
                self._push(0, SweepJob(key))

    def __bool__(self) -> bool:
        return bool(self._heap or self._evaluations)

    @property
    def cells_left(self) -> int:
        return sum(map(len, self.unmeasured.values()))

    def take(self, device: str, workers: int) -> Job:
        if self._evaluations and not 0 < len(self._heap) <= workers + 1:
            return self._evaluations.popleft()
        job = heapq.heappop(self._heap)[2]
        if not isinstance(job, TrainJob):
            return job
        most = STACK[device] if stackable(job.node.stage) else 1
        size = math.ceil(len(job.seeds) / math.ceil(len(job.seeds) / most))
        if rest := job.seeds[size:]:
            self._push_training(job.node, rest, job.done)
        return TrainJob(job.node, job.seeds[:size], job.done)

    def settle(self, job: Job, outcome: list[Any] | Failure) -> None:
        if isinstance(job, SweepJob):
            self._settle_sweep(job, outcome)
        elif isinstance(outcome, Failure) and isinstance(job, TrainJob) and len(job.seeds) > 1:
            labels = job.node.labels
            where = f"{labels['method']} on {labels['dataset']}"
            self.warnings.append(f"{where}: {outcome.error} Trying each seed alone.")
            for seed in job.seeds:
                self._push_training(job.node, [seed], job.done)
        elif isinstance(outcome, Failure):
            self._fail(job.node, job.seeds[0], outcome, untrained=isinstance(job, TrainJob))
        elif isinstance(job, TrainJob):
            self._settle_training(job, outcome)
        else:
            self.store.put_record(job.node.record_key(job.seeds[0]), outcome[0])
            self._cross_off(job.node, job.seeds[0])

    def _take_stock(self, node: Node) -> None:
        """Find what the store lacks. The node's students have been here already."""
        store, students = self.store, self._students[node]
        seeds = self.plan.seeds if node.reported else []
        self.unmeasured[node] = {s for s in seeds if not store.record(node.record_key(s))}
        wanted = self.unmeasured[node].union(
            *(self.untrained[student] | self.unmeasured[student] for student in students)
        )
        self.untrained[node] = {
            s for s in wanted if store.metadata("weights", node.weights_key(s)) is None
        }
        seconds = estimates.training_seconds(node.stage) if self.untrained[node] else 0
        self._training_seconds[node] = seconds
        self._chain[node] = seconds + max((self._chain[s] for s in students), default=0)
        if node.teacher:
            self._students[node.teacher].append(node)

    def _start_training(self, node: Node, seeds: Iterable[int]) -> None:
        by_progress = defaultdict(list)
        for seed in sorted(seeds):
            checkpoint = self.store.metadata("checkpoints", node.weights_key(seed)) or {}
            by_progress[float(checkpoint.get("done", 0))].append(seed)
        for done, together in by_progress.items():
            self.remaining -= self._training_seconds[node] * done * len(together)
            self._push_training(node, together, done)

    def _start_evaluating(self, node: Node, seeds: Iterable[int]) -> None:
        self._evaluations.extend(EvaluateJob(node, (seed,)) for seed in sorted(seeds))

    def _settle_training(self, job: TrainJob, outcomes: list[Trained | Failure]) -> None:
        node, finished, paused = job.node, set(), {}
        for seed, outcome in zip(job.seeds, outcomes, strict=True):
            if isinstance(outcome, Failure):
                self._fail(node, seed, outcome, untrained=True)
                continue
            shelf: Shelf = "weights" if outcome.done == 1 else "checkpoints"
            self.store.put(shelf, node.weights_key(seed), outcome.data)
            self.remaining -= self._training_seconds[node] * (outcome.done - job.done)
            if outcome.done == 1:
                finished.add(seed)
            else:
                paused[seed] = outcome.done
        if paused:
            self._push_training(node, paused, max(paused.values()))
        self.untrained[node] -= finished
        self._start_evaluating(node, finished & self.unmeasured[node])
        for student in self._students[node]:
            self._start_training(student, finished & self.untrained[student])
            trained = finished - self.untrained[student]
            self._start_evaluating(student, trained & self.unmeasured[student])

    def _settle_sweep(self, job: SweepJob, outcome: list[Any] | Failure) -> None:
        if isinstance(outcome, Failure):
            labels = self.plan.dataset_labels[job.dataset_key] | {"training": "", "steps": 0}
            self._record_failure(labels | {"method": "batch sweep"}, 0, outcome)
        else:
            self.store.put_record(self.plan.sweep_key(job.dataset_key), outcome[0])

    def _fail(self, node: Node, seed: int, failure: Failure, untrained: bool) -> None:
        if seed in self.unmeasured[node]:
            self._record_failure(node.labels, seed, failure)
            self._cross_off(node, seed)
        if untrained:
            cause = Failure(f"Its teacher failed. {failure.error}", failure.traceback)
            for student in self._students[node]:
                self._fail(student, seed, cause, untrained=seed in self.untrained[student])

    def _record_failure(self, labels: dict[str, Any], seed: int, failure: Failure) -> None:
        cell = {name: labels[name] for name in CELL[:-1]}
        self.failures.append(cell | {"seed": seed} | asdict(failure))

    def _cross_off(self, node: Node, seed: int) -> None:
        self.unmeasured[node].discard(seed)
        self.remaining -= self._evaluation_seconds(node)

    def _evaluation_seconds(self, node: Node) -> float:
        return estimates.evaluation_seconds(node.stage, self.plan.evaluation_of(node.dataset_key))

    def _push_training(self, node: Node, seeds: Iterable[int], done: float) -> None:
        job = TrainJob(node, tuple(seeds), done)
        # Among equals, a stage that has begun goes on first.
        self._push(self._chain[node] * (1 + 1e-6 * done), job)

    def _push(self, urgency: float, job: Job) -> None:
        heapq.heappush(self._heap, (-urgency, next(self._order), job))
