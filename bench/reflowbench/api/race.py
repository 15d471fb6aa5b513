"""A race up rungs of compute. Its folder always holds a whole study: each method's last rung."""

import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from pydantic import TypeAdapter
from rich.console import Console

from reflowbench.api.question import Question
from reflowbench.core.terms import INDEPENDENT
from reflowbench.results.reader import read_results
from reflowbench.results.store import Store
from reflowbench.study.display import RunProgress
from reflowbench.study.export import cell_record, export
from reflowbench.study.plan import Plan
from reflowbench.study.queue import JobQueue
from reflowbench.study.rungs import (
    AMPLE_STEPS,
    CLOSE_SEEDS,
    SEEDS,
    Clock,
    Pace,
    Rung,
    next_rung,
    thoroughness,
)
from reflowbench.study.runner import PAUSING_SECONDS, open_folder, run_on, work_through
from reflowbench.study.workers.local import Workers
from reflowbench.verdicts.runs import gather
from reflowbench.verdicts.trends import Heat, can_still_win, heats, trends

SECOND_FOLDER = "second-network"
# The second network is taken to be this much slower, and may have this share of the time left.
SECOND_COST, SECOND_SHARE = 3, 0.25
# Answers that have held on two rungs up to here, and no longer improve, need no more time.
SETTLED_STEPS = 16_000
# A rung that is nearly done is worth this share of the budget on top.
GRACE = 0.05


@dataclass
class Log:
    """All that it takes to go on, as the store and the manifest keep it."""

    entrants: list[str]
    seconds_spent: float = 0
    rungs: list[Rung] = field(default_factory=list)
    heats: list[Heat] = field(default_factory=list)
    begun: Rung | None = None
    failures: list[dict[str, Any]] = field(default_factory=list)
    second_network: str = ""
    second_heats: list[Heat] = field(default_factory=list)


