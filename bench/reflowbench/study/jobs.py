"""What is handed to a worker. A job's `work` is a call that carries all that it needs."""

from dataclasses import dataclass
from functools import partial

from reflowbench.results.store import Store
from reflowbench.study.plan import Plan, PlannedRun
from reflowbench.study.workers.work import (
    Work,
    evaluate_cell,
    evaluate_fold,
    sweep_dataset,
    train_cells,
)


@dataclass(frozen=True)
class SweepJob:
    dataset_key: str

    def work(self, plan: Plan, store: Store, seconds_left: float) -> Work:
        largest = plan.evaluation_of(self.dataset_key).sweep_batch
        return partial(sweep_dataset, plan.datasets[self.dataset_key], largest)


@dataclass(frozen=True)
class _OnCells:
    run: PlannedRun
    seeds: tuple[int, ...]

    @property
    def dataset_key(self) -> str:
        return self.run.dataset_key

    def teachers(self, store: Store) -> list[bytes]:
        teacher = self.run.teacher
        return [store.read("weights", teacher.weights_key(s)) for s in self.seeds if teacher]


@dataclass(frozen=True)
class TrainJob(_OnCells):
    """Cells of one run that have come equally far, as one stack."""

    done: float = 0

    def work(self, plan: Plan, store: Store, seconds_left: float) -> Work:
        run, seeds = self.run, list(self.seeds)
        resumed = [store.read("checkpoints", run.weights_key(s)) for s in seeds if self.done]
        limit = min(plan.study.checkpoint_seconds, seconds_left)
        return partial(train_cells, run.stage, seeds, self.teachers(store), resumed, limit)


@dataclass(frozen=True)
class EvaluateJob(_OnCells):
    """One cell."""

    def work(self, plan: Plan, store: Store, seconds_left: float) -> Work:
        run, (seed,), data = self.run, self.seeds, self.dataset_key
        weights = store.read("weights", run.weights_key(seed))
        teacher = next(iter(self.teachers(store)), None)
        settings, key = plan.evaluation_of(data), plan.yardstick_key(data)
        if run.is_fold:
            return partial(evaluate_fold, run.stage, weights, key)
        return partial(
            evaluate_cell, run.stage, seed, weights, teacher, settings, plan.metrics, key
        )


Job = TrainJob | EvaluateJob | SweepJob
