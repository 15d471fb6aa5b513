"""The contract of a method plugin."""

from collections import ChainMap, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import torch
from pydantic import Field as Bounds
from torch import Tensor

from reflowbench.core.ode import solve
from reflowbench.errors import InputError
from reflowbench.estimators.draw import take
from reflowbench.plugins.base import Plugin
from reflowbench.plugins.dataset import Dataset, Field
from reflowbench.transport.conditions import with_conditions

Model = Callable[..., Tensor]
"""model(x, t, step=None) on points (n, d); t and step are numbers or (n, 1).

It knows the conditions of the whole batch. For a part of it, pass that part's as `condition=`.
With `averaged=True` it uses the running average of its weights, which gets no gradient.
"""
Teacher = Callable[[Tensor, Tensor | None, str | None, int], tuple[Tensor, int]]
"""(x0, condition, solver, nfe) -> where x0 ends, and the network calls that it took."""
Match = Tensor | tuple[Tensor, Tensor]
TimeDensity = Literal["uniform", "logit_normal", "late", "u_shaped"]
Conditions = Literal["respect", "ignore"]
Share = Annotated[float, Bounds(gt=0, lt=1)]


@dataclass
class Context:
    """All that a method may use beyond its batch. Each seed has its own, and so has each class."""

    rng: torch.Generator
    """The only source of randomness, on the batch's device."""
    dataset: Any
    """The data set's training part."""
    teacher: Teacher | None = None
    state: dict[str, Tensor] = field(default_factory=dict)
    """What the method keeps between batches; checkpointed, and stored with the weights."""
    records: dict[str, Tensor] = field(
        default_factory=lambda: defaultdict(lambda: torch.zeros(3, dtype=torch.float64))
    )
    """Count, sum and sum of squares of each diagnostic."""
    condition: Tensor | None = None
    """The one class of these points, as a scalar; their vectors, shaped as x1 is; or in `loss`,
    those of the batch."""
    teacher_calls: int = 0
    charged: float | None = None

    def flow(self, x0: Tensor, solver: str | None = None, nfe: int = 32) -> Tensor:
        """Where the teacher takes x0, (n, d) -> (n, d), under these points' conditions.

        With no `solver`, the sampler that comes closest to the teacher's converged solve is used.
        """
        if self.teacher is None:
            raise TypeError("ctx.flow needs a teacher: return a method from teacher().")
        given = self.condition
        if given is not None and given.ndim != 1:
            given = given.flatten(0, -2) if given.ndim else given.expand(len(x0))
        x1, calls = self.teacher(x0, given, solver, nfe)
        self.teacher_calls += calls * len(x0)
        return x1

    def with_conditions(self, x0: Tensor, x1: Tensor) -> tuple[Tensor, Tensor]:
        """Stacks of points with any vector condition appended, weighted to rule their distances."""
        if self.condition is None or not self.condition.ndim:
            return x0, x1
        return with_conditions(x0, x1, self.condition.view(*x1.shape[:2], -1))

    def other_sources(self, pairs: "Pairs", shift: int) -> Tensor:
        """In `loss`, another source for each pair's condition: that of `shift` rows before.

        On a time course that one may be of another leg, so fresh ones are drawn instead.
        """
        if sources_of := getattr(self.dataset, "sources_of", None):
            return sources_of(pairs.condition, self.rng)
        return pairs.x0.roll(shift, 0)

    def record(self, name: str, value: float | Tensor) -> None:
        """Keep a diagnostic, one number or several. Its mean over training becomes a metric."""
        values = torch.as_tensor(value, dtype=torch.float64).detach().cpu().reshape(-1, 1)
        self.records[name] += torch.linalg.vander(values, N=3).sum((0, 1))

    def charge(self, seconds: float) -> None:
        """Declare work done outside torch, which the harness would otherwise have to time."""
        self.charged = (self.charged or 0) + seconds


class Pairs(NamedTuple):
    """One gradient batch. Times go round [0, 1] along it, so take a part as `pairs.every(4)`."""

    x0: Tensor
    x1: Tensor
    t: Tensor
    """(n, 1)"""
    xt: Tensor
    """(1 - t) x0 + t x1, plus any path noise."""
    condition: Tensor | None = None

    def every(self, stride: int) -> "Pairs":
        x0, x1, t, xt = (x[::stride] for x in self[:4])
        return Pairs(x0, x1, t, xt, None if self.condition is None else self.condition[::stride])


