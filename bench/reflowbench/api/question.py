"""What `compare` is asked about: data, and any network and methods of the user's."""

import timeit
from collections.abc import Sequence
from typing import Any

from threadpoolctl import threadpool_limits

from reflowbench.api.choosing import say
from reflowbench.core.terms import INDEPENDENT
from reflowbench.errors import InputError, blamed_on
from reflowbench.evaluation.settings import Evaluation
from reflowbench.plugins.dataset import Dataset
from reflowbench.plugins.registry import Registry
from reflowbench.plugins.specs import resolve
from reflowbench.study.estimates import WALL, Estimate
from reflowbench.study.keys import digest
from reflowbench.study.labels import method_labels
from reflowbench.study.plan import Plan, PlannedRun
from reflowbench.study.rungs import FIRST_STEPS, Rung, thoroughness
from reflowbench.study.study import Block, Study, validated
from reflowbench.study.workers.hardware import Slot
from reflowbench.training.compute.calls import PricedModel, trial_call
from reflowbench.training.validation import validated_points

# Every race has those of these that suit its data, and as many further ones as its budget allows.
CORE = ("exact_ot(batch=256)", "reflow", "distil", "curved(base=exact_ot(batch=256))")
FURTHER = (
    "shortcut",
    "reflow(base=exact_ot(batch=256))",
    "mean_flow(base=exact_ot(batch=256))",
    "w_flow",
    "exact_ot(batch=2048)",
    "reflow(share=0.75)",
)
# From this many coordinates on, each sample is costly, and each says more.
WIDE = 256
SIZES = ("points", "scored", "probes")


