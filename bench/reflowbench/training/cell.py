"""One seed of one training stage, finished or not, and its form as safetensors bytes."""

import json
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field, fields, replace
from typing import NamedTuple

import safetensors.torch
import torch
from torch import Tensor

from reflowbench.plugins.sampler import Sampler
from reflowbench.plugins.specs import spec_of
from reflowbench.training.flow import Chosen

Tensors = dict[str, Tensor]


@dataclass
class Account:
    """What a flow has cost, its teachers included. All seconds but the wall's are counted ones."""

    seconds_sample: float = 0.0
    seconds_pair: float = 0.0
    seconds_train: float = 0.0
    seconds_teacher: float = 0.0
    seconds_wall: float = 0.0
    seconds_stepping: float = 0.0
    """The part of `seconds_wall` that grows with the budget."""
    total_steps: int = 0
    solves: int = 0
    teacher_calls: int = 0
    device: str = ""
    """Where it trained; several devices are joined by " + "."""

    @property
    def seconds(self) -> float:
        return self.seconds_sample + self.seconds_pair + self.seconds_train + self.seconds_teacher

    def inherited(self) -> "Account":
        """The opening balance of a student of this flow."""
        return replace(
            self, seconds_sample=0, seconds_pair=0, seconds_train=0, seconds_teacher=self.seconds
        )

    def worked_on(self, device: str) -> None:
        self.device = " + ".join(sorted({*self.device.split(" + "), device} - {""}))


class CurvePoint(NamedTuple):
    """A snapshot's place in training, and its validation score at each of SAMPLING."""

    step: int
    seconds: float
    scores: list[float]


@dataclass
class Cell:
    weights: Tensors = field(default_factory=dict)
    """The snapshot that is kept."""
    state: Tensors = field(default_factory=dict)
    """The method's `ctx.state`, class by class."""
    records: Tensors = field(default_factory=dict)
    """The method's `ctx.records`, and the harness's own."""
    live: Tensors = field(default_factory=dict)
    """The weights in training, their average and the optimiser's moments, until the stage ends."""
    snapshots: Tensors = field(default_factory=dict)
    """Those taken so far, each under its step, until the stage ends."""
    fitted: Tensors = field(default_factory=dict)
    """What the chosen samplers have learned, each under its number of calls."""
    samplers: dict[str, str] = field(default_factory=dict)
    """The spec of the sampler for each number of calls; "" is the method's `generate`."""
    teaching: dict[str, str] = field(default_factory=dict)
    """The same for the teacher's pairs."""
    unaffordable: list[str] = field(default_factory=list)
    """The samplers whose fitting would cost too much of the budget."""
    losses: Tensor = field(default_factory=lambda: torch.zeros(0))
    """The loss of each step so far."""
    account: Account = field(default_factory=Account)
    steps: int = 0
    """The steps that the stage will have taken in the end."""
    reuse: int = 1
    """How often each pair is trained on, where the schedule leaves that open."""
    budget: float | None = None
    step_seconds: tuple[float, float, float] = (0, 0, 0)
    """What each step is charged for sampling, pairing and training."""
    curve: list[CurvePoint] = field(default_factory=list)
    kept_step: int = 0
    seed: int = 0

    @property
    def finished(self) -> bool:
        return len(self.losses) == self.steps

    def add_snapshot(self, step: int, seconds: float, weights: Tensors) -> None:
        self.snapshots |= {f"{step}/{name}": x for name, x in weights.items()}
        self.curve.append(CurvePoint(step, seconds, []))

    def take_snapshots(self) -> dict[int, Tensors]:
        """By step. They are no longer kept here."""
        taken, self.snapshots = _by_number(self.snapshots), {}
        return taken

    def keep_samplers(self, chosen: Iterable[Chosen]) -> None:
        """Each under its own calls. It serves all larger numbers, up to the next one's."""
        samplers = {one.nfe: one for one in chosen}
        self.samplers = {
            str(nfe): spec_of(one.sampler, complete=True) if one.sampler else ""
            for nfe, one in samplers.items()
        }
        self.fitted = {
            f"{nfe}/{name}": x for nfe, one in samplers.items() for name, x in one.fitted.items()
        }

    def chosen(self, find: Callable[[str, int], Sampler]) -> dict[int, Chosen]:
        """The kept samplers. `find` builds one from its spec and its number of calls."""
        fitted, specs = _by_number(self.fitted), {int(n): s for n, s in self.samplers.items()}
        return {
            nfe: Chosen(find(spec, nfe) if spec else None, nfe, fitted.get(nfe, {}))
            for nfe, spec in specs.items()
        }

    def to_bytes(self) -> bytes:
        tensors = {
            f"{group}/{name}": value
            for group in _GROUPS
            for name, value in getattr(self, group).items()
        }
        facts = {name: getattr(self, name) for name in _FACTS} | {"account": asdict(self.account)}
        return safetensors.torch.save(
            {
                name: value.detach().cpu().clone(memory_format=torch.contiguous_format)
                for name, value in (tensors | {"losses": self.losses}).items()
            },
            metadata={"facts": json.dumps(facts), "done": str(self.done)},
        )

    @property
    def done(self) -> float:
        return len(self.losses) / self.steps if self.steps else 1

    @classmethod
    def from_bytes(cls, data: bytes) -> "Cell":
        # safetensors reads metadata from files only. It is in the JSON after the length prefix.
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        facts, tensors = json.loads(header["__metadata__"]["facts"]), safetensors.torch.load(data)
        facts["account"] = Account(**facts["account"])
        facts["curve"] = [CurvePoint(*point) for point in facts["curve"]]
        cell = cls(losses=tensors.pop("losses"), **facts)
        for path, value in sorted(tensors.items()):
            group, _, name = path.partition("/")
            getattr(cell, group)[name] = value
        return cell


def _by_number(tensors: Tensors) -> dict[int, Tensors]:
    groups: dict[int, Tensors] = {}
    for path, value in tensors.items():
        number, _, name = path.partition("/")
        groups.setdefault(int(number), {})[name] = value
    return groups


_GROUPS = [item.name for item in fields(Cell) if item.type is Tensors]
_FACTS = [item.name for item in fields(Cell) if item.name not in (*_GROUPS, "losses")]