@dataclass(frozen=True)
class Schedule:
    """How the harness trains on a method's pairs."""

    steps: int | None = None
    """Training steps of this stage; None takes as many as the budget allows."""
    pairs: int | None = None
    """Make this many pairs once and keep them; None makes fresh ones as training goes."""
    warm_start: bool = False
    """Start from the teacher's weights."""
    reuse: int | None = None
    """How often each fresh pair is trained on. None is once, unless pairs are costly."""
    teacher_share: float = 0.5
    """The share of the budget that goes to the teacher."""
    time_density: TimeDensity | None = None
    """None takes the study's."""


class Method(Plugin):
    """A way to train a flow: a coupling (`pair` or `match`), an objective (`loss`), or both.

    A field named `batch` is the number of points coupled together, which is independent of the
    gradient batch. A method without one is handed batches of the gradient batch's size. A method
    with a field `base` and no coupling of its own trains on that method's pairs. A field named
    `reuse` is the schedule's.

    Where the data have classes, a coupling is handed one class at a time, in batches that may be
    smaller than `batch`, unless its field `conditions` is "ignore".
    """

    on_host: ClassVar[bool] = False
    """Take batches on the CPU even when training on a GPU, and run ahead of it on threads."""
    vector_conditions: ClassVar[bool] = False
    """Whether the coupling keeps the source independent of a condition that is a vector."""
    takes_step: ClassVar[bool] = False
    """Whether `loss` and `generate` tell the model the length of its step."""
    learns_velocity: ClassVar[bool] = False
    """Whether a model with a loss and a sampler of its own still gives the velocity at step 0."""
    curves: ClassVar[bool] = False
    """Whether, on a time course, its paths bend along a smooth curve through the times' means."""
    prepares_on_sample: ClassVar[bool] = False
    """Whether, of a set of pictures, a few thousand are enough for `prepare`."""
    approach: ClassVar[str | None] = None
    """What verdicts call it, if not by its name."""
    batch_field: ClassVar[str] = "batch"
    round_field: ClassVar[str] = "rounds"
    """The fields, if it has them, that count the points coupled together and its own rounds."""
    coupled_by: ClassVar[str | None] = None

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # The other forms follow from the class's own, so a parent's never hides a child's.
        mixins = takewhile(lambda base: not issubclass(base, Method), cls.__mro__[1:])
        own = dict(ChainMap(*(dict(vars(one)) for one in (cls, *mixins))))
        if taken := {"loss", "generate"} & own.get("__annotations__", {}).keys():
            raise InputError(f"{cls.name}: rename the field {min(taken)}, which names a method.")
        form = next((f for f in ("pair_many", "pair", "match_many", "match") if f in own), None)
        if form is None:
            return
        cls.coupled_by = form.removesuffix("_many")
        # What a parent's coupling does with conditions says nothing of this one.
        cls.vector_conditions = own.get("vector_conditions", False)
        derived: dict[str, Any] = {}
        if form.endswith("_many"):
            derived[cls.coupled_by] = _single(own[form])
        else:
            derived[f"{form}_many"] = _many(own[form])
        if cls.coupled_by == "match":
            derived["pair_many"] = _by_indices((derived | own)["match_many"])
            derived["pair"] = _single(derived["pair_many"])
        for name in derived.keys() - own.keys():
            setattr(cls, name, derived[name])

    def pair(self, x0: Tensor, x1: Tensor, ctx: Context) -> tuple[Tensor, Tensor]:
        """Couple one batch of one seed: two (batch, d) tensors in, two out, row i with row i.

        Leave the inputs unchanged, keep their dtype and device, and keep both marginals.
        """
        if not any(defines(self, name) for name in ("loss", "generate", "schedule")):
            raise NotImplementedError(f"{self.name} must define pair(self, x0, x1, ctx).")
        return x0, x1

    def pair_many(self, x0: Tensor, x1: Tensor, ctx: Context) -> tuple[Tensor, Tensor]:
        """`pair` for a stack of batches, (k, batch, d). Define it instead of `pair` for speed."""
        return _many(type(self).pair)(self, x0, x1, ctx)  # type: ignore[return-value]

    def match(self, x0: Tensor, x1: Tensor, ctx: Context) -> Match:
        """In place of `pair`: each source's index into x1, or indices into both x0 and x1."""
        raise NotImplementedError

    def match_many(self, x0: Tensor, x1: Tensor, ctx: Context) -> Match:
        """`match` for a stack of batches."""
        raise NotImplementedError

    def loss(self, model: Model, pairs: Pairs, ctx: Context) -> Tensor:
        """The number to minimise on one gradient batch."""
        return torch.nn.functional.mse_loss(model(pairs.xt, pairs.t), pairs.x1 - pairs.x0)

    def generate(self, model: Model, x0: Tensor, nfe: int) -> Tensor:
        """Samples from x0, with at most `nfe` calls of the model."""
        return solve(model, x0, "euler", nfe)

    def prepare(self, x1: Tensor, ctx: Context) -> None:
        """Work on the whole training set first, keeping the outcome in `ctx.state`."""

    def teacher(self) -> "Method | None":
        """A method to train first, whose map `ctx.flow` then applies."""
        return None if (coupling := coupling_of(self)) is self else coupling.teacher()

    def schedule(self) -> Schedule:
        if (coupling := coupling_of(self)) is not self:
            return coupling.schedule()
        return Schedule(reuse=getattr(self, "reuse", None))

    def unsuited(self, dataset: Dataset) -> str | None:
        """Why the method does not apply to a data set; the study then lists it as skipped."""
        return None

    def exact_field(self, dataset: Dataset) -> Field | None:
        """The coupling's ideal velocity, to be measured in place of a trained network."""
        return None


