"""The evaluation settings that every method of a study shares."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from reflowbench.core.ode import FixedSolver
from reflowbench.plugins.dataset import Dataset
from reflowbench.training.protocol import Settings

# The settings that name plugins.
PLUGIN_SETTINGS = ("samplers", "metrics", "features")


class Evaluation(Settings):
    points: Annotated[int, Field(ge=32, le=65536)] = 1024
    """Generated and held-out points compared. Trajectories and held-out pairs scale with it."""
    scored: Annotated[int, Field(ge=32, le=65536)] = 2048
    """The fewest samples behind a score."""
    solvers: list[FixedSolver | Literal["dopri5"]] = ["euler", "midpoint", "heun", "rk4", "dopri5"]
    nfe: list[PositiveInt] = [1, 2, 4, 8, 16, 32]
    """Each fixed-step solver runs at those of these that it can meet exactly."""
    tolerance: PositiveFloat = 1e-2
    """dopri5's relative and absolute tolerance."""
    sweep_batch: Annotated[NonNegativeInt, Field(le=65536)] = 4096
    """The largest batch of the training-free `cost_removed` sweep."""
    samplers: Annotated[list[Any], Field(min_length=1)] = ["*"]
    """Those to choose among, as specs, classes or instances. "*" is all others, in all variants."""
    metrics: list[Any] = ["*"]
    """Metric plugins to add, as specs, classes or instances."""
    skip: list[str] = []
    """Built-in metrics to leave out."""
    features: Any = None
    """The plugin in whose features samples are scored. None chooses by the data."""
    probes: PositiveInt = 256
    """The trajectories on which the converged solve finds the steps that it needs."""
    convergence: PositiveFloat = 5e-3
    """It has enough when twice as many move the end points, and S, by less than this share."""

    def suited_to(self, dataset: Dataset) -> "Evaluation":
        """For pictures, what a U-Net can afford, wherever the study does not ask for more."""
        if dataset.time_course:
            # The sweep knows no classes, and would pair rows of any two times.
            return self.model_copy(update={"sweep_batch": 0})
        if not dataset.is_pictures:
            return self
        costly = ["acceleration", "euler_bound", "solver_error", "target_variance"]
        lean = Evaluation(
            scored=1024,
            solvers=["euler"],
            nfe=[1, 2, 4, 8],
            sweep_batch=1024,
            skip=costly if dataset.condition_width else [*costly, "pair_checks"],
            probes=32,
            convergence=0.03,
        )
        return lean.model_copy(update={name: getattr(self, name) for name in self.model_fields_set})

    def points_for(self, dim: int) -> int:
        """Averages over many coordinates settle sooner, and each point costs more."""
        return self.points if dim <= 64 else max(self.points // 2, 32)
