"""A model and the rule by which it is sampled."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from dataclasses import field as default

import torch
from torch import Tensor, nn

from reflowbench.core.ode import solve
from reflowbench.core.precision import allow_bfloat16
from reflowbench.core.randomness import seeded, stream
from reflowbench.core.terms import OWN
from reflowbench.errors import InputError
from reflowbench.estimators.draw import Draw, as_vectors
from reflowbench.plugins.dataset import Field
from reflowbench.plugins.method import Method, Model, defines
from reflowbench.plugins.network import Inputs
from reflowbench.plugins.sampler import Sampler
from reflowbench.plugins.specs import spec_of

# On a CPU, no more points and values than these at a time stay in the cache.
POINTS_AT_ONCE, VALUES_AT_ONCE = 1024, 2**16


class NetworkModel(nn.Module):
    """A network's module as methods call it: with times as numbers and classes as indices."""

    def __init__(self, module: nn.Module, inputs: Inputs, takes_images: bool = False) -> None:
        super().__init__()
        self.module, self.inputs = module, inputs
        self.image = inputs.image if takes_images else None
        self.average: dict[str, Tensor] = {}
        """In training, the running average of each weight. A stored flow holds it already."""

    def forward(
        self,
        x: Tensor,
        t: float | Tensor,
        step: float | Tensor | None = None,
        condition: Tensor | None = None,
        averaged: bool = False,
    ) -> Tensor:
        extras = {}
        if self.inputs.step:
            extras["step"] = _column(0.0 if step is None else step, x)
        elif step is not None:
            raise TypeError("A method that passes a step to its model must set takes_step = True.")
        if self.inputs.conditions:
            if condition is None or len(condition) != len(x):
                raise InputError(f"This flow needs a condition for each of the {len(x)} points.")
            extras["condition"] = as_vectors(condition, self.inputs.conditions)
        # What a loss computes without gradients is a target, which dropout must not blur.
        if (training := self.training and torch.is_grad_enabled()) != self.module.training:
            self.module.train(training)
        given = self.image.unflatten(x) if self.image else x
        arguments = given, _column(t, x)
        # Nor must rounding: MeanFlow's target is a small difference of two calls.
        with allow_bfloat16(False) if self.training and not training else nullcontext():
            if averaged:
                velocity = torch.func.functional_call(self.module, self.average, arguments, extras)
            else:
                velocity = self.module(*arguments, **extras)
        if velocity.shape != given.shape:
            raise ValueError(f"{type(self.module).__name__}.forward must return the shape of x.")
        return self.image.flatten(velocity) if self.image else velocity


def _column(value: float | Tensor, x: Tensor) -> Tensor:
    if not isinstance(value, Tensor):
        return x.new_full((len(x), 1), value)
    return value if value.shape == (len(x), 1) else value.to(x).reshape(-1, 1).expand(len(x), 1)


@dataclass(frozen=True, eq=False)
class Chosen:
    """A sampler, ready for one flow and one number of calls. None is the method's `generate`."""

    sampler: Sampler | None
    nfe: int
    fitted: dict[str, Tensor] = default(default_factory=dict)


@dataclass(frozen=True)
class Flow:
    """`model` is called as NetworkModel is. With no `method`, it is a velocity and no more."""

    model: Model
    method: Method | None = None
    samplers: Mapping[int, Chosen] = default(default_factory=dict)
    """Those that validation chose, by the calls that they were allowed."""

    @classmethod
    def of_field(cls, field: Field) -> "Flow":
        return cls(lambda x, t, step=None, condition=None: field(x, t))

    @property
    def has_own_sampler(self) -> bool:
        return self.method is not None and defines(self.method, "generate")

    @property
    def has_velocity(self) -> bool:
        method = self.method
        return not (method and self.has_own_sampler and defines(method, "loss")) or (
            method.learns_velocity
        )

    def chosen(self, nfe: int) -> Chosen:
        """The best known way to sample within that many calls."""
        within = [calls for calls in self.samplers if calls <= nfe]
        return self.samplers[max(within)] if within else Chosen(None, nfe)

    def name_of(self, chosen: Chosen) -> str:
        if chosen.sampler:
            return spec_of(chosen.sampler)
        return OWN if self.has_own_sampler else "euler"

    def field(self, condition: Tensor | None) -> Field:
        """The velocity under these conditions. Fewer points take the first of them."""

        def velocity(x: Tensor, t: float) -> Tensor:
            pieces = _pieces(x, None if condition is None else condition[: len(x)])
            return torch.cat([self.model(part, t, condition=given) for part, given in pieces])

        return velocity

    def generate(
        self, x0: Tensor, condition: Tensor | None, solver: str, nfe: int
    ) -> tuple[Tensor, int]:
        """Samples, by the method's own rule if it has one, and the network calls that they took."""
        if not (self.method and self.has_own_sampler):
            return solve(self.field(condition), x0, solver, nfe), nfe
        points, ends = 0, []
        for part, given in _pieces(x0, condition):

            def counted(x: Tensor, *times: float, given: object = given, **named: object) -> Tensor:
                nonlocal points
                points += len(x)
                return self.model(x, *times, **{"condition": given} | named)

            ends.append(self.method.generate(counted, part, nfe))
        return torch.cat(ends), max(-(-points // len(x0)), 1)

    def sample(self, start: Draw, chosen: Chosen) -> tuple[Draw, int]:
        """Samples under the conditions of `start`, and the network calls that they took."""
        x0, condition, sampler = start.points, start.condition, chosen.sampler
        if sampler is None:
            x1, calls = self.generate(x0, condition, "euler", chosen.nfe)
            return Draw(x1, condition), calls
        velocity, calls = self.field(condition), 0

        def counted(x: Tensor, t: float) -> Tensor:
            nonlocal calls
            calls += 1
            if calls > chosen.nfe or x.shape != x0.shape:
                raise InputError(
                    f"The sampler {sampler.name} may call the velocity {chosen.nfe} time(s) "
                    "here, each time on all of the points."
                )
            return velocity(x, t)

        fitted = {name: x.to(x0.device) for name, x in chosen.fitted.items()}
        # A sampler that adds noise repeats itself, and gives other points other noise.
        with seeded(stream("sampler", repr(x0[0, 0].item())), x0.device):
            return Draw(sampler.sample(counted, x0, chosen.nfe, fitted), condition), calls


def points_at_once(dim: int, on_cpu: bool) -> int:
    return min(max(VALUES_AT_ONCE // dim, 16), POINTS_AT_ONCE) * (1 if on_cpu else 16)


def _pieces(x: Tensor, condition: Tensor | None) -> list[tuple[Tensor, Tensor | None]]:
    size = points_at_once(x.shape[1], x.is_cpu)
    return [
        (x[at : at + size], None if condition is None else condition[at : at + size])
        for at in range(0, len(x), size)
    ]
