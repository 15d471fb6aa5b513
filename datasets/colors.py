from torch import Tensor

from reflowbench.datasets._photographs import PHOTOGRAPHS, ROWS, UNITS, crops, tiles
from reflowbench.plugins.dataset import FiniteDataset, Split


class Colors(FiniteDataset):
    """One photograph's RGB pixels to the other's, held out by region."""

    def load(self) -> tuple[Split, Split]:
        source, target = (
            Split(**{p: crops(getattr(split, p), 1, 1, n).flatten(1) for p, n in ROWS.items()})
            for split in map(tiles, PHOTOGRAPHS)
        )
        return source, target

    def units(self) -> str:
        return UNITS

    def column_names(self) -> tuple[str, ...]:
        return ("red", "green", "blue")

    def restore(self, x: Tensor) -> Tensor:
        return 127.5 * (x + 1)
