"""Converged trajectories of a field, and what is read off them: C, S, acceleration, Lipschitz."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from reflowbench.core.ode import clustered_times, trajectory
from reflowbench.errors import ConvergenceError
from reflowbench.estimators.measurement import squared_norm
from reflowbench.plugins.dataset import Field

KEPT_PATHS = 256
LAST_STEPS = 128


@dataclass(frozen=True)
class Paths:
    """Per trajectory: its end, ‖Z1 - Z0‖² and ∫‖v - (Z1 - Z0)‖² dt."""

    end: Tensor
    cost: Tensor
    straightness: Tensor
    times: list[float]
    states: Tensor
    """The first KEPT_PATHS trajectories at `times`, (times, points, d)."""


def trace(field: Field, z0: Tensor, steps: int) -> Paths:
    """Solve by RK4, on steps that shorten towards both ends, where narrow data bend the paths."""
    times = clustered_times(steps)
    v0 = field(z0, 0.0)

    # The state is the departure from the first tangent, and its energy: a nearly straight path
    # then loses no digits to cancellation.
    def departure(state: Tensor, t: float) -> Tensor:
        change = field(torch.add(z0 + state[:, :-1], v0, alpha=t), t) - v0
        return torch.cat([change, squared_norm(change)[:, None]], 1)

    states = []
    start = z0.new_zeros(len(z0), z0.shape[1] + 1)
    for t, state in zip(times, trajectory(departure, start, "rk4", times), strict=True):
        states.append(z0[:KEPT_PATHS] + t * v0[:KEPT_PATHS] + state[:KEPT_PATHS, :-1])
    if not state.isfinite().all():
        raise ConvergenceError("The flow diverged: its trajectories are not finite.")
    bend, energy = state[:, :-1], state[:, -1]
    return Paths(
        end=z0 + v0 + bend,
        cost=squared_norm(v0 + bend),
        straightness=(energy - squared_norm(bend)).clamp_min(0),
        times=times,
        states=torch.stack(states),
    )


@dataclass(frozen=True)
class Convergence:
    """Steps that suffice for `trace`, the paths at twice as many, and what changed."""

    field: Field
    steps: int
    fine: Paths
    moved: float
    """The RMS distance between the two solves' ends."""
    change: float

    @cached_property
    def accelerations(self) -> Tensor:
        """∫‖d²Z/dt²‖ dt of each path: the length of the curve that its velocity draws."""
        velocities = torch.stack(list(map(self.field, self.fine.states, self.fine.times)))
        return velocities.diff(dim=0).norm(dim=2).sum(0)


def converge(field: Field, z0: Tensor, spread: float, tolerance: float) -> Convergence:
    """The change is that of the end points over `spread`, or that of S, which settles later."""
    steps = 8 if tolerance < 0.01 else 4
    coarse = trace(field, z0, steps)
    while True:
        fine = trace(field, z0, 2 * steps)
        moved = float(squared_norm(fine.end - coarse.end).mean().sqrt())
        unit = fine.straightness.mean() + 1e-3 * spread**2
        change = max(
            moved / spread, abs(float((fine.straightness - coarse.straightness).mean() / unit))
        )
        if change <= tolerance or steps == LAST_STEPS:
            return Convergence(field, steps, fine, moved, change)
        steps, coarse = 2 * steps, fine


def lipschitz(field: Field, paths: Paths, rng: torch.Generator) -> float:
    """∫ max ‖∂v/∂x‖ dt over kept trajectories, by power iteration, which errs low."""
    stride = max((len(paths.times) - 1) // 16, 1)
    times, states = paths.times[::stride], paths.states[::stride, :64]
    nudge = 1e-3 * float(states.square().mean().sqrt())
    direction = _unit(torch.randn(states.shape[1:], generator=rng).to(states))
    largest = []
    for x, t in zip(states, times, strict=True):
        with torch.enable_grad():
            point = x.clone().requires_grad_()
            velocity = field(point, t) + 0 * point
        # Each time starts from the last one's direction, so two rounds go a long way.
        for _ in range(2):
            image = _unit(field(x + nudge * direction, t) - velocity.detach())
            with torch.enable_grad():
                along = (velocity * image).sum()
            (pulled,) = torch.autograd.grad(along, point, retain_graph=True)
            norms = pulled.norm(dim=1, keepdim=True)
            direction = torch.where(norms > 0, _unit(pulled), direction)
        largest.append(norms.max())
    return float(torch.trapezoid(torch.stack(largest).cpu(), torch.tensor(times)))


def _unit(x: Tensor) -> Tensor:
    return torch.nn.functional.normalize(x, dim=1, eps=1e-30)