class Race:
    """`budget` is the wall time of all of its sittings together."""

    def __init__(self, question: Question, folder: Path, budget: float, slots: int) -> None:
        self.question, self.budget, self.slots = question, budget, slots
        self.store = Store(folder)
        written = self.store.record(question.key) or {"entrants": list(question.entrants)}
        self.log = TypeAdapter(Log).validate_python(written)

    def run(
        self, workers: Workers, first: Rung, seconds: tuple[float, float], progress: RunProgress
    ) -> None:
        """`seconds` are the time.monotonic() at which this sitting began, and at which it ends."""
        log, (start, self._deadline) = self.log, seconds
        self._workers, self._progress = workers, progress
        self._origin = start - log.seconds_spent
        with self.store.exclusive():
            standing = self._plan(log.rungs or [first])
            open_folder(standing, self.store, progress)
            export(standing, self.store, log.failures)
            for rung in self._rungs(first):
                self._climb(rung)

    def _rungs(self, first: Rung) -> Iterator[Rung]:
        log = self.log
        while time.monotonic() < self._deadline - PAUSING_SECONDS:
            if log.begun or not log.rungs:
                yield log.begun or first
                continue
            last, kept = log.rungs[-1], {INDEPENDENT, *self.question.own_labels}
            paces = self._paces(first.methods)
            # The folder is one study, so all of its rungs must have been judged alike.
            kept |= {*last.methods} if thoroughness(last.steps) < 1 else set()
            going_on = [
                method
                for method in paces
                if method in kept or method not in last.methods or can_still_win(method, log.heats)
            ]
            if not going_on or self._is_settled():
                return
            self._try_second_network(going_on, self._clock(paces))
            is_close = any(heat.is_close for heat in log.heats if heat.steps == last.steps)
            if not (rung := next_rung(last, going_on, self._clock(paces), is_close)):
                return
            yield rung

    def _climb(self, rung: Rung) -> None:
        """However this ends, the seeds that all methods have finished count."""
        self.log.begun, plan = rung, self._plan([rung])
        self._save()
        self._progress.say(
            f"{len(rung.methods)} methods at {rung.steps:,} steps, with {rung.seeds} seed(s)."
        )
        queue = JobQueue(plan, self.store, by_seed=True)
        try:
            latest = self._deadline + GRACE * self.budget
            work_through(queue, self._workers, self._progress, latest)
            self._settle(rung, plan, queue)
        except BaseException:
            # Ctrl-C may also come while it settles.
            self._settle(rung, plan, queue)
            raise

    def _settle(self, rung: Rung, plan: Plan, queue: JobQueue) -> None:
        """The log takes the rung only when the folder has it, so this can be done again."""
        missing = (seed for run in plan.reported for seed in queue.missing(run))
        log, done = self.log, replace(rung, seeds=min(missing, default=rung.seeds))
        # A higher rung on one seed says less than a lower one on several.
        if done.seeds >= min(log.rungs[-1].seeds if log.rungs else 1, 2):
            rungs = [*(one for one in log.rungs if one.steps < done.steps), done]
            failures = [one for one in log.failures if one["method"] not in done.methods]
            failures += [one for one in queue.failures if one["seed"] < done.seeds]
            export(self._plan(rungs), self.store, failures)
            earlier = [heat for heat in log.heats if heat.steps < done.steps]
            log.heats = earlier + _heats_in(self.store.folder, done.steps)
            log.rungs, log.failures = rungs, failures
        log.begun = None if done == rung else rung
        self._save()

    def _save(self) -> None:
        self.log.seconds_spent = time.monotonic() - self._origin
        self.store.put_record(self.question.key, asdict(self.log))
        self.store.amend_manifest({"race": asdict(self.log)})

    def _paces(self, field: list[str]) -> dict[str, Pace]:
        """Of those on the last rung. One that a larger budget lets in is taken to be average."""
        log, last, paces = self.log, self.log.rungs[-1], {}
        for run in self._plan([last]).reported:
            method = run.labels["method"]
            cells = [r["facts"] for s in run.seeds if (r := cell_record(self.store, run, s))]
            if cells:
                whole = fmean(cell["seconds_wall"] + cell["seconds_evaluate"] for cell in cells)
                stepping = fmean(cell["seconds_stepping"] for cell in cells)
                paces[method] = Pace.of(last.steps, whole, stepping)
        tried = {method for rung in log.rungs for method in rung.methods}
        average = paces and Pace(*map(fmean, zip(*paces.values(), strict=True)))
        return paces | {method: average for method in field if average and method not in tried}

    def _clock(self, paces: dict[str, Pace]) -> Clock:
        return Clock(paces, self.slots, self._deadline - time.monotonic())

    def _is_settled(self) -> bool:
        last, found = self.log.rungs[-1], trends(self.log.heats)
        top = [heat for heat in self.log.heats if heat.steps == last.steps]
        steady = all(trend.held and not (trend.gaining or trend.improving) for trend in found)
        is_close = any(heat.is_close for heat in top) and last.seeds < 2 * CLOSE_SEEDS
        return last.steps >= SETTLED_STEPS and bool(found) and steady and not is_close

    def _try_second_network(self, methods: list[str], clock: Clock) -> None:
        log = self.log
        rung = Rung(log.rungs[-1].steps, SEEDS, methods)
        affordable = SECOND_COST * clock.seconds(rung) <= SECOND_SHARE * clock.seconds_left
        if log.second_network or rung.steps < AMPLE_STEPS / 2 or not affordable:
            return
        name, training = self.question.second_network()
        self._progress.say(f"The same methods with {name}.")
        plan = self.question.plan_of([rung], training)
        folder = self.store.folder / SECOND_FOLDER
        run_on(self._workers, plan, folder, RunProgress(Console(quiet=True)), self._deadline)
        if time.monotonic() < self._deadline - PAUSING_SECONDS:
            log.second_network, log.second_heats = name, _heats_in(folder, rung.steps)
            self._save()

    def _plan(self, rungs: list[Rung]) -> Plan:
        about = {"command": "compare", "wall_budget": self.budget, "race": asdict(self.log)}
        plan = self.question.plan_of(rungs)
        plan.about = about | {"user_methods": self.question.own_labels}
        return plan


def _heats_in(folder: Path, steps: int) -> list[Heat]:
    return [heat for case in gather(read_results(folder)) for heat in heats(case, steps)]
