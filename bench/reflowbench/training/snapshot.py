"""One seed of one training stage, finished or not, and its form as safetensors bytes."""

import json
from dataclasses import asdict, dataclass, field, fields

import safetensors.torch
import torch
from torch import Tensor

from reflowbench.plugins.dataset import Field
from reflowbench.training.frame import Tensors
from reflowbench.training.ledger import Ledger
from reflowbench.training.networks import Network, stack


@dataclass
class Snapshot:
    weights: Tensors = field(default_factory=dict)
    frame: Tensors = field(default_factory=dict)
    state: Tensors = field(default_factory=dict)
    """The method's `ctx.state`."""
    records: Tensors = field(default_factory=dict)
    """The method's `ctx.records`, and the coupling cost."""
    optimiser: Tensors = field(default_factory=dict)
    pool: Tensors = field(default_factory=dict)
    """Reused pairs. Like the optimiser's state, kept only while the stage is unfinished."""
    losses: Tensor = field(default_factory=lambda: torch.zeros(0))
    """The loss of each step so far."""
    ledger: Ledger = field(default_factory=Ledger)

    @property
    def finished(self) -> bool:
        return not self.optimiser

    def velocity(self, network: Network, device: torch.device) -> Field:
        weights, frame = stack([self.weights], device), stack([self.frame], device)

        def trained(x: Tensor, t: float) -> Tensor:
            # On a CPU, a few points at a time stay in the cache.
            parts, time = x[None].split(2048 if x.is_cpu else len(x), 1), x.new_full((1, 1, 1), t)
            return torch.cat([network.velocity(weights, frame, part, time)[0] for part in parts])

        return trained

    def to_bytes(self) -> bytes:
        tensors = {
            f"{group}/{name}": value
            for group in _GROUPS
            for name, value in getattr(self, group).items()
        }
        return safetensors.torch.save(
            {
                name: value.detach().cpu().clone(memory_format=torch.contiguous_format)
                for name, value in (tensors | {"losses": self.losses}).items()
            },
            metadata={"ledger": json.dumps(asdict(self.ledger)), "steps": str(len(self.losses))},
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> "Snapshot":
        # safetensors reads metadata from files only. It is in the JSON after the length prefix.
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        tensors = safetensors.torch.load(data)
        ledger = Ledger(**json.loads(header["__metadata__"]["ledger"]))
        snapshot = cls(losses=tensors.pop("losses"), ledger=ledger)
        for path, value in sorted(tensors.items()):
            group, _, name = path.partition("/")
            getattr(snapshot, group)[name] = value
        return snapshot


_GROUPS = [item.name for item in fields(Snapshot) if item.type is Tensors]
