"""`fit_sampler`: the best sampler for a user's own flow, to keep and use without a study."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import safetensors.torch
import torch
from pydantic import PositiveInt, ValidationError
from safetensors import SafetensorError, safe_open
from torch import Tensor

from reflowbench.api.given import Given
from reflowbench.api.velocity import (
    Adapter,
    Convention,
    OwnFlow,
    Predicts,
    Velocity,
    as_calls,
    as_condition,
    as_points,
    flattened,
    sampler_named,
)
from reflowbench.core.precision import full_precision
from reflowbench.errors import InputError
from reflowbench.estimators.draw import Draw
from reflowbench.plugins.specs import spec_of
from reflowbench.study.study import validated
from reflowbench.training.flow import Chosen

KEY = "reflowbench.sampler"


class Use(Convention):
    """All that a saved sampler holds beside its tensors."""

    version: Literal[1] = 1
    spec: str
    nfe: PositiveInt
    shape: tuple[int, ...]
    conditional: bool
    last_time: float


@dataclass(frozen=True, eq=False)
class OwnSampler:
    """x0 -> x1, in at most `nfe` calls of the model that it was fitted to."""

    velocity: Velocity = field(repr=False)
    use: Use
    chosen: Chosen = field(repr=False)

    @property
    def nfe(self) -> int:
        return self.use.nfe

    def __str__(self) -> str:
        return f"{spec_of(self.chosen.sampler or sampler_named('euler'))} at NFE {self.nfe}"

    @torch.no_grad()
    def __call__(self, x0: Any, condition: Any = None) -> Tensor:
        """Samples like x0, (n, ...), under a `condition` for each row if the model takes one."""
        x0, use = as_points(x0, "x0"), self.use
        if x0.shape[1:] != use.shape:
            raise InputError(
                f"The sampler is for samples of shape {use.shape}, not {tuple(x0.shape[1:])}."
            )
        if use.conditional != (condition is not None):
            fitted = "with a condition: pass one" if use.conditional else "without a condition"
            raise InputError(f"The sampler was fitted {fitted}.")
        flow = OwnFlow(Adapter(self.velocity, x0, use, last_time=use.last_time))
        start = Draw(flattened(x0).float(), as_condition(condition, len(x0), "x0"))
        return flow.sample(start, self.chosen)[0].points.reshape(x0.shape).to(x0)

    def save(self, path: str | Path) -> None:
        """Write a new safetensors file, which holds the sampler and not the model."""
        tensors = {name: x.contiguous() for name, x in self.chosen.fitted.items()}
        data = safetensors.torch.save(tensors, {KEY: self.use.model_dump_json()})
        try:
            with Path(path).open("xb") as file:
                file.write(data)
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.") from error


@torch.no_grad()
def fit_sampler(
    velocity: Velocity,
    source: Any,
    target: Any,
    nfe: int = 4,
    *,
    condition: Any = None,
    reverse_time: bool = False,
    predicts: Predicts = "velocity",
    batch: int | None = None,
) -> OwnSampler:
    """The sampler that `measure` finds best within `nfe` calls, given the same arguments."""
    given, nfe = Given.of(source, target, condition), as_calls(nfe)
    convention = {"reverse_time": reverse_time, "predicts": predicts, "batch": batch}
    model = Adapter(velocity, given.sources, validated(Convention, convention), given.as_given)
    with full_precision():
        chosen = given.samplers_for(OwnFlow(model), [nfe])[nfe]
    use = Use(
        **model.convention.model_dump(),
        spec=spec_of(chosen.sampler or sampler_named("euler"), complete=True),
        nfe=nfe,
        shape=tuple(given.sources.shape[1:]),
        conditional=condition is not None,
        last_time=model.last_time,
    )
    sampler = OwnSampler(velocity, use, chosen)
    tried = None if given.conditions is None else given.conditions[:8]
    if not sampler(given.sources[:8], tried).isfinite().all():
        raise InputError(f"The flow diverges under every sampler at NFE {nfe}.")
    return sampler


def load_sampler(path: str | Path, velocity: Velocity) -> OwnSampler:
    """A saved sampler, for the model that it was fitted to."""
    try:
        with safe_open(path, "pt") as file:
            use = Use.model_validate_json((file.metadata() or {})[KEY])
            fitted = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error}") from error
    except (SafetensorError, KeyError, ValidationError) as error:
        raise InputError(f"{path} is not a sampler that this reflowbench can read.") from error
    return OwnSampler(velocity, use, Chosen(sampler_named(use.spec), use.nfe, fitted))