def _single(many: Callable[..., Match]) -> Callable[..., Match]:
    def one(method: Method, x0: Tensor, x1: Tensor, ctx: Context) -> Match:
        result = many(method, x0[None], x1[None], ctx)
        return result[0] if isinstance(result, Tensor) else (result[0][0], result[1][0])

    return one


def _many(one: Callable[..., Match]) -> Callable[..., Match]:
    def many(method: Method, x0: Tensor, x1: Tensor, ctx: Context) -> Match:
        results, conditions = [], ctx.condition
        for i in range(len(x0)):
            ctx.condition = (
                conditions[i] if conditions is not None and conditions.ndim else conditions
            )
            results.append(one(method, x0[i], x1[i], ctx))
        ctx.condition = conditions
        if isinstance(results[0], Tensor):
            return torch.stack(results)  # type: ignore[arg-type]
        first, second = map(torch.stack, zip(*results, strict=True))
        return first, second

    return many


def _by_indices(match_many: Callable[..., Match]) -> Callable[..., tuple[Tensor, Tensor]]:
    def pair_many(method: Method, x0: Tensor, x1: Tensor, ctx: Context) -> tuple[Tensor, Tensor]:
        return matched(x0, x1, match_many(method, x0, x1, ctx))

    return pair_many


def matched(x0: Tensor, x1: Tensor, match: Match) -> tuple[Tensor, Tensor]:
    if isinstance(match, Tensor):
        return x0, take(x1, match)
    return take(x0, match[0]), take(x1, match[1])


def defines(method: Method, name: str) -> bool:
    return getattr(type(method), name) is not getattr(Method, name)


def coupling_of(method: Method) -> Method:
    """The method whose pairs this one trains on."""
    base = getattr(method, "base", None)
    return coupling_of(base) if isinstance(base, Method) and not method.coupled_by else method


def coupling_batch(method: Method) -> int | None:
    coupling = coupling_of(method)
    return getattr(coupling, coupling.batch_field, None)


def ignores_conditions(coupling: Method) -> bool:
    return getattr(coupling, "conditions", None) == "ignore"


def lineage(method: Method) -> list[Method]:
    """The method's teachers in training order, then the method."""
    teacher = method.teacher()
    return [*(lineage(teacher) if teacher else []), method]


def ancestry(method: Method) -> list[Method]:
    """Every method that has a hand in this one, the earliest first: bases as well as teachers."""
    parents = [*(v for v in method.values().values() if isinstance(v, Method))]
    if (teacher := method.teacher()) and teacher not in parents:
        parents.append(teacher)
    return [*(one for parent in parents for one in ancestry(parent)), method]
