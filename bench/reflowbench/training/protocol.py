"""The training settings that every method of a study shares."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt

DEFAULT_STEPS = 3000
BUILTIN_NETWORKS = ("preconditioned", "plain")


class Settings(BaseModel):
    """A table of a study file: no unknown key, no value of another type."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)


class Training(Settings):
    network: str | type = "preconditioned"
    """One of BUILTIN_NETWORKS, or an nn.Module class or its name in a plugin file."""
    width: PositiveInt | None = None
    """Units of a hidden layer; None takes 64 up to 16 dimensions and 128 above."""
    depth: PositiveInt = 3
    optimiser: Literal["adamw", "adam", "sgd"] = "adamw"
    learning_rate: PositiveFloat | None = None
    """The peak rate; None takes 0.02 at width 64, and less for wider networks."""
    beta2: Annotated[float, Field(ge=0, lt=1)] = 0.99
    weight_decay: NonNegativeFloat = 0.0
    schedule: Literal["linear", "constant"] = "linear"
    """`linear` warms up for 5% of the steps, then falls to zero."""
    batch: PositiveInt = 256
    """The gradient batch."""
    path_noise: NonNegativeFloat = 0.0
    time_density: Literal["uniform", "logit_normal", "u_shaped"] = "uniform"
    points: PositiveInt | None = None
    """Train on a fixed draw of this many source and target points."""

    def width_for(self, dim: int) -> int:
        return self.width or (64 if dim <= 16 else 128)

    def rate_at(self, step: int, steps: int, dim: int) -> float:
        peak = self.learning_rate or 0.02 * min(64 / self.width_for(dim), 1) ** 1.5
        if self.schedule == "constant":
            return peak
        return peak * min((step + 1) / (0.05 * steps), (1 - step / steps) / 0.95)
