"""The contract of a metric plugin."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, ClassVar, Literal

from reflowbench.estimators.measurement import Measurement
from reflowbench.plugins.base import Plugin

if TYPE_CHECKING:
    from reflowbench.evaluation.trial import Trial

Need = Literal["samples", "trajectories", "pairs"]


class Metric(Plugin):
    """Numbers about one flow. Implement `measure`.

    A flow that lacks one of `needs` gets no row: a one-step student has no trajectories, and a
    flow that was trained elsewhere has no pairs.
    """

    needs: ClassVar[tuple[Need, ...]] = ("samples",)

    def measure(self, trial: "Trial") -> Iterable[Measurement]:
        raise NotImplementedError(f"{self.name} must define measure(self, trial).")
