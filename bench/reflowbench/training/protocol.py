"""The training settings that every method of a study shares."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt

from reflowbench.plugins.method import TimeDensity
from reflowbench.plugins.network import Network, Optimiser

DEFAULT_STEPS = 3000
WARM_UP, COOL_DOWN = 0.03, 0.6
Fraction = Annotated[float, Field(ge=0, lt=1)]


class Settings(BaseModel):
    """A table of a study file: no unknown key, no value of another type."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)


class Training(Settings):
    network: Any = None
    """A network plugin as a spec, class or instance, or an nn.Module class or its name.

    None is `unet` for pictures, `tabular` for tables, very wide data and conditions that are
    vectors, and otherwise `preconditioned`.
    """
    width: PositiveInt | None = None
    depth: PositiveInt | None = None
    """With `width`, short for the network's fields of these names."""
    equal: Literal["compute", "steps"] = "compute"
    """What `steps` grants each method: the compute of that many plain steps, or steps a stage."""
    step_seconds: PositiveFloat | None = None
    """The time of a step of a larger model, beside which all but the network's work is priced."""
    optimiser: Optimiser = "adamw"
    """This, `batch` and `time_density` are the network's own defaults, unless they are set."""
    learning_rate: PositiveFloat | None = None
    """The peak rate; None takes the network's."""
    beta2: Fraction = 0.99
    weight_decay: NonNegativeFloat = 0.0
    clip: PositiveFloat | None = None
    """The largest norm of a gradient."""
    warm_up: PositiveInt | None = None
    """Steps over which the rate rises. None is 3% of them, or none if the rate is constant."""
    schedule: Literal["cooldown", "linear", "constant"] = "cooldown"
    precision: Literal["mixed", "float32"] = "mixed"
    """Mixed lets a network train some layers in bfloat16, where the processor has it."""
    average: Fraction = 0.04
    """Snapshots average the weights over about this share of the steps so far."""
    batch: PositiveInt = 256
    """The gradient batch."""
    path_noise: NonNegativeFloat = 0.0
    time_density: TimeDensity = "uniform"
    points: PositiveInt | None = None
    """Train on a fixed draw of this many source and target points."""
    validated: Annotated[int, Field(ge=64)] | None = None
    """The samples that choose a snapshot and a sampler. None goes by the data."""

    def suited_to(self, network: Network) -> "Training":
        own = {
            "batch": network.default_batch,
            "optimiser": network.default_optimiser,
            "time_density": network.default_time_density,
        }
        return self.model_copy(
            update={k: v for k, v in own.items() if k not in self.model_fields_set}
        )

    def rate_factor(self, step: int, steps: int) -> float:
        """The rate over its peak: a warm-up, then a fall to 0, at once or after a flat stretch."""
        if self.schedule == "constant":
            return min((step + 1) / (self.warm_up or 1), 1)
        falling = COOL_DOWN if self.schedule == "cooldown" else 1 - WARM_UP
        return min((step + 1) / (self.warm_up or WARM_UP * steps), 1, (1 - step / steps) / falling)