class Question:
    """Whatever of the user's could not be run is refused here, before any time is spent."""

    def __init__(
        self,
        dataset: Dataset,
        network: Any = None,
        methods: Any = None,
        plugins: Any = None,
        step_seconds: float | None = None,
    ) -> None:
        given = validated(Study, {"methods": methods or [], "plugins": plugins or []})
        registry, builtin = Registry(given.plugins), Registry()
        for path in registry.files:
            if why := registry.broken.get(path.resolve()):
                raise InputError(f"Cannot use {path}: {why}.")

        def added(kind: str) -> list[str]:
            return sorted(set(registry.names(kind)) - set(builtin.names(kind)))

        # The data are read once, however many rungs there are, and whatever befalls their file.
        self._reading = Plan(Study(datasets=[dataset], methods=[INDEPENDENT]))
        (self.dataset,), self.plugins = self._reading.datasets.values(), given.plugins
        training = {"network": network, "step_seconds": step_seconds}
        self.training = {name: x for name, x in training.items() if x is not None}
        own = self._plan([INDEPENDENT, *(given.methods or added("method"))])
        for skipped in own.skipped:
            raise InputError("{method} cannot be run on these data: {reason}.".format(**skipped))
        if len({run.labels["training"] for run in own.reported}) > 1:
            raise InputError("compare takes one network. To try several, run a study.")
        if network is None and (unused := added("network")):
            say(f"The default network is used. For yours, add --network {unused[0]}.")
        keys = [run.evaluation_key for run in own.reported]
        self.key = digest("race", keys)

        self.plan = self._plan([*(run.stage.method for run in own.reported), *CORE, *FURTHER])
        self.own_labels = [r.labels["method"] for r in self.plan.reported[1 : len(keys)]]
        further = (method for spec in FURTHER for method in resolve(spec, "method", builtin))
        self._optional = {method_labels(one)["method"] for one in further} - {*self.own_labels}
        self.entrants = {run.labels["method"]: run for run in self.plan.reported}
        """By label, in the order in which they are let in."""

    def plan_of(self, rungs: Sequence[Rung], training: dict[str, Any] | None = None) -> Plan:
        """Each method on the last of these rungs that it reached."""
        blocks, later = list[dict[str, Any]](), set[str]()
        for rung in reversed(rungs):
            methods = [self.entrants[m].stage.method for m in rung.methods if m not in later]
            later.update(rung.methods)
            if methods:
                blocks.append({"methods": methods, "steps": rung.steps, "seeds": rung.seeds})
        settings = blocks[0] | {"extra": [Block(**block) for block in blocks[1:]]}
        if training is not None:
            settings["training"] = training
        return self._plan(**settings)

    def first_rung(
        self, steps: int, seconds: float, slots: Sequence[Slot], slowness: float
    ) -> tuple[Rung, float]:
        """As many methods as fit in that time, but at least those that always run, and its time."""
        device = slots[0].device
        workers = sum(slot.device == device for slot in slots)
        methods, jobs, seen = list[str](), [0.0], set[PlannedRun]()
        plan = self.plan_of([Rung(steps, 1, [*self.entrants])])
        (key,) = plan.datasets

        def cost(run: PlannedRun | None) -> float:
            if run is None or run in seen:
                return 0
            seen.add(run)
            estimate = Estimate(run.stage, plan.evaluation_of(key))
            own = (
                estimate.training_seconds(device)
                + estimate.evaluation_seconds(device) * run.reported
            )
            return own + cost(run.teacher) + sum(map(cost, run.folds))

        def duration(jobs: list[float]) -> float:
            return slowness * max(sum(jobs) / workers, max(jobs))

        for label, run in zip(self.entrants, plan.reported, strict=True):
            more = [*jobs, cost(run)]
            if label in self._optional and duration(more) > seconds:
                break
            jobs, methods = more, [*methods, label]
        return Rung(steps, max(workers // len(methods), 1), methods), duration(jobs)

    def slowness(self) -> float:
        """How much slower than the estimates this machine is, at its present load."""
        stage = self.entrants[INDEPENDENT].stage
        with blamed_on(stage.network.name):
            model = PricedModel.of(stage)
        points = min(max(round(0.005 / model.per_point), 2), 512)
        call, repeats = trial_call(stage, points), max(round(0.1 / model.seconds(points)), 1)
        with threadpool_limits(1):
            call()
            taken = timeit.timeit(call, number=repeats)
        # Workers slow each other down, which one call alone cannot show.
        return max(taken / (repeats * WALL * model.seconds(points)), 1)

    def second_network(self) -> tuple[str, dict[str, Any]]:
        """Its name in a sentence, and the training settings that select it."""
        settings = {name: x for name, x in self.training.items() if name != "network"}
        if "network" in self.training:
            return "the default network", settings
        stage = self.entrants[INDEPENDENT].stage
        width: Any = stage.network.settings(stage.inputs)["width"]
        return "a network twice as wide", settings | {"width": 2 * width}

    def _plan(self, methods: list[Any], **settings: Any) -> Plan:
        evaluation = {"solvers": ["euler"], "nfe": [1, 2, 4, 8], "sweep_batch": 1024}
        if not self.dataset.is_pictures:
            evaluation |= {"points": 512, "probes": 64, "convergence": 0.01}
            evaluation |= {"skip": ["acceleration", "euler_bound"]}
        if self.dataset.dimension >= WIDE:
            evaluation |= {"points": 256, "scored": 512, "probes": 32, "sweep_batch": 256}
        usual: dict[str, Any] = {"datasets": [self.dataset], "plugins": self.plugins}
        settings.setdefault("steps", FIRST_STEPS)
        settings.setdefault("training", self.training)
        if (share := thoroughness(settings["steps"])) < 1:
            full = validated(Evaluation, evaluation).suited_to(self.dataset)
            evaluation |= {name: round(share * getattr(full, name)) for name in SIZES}
            count = round(share * validated_points(self.dataset))
            settings["training"] = settings["training"] | {"validated": count}
        usual["evaluation"] = validated(Evaluation, evaluation)
        return Plan(Study(methods=methods, **usual | settings), earlier=self._reading)
