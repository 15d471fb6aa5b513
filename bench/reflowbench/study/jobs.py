"""The units that are handed to workers, and what becomes of their outcomes in the store."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from reflowbench.results.store import Store
from reflowbench.study.plan import Node, Plan
from reflowbench.study.workers import tasks
from reflowbench.study.workers.tasks import Worker

Task = Callable[[Worker], list[Any]]


@dataclass(frozen=True)
class CellJob:
    node: Node
    seeds: tuple[int, ...]

    @property
    def dataset_key(self) -> str:
        return self.node.dataset_key


@dataclass(frozen=True)
class TrainJob(CellJob):
    """Seeds of one node that have come equally far, as one stack."""

    done: float = 0

    def task(self, plan: Plan, store: Store, seconds_left: float) -> Task:
        node, teacher = self.node, self.node.teacher
        teachers = [store.read("weights", teacher.weights_key(s)) for s in self.seeds if teacher]
        resumed = [store.read("checkpoints", node.weights_key(s)) for s in self.seeds if self.done]
        limit = min(plan.study.checkpoint_seconds, seconds_left)
        return partial(tasks.train_seeds, node.stage, list(self.seeds), teachers, resumed, limit)


@dataclass(frozen=True)
class EvaluateJob(CellJob):
    """One seed."""

    def task(self, plan: Plan, store: Store, seconds_left: float) -> Task:
        node, (seed,) = self.node, self.seeds
        weights = store.read("weights", node.weights_key(seed))
        teacher = store.read("weights", node.teacher.weights_key(seed)) if node.teacher else None
        settings, shared = (
            plan.evaluation_of(node.dataset_key),
            plan.yardstick_key(node.dataset_key),
        )
        return partial(
            tasks.evaluate_seed, node.stage, seed, weights, teacher, settings, plan.metrics, shared
        )


@dataclass(frozen=True)
class SweepJob:
    dataset_key: str

    def task(self, plan: Plan, store: Store, seconds_left: float) -> Task:
        dataset = plan.datasets[self.dataset_key]
        return partial(
            tasks.sweep_dataset, dataset, plan.evaluation_of(self.dataset_key).sweep_batch
        )


Job = TrainJob | EvaluateJob | SweepJob
