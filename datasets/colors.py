import torch
from torch import Tensor

from reflowbench.core.randomness import stream
from reflowbench.datasets._photographs import PHOTOGRAPHS, ROWS, UNITS, pixels
from reflowbench.plugins.dataset import FiniteDataset, Split


class Colors(FiniteDataset):
    """One photograph's RGB pixels to the other's."""

    def load(self) -> tuple[Split, Split]:
        source, target = (_split(pixels(name).flatten(0, 1)) for name in PHOTOGRAPHS)
        return source, target

    def units(self) -> str:
        return UNITS

    def column_names(self) -> tuple[str, ...]:
        return ("red", "green", "blue")

    def restore(self, x: Tensor) -> Tensor:
        return 127.5 * (x + 1)

    def snap(self, x: Tensor) -> Tensor:
        # Real colours repeat, so the classifier would catch any sample that lies between bytes.
        return self.restore(x).round().clamp(0, 255) / 127.5 - 1


def _split(colours: Tensor) -> Split:
    """At random: regions differ in their colours, so parts made of regions would be unlike."""
    order = torch.randperm(len(colours), generator=stream("pixels"))[: sum(ROWS.values())]
    return Split(**dict(zip(ROWS, colours[order].split([*ROWS.values()]), strict=True)))
