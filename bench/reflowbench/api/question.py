"""What `compare` is asked about: data, and any network and methods of the user's."""

from collections.abc import Sequence
from typing import Any

from reflowbench.api.choosing import say
from reflowbench.core.terms import INDEPENDENT
from reflowbench.dataio.timeline import FEWEST_TIMES
from reflowbench.errors import InputError
from reflowbench.evaluation.settings import Evaluation
from reflowbench.plugins.dataset import Dataset
from reflowbench.plugins.registry import Registry
from reflowbench.study.plan import Plan
from reflowbench.study.study import Study, validated
from reflowbench.training.protocol import DEFAULT_STEPS

CURVED = "curved(base=exact_ot(batch=256))"


class Question:
    """Whatever of the user's could not be run is refused here, before any time is spent."""

    def __init__(
        self, dataset: Dataset, network: Any = None, methods: Any = None, plugins: Any = None
    ) -> None:
        given = validated(Study, {"methods": methods or [], "plugins": plugins or []})
        registry, builtin = Registry(given.plugins), Registry()
        for path in registry.files:
            if why := registry.broken.get(path.resolve()):
                raise InputError(f"Cannot use {path}: {why}.")

        def added(kind: str) -> list[str]:
            return sorted(set(registry.names(kind)) - set(builtin.names(kind)))

        self.dataset, self.plugins = dataset, given.plugins
        self.training = {} if network is None else {"network": network}
        self.own = given.methods or added("method")
        # Without one time, a shorter course has too few left to show a curve.
        course = dataset.time_course
        self.for_the_data = [CURVED] if course and len(course.rows) > FEWEST_TIMES else []
        plan = Plan(self.study([INDEPENDENT], 1, DEFAULT_STEPS))
        for skipped in plan.skipped:
            raise InputError("{method} cannot be run on these data: {reason}.".format(**skipped))
        if len({run.labels["training"] for run in plan.reported}) > 1:
            raise InputError("compare takes one network. To try several, run a study.")
        stages = {run.labels["method"]: run.stage for run in plan.reported}
        self.plain_stage, self.own_labels = stages.pop(INDEPENDENT), list(stages)
        if network is None and (unused := added("network")):
            say(f"The default network is used. For yours, add --network {unused[0]}.")

    def study(
        self, methods: Sequence[str], seeds: int, steps: Any, is_pilot: bool = False
    ) -> Study:
        """Of those built-in methods and, but in a pilot, the user's."""
        evaluation = {
            "solvers": ["euler"],
            "nfe": [1, 2, 4, 8],
            "sweep_batch": 1024 * (not is_pilot),
        }
        if not self.dataset.is_pictures:
            evaluation |= {"probes": 128, "convergence": 0.01, "skip": ["euler_bound"]}
        return Study(
            datasets=[self.dataset],
            methods=[*([] if is_pilot else self.own), *methods],
            seeds=list(range(seeds)),
            steps=steps,
            plugins=self.plugins,
            training=self.training,
            evaluation=validated(Evaluation, evaluation),
        )
