"""The contract of a method plugin."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch
from torch import Tensor

from reflowbench.ode import solve
from reflowbench.plugins.base import Plugin
from reflowbench.plugins.dataset import Dataset, Field


@dataclass
class Context:
    """All that a method may use beyond its batch. Each seed has its own."""

    rng: torch.Generator
    """The only source of randomness, on the batch's device."""
    dataset: Dataset
    teacher: Field | None = None
    state: dict[str, Tensor] = field(default_factory=dict)
    """What the method keeps between batches; checkpointed, and stored with the weights."""
    teacher_calls: int = 0
    records: dict[str, Tensor] = field(
        default_factory=lambda: defaultdict(lambda: torch.zeros(3, dtype=torch.float64))
    )
    """Count, sum and sum of squares of each diagnostic."""

    def flow(self, x0: Tensor, solver: str = "midpoint", nfe: int = 32) -> Tensor:
        """Where the teacher's flow takes x0, (n, d) -> (n, d)."""
        if self.teacher is None:
            raise TypeError("ctx.flow needs a teacher: return a method from teacher().")
        self.teacher_calls += nfe * len(x0)
        return solve(self.teacher, x0, solver, nfe)

    def record(self, name: str, value: float | Tensor) -> None:
        """Keep a diagnostic, one number or several. Its mean over training becomes a metric."""
        values = torch.as_tensor(value, dtype=torch.float64, device="cpu").reshape(-1, 1)
        self.records[name] += torch.linalg.vander(values, N=3).sum((0, 1))


@dataclass(frozen=True)
class Schedule:
    """How the harness trains on a method's pairs."""

    steps: int | None = None
    """Training steps of this stage; None takes the study's."""
    pairs: int | None = None
    """Make this many pairs once and reuse them; None makes fresh ones for every step."""
    warm_start: bool = False
    """Start from the teacher's weights."""


class Method(Plugin):
    """A coupling. Implement `pair`; everything else is optional.

    A field named `batch` is the number of points coupled together, which is independent of the
    gradient batch. A method without one is handed batches of the gradient batch's size.
    """

    on_host: ClassVar[bool] = False
    """Take batches on the CPU even when training on a GPU, and run ahead of it on threads."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # Each form follows from the other, so a parent's fast path never hides a child's `pair`.
        own = vars(cls)
        if "pair" in own and "pair_many" not in own:
            cls.pair_many = Method.pair_many  # type: ignore[method-assign]
        elif "pair_many" in own and "pair" not in own:
            cls.pair = _single(cls.pair_many)  # type: ignore[method-assign]

    def pair(self, x0: Tensor, x1: Tensor, ctx: Context) -> tuple[Tensor, Tensor]:
        """Couple one batch of one seed: two (batch, d) tensors in, two out, row i with row i.

        Leave the inputs unchanged, keep their dtype and device, and keep both marginals.
        """
        raise NotImplementedError(f"{self.name} must define pair(self, x0, x1, ctx).")

    def pair_many(self, x0: Tensor, x1: Tensor, ctx: Context) -> tuple[Tensor, Tensor]:
        """`pair` for a stack of batches, (k, batch, d). Define it instead of `pair` for speed."""
        sources, targets = zip(*map(self.pair, x0, x1, [ctx] * len(x0)), strict=True)
        return torch.stack(sources), torch.stack(targets)

    def prepare(self, x1: Tensor, ctx: Context) -> None:
        """Work on the whole training set first, keeping the outcome in `ctx.state`."""

    def teacher(self) -> "Method | None":
        """A method to train first, whose map `ctx.flow` then applies."""
        return None

    def schedule(self) -> Schedule:
        return Schedule()

    def unsuited(self, dataset: Dataset) -> str | None:
        """Why the method does not apply to a data set; the study then lists it as skipped."""
        return None

    def exact_field(self, dataset: Dataset) -> Field | None:
        """The coupling's ideal velocity, to be measured in place of a trained network."""
        return None


def _single(pair_many: Callable[..., tuple[Tensor, Tensor]]) -> Any:
    def pair(method: Method, x0: Tensor, x1: Tensor, ctx: Context) -> tuple[Tensor, Tensor]:
        sources, targets = pair_many(method, x0[None], x1[None], ctx)
        return sources[0], targets[0]

    return pair


def lineage(method: Method) -> list[Method]:
    """The method's teachers in training order, then the method."""
    teacher = method.teacher()
    return [*(lineage(teacher) if teacher else []), method]


def coupling_batch(method: Method) -> int | None:
    return getattr(method, "batch", None)


def take(points: Tensor, indices: Tensor) -> Tensor:
    """Rows by index, batch by batch: (k, n, d) and (k, m) -> (k, m, d)."""
    k, n, d = points.shape
    offsets = n * torch.arange(k, device=indices.device)[:, None]
    return points.reshape(-1, d).index_select(0, (indices + offsets).flatten()).view(k, -1, d)
